import { gunzipSync } from 'node:zlib';
import bcrypt from 'bcryptjs';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Directives } from '../../../src/features/cache/directives.ts';
import { parseDate } from '../../../src/net/message/date.ts';
import { startBackend } from '../../support/backends.ts';
import { transports } from '../../support/proxy.ts';
import { connectRaw } from '../../support/raw.ts';
import { until } from '../../support/wait.ts';
import { cachedSite, counting, FRESH } from './site.ts';

/** Moves the date, and no timer. */
function driveDate() {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => vi.useRealTimers());
  return (seconds) => vi.setSystemTime(Date.now() + seconds * 1000);
}

/** Node's own Date field does not follow the driven date. */
const dated = (headers) => ({ date: new Date().toUTCString(), ...headers });

describe.each(transports)('a cache (%s)', (transport) => {
  it('serves an answer again while it is fresh, and over a reload', async () => {
    const pass = driveDate();
    const { get, proxy, config } = await cachedSite(
      transport,
      counting(() => dated(FRESH)),
    );
    expect((await get()).headers['cache-status']).toBe('ballast; fwd=uri-miss; stored');
    pass(20);
    await proxy.reload({ ...config, routes: [{ ...config.routes[0], response_headers: { set: { 'X-New': 'yes' } } }] });
    expect(await get()).toMatchObject({
      text: '1',
      headers: { age: '20', 'cache-status': 'ballast; hit; ttl=40', 'content-length': '1', 'x-new': 'yes' },
    });
    expect(await get('/', {}, { method: 'HEAD' })).toMatchObject({ text: '', headers: { 'content-length': '1' } });
    pass(40);
    expect((await get()).text).toBe('2');
    expect(proxy.stories.map(({ cache, attempts }) => [cache, attempts.length])).toEqual([
      ['miss', 1],
      ['hit', 0],
      ['hit', 0],
      ['miss', 1],
    ]);
  });

  it('answers ranges and conditions from the whole, also on a miss', async () => {
    const body = Buffer.from(Array.from({ length: 70_000 }, (_, i) => i % 251));
    const { get, backend } = await cachedSite(transport, (_, response) => {
      response.writeHead(200, { ...FRESH, etag: '"a"' }).end(body);
    });
    const first = await get('/', { range: 'bytes=1000-66000' });
    expect([first.status, first.headers['content-range']]).toEqual([206, 'bytes 1000-66000/70000']);
    expect(first.bytes.equals(body.subarray(1000, 66_001))).toBe(true);
    expect((await get('/', { range: 'bytes=-5' })).bytes).toEqual(body.subarray(-5));
    expect((await get('/', { range: 'bytes=70000-' })).status).toBe(416);
    expect((await get('/', { range: 'bytes=0-1, 70000-' })).bytes).toEqual(body.subarray(0, 2));
    expect((await get('/', { range: 'bytes=0-1, 5-6' })).bytes.equals(body)).toBe(true);
    expect((await get('/', { range: 'bytes=0-1', 'if-range': '"b"' })).bytes.equals(body)).toBe(true);
    expect((await get('/', { 'if-none-match': '"x", W/"a"' })).status).toBe(304);
    expect((await get('/other', { 'if-none-match': '"a"' })).status).toBe(304);
    expect(backend.requests.map(({ headers }) => headers.range ?? headers['if-none-match'])).toEqual([
      undefined,
      undefined,
    ]);
  });
});

