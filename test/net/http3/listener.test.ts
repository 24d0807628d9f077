import { randomBytes, X509Certificate } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { describe, expect, it, onTestFinished } from 'vitest';
import { WebSocketServer } from 'ws';
import { layouts } from '../../../src/telemetry/rows.ts';
import { authority, issue, newAuthority } from '../../proxy/gate/certificates.ts';
import { echo, startBackend } from '../../support/backends.ts';
import { driveClock } from '../../support/clock.ts';
import { connectHttp2, outcomeOf, sendHttp2 as send } from '../../support/http2.ts';
import { connectHttp3, hasHttp3 } from '../../support/http3.ts';
import { startProxy, transports } from '../../support/proxy.ts';
import { until, untilSteady } from '../../support/wait.ts';

const main = issue(['a.test', '127.0.0.1']);
const wildcard = issue(['*.b.test'], { keyType: 'rsa' });
const clients = newAuthority('Clients');
const alice = issue(['alice'], { authority: clients });
const fingerprintOf = ({ cert }) => new X509Certificate(cert).fingerprint256;

async function start({ tls = {}, routes = undefined, ...listener } = {}, handler = echo) {
  const backend = await startBackend(handler);
  const configOf = (change = {}) => ({
    listeners: {
      web: { http3: true, tls: { certificates: [main.files, wildcard.files], ...tls }, ...listener, ...change },
    },
    pools: { app: { servers: [backend.address] } },
    routes,
  });
  const proxy = await startProxy(transports[0], configOf());
  return {
    proxy,
    backend,
    connect: (options) => connectHttp3(proxy.port, options),
    reload: (change) => proxy.reload(configOf(change)),
    failure: (index = 0) => until(() => proxy.connectionFailures[index]),
    counted: (name) => proxy.telemetry.row('quic', 'web')[layouts.quic.at[name]],
  };
}

