import { randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { dirname, join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { configFromObject } from '../../src/config/load.ts';
import { driveClock } from '../support/clock.ts';
import { answer, ending, record, STDERR, STDOUT, startFastcgi } from '../support/fastcgi.ts';
import { tempFolder } from '../support/folder.ts';
import { proxyTo, startProxy, transports } from '../support/proxy.ts';
import { connectRaw, exchangeRaw, send } from '../support/raw.ts';
import { until } from '../support/wait.ts';

/** It exists only where the server runs. */
const REMOTE = '/no/such/root';
const OK = answer('\r\nok');
const CHUNKED = { 'transfer-encoding': 'chunked' };

function siteWith(...files) {
  const root = tempFolder();
  for (const file of files) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), '');
  }
  return root;
}

it.each([
  [{ protocol: 'fastcgi' }, /needs "fastcgi"/],
  [{ fastcgi: '/www' }, /without "protocol: fastcgi"/],
  [{ protocol: 'fastcgi', fastcgi: { root: '/www', script: '/../x.php' } }, /below "root"/],
  [{ protocol: 'fastcgi', fastcgi: { root: '/www', index: 'a/b.php' } }, /a file's name/],
  [{ protocol: 'fastcgi', fastcgi: '/www', health: { grpc: true } }, /gRPC/],
])('refuses a pool with %j', (pool, message) => {
  const config = { listeners: { web: { bind: ':80' } }, pools: { php: { servers: ['127.0.0.1:9000'], ...pool } } };
  expect(() => configFromObject(config, '/')).toThrow(message);
});

describe.each(transports)('FastCGI on the %s transport', (transport) => {
  const before = (servers, fastcgi = {}, pool = {}) =>
    proxyTo(transport, servers, { pool: { protocol: 'fastcgi', fastcgi: { root: REMOTE, ...fastcgi }, ...pool } });

  async function expectScripts(fastcgi, expected) {
    const server = await startFastcgi(({ params }) => answer(`\r\n${params.SCRIPT_NAME} ${params.PATH_INFO ?? ''}`));
    const { port } = await before(server, fastcgi);
    const seen = {};
    for (const path of Object.keys(expected)) {
      const { status, text } = await send(port, { path });
      seen[path] = status === 200 ? text.trim() : status;
    }
    expect(seen).toEqual(expected);
    expect(server.requests.length).toBe(Object.values(expected).filter((each) => each !== 404).length);
  }

  it('describes a request in the variables of CGI, none of which a client can forge', async () => {
    const server = await startFastcgi();
    const proxy = await before(server, { params: { APP_ENV: 'live', SERVER_SOFTWARE: 'mine', HTTP_X_ROLE: 'guest' } });
    const fields =
      'Cookie: a=1\r\nX-A: 1\r\ncookie: b=2\r\nx-a: 2\r\nPROXY: evil\r\nX_A: 3\r\nX.A: 4\r\nContent_Length: 9\r\nX-Role: root\r\nAO: 5\r\nB0: 6';
    await exchangeRaw(
      proxy.port,
      `POST /a%20b//c.php/d%2Fe?f=%20 HTTP/1.1\r\nHost: Shop.test:81\r\n${fields}\r\nContent-Type: a/b\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi`,
    );
    const [{ params, pairs, body }] = server.requests;
    expect(params).toMatchObject({
      SCRIPT_FILENAME: `${REMOTE}/a b/c.php`,
      SCRIPT_NAME: '/a b/c.php',
      PATH_INFO: '/d/e',
      DOCUMENT_ROOT: REMOTE,
      REQUEST_URI: '/a%20b//c.php/d%2Fe?f=%20',
      QUERY_STRING: 'f=%20',
      REQUEST_METHOD: 'POST',
      CONTENT_TYPE: 'a/b',
      CONTENT_LENGTH: '2',
      REMOTE_ADDR: '127.0.0.1',
      SERVER_NAME: 'shop.test',
      SERVER_PORT: '81',
      SERVER_PROTOCOL: 'HTTP/1.1',
      SERVER_SOFTWARE: 'mine',
      APP_ENV: 'live',
      HTTP_COOKIE: 'a=1; b=2',
      HTTP_X_A: '1, 2',
      HTTP_X_ROLE: 'guest',
      HTTP_AO: '5',
      HTTP_B0: '6',
    });
    expect(Object.keys(params).filter((name) => /^HTTPS$|PROXY|_CONTENT|\./.test(name))).toEqual([]);
    expect([pairs.length, String(body)]).toEqual([Object.keys(params).length, 'hi']);
  });

  it("runs the rewritten path's script, and names the client behind a trusted proxy", async () => {
    const server = await startFastcgi();
    const proxy = await startProxy(transport, {
      listeners: { web: { trusted_proxies: ['127.0.0.1'] } },
      pools: { php: { servers: [server.address], protocol: 'fastcgi', fastcgi: REMOTE } },
      routes: [{ match: { path_prefix: '/wiki' }, rewrite: { strip_prefix: '/wiki' }, pool: 'php' }],
    });
    const headers = { host: 'a.test', 'x-forwarded-for': '192.0.2.7', 'x-forwarded-proto': 'https' };
    await send(proxy.port, { path: '/x/../wiki/a.php?b', headers });
    expect(server.requests[0].params).toMatchObject({
      SCRIPT_NAME: '/a.php',
      REQUEST_URI: '/wiki/a.php?b',
      REMOTE_ADDR: '192.0.2.7',
      HTTPS: 'on',
      SERVER_PORT: '443',
    });
  });

  it('finds the script by the disk, where it can see the root', async () => {
    const root = siteWith(
      'app.php',
      'admin/index.php',
      'v1.2/a.php',
      'upload.jpg',
      'upload',
      '.git/a.php',
      'dir.php/a',
    );
    await expectScripts(
      { root, script: 'app.php' },
      {
        '/': '/app.php /',
        '/2024/post/?a.php': '/app.php /2024/post/',
        '/admin/': '/admin/index.php',
        '/v1.2/a.php/b.php': '/v1.2/a.php /b.php',
        '/upload.jpg': '/app.php /upload.jpg',
        '/upload.jpg/': '/app.php /upload.jpg/',
        '/upload.jpg/x.php': 404,
        '/upload/x.php': 404,
        '/upload%2Fx.php': 404,
        '/upload%5Cx.php': 404,
        '/upload.jpg%00.php': 404,
        '/admin/..%2f..%2fx.php': 404,
        '/.git/a.php': 404,
        '/dir.php': 404,
      },
    );
  });

  it('goes by the path alone, where it cannot', async () => {
    const refused = { '/status': 404, '/upload.jpg/x.php': 404, '/upload.jpg/': 404, '/a.PHP': 404 };
    const run = { '/a/': '/a/main.cgi', '/a/b.php': '/a/b.php', '/.well-known/c.cgi/d': '/.well-known/c.cgi /d' };
    await expectScripts({ index: 'main.cgi', extensions: ['php', '.cgi'] }, { ...run, ...refused });
  });

  it.each([0, 5, 3 << 20])('gives a body of %i bytes its length, whether chunked or from HTTP/2', async (size) => {
    const server = await startFastcgi();
    const proxy = await before(server);
    const body = randomBytes(size);
    await send(proxy.port, { method: 'POST', headers: CHUNKED, body });
    const session = connect(`http://127.0.0.1:${proxy.port}`).on('error', () => {});
    onTestFinished(() => session.destroy());
    await session.request({ ':method': 'POST' }).end(body).toArray();
    const whole = [String(size), true];
    expect(server.requests.map((got) => [got.params.CONTENT_LENGTH, got.body.equals(body)])).toEqual([whole, whole]);
  });

  it('holds no connection for a slow upload, and runs nothing for one that is given up', async () => {
    const clock = driveClock();
    const server = await startFastcgi();
    const proxy = await before(server);
    const clients = [await connectRaw(proxy.port), await connectRaw(proxy.port)];
    for (const client of clients) {
      client.send('POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n');
      await client.read('100 Continue');
      client.send('ab');
    }
    await until(() => server.connections === 2);
    clock.expire(50);
    await until(() => server.sockets.size === 0);
    clients[0].socket.destroy();
    clients[1].send('cd');
    await clients[1].read('ok');
    expect(server.requests.map(({ body }) => String(body))).toEqual(['abcd']);
  });

  it('sends a slow upload to another server, if its own has stopped meanwhile', async () => {
    const servers = [await startFastcgi(), await startFastcgi()];
    const client = await connectRaw((await before(servers)).port);
    client.send('POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nab');
    const first = await until(() => servers.find((server) => server.connections > 0));
    await until(() => first.sockets.size === 0);
    await first.stop();
    client.send('cd');
    await client.read('ok');
    expect(servers.flatMap(({ requests }) => requests.map(({ body }) => String(body)))).toEqual(['abcd']);
  });

  it.each([100_000, 3 << 20])('does so with %i bytes too, which is more than a retry keeps', async (size) => {
    const clock = driveClock();
    const servers = [await startFastcgi(), await startFastcgi(), await startFastcgi()];
    const ranked = servers.map(({ address }, priority) => ({ address: { address, priority } }));
    const client = await connectRaw((await before(ranked)).port);
    const body = randomBytes(size);
    client.send(`POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: ${size}\r\n\r\n`);
    await client.read('100 Continue\r\n\r\n');
    await until(() => servers[0].connections === 1);
    clock.expire(50);
    await until(() => servers[0].sockets.size === 0);
    await Promise.all([servers[0].stop(), servers[1].stop()]);
    client.socket.write(body);
    expect(await client.read(/ok|Gateway/)).toContain(' 200 ');
    expect(servers[2].requests.map((got) => got.body.equals(body))).toEqual([true]);
  });

  it('refuses a body that is too large, or that it has no place for, and blames no server', async () => {
    const server = await startFastcgi();
    const proxy = await before(server, { body_size: '2MiB' });
    const post = async (fields, body) => {
      const client = await connectRaw(proxy.port);
      client.send(`POST / HTTP/1.1\r\nHost: a\r\n${fields}\r\n\r\n${body}`);
      return (await client.read('\r\n')).slice(9, 12);
    };
    expect(await post('Content-Length: 3000000', '')).toBe('413');
    expect(await post('Transfer-Encoding: chunked', `200001\r\n${'a'.repeat(0x200001)}`)).toBe('413');
    vi.stubEnv('TMPDIR', REMOTE);
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(await post('Content-Length: 2000000', 'a'.repeat(1_500_000))).toBe('503');
    expect([(await proxy.story(2)).cause, server.requests]).toEqual(['local_resources', []]);
  });

  it('passes a large response to a client that pauses', async () => {
    const piece = record(STDOUT, 'a'.repeat(65_528));
    const server = await startFastcgi(() => Buffer.concat([record(STDOUT, '\n'), ...Array(200).fill(piece), ending()]));
    const client = await connectRaw((await before(server)).port);
    client.socket.pause();
    client.send('GET / HTTP/1.0\r\n\r\n');
    await until(() => [...server.sockets][0]?.writableLength > 0);
    client.socket.resume();
    expect((await client.readToEnd()).split('\r\n\r\n')[1].length).toBe(200 * 65_528);
  });

  it('shows a response as cut when the server dies inside it, and sends a POST once', async () => {
    const dying = await startFastcgi(({ params }, socket) =>
      socket.end(params.QUERY_STRING && record(STDOUT, '\nhalf')),
    );
    const proxy = await before(dying);
    await expect(send(proxy.port, { path: '/?half' })).rejects.toThrow();
    expect((await send(proxy.port, { method: 'POST', body: 'a' })).status).toBe(502);
    expect([proxy.stories.map(({ cause }) => cause), dying.requests.length]).toEqual([
      ['body_cut', 'server_closed'],
      2,
    ]);
  });

  it('retries a POST that a server declines as overloaded', async () => {
    const proxy = await before([await startFastcgi(() => ending(2)), await startFastcgi()]);
    for (let i = 0; i < 2; i++) expect((await send(proxy.port, { method: 'POST', body: 'a' })).text).toBe('ok');
  });

  it("logs the server's stderr, also after the response has left", async () => {
    const early = Buffer.concat([
      record(STDERR, 'PHP '),
      record(STDERR, 'w\xc3\xa4rns\n'),
      record(STDOUT, 'Status: 204\n\n'),
    ]);
    const server = await startFastcgi((_request, socket) => socket.write(early));
    const proxy = await before(server);
    const logged = vi.spyOn(proxy.telemetry, 'event').mockReturnValue();
    expect((await send(proxy.port)).status).toBe(204);
    for (const socket of server.sockets) socket.write(Buffer.concat([record(STDERR, 'late'), ending()]));
    await until(() => logged.mock.calls.length === 2);
    expect(logged.mock.calls.map(([, , fields]) => fields)).toMatchObject([
      {
        pool: 'app',
        server: server.address,
        script: '/index.php',
        text: 'PHP wärns',
        id: server.requests[0].params.HTTP_X_REQUEST_ID,
      },
      { text: 'late' },
    ]);
  });

  it('keeps a connection for GETs, but briefly and not for ever, since it holds a child', async () => {
    const clock = driveClock();
    const server = await startFastcgi();
    const proxy = await before(server);
    for (const method of ['GET', 'HEAD', 'GET']) await send(proxy.port, { method });
    expect(server.connections).toBe(1);
    for (let i = 0; i < 25; i++) {
      clock.advance(25);
      await send(proxy.port);
    }
    expect(server.connections).toBe(2);
    clock.expire(50);
    await until(() => server.sockets.size === 0);
  });

  it('loses nothing to a child that exits between two requests', async () => {
    driveClock();
    const used = new Set();
    const server = await startFastcgi((_request, socket) =>
      used.has(socket) ? socket.destroy() : used.add(socket) && OK,
    );
    const proxy = await before(server);
    for (const method of ['GET', 'POST', 'GET', 'GET']) expect((await send(proxy.port, { method })).text).toBe('ok');
  });

  it('gives up a connection when another request may be waiting for its child', async () => {
    const clock = driveClock();
    const sockets = [];
    const server = await startFastcgi((_request, socket) => void sockets.push(socket));
    const proxy = await before(server);
    const responses = [send(proxy.port), send(proxy.port)];
    await until(() => sockets.length === 2);
    clock.advance(100);
    sockets[0].write(OK);
    await until(() => server.sockets.size === 1);
    sockets[1].write(OK);
    expect((await Promise.all(responses)).map(({ text }) => text)).toEqual(['ok', 'ok']);
  });

  it('keeps no connections for a growing while after a kept one was slow, as behind fastcgi_finish_request', async () => {
    const clock = driveClock();
    const server = await startFastcgi(({ params }) => {
      if (params.QUERY_STRING === 'slow') clock.advance(300);
      return OK;
    });
    const proxy = await before(server);
    for (let round = 0; round < 3; round++) {
      for (const path of ['/', '/?slow', '/']) await send(proxy.port, { path });
      clock.advance(1100);
    }
    expect(server.requests.map(({ keep }) => Number(keep)).join('')).toBe('110110000');
  });

  it('refuses a field that fits no record, and runs nothing', async () => {
    const server = await startFastcgi();
    const pool = { protocol: 'fastcgi', fastcgi: REMOTE };
    const proxy = await proxyTo(transport, server, { pool, listener: { limits: { head_size: '128KiB' } } });
    const statusWith = async (headers) => (await send(proxy.port, { headers: { host: '[::1]', ...headers } })).status;
    expect(await statusWith({ a: 'a'.repeat(66_000) })).toBe(413);
    expect(await statusWith({ a: 'a'.repeat(40_000), b: 'b'.repeat(40_000) })).toBe(200);
    expect(server.requests).toMatchObject([
      { params: { HTTP_B: 'b'.repeat(40_000), SERVER_NAME: '[::1]', SERVER_PORT: '80' } },
    ]);
  });

  it('takes a new root at a reload', async () => {
    const server = await startFastcgi();
    const proxy = await before(server);
    await send(proxy.port);
    await proxy.reload({ pools: { app: { servers: [server.address], protocol: 'fastcgi', fastcgi: '/no/other' } } });
    await send(proxy.port);
    expect(server.requests.map(({ params }) => params.DOCUMENT_ROOT)).toEqual([REMOTE, '/no/other']);
  });
});
