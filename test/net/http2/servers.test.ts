import { createServer as createHttpsServer } from 'node:https';
import { describe, expect, it } from 'vitest';
import { authority, issue } from '../../proxy/gate/certificates.ts';
import { echo, serve, startBackend } from '../../support/backends.ts';
import { driveClock } from '../../support/clock.ts';
import { connectHttp2, outcomeOf, sendHttp2, startHttp2Backend } from '../../support/http2.ts';
import { proxyTo, transports } from '../../support/proxy.ts';
import { connectRaw, exchangeRaw, send } from '../../support/raw.ts';
import { until, untilSteady } from '../../support/wait.ts';
import * as h2 from './frames.ts';

const { END_HEADERS, END_STREAM, data, frame, goAway, headers, ok, reset, settings, startFrameBackend, times } = h2;
const { cert, key } = issue(['127.0.0.1']);
const head = (status, ...lines) => [[':status', status], ...lines];
const endsRequest = ({ type, flags }) => (type === 'HEADERS' || type === 'DATA') && flags & END_STREAM;

const BAD_RESPONSES = {
  'no status': (id) => headers(id, [['x-a', '1']]),
  'a status of two digits': (id) => headers(id, head('20')),
  'a status twice': (id) => headers(id, head('200', [':status', '200'])),
  'a 101': (id) => headers(id, head('101'), 0),
  'an interim head that ends the stream': (id) => headers(id, head('103')),
  "a request's pseudo-field": (id) => headers(id, head('200', [':path', '/'])),
  'a line break in a value': (id) => headers(id, head('200', ['x-a', '1\r\nset-cookie: a=1'])),
  'Transfer-Encoding': (id) => headers(id, head('200', ['transfer-encoding', 'chunked'])),
  'two lengths': (id) => headers(id, head('200', ['content-length', '1'], ['content-length', '0'])),
  'a length and no body': (id) => headers(id, head('200', ['content-length', '1'])),
  'DATA before the head': (id) => data(id, 'x'),
  PUSH_PROMISE: (id) => frame('PUSH_PROMISE', END_HEADERS, id, h2.u32(2), h2.block(h2.request())),
  'a stream that was never opened': (id) => headers(id + 2, head('200')),
  'ENABLE_PUSH of 1': () => settings([h2.ENABLE_PUSH, 1]),
  'a flood of interim heads': (id) => times(5000, () => headers(id, head('103'), 0)),
  'a flood of pings': () => times(5000, () => h2.ping()),
};