describe.runIf(hasHttp3())('a listener with HTTP/3', () => {
  it("announces it in place of a server's own Alt-Svc, also on its own answers, and lets a rule have the last word", async () => {
    const routes = [
      { match: { path: '/own' }, respond: { body: 'own' } },
      { match: { path: '/quiet' }, pool: 'app', response_headers: { remove: ['Alt-Svc'] } },
      { pool: 'app' },
    ];
    const { proxy, reload } = await start({ routes }, (_, response) => response.setHeader('alt-svc', 'h3=":1"').end());
    const session = connectHttp2(proxy.port, { ca: authority.cert });
    const announced = async (path) => (await send(session, { path })).headers['alt-svc'];
    const own = `h3=":${proxy.port}"; ma=86400`;
    expect([await announced('/'), await announced('/own'), await announced('/quiet')]).toEqual([own, own, undefined]);
    await reload({ http3: { port: 443 } });
    expect(await announced('/')).toBe('h3=":443"; ma=86400');
    await reload({ http3: false });
    expect(await announced('/own')).toBeUndefined();
  });

  it('tells the server of the client, the scheme and the version, and gives a bare GET no body', async () => {
    const set = { 'X-Facts': '{protocol} {tls_version} {tls_cipher} {sni}' };
    const { connect } = await start({ routes: [{ pool: 'app', request_headers: { set } }] });
    const { headers } = (await send(connect({ from: '127.0.0.7' }), { headers: { cookie: ['a=1', 'b=2'] } })).json();
    expect(headers).toMatchObject({ via: '3 ballast', 'x-forwarded-for': '127.0.0.7', 'x-forwarded-proto': 'https' });
    expect(headers['x-facts']).toMatch(/^HTTP\/3 TLSv1.3 TLS_AES_\d+_GCM_SHA\d+ a.test$/);
    expect([headers.cookie, headers['transfer-encoding']]).toEqual(['a=1; b=2', undefined]);
  });

  it("waits a little for a GET's end, which may come apart from its head", async () => {
    const clock = driveClock();
    const { connect, backend } = await start();
    const session = connect();
    const paths = ['/bare', '/body', '/open'];
    const [bare, withBody, open] = paths.map((path) => session.request({ ':path': path }, { endStream: false }));
    const outcomes = [bare, withBody, open].map((request) => outcomeOf(request));
    await send(session);
    bare.end();
    withBody.end('a');
    await Promise.all(outcomes.slice(0, 2));
    clock.expire(250);
    await until(() => backend.requests.length === 4);
    open.end();
    await outcomes[2];
    const codings = paths.map((path) => backend.requests.find(({ url }) => url === path).headers['transfer-encoding']);
    expect(codings).toEqual([undefined, 'chunked', 'chunked']);
  });

  it("takes another server's token for none", async () => {
    const { connect } = await start();
    expect((await send(connect({ token: 'x'.repeat(60) }))).status).toBe(200);
  });

  it('chooses the certificate by name, and a renewal closes no connection', async () => {
    const { connect, reload } = await start();
    const shown = async (session) => (await until(() => session.certificate)).fingerprint256;
    const first = connect();
    const others = [connect({ servername: 'WWW.b.test' }), connect({ servername: '' })];
    expect(await Promise.all([first, ...others].map(shown))).toEqual([main, wildcard, main].map(fingerprintOf));
    const renewed = issue(['a.test']);
    await reload({ tls: { certificates: [renewed.files] } });
    expect(await shown(connect())).toBe(fingerprintOf(renewed));
    expect([(await send(first)).status, first.goneAway]).toEqual([200, false]);
  });

  it('demands the client certificate of the name, and sends a request for another name away', async () => {
    const { connect, failure, backend } = await start({
      tls: { client_auth: [{ ca: clients.files.cert, hosts: '*.b.test' }] },
    });
    const headers = { ':authority': 'x.b.test' };
    const seen = (await send(connect({ servername: 'x.b.test', identity: alice.files }), { headers })).json();
    expect(seen.headers['x-client-cert-subject']).toContain('CN=alice');
    expect((await send(connect(), { headers })).status).toBe(421);
    for (const [index, identity] of [undefined, main.files].entries()) {
      expect((await send(connect({ servername: 'x.b.test', identity }), { headers })).status).toBe(0);
      expect((await failure(index)).cause).toBe('handshake_failed');
    }
    expect(backend.requests).toHaveLength(1);
  });

  it('holds to the address lists, also after a client has moved, and refuses a peer that owes a PROXY header', async () => {
    const { connect, failure, backend } = await start({ deny: '127.0.0.9', proxy_protocol: { from: '127.0.0.8' } });
    for (const [index, from] of ['127.0.0.9', '127.0.0.8'].entries()) {
      const session = connect({ from });
      expect([(await send(session)).status, session.certificate, (await failure(index)).cause]).toEqual([
        0,
        null,
        'denied',
      ]);
    }
    expect(backend.requests).toEqual([]);
    const session = connect();
    await send(session);
    session.moveTo('127.0.0.5');
    await until(async () => (await send(session)).json().headers['x-forwarded-for'] === '127.0.0.5');
    session.moveTo('127.0.0.9');
    void send(session);
    // H3_REQUEST_REJECTED would tell the client that it may repeat what a server has already seen.
    expect([(await until(() => session.ending)).code, (await failure(2)).cause]).toEqual([0x10c, 'denied']);
  });

  it('counts its connections together with those over TCP', async () => {
    driveClock();
    const { proxy, connect, failure } = await start({ limits: { connections: 2, connections_per_address: 1 } });
    await send(connectHttp2(proxy.port, { ca: authority.cert }));
    expect([(await send(connect())).status, (await failure(0)).cause]).toEqual([0, 'rate_limited']);
    const second = connect({ from: '127.0.0.2' });
    expect((await send(second)).status).toBe(200);
    expect([(await send(connect({ from: '127.0.0.3' }))).status, (await failure(1)).cause]).toEqual([0, 'overloaded']);
    second.destroy();
    await until(async () => (await send(connect({ from: '127.0.0.2' }))).status === 200);
  });

  it('refuses heads that are too large or malformed, and serves on', async () => {
    const { connect, proxy } = await start({ limits: { head_size: '2KiB', headers: 10, body_size: '1KiB' } });
    const session = connect();
    const requests = [
      { headers: { 'x-long': 'x'.repeat(3000) } },
      { headers: { 'x-many': Array(2000).fill('x'.repeat(20)) } },
      { path: `/${'x'.repeat(3000)}` },
      { headers: { connection: 'close' } },
      { headers: { host: 'other.test' } },
      { method: 'POST', body: randomBytes(300_000) },
      {},
    ];
    const statuses = [];
    for (const request of requests) statuses.push((await send(session, request)).status);
    expect(statuses).toEqual([431, 431, 414, 400, 400, 413, 200]);
    expect((await proxy.story(3)).cause).toBe('bad_request');
  });

  it('never has more requests of a connection than `streams`, and serves the rest in turn', async () => {
    const waiting = [];
    const { connect, backend } = await start({ limits: { streams: 4 } }, (_, response) => waiting.push(response));
    const session = connect();
    const answers = Promise.all(Array.from({ length: 11 }, () => send(session)));
    await until(() => waiting.length >= 4);
    expect(await untilSteady(() => waiting.length, 50, [process.pid, session.pid])).toBe(4);
    for (let answered = 0; answered < 11; answered++) (await until(() => waiting.pop())).end();
    expect([(await answers).every(({ status }) => status === 200), backend.requests.length]).toEqual([true, 11]);
  });

  it('closes a connection whose streams keep coming to nothing', async () => {
    const { connect, failure } = await start();
    const session = connect();
    const malformed = () => send(session, { headers: { connection: 'close' } });
    await until(async () => (await Promise.all(Array.from({ length: 500 }, malformed))) && session.ending);
    expect([session.ending.code, (await failure()).cause]).toEqual([0x107, 'flood']);
  });

  it('says GOAWAY to an idle client, and cuts a response that nobody reads', async () => {
    const clock = driveClock();
    const timeouts = { idle: '20s', progress: '5s' };
    const { connect, proxy, failure } = await start({ timeouts }, (_, response) => response.end(Buffer.alloc(300_000)));
    const session = connect();
    session.request().pause();
    await proxy.story();
    await until(() => clock.expire(5000) || proxy.connectionFailures.length > 0);
    expect(await failure()).toEqual({ cause: 'client_timeout', detail: 'the client stopped reading' });
    clock.expire(20_000);
    await until(() => session.goneAway);
    clock.advance(5000);
    expect((await until(() => session.ending)).code).toBe(0x100);
  });

  it('keeps both directions within the bandwidth', async () => {
    const { connect } = await start({ limits: { bandwidth: '200KiB/s' } }, (request, response) =>
      request.resume().on('end', () => response.end(Buffer.alloc(request.method === 'GET' ? 60_000 : 0))),
    );
    const session = connect();
    await until(() => session.certificate);
    for (const request of [{}, { method: 'PUT', body: Buffer.alloc(60_000) }]) {
      const began = performance.now();
      expect((await send(session, request)).status).toBe(200);
      // A tenth of a second's worth passes at once.
      expect(performance.now() - began).toBeGreaterThan(150);
    }
  });

  it('carries a WebSocket to an HTTP/1.1 server', async () => {
    const { connect, backend } = await start();
    new WebSocketServer({ server: backend.server }).on('connection', (socket) =>
      socket.on('message', (text) => socket.send(`${text}!`)),
    );
    const stream = connect().request({ ':method': 'CONNECT', ':protocol': 'websocket', 'sec-websocket-version': 13 });
    stream.write(Buffer.from('\x81\x82\0\0\0\0hi', 'latin1'));
    expect((await once(stream, 'response'))[0][':status']).toBe(200);
    expect((await once(stream, 'data'))[0].toString('latin1')).toBe('\x81\x03hi!');
  });

  it('finishes the requests of a listener that has lost HTTP/3, and takes no new client', async () => {
    const waiting = [];
    const { connect, reload } = await start({}, (_, response) => waiting.push(response));
    const session = connect();
    const answer = outcomeOf(session.request());
    await until(() => waiting[0]);
    await reload({ http3: false });
    const late = connect();
    await until(() => late.ending && session.goneAway);
    waiting[0].end('done');
    expect((await answer).text).toBe('done');
  });

  it('gives garbage no connection and no answer', async () => {
    const { proxy, counted } = await start();
    const socket = createSocket('udp4');
    onTestFinished(() => void socket.close());
    const replies = [];
    socket.on('message', (reply) => replies.push(reply));
    const post = (bytes) => socket.send(bytes, proxy.port, '127.0.0.1');
    const short = () => Buffer.concat([Buffer.of(0x40), randomBytes(60)]);
    // Version 1, an ID of 8 bytes, no other, no token, and 1,182 bytes that do not decrypt.
    const initial = () =>
      Buffer.concat([Buffer.of(0xc0, 0, 0, 0, 1, 8), randomBytes(8), Buffer.of(0, 0, 0x44, 0x9e), randomBytes(1182)]);
    const garbage = [short(), short(), Buffer.of(0xc0), initial().subarray(0, 600), initial()];
    for (const bytes of garbage) post(bytes);
    await until(() => counted('dropped') === garbage.length);
    expect([replies, counted('connections'), proxy.connectionFailures]).toEqual([[], 0, []]);
  });

  it('has a client prove its address while many handshakes hang, which take no place of the limit', async () => {
    const { proxy, connect, counted } = await start({ limits: { connections: 2 }, timeouts: { handshake: '60s' } });
    const oneWay = createSocket('udp4').bind(0, '127.0.0.1');
    onTestFinished(() => void oneWay.close());
    await once(oneWay, 'listening');
    oneWay.on('message', (bytes, { port }) => port !== proxy.port && oneWay.send(bytes, proxy.port, '127.0.0.1'));
    for (let i = 0; i < 64; i++) connectHttp3(oneWay.address().port);
    await until(() => counted('connections') === 64);
    const before = counted('retried');
    expect((await send(connect())).status).toBe(200);
    expect(counted('retried')).toBeGreaterThan(before);
  });
});
