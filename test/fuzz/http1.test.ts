import assert from 'node:assert/strict';
import { it } from 'vitest';
import { HeadKind } from '../../src/net/http1/head-syntax.ts';
import { readMessages } from '../net/http1/messages.ts';
import { http1Requests, http1Responses } from './formats.ts';
import { requestsByGrammar, responsesByLlhttp } from './http1-references.ts';
import { assertForwardable, assertLengthHolds, valuesOf } from './oracles.ts';
import { fuzz } from './run.ts';

/** Half of the inputs meet limits that are about their own size. */
function limitsBy(random) {
  if (random.oneIn(2)) return { head_size: 32 * 1024, headers: 200 };
  return { head_size: 40 + random.below(200), headers: 2 + random.below(8) };
}

function read(kind, input, random, limits) {
  const { messages } = readMessages(kind, input, [], limits);
  assert.deepEqual(readMessages(kind, input, random.cuts(input.length), limits).messages, messages);
  for (const { fields, trailers } of messages) {
    for (const lines of [fields, trailers]) {
      assertForwardable(lines);
      // An absolute target adds its Host.
      assert.ok(lines.length <= limits.headers + 1, 'more fields than the limit');
    }
    assert.deepEqual([...valuesOf(trailers, 'content-length'), ...valuesOf(trailers, 'host')], []);
  }
  return messages;
}

it('http1-requests', ({ task }) =>
  fuzz(task.name, http1Requests, (input, random) => {
    const limits = limitsBy(random);
    const whole = read(HeadKind.Request, input, random, limits).filter(({ whole }) => whole);
    for (const request of whole) {
      assert.match(request.line, /^[!-~]+ (\*|\/[!-~\x80-\xff]*)$/);
      assertLengthHolds(request);
    }
    const requests = whole.map(({ line, body }) => ({ method: line.split(' ')[0], body }));
    assert.deepEqual(requests, requestsByGrammar(input, limits));
    return whole.length > 0;
  }));

/** RFC 9112 §6.3 ends these at their head, where some releases of llhttp go by the fields. */
const isBodiless = (status) => status < 200 || status === 204 || status === 304;
/** Where some releases of llhttp are wrong: they end a head at CRs after its status, and miss `chunked` before a tab. */
const MISLEADS_LLHTTP = /HTTP\/1\.\d [^\r\n]*\r\r|chunked *\t/i;

it('http1-responses', ({ task }) =>
  fuzz(task.name, http1Responses, (input, random) => {
    const messages = read(HeadKind.Response, input, random, limitsBy(random));
    const { responses } = responsesByLlhttp(input, []);
    for (const [index, ours] of messages.entries()) {
      const status = Number(ours.line);
      if (isBodiless(status) || !ours.whole) break;
      assertLengthHolds(ours);
      if (!responses[index]?.whole || MISLEADS_LLHTTP.test(input)) break;
      assert.deepEqual({ status, body: ours.body, whole: true }, responses[index]);
    }
    return messages.length > 0;
  }));