describe.each(transports)('HTTP/2 to servers on the %s transport', (transport) => {
  async function start(backends, pool = {}) {
    const proxy = await proxyTo(transport, backends, { pool: { protocol: 'http2', ...pool } });
    const session = connectHttp2(proxy.port);
    return { proxy, session, ask: (options) => sendHttp2(session, options) };
  }

  it.each(['without', 'with'])('balances each request, over one connection to each server, %s TLS', async (way) => {
    const held = [];
    const hold = (_request, response) => held.push(response);
    const backends = await Promise.all(times(2, () => startHttp2Backend(hold, way === 'with' ? { cert, key } : {})));
    const { ask } = await start(backends, way === 'with' ? { tls: { ca: authority.files.cert } } : {});
    const answers = times(40, () => ask());
    await until(() => held.length === 40);
    for (const response of held) response.end(response.req.scheme);
    for (const { text } of await Promise.all(answers)) expect(text).toBe(way === 'with' ? 'https' : 'http');
    for (const { requests, connections } of backends) expect([requests.length, connections]).toEqual([20, 1]);
  });

  it("keeps to the server's limit of streams with further connections, and closes them once idle", async () => {
    const held = [];
    const settings = { maxConcurrentStreams: 3 };
    const backend = await startHttp2Backend((_request, response) => held.push(response), { settings });
    const { ask, proxy } = await start(backend, { timeouts: { idle: '50ms' } });
    const clock = driveClock();
    const answers = times(8, () => ask());
    await until(() => held.length === 8);
    for (const response of held) response.end();
    await Promise.all(answers);
    expect([backend.connections, ...new Set(proxy.stories.map(({ attemptCount }) => attemptCount))]).toEqual([3, 1]);
    await clock.until(() => backend.sockets.size === 0);
  });

  it.each([
    ['GOAWAY', (id) => goAway(Math.max(0, id - 2))],
    ['REFUSED_STREAM', (id) => reset(id, h2.REFUSED_STREAM)],
  ])('replays a POST that was declined by %s, with attempts: 1 and no harm to the server', async (_name, decline) => {
    const declined = new Set();
    const backend = await startFrameBackend((frame, peer) => {
      if (!endsRequest(frame)) return;
      const body = peer.body(frame.id);
      peer.send(declined.has(body) ? ok(frame.id, body) : decline(frame.id));
      declined.add(body);
    });
    const spare = { address: { address: (await startHttp2Backend()).address, backup: true } };
    const { ask, proxy } = await start([backend, spare], { retry: { attempts: 1 } });
    for (let round = 0; round < 10; round++) {
      expect((await ask({ method: 'POST', body: `pay ${round}` })).text).toBe(`pay ${round}`);
      expect((await proxy.story(round)).attempts.map(({ cause }) => cause)).toEqual(['stale_connection', null]);
    }
    expect(proxy.ejections).toEqual([]);
  });

  it('loses no POST to a server that takes three requests on each connection, and runs none twice', async () => {
    const ran = [];
    const backend = await startFrameBackend((frame, peer) => {
      if (frame.type === 'HEADERS' && frame.id === 5) peer.send(goAway(5));
      if (!endsRequest(frame) || frame.id > 5) return;
      ran.push(peer.body(frame.id));
      peer.send(ok(frame.id, ran.at(-1)));
    });
    const { ask } = await start(backend);
    const bodies = times(60, String);
    const answers = await Promise.all(bodies.map((body) => ask({ method: 'POST', body })));
    expect([answers.map(({ text }) => text), ran.length]).toEqual([bodies, 60]);
  });

  it('moves on from a server that declines everything', async () => {
    const refusing = await startFrameBackend(
      (frame, peer) => endsRequest(frame) && peer.send(reset(frame.id, h2.REFUSED_STREAM)),
    );
    const { ask } = await start([refusing, await startHttp2Backend(echo)]);
    for (const body of 'ab') expect((await ask({ method: 'POST', body })).json().body).toBe(body);
    expect(refusing.connections).toBeGreaterThan(0);
  });

  it('does not replay a POST that the server reset, or had taken before its GOAWAY', async () => {
    const backend = await startFrameBackend((frame, peer) => {
      if (!endsRequest(frame)) return;
      if (frame.id === 1) peer.send(reset(1, h2.INTERNAL_ERROR));
      else peer.socket.end(goAway(frame.id, h2.INTERNAL_ERROR));
    });
    const { ask } = await start(backend);
    for (const body of 'ab') expect((await ask({ method: 'POST', body })).status).toBe(502);
    expect(backend.peers.map((peer) => peer.all('HEADERS').length)).toEqual([2]);
  });

  it('answers 502 to each malformed response and each flood', async () => {
    const faults = Object.entries(BAD_RESPONSES);
    const backend = await startFrameBackend(({ type, id, fields }, peer) => {
      if (type === 'HEADERS') peer.send(faults[fields[':path'].slice(1)][1](id));
    });
    const { proxy } = await start(backend);
    for (const [index, [what]] of faults.entries()) {
      expect((await send(proxy.port, { path: `/${index}` })).status, what).toBe(502);
      expect((await proxy.story(index)).cause, what).toBe('bad_response');
    }
  });

  it.each([
    ['is shorter than its length', (id) => data(id, 'ab', END_STREAM)],
    ['is longer than its length', (id) => data(id, 'abcHTTP/1.1 200 OK\r\n\r\n', END_STREAM)],
    ['is reset with NO_ERROR', (id) => [data(id, 'ab'), reset(id, h2.NO_ERROR)]],
  ])('never passes on as whole a body that %s', async (_name, rest) => {
    const backend = await startFrameBackend(({ type, id }, peer) => {
      if (type === 'HEADERS') peer.send(headers(id, head('200', ['content-length', '3']), 0), rest(id));
    });
    const { proxy, ask } = await start(backend);
    await expect(send(proxy.port)).rejects.toThrow();
    expect((await ask()).rstCode).toBe(h2.INTERNAL_ERROR);
  });

  it('delivers a whole response, to a slow reader too, when the server then stops the upload', async () => {
    const body = 'x'.repeat(16_000);
    const backend = await startFrameBackend(({ type, id }, peer) => {
      if (type !== 'HEADERS') return;
      peer.send(headers(id, head('200'), 0), data(id, body), data(id, body, END_STREAM), reset(id, h2.NO_ERROR));
    });
    const { proxy } = await start(backend);
    const client = await h2.connectFrames(proxy.port, [h2.PREFACE, settings([h2.INITIAL_WINDOW, 0]), h2.post(1)]);
    await client.status(1);
    await backend.peers[0].roundTrip();
    client.send(h2.windowUpdate(1, 65_535));
    expect((await client.next('RST_STREAM')).code).toBe('NO_ERROR');
    expect([client.body(1), client.all('DATA').at(-1).flags]).toEqual([body + body, END_STREAM]);
  });

  it("lets neither a slow client nor a cancel harm others on the server's connection", async () => {
    const backend = await startHttp2Backend((request, response) =>
      response.end(request.url === '/large' ? Buffer.alloc(8 << 20) : 'ok'),
    );
    const { proxy, session } = await start(backend);
    const stalled = session.request({ ':path': '/large' }).pause();
    const { stream } = await until(() => backend.requests[0]);
    await untilSteady(() => stream.state.localWindowSize + [...backend.sockets][0].bytesWritten, 100);
    expect((await send(proxy.port)).text).toBe('ok');
    stalled.close(h2.CANCEL);
    await until(() => stream.rstCode === h2.CANCEL);
    expect([(await send(proxy.port)).text, backend.connections]).toEqual(['ok', 1]);
  });

  it("changes connections before its cancels could trip the server's own limit", async () => {
    const held = [];
    const backend = await startHttp2Backend((_request, response) => held.push(response));
    const { session } = await start(backend);
    const patient = outcomeOf(session.request());
    for (let round = 1; round <= 12; round++) {
      const streams = times(99, () => session.request().on('error', () => {}));
      await until(() => held.length === 1 + 99 * round);
      for (const stream of streams) stream.close(h2.CANCEL);
    }
    held[0].end('patient');
    expect([(await patient).text, backend.connections > 1]).toEqual(['patient', true]);
  });

  it('moves a POST off a server that speaks no HTTP/2', async () => {
    const { ask } = await start([await startBackend(), await startHttp2Backend(echo)]);
    for (let i = 0; i < 2; i++) expect((await ask({ method: 'POST', body: 'once' })).status).toBe(200);
  });

  it('says why when a server speaks no HTTP/2, and sends it no request', async () => {
    const plain = await startBackend();
    const first = await start(plain);
    expect((await first.ask()).status).toBe(502);
    expect([(await first.proxy.story()).detail, plain.requests]).toEqual([
      expect.stringMatching(/not speak HTTP\/2/),
      [],
    ]);
    const secure = await serve(createHttpsServer({ cert, key }));
    const second = await start(secure, { tls: { ca: authority.files.cert } });
    expect((await second.ask()).status).toBe(502);
    expect((await second.proxy.story()).cause).toBe('server_tls_failed');
  });

  it('moves a POST off a server that accepts and never says its settings', async () => {
    const frozen = await startFrameBackend(() => {}, []);
    const { ask } = await start([frozen, await startHttp2Backend(echo)], { timeouts: { connect: '1s' } });
    const clock = driveClock();
    for (const body of 'ab') expect((await clock.during(ask({ method: 'POST', body }))).json().body).toBe(body);
    expect(frozen.peers[0].all('HEADERS')).toEqual([]);
  });

  it("drops HTTP/1's connection fields, an upgrade among them, and supplies an authority", async () => {
    const backend = await startHttp2Backend(echo);
    const { proxy } = await start(backend, { keep_alive: false });
    const client = await connectRaw(proxy.port);
    client.send('GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade, x-a, te\r\nUpgrade: chat\r\nX-A: 1\r\n');
    client.send('Keep-Alive: 5\r\nTE: gzip, trailers\r\n\r\n');
    expect(await client.read('"body"')).toMatch(/^HTTP\/1.1 200 OK/);
    const fields = backend.requests[0].headers;
    expect([fields.te, fields.upgrade, fields['x-a']]).toEqual(['trailers', undefined, undefined]);
    await exchangeRaw(proxy.port, 'GET / HTTP/1.0\r\n\r\n');
    expect([backend.requests[1].authority, backend.connections]).toEqual([backend.address, 2]);
  });
});
