/** On real sockets: whatever Ballast sends on, its peers must frame as Ballast meant it. */

import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, it, onTestFinished } from 'vitest';
import { Timeout } from '../../src/base/timeout.ts';
import { FieldName } from '../../src/net/message/fields.ts';
import { hasNoBody } from '../../src/net/message/rules.ts';
import { Http1Stream } from '../../src/proxy/backend/http1-stream.ts';
import { Http1Session } from '../../src/proxy/frontend/http1-session.ts';
import { serve, startScriptedBackend } from '../support/backends.ts';
import { startNginxServer } from '../support/peers.ts';
import { startProxy, transports } from '../support/proxy.ts';
import { hasTool } from '../support/tools.ts';
import { settle } from '../support/wait.ts';
import { GREETING, http1Requests, http1Responses, http2Requests } from './formats.ts';
import { responsesByLlhttp } from './http1-references.ts';
import { piecesOf } from './mutator.ts';
import { fuzz } from './run.ts';

const REQUEST_ID = new FieldName('X-Request-Id');
/** A peer that waits for more than Ballast sent would hold the client for ever. */
const HANG_MS = 45_000;
/** A peer may tell of a request that was given up while later inputs run. */
const REMEMBERED_REQUESTS = 2000;

/** Lets `listeners[name](stream, ...args)` hear each call first. A spy of the test runner would keep them all. */
function overhear(Stream, listeners) {
  for (const [name, listener] of Object.entries(listeners)) {
    const original = Stream.prototype[name];
    Stream.prototype[name] = function (...args) {
      listener(this, ...args);
      return original.apply(this, args);
    };
    onTestFinished(() => void Object.assign(Stream.prototype, { [name]: original }));
  }
}

/** Calls `onHead(head, end, stream)` for each head that a `Stream` sends. What that returns gets the `body`, and `whole`. */
function recordSent(Stream, onHead) {
  const sending = new WeakMap();
  overhear(Stream, {
    sendHead: (stream, head, end) => sending.set(stream, onHead(head, end, stream)),
    sendData(stream, bytes, start, end) {
      const message = sending.get(stream);
      if (message.whole) return;
      message.body += bytes.toString('latin1', start, end);
      message.whole = message.body.length === message.length;
    },
    sendEnd: (stream) => (sending.get(stream).whole = true),
  });
}

async function write(socket, text, cuts) {
  for (const piece of piecesOf(text, cuts)) {
    socket.write(piece, 'latin1');
    await nextTurn();
    await nextTurn();
  }
}

/** Sends the text and a FIN, and gives all that comes back. */
async function exchange(port, text, cuts) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true }).setEncoding('latin1');
  let [received, hung] = ['', false];
  socket.on('data', (piece) => (received += piece)).on('error', () => {});
  // On the wheel, so that a stall of this process is no hang.
  const patience = new Timeout(HANG_MS, () => {
    hung = true;
    socket.destroy();
  });
  const closed = new Promise((done) => socket.on('close', done));
  await new Promise((done) => socket.on('connect', done).on('close', done));
  await write(socket, text, cuts);
  socket.end();
  await closed;
  patience.cancel();
  assert.ok(!hung, 'the exchange hung');
  return received;
}

async function startProxies(servers) {
  const names = Object.keys(servers);
  const config = {
    listeners: Object.fromEntries(names.map((name) => [name, {}])),
    pools: Object.fromEntries(names.map((name) => [name, { servers: [`127.0.0.1:${servers[name]}`] }])),
    routes: names.map((name) => ({ match: { listener: name }, pool: name })),
  };
  const proxies = [];
  for (const transport of transports) proxies.push(await startProxy(transport, config));
  return proxies;
}

/** Forgets what the proxy has noted of an input, and gives its stories. */
function takeStories(proxy) {
  assert.deepEqual(proxy.bugs.splice(0), []);
  proxy.connectionFailures.length = 0;
  proxy.ejections.length = 0;
  return proxy.stories.splice(0);
}

/** The requests that Ballast sent, against those that its servers found. The ID is Ballast's own, which no client can set. */
class Ledger {
  disagreements = [];
  agreed = 0;
  #attemptsById = new Map();
  #lastByPort = new Map();

