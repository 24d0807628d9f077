/** Conditional and range requests, answered from a whole object. */

import { parseDate } from '../../net/message/date.ts';
import { Field, type FieldName } from '../../net/message/fields.ts';
import type { Head } from '../../net/message/head.ts';
import {
  CACHE_CONTROL,
  CONTENT_ENCODING,
  CONTENT_LENGTH,
  CONTENT_RANGE,
  CONTENT_TYPE,
  DATE,
  ETAG,
  EXPIRES,
  IF_MATCH,
  IF_MODIFIED_SINCE,
  IF_NONE_MATCH,
  IF_RANGE,
  IF_UNMODIFIED_SINCE,
  LAST_MODIFIED,
  RANGE,
} from '../../net/message/names.ts';
import { contentRange, parseRanges } from '../../net/message/ranges.ts';
import { joined } from './directives.ts';
import { named } from './stored-head.ts';

const OF_THE_BODY = [CONTENT_LENGTH, CONTENT_TYPE, CONTENT_ENCODING, ...named('Content-Language', 'Content-MD5')];
const OF_THE_WHOLE = [CONTENT_LENGTH, CONTENT_RANGE, ...named('Content-MD5', 'Content-Digest')];

/** What a request holds that the cache must look into. */
export const enum Asks {
  Condition = 1,
  Range = 2,
  /** Only the server may judge it. */
  Precondition = 4,
  Directives = 8,
}

/** By the length of the name, which rules most lines out at once. */
const ASKED_BY_LENGTH: [FieldName, Asks][][] = Array.from({ length: 20 }, () => []);
for (const [name, asks] of [
  [IF_NONE_MATCH, Asks.Condition],
  [IF_MODIFIED_SINCE, Asks.Condition],
  [RANGE, Asks.Range],
  [IF_MATCH, Asks.Precondition],
  [IF_UNMODIFIED_SINCE, Asks.Precondition],
  [CACHE_CONTROL, Asks.Directives],
] as const) {
  ASKED_BY_LENGTH[name.lower.length].push([name, asks]);
}

export function asksOf(request: Head): number {
  let asks = 0;
  for (let line = 0; line < request.count; line++) {
    const length = request.nameEnd(line) - request.nameStart(line);
    if (request.field(line) !== Field.Other || length >= ASKED_BY_LENGTH.length) continue;
    const candidates = ASKED_BY_LENGTH[length];
    for (let i = 0; i < candidates.length; i++) {
      if (request.isNamed(line, candidates[i][0].lower)) asks |= candidates[i][1];
    }
  }
  return asks;
}

/** Makes the request one for the whole object, unless that is still `stored`. True if it has a condition now. */
export function askForWhole(request: Head, stored: Head | null): boolean {
  for (const name of [IF_NONE_MATCH, IF_MODIFIED_SINCE, IF_RANGE, RANGE]) request.removeNamed(name);
  if (request.method !== 'GET') Object.assign(request, { method: 'GET', startLineEnd: 0 });
  const [tag, modified] = [stored?.get(ETAG) ?? null, stored?.get(LAST_MODIFIED) ?? null];
  if (tag !== null) request.add(IF_NONE_MATCH, tag);
  if (modified !== null) request.add(IF_MODIFIED_SINCE, modified);
  return tag !== null || modified !== null;
}

/** Turns the response into a 304, if the client has it already. */
export function makeNotModified(request: Head, response: Head): boolean {
  if (response.status >= 300 || !isUnchanged(request, response)) return false;
  for (const name of OF_THE_BODY) response.removeNamed(name);
  response.contentLength = -1;
  response.setStatus(304);
  return true;
}

/** Turns a 200 of known length into a 206 or a 416, and returns the part to send. Null leaves it whole. */
export function makePartial(request: Head, response: Head): [from: number, to: number] | null {
  const size = response.contentLength;
  if (response.status !== 200 || size <= 0 || !isStillSame(request, response)) return null;
  const ranges = parseRanges(joined(request, RANGE) ?? '', size);
  if (ranges === null || ranges.length > 1) return null;
  const range = ranges.at(0);
  for (const name of range ? OF_THE_WHOLE : [...OF_THE_WHOLE, ...OF_THE_BODY, CACHE_CONTROL, EXPIRES]) {
    response.removeNamed(name);
  }
  const { start, end } = range ?? { start: 0, end: 0 };
  response.setStatus(range ? 206 : 416);
  response.add(CONTENT_RANGE, contentRange(range, size));
  response.setContentLength(end - start);
  return [start, end];
}

function isUnchanged(request: Head, response: Head): boolean {
  const tags = joined(request, IF_NONE_MATCH);
  if (tags === null) {
    return parseDate(response.get(LAST_MODIFIED) ?? response.get(DATE)) <= parseDate(request.get(IF_MODIFIED_SINCE));
  }
  const own = response.get(ETAG)?.replace(/^W\//, '');
  return tags === '*' || (own !== undefined && (tags === own || tags.match(/"[^"]*"/g)?.includes(own) === true));
}

function isStillSame(request: Head, response: Head): boolean {
  const known = request.get(IF_RANGE);
  if (known === null) return true;
  if (known.startsWith('"')) return known === response.get(ETAG);
  return parseDate(known) === parseDate(response.get(LAST_MODIFIED));
}