describe('what a cache stores', () => {
  const [transport] = transports;

  it('revalidates, and takes the fields of the 304', async () => {
    const pass = driveDate();
    const { get } = await cachedSite(transport, (request, response) => {
      if (request.headers['if-none-match'] === '"a"') response.writeHead(304, dated({ ...FRESH, 'x-v': '2' })).end();
      else response.writeHead(200, dated({ 'cache-control': 'max-age=1', etag: '"a"', 'x-v': '1' })).end('body');
    });
    await get();
    pass(5);
    for (const status of ['fwd=stale; fwd-status=304', 'hit; ttl=60']) {
      expect(await get()).toMatchObject({
        text: 'body',
        headers: { 'x-v': '2', 'cache-status': `ballast; ${status}` },
      });
    }
    expect((await get('/', { 'cache-control': 'no-cache' })).headers['cache-status']).toContain('fwd-status=304');
    expect((await get('/new', { 'cache-control': 'only-if-cached' })).status).toBe(504);
  });

  it('serves a stale answer while one request refreshes it', async () => {
    const pass = driveDate();
    const held = [];
    const { text, backend } = await cachedSite(transport, (_, response) => {
      response.writeHead(200, dated({ 'cache-control': 'max-age=10, stale-while-revalidate=30' }));
      if (backend.requests.length === 1) response.end('old');
      else held.push(response);
    });
    await text();
    pass(15);
    expect([await text(), await text(), await text()]).toEqual(['old', 'old', 'old']);
    (await until(() => held[0])).end('new');
    await until(async () => (await text()) === 'new');
    expect(backend.requests).toHaveLength(2);
  });

  it('lets a stale answer stand in for a failing server, as far as is allowed', async () => {
    const pass = driveDate();
    let status = 200;
    const { get, backend } = await cachedSite(
      transport,
      ({ url }, response) => response.writeHead(status, dated({ 'cache-control': `max-age=1, ${url.slice(1)}` })).end(),
      { cache: { stale_if_error: '1m' } },
    );
    const statuses = () =>
      Promise.all(['/a', '/must-revalidate', '/stale-if-error=600'].map(async (path) => (await get(path)).status));
    await statuses();
    pass(30);
    status = 429;
    expect((await get('/must-revalidate')).status).toBe(429);
    status = 503;
    expect(await statuses()).toEqual([200, 503, 200]);
    await backend.stop();
    pass(60);
    expect((await statuses()).map((each) => each === 200)).toEqual([false, false, true]);
  });

  it('keeps each variant, and outdates them all at a write that succeeds', async () => {
    const answer = counting({ ...FRESH, vary: 'Accept-Language' });
    const { text } = await cachedSite(transport, (request, response) => {
      if (request.method === 'GET') answer(request, response);
      else response.writeHead(request.method === 'PUT' ? 500 : 201, { location: '/b' }).end();
    });
    const all = async () => [
      await text('/a', { 'accept-language': 'en' }),
      await text('/a', { 'accept-language': 'de' }),
      await text('/a'),
      await text('/b'),
      await text('/c'),
    ];
    expect(await all()).toEqual(['1', '2', '3', '4', '5']);
    await text('/a', {}, { method: 'PUT', body: 'x' });
    expect(await all()).toEqual(['1', '2', '3', '4', '5']);
    await text('/a', {}, { method: 'POST', body: 'x' });
    expect(await all()).toEqual(['6', '7', '8', '9', '5']);
  });

  it('outdates at a write that another route takes', async () => {
    const routes = [{ match: { method: 'GET' }, pool: 'app', cache: true }, { pool: 'app' }];
    const { text } = await cachedSite(transport, counting(), {}, { routes });
    expect([await text(), await text(), await text('/', {}, { method: 'DELETE' }), await text()]).toEqual([
      '1',
      '1',
      '2',
      '3',
    ]);
  });

  it('answers a HEAD with no body when the refresh that it began turns out private', async () => {
    const said = [{ 'cache-control': 'max-age=0', etag: '"a"' }, { 'cache-control': 'private' }, {}];
    const { proxy } = await cachedSite(
      transport,
      counting(() => said.shift()),
    );
    const client = await connectRaw(proxy.port);
    for (const method of ['GET', 'HEAD', 'GET']) client.send(`${method} / HTTP/1.1\r\nHost: a\r\n\r\n`);
    expect((await client.read('1\r\n3\r\n')).match(/\r\n\r\n1\r\n\d/g).map((text) => text.at(-1))).toEqual(['1', '3']);
  });

  it('keys by every value of a name that is given twice', async () => {
    const { text } = await cachedSite(transport, counting(), { cache: { key: ['{path}', '{query.p}', '{cookie.c}'] } });
    const texts = [await text('/?p=1&p=2'), await text('/?p=1')];
    for (const cookie of ['c=a; c=b', 'c=a', 'x=1; c=a']) texts.push(await text('/', { cookie }));
    expect(texts).toEqual(['1', '2', '3', '4', '4']);
  });

  it('stores nothing of a connection that is logged in', async () => {
    const { proxy, text } = await cachedSite(transport, counting({ 'cache-control': 's-maxage=60' }));
    const client = await connectRaw(proxy.port);
    const host = `Host: 127.0.0.1:${proxy.port}`;
    client.send(
      `GET /a HTTP/1.1\r\n${host}\r\nAuthorization: NTLM TlRMTVNTUAAD\r\n\r\nGET /b HTTP/1.1\r\n${host}\r\n\r\n`,
    );
    await client.read('1\r\n2\r\n0');
    expect([await text('/a'), await text('/b')]).toEqual(['3', '4']);
  });

  const GUARD = {
    basic_auth: { users: { ann: bcrypt.hashSync('secret', 4) } },
    request_headers: { remove: 'Authorization' },
  };
  const ANN = { authorization: `Basic ${btoa('ann:secret')}` };
  const TTL = { cache: { default_ttl: '1m' } };

  it.each([
    ['private', { 'cache-control': 'private, max-age=60' }, {}, TTL, false],
    ['Surrogate-Control', { 'surrogate-control': 'max-age=60', 'cache-control': 'max-age=0' }, {}, {}, true],
    [
      'Surrogate-Control and no-store',
      { 'surrogate-control': 'max-age=60', 'cache-control': 'no-store' },
      {},
      {},
      false,
    ],
    [
      'Surrogate-Control and private',
      { 'surrogate-control': 'max-age=60;ballast', 'cache-control': 'private' },
      {},
      {},
      false,
    ],
    ['a Vary on what Ballast adds', { ...FRESH, vary: 'Surrogate-Capability' }, {}, {}, true],
    ['X-Accel-Redirect', { ...FRESH, 'x-accel-redirect': '/file' }, {}, {}, false],
    ['no lifetime', {}, {}, {}, false],
    ['default_ttl', {}, {}, TTL, true],
    ['default_ttl and a cookie', {}, { cookie: 's=1' }, TTL, false],
    [
      'a cookie that bypass leaves',
      {},
      { cookie: 'a=1' },
      { cache: { ...TTL.cache, bypass: { cookie: { s: true } } } },
      true,
    ],
    ['bypass', FRESH, { cookie: 's=1' }, { cache: { bypass: { cookie: { s: true } } } }, false],
    ['a lifetime and a cookie', FRESH, { cookie: 's=1' }, {}, true],
    ['Set-Cookie', { 'cache-control': 'public, max-age=60', 'set-cookie': 's=1' }, {}, {}, false],
    ['Authorization', { 'cache-control': 'max-age=60, must-revalidate' }, ANN, {}, false],
    ['Authorization and s-maxage', { 'cache-control': 's-maxage=60' }, ANN, {}, true],
    ['a guard', { 'cache-control': 's-maxage=60' }, ANN, GUARD, false],
    ['a guard and public', { 'cache-control': 'public, max-age=60' }, ANN, GUARD, true],
  ])('decides on %s', async (_, said, asked, route, shared) => {
    const { text, get } = await cachedSite(transport, counting(said), route);
    await text('/', asked);
    expect(await text('/', asked)).toBe(shared ? '1' : '2');
    if (route === GUARD) expect((await get()).status).toBe(401);
  });

  it('gives no user the page that was stored for visitors, and no visitor a cookie of another', async () => {
    const route = { cache: { default_ttl: '1m', set_cookie: 'strip' } };
    const { get, text } = await cachedSite(transport, counting({ 'set-cookie': 's=1' }), route);
    expect((await get()).headers['set-cookie']).toEqual(['s=1']);
    expect([await text('/', { cookie: 's=1' }), await text('/', ANN)]).toEqual(['2', '3']);
    const again = await get();
    expect([again.text, again.headers['set-cookie']]).toEqual(['1', undefined]);
  });

  it('keeps apart what the server would see as different', async () => {
    const [a, b] = [await startBackend(counting()), await startBackend(counting(() => ({ ...FRESH, 'x-pool': 'b' })))];
    const rules = { set: { 'X-Tenant': '{cookie.tenant}', 'X-Trace': '{request_id}' } };
    const { text, get } = await cachedSite(
      transport,
      undefined,
      {},
      {
        listeners: { web: { trusted_proxies: '127.0.0.1' } },
        pools: { a: { servers: a.address }, b: { servers: b.address } },
        routes: [
          { match: { path: '/split' }, split: { a: 1, b: 1 }, cache: true },
          { match: { path: '/key' }, pool: 'a', cache: { key: ['{path}', 'query:page'] } },
          { match: { header: { 'X-Beta': true } }, pool: 'a', cache: true },
          { request_headers: rules, routes: [{ pool: 'a', cache: true, request_headers: { set: { 'X-A': 'a' } } }] },
        ],
      },
    );
    const requests = [
      {},
      { 'x-beta': '1' },
      { host: 'other.test' },
      { cookie: 'tenant=a' },
      { 'x-forwarded-proto': 'https' },
      { 'x-forwarded-host': 'evil.test' },
      { 'x-forwarded-prefix': '/evil' },
      { 'x-original-url': '/admin' },
      { forwarded: 'host=evil.test' },
    ];
    for (const round of ['192.0.2.1', '192.0.2.2']) {
      for (const [i, headers] of requests.entries()) {
        expect(await text('/', { ...headers, 'x-forwarded-for': round })).toBe(String(i + 1));
      }
    }
    expect([await text('/key?page=1'), await text('/key?utm=x&page=1'), await text('/key?page=2')]).toEqual([
      '10',
      '10',
      '11',
    ]);
    const pools = [];
    for (let i = 0; i < 4; i++) pools.push((await get('/split')).headers['x-pool']);
    expect([pools, b.requests.length]).toEqual([[undefined, 'b', undefined, 'b'], 1]);
  });

  it('compresses and adds the sticky cookie outside the store', async () => {
    const backend = await startBackend((_, response) => {
      response.writeHead(200, { ...FRESH, 'content-type': 'text/plain' }).end('a'.repeat(5000));
    });
    const pools = { app: { servers: backend.address, sticky: { cookie: 'on', secret: 'a secret of some length' } } };
    const { get } = await cachedSite(transport, undefined, { compress: true }, { pools });
    expect((await get()).headers['set-cookie']).toHaveLength(1);
    const hit = await get('/', { 'accept-encoding': 'gzip' });
    expect([hit.headers['set-cookie'], gunzipSync(hit.bytes).length]).toEqual([undefined, 5000]);
    expect(backend.requests).toHaveLength(1);
  });

  it('reads dates and directives', () => {
    for (const text of [
      'Sun, 06 Nov 1994 08:49:37 GMT',
      'Sunday, 06-Nov-94 08:49:37 GMT',
      'Sun Nov  6 08:49:37 1994',
    ]) {
      expect(parseDate(text)).toBe(784_111_777_000);
    }
    const seconds = fc.integer({ min: 0, max: 2 ** 31 - 1 });
    const property = fc.property(seconds, fc.string(), (value, noise) => {
      expect(parseDate(new Date(value * 1000).toUTCString())).toBe(value * 1000);
      expect(parseDate(String(value))).toBeNaN();
      expect(new Directives([`x${noise}`, `Max-Age="${value}"`, 'max-age=1']).seconds('max-age')).toBe(value);
    });
    fc.assert(property, { seed: 1 });
  });
});