  constructor() {
    recordSent(Http1Stream, (head, end, { connection }) => {
      const id = head.get(REQUEST_ID);
      const sent = { method: head.method, target: head.target(), body: '', length: head.contentLength, found: false };
      sent.whole = end || sent.length === 0;
      this.#attemptsById.set(id, [...(this.#attemptsById.get(id) ?? []), sent]);
      this.#lastByPort.set(`${connection.localPort} ${connection.remotePort}`, sent);
      for (const map of [this.#attemptsById, this.#lastByPort])
        if (map.size > REMEMBERED_REQUESTS) map.delete(map.keys().next().value);
      return sent;
    });
  }

  found(peer, id, request) {
    const attempts = this.#attemptsById.get(id) ?? [];
    const sent = attempts.find(
      (each) => each.whole && !each.found && Object.keys(request).every((key) => each[key] === request[key]),
    );
    if (sent === undefined) {
      this.disagreements.push({ peer, found: request, sent: attempts });
    } else {
      sent.found = true;
      this.agreed++;
    }
  }

  /** A peer may refuse a head. A fault in a body, or behind a request that it took whole, is one of framing. */
  refused(peer, { ports, code, inBody }) {
    const sent = this.#lastByPort.get(ports);
    if (inBody || sent?.found) this.disagreements.push({ peer, code, sent });
  }
}

/** Answers each whole request with 200, after `onWhole(request, body)`. */
function startLlhttp(onWhole) {
  const server = createServer({ maxHeaderSize: 256 * 1024, keepAliveTimeout: 0 }, (request, response) => {
    let body = '';
    request.on('error', () => {}).on('data', (piece) => (body += piece.toString('latin1')));
    request.on('end', () => {
      onWhole(request, body);
      // After an upgrade that it has declined, node:http ignores a fault in the next head, and never answers.
      if (request.headers.upgrade !== undefined) response.setHeader('Connection', 'close');
      response.end();
    });
  });
  return serve(Object.assign(server, { maxHeadersCount: 0 }));
}

async function startPeers(ledger) {
  const llhttp = await startLlhttp(({ method, url, headers }, body) =>
    ledger.found('llhttp', headers['x-request-id'], { method, target: url, body }),
  );
  const lastRequests = new WeakMap();
  llhttp.server.on('request', (request) => lastRequests.set(request.socket, request));
  llhttp.server.on('clientError', ({ code }, socket) => {
    const inBody = lastRequests.get(socket)?.complete === false;
    const fault = { ports: `${socket.remotePort} ${socket.localPort}`, code, inBody };
    // A request that the client gave up is cut short. One that came whole in this read is told of first.
    if (code.startsWith('HPE_') && code !== 'HPE_INVALID_EOF_STATE')
      setImmediate(() => ledger.refused('llhttp', fault));
    socket.end('HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: 0\r\n\r\n');
  });
  // nginx reads each request whole, and then tells this server what it found.
  const witness = await startLlhttp(({ headers }, body) =>
    ledger.found('nginx', headers['x-id'], { method: headers['x-method'], target: headers['x-target'], body }),
  );
  const nginx = await startNginxServer(
    (port) => `listen 127.0.0.1:${port}; large_client_header_buffers 4 64k; client_body_buffer_size 64k;
      location / {
        rewrite ^ /? break; proxy_pass http://${witness.address}; proxy_method POST; proxy_pass_request_headers off;
        proxy_set_header X-Id $http_x_request_id; proxy_set_header X-Method $request_method;
        proxy_set_header X-Target $request_uri;
      }`,
  );
  return { llhttp: llhttp.port, nginx };
}

describe.runIf(hasTool('nginx'))('against llhttp and nginx', () => {
  it.for([
    ['differential-http1', http1Requests, ''],
    ['differential-http2', http2Requests, GREETING],
  ])('%s', async ([name, format, greeting]) => {
    const ledger = new Ledger();
    const proxies = await startProxies(await startPeers(ledger));
    const refusals = { llhttp: 0, nginx: 0 };
    await fuzz(name, format, async (input, random) => {
      const proxy = random.pick(proxies);
      const text = greeting + input;
      const cuts = random.oneIn(2) ? [] : random.cuts(text.length).slice(-4);
      const agreedBefore = ledger.agreed;
      await Promise.all(Object.values(proxy.ports).map((port) => exchange(port, text, cuts)));
      const forwarded = takeStories(proxy).filter(({ attempts }) => attempts.length > 0);
      for (const { pool, attempts } of forwarded) if (attempts.at(-1).status >= 400) refusals[pool]++;
      // What a peer has yet to tell of this input would be held against a shrunken one.
      if (ledger.disagreements.length > 0) await settle();
      assert.deepEqual(ledger.disagreements.splice(0), []);
      return ledger.agreed > agreedBefore;
    });
    console.log(
      `${name}: ${ledger.agreed} requests framed alike; llhttp refused ${refusals.llhttp}, nginx ${refusals.nginx}`,
    );
  });
});

it('differential-responses', async ({ task }) => {
  let [script, sent] = [null, []];
  recordSent(Http1Session, ({ status, contentLength }, end, { method }) => {
    const whole = end || hasNoBody(status, method) || contentLength === 0;
    sent.push({ status, body: '', length: contentLength, whole });
    return sent.at(-1);
  });
  const backend = await startScriptedBackend(async (socket, head) => {
    await (head.includes(' /next ') ? write(socket, 'HTTP/1.1 200 OK\r\n\r\nnext', []) : write(socket, ...script));
    socket.end();
  });
  const proxies = await startProxies({ web: backend.port });
  await fuzz(task.name, http1Responses, async (input, random) => {
    const proxy = random.pick(proxies);
    const methods = [random.oneIn(8) ? 'HEAD' : 'GET', 'GET'];
    [script, sent] = [[input, random.oneIn(2) ? [] : random.cuts(input.length).slice(-4)], []];
    backend.heads.length = 0;
    const requests = `${methods[0]} / HTTP/1.1\r\nHost: a\r\n\r\nGET /next HTTP/1.1\r\nHost: a\r\n\r\n`;
    const received = await exchange(proxy.port, requests, []);
    const [story] = takeStories(proxy);
    const responses = sent.map(({ status, body, whole }) => ({ status, body, whole }));
    assert.deepEqual(responsesByLlhttp(received, methods), { responses, error: null });
    return story?.cause === null;
  });
});
