import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { nameOf, pathOf } from '../../src/features/files/names.ts';
import { parseRanges } from '../../src/net/message/ranges.ts';
import { NativeConnection } from '../../src/net/transport/native/connection.ts';
import { errorsOf, loader, SMALLEST } from '../config/support.ts';
import { startSite } from '../proxy/routing/client.ts';
import { tempFolder } from '../support/folder.ts';
import { transports } from '../support/proxy.ts';
import { until } from '../support/wait.ts';

const ways = [...transports.map((transport) => [transport, 'HTTP/1.1']), [transports[0], 'HTTP/2']];
const LARGE = Buffer.alloc(3_000_001, randomBytes(65_537));

/** `routes` have no pool unless they name one. The root is `www`, beside a secret. */
async function serve(way, tree, routes = [{ files: 'www' }], options = {}) {
  const baseDir = tempFolder();
  const at = (name) => join(baseDir, 'www', name);
  for (const [name, content] of Object.entries({ '../secret': 'secret', '../www2/x': 'secret', ...tree })) {
    fs.mkdirSync(dirname(at(name)), { recursive: true });
    if (typeof content.link === 'string') fs.symlinkSync(content.link === '/' ? at('a.txt') : content.link, at(name));
    else fs.writeFileSync(at(name), content);
  }
  const site = await startSite(way, [{}], { baseDir, ...options });
  await site.proxy.reload({ ...site.config, transport: way[0], routes });
  const isOpen = (fd) =>
    fs.existsSync(`/proc/self/fd/${fd}`) && fs.readlinkSync(`/proc/self/fd/${fd}`).startsWith(baseDir);
  const said = async (path, more) => {
    const { status, text, headers } = await site.ask(path, more);
    return status === 200 ? text : status === 301 ? headers.location : status;
  };
  return { ...site, at, said, closed: () => until(() => !fs.readdirSync('/proc/self/fd').some(isOpen)) };
}

const file = (tree) => Object.fromEntries(Object.entries(tree).map(([name, text]) => [name, Buffer.from(text)]));
const texts = (...names) => file(Object.fromEntries(names.map((name) => [name, name])));
const echoUrl = {
  handler: (request, response) => request.on('end', () => response.end(`pool ${request.url}`)).resume(),
};

describe.each(ways)('files on %s over %s', (...way) => {
  it('serves files, indexes and types, and sends a folder to its slash', async () => {
    const { ask, said } = await serve(way, {
      ...texts('a.css', 'd/index.html', 'é b.bin', 'bare/x'),
      empty: Buffer.alloc(0),
    });
    const { headers } = await ask('/a.css?v=1');
    expect(headers).toMatchObject({ 'content-type': 'text/css; charset=utf-8', 'content-length': '5' });
    expect((await ask('/a.css')).headers).toEqual({ ...headers, date: expect.any(String) });
    expect(await ask('/a.css', { method: 'HEAD' })).toMatchObject({
      text: '',
      headers: { etag: headers.etag, 'content-length': '5' },
    });
    const answers = {
      '/d/': 'd/index.html',
      '//d?q': '/d/?q',
      '/%C3%A9%20b.bin': 'é b.bin',
      '/empty': '',
      '/bare/': 404,
      '/a.css/': 404,
    };
    for (const [path, answer] of Object.entries(answers)) expect([path, await said(path)]).toEqual([path, answer]);
    expect(await ask('/a.css', { method: 'POST', body: 'x' })).toMatchObject({
      status: 405,
      headers: { allow: 'GET, HEAD' },
    });
  });

  it('sends nothing outside the root, hidden, or of a script', async () => {
    const links = {
      out: '../secret',
      up: '..',
      beside: '../www2/x',
      env: '.env',
      src: 'a.php',
      loop: 'loop',
      in: 'a.txt',
      whole: '/',
      k8s: '..data/k8s',
    };
    const names = [
      'a.txt',
      '.env',
      'd/.git/x',
      '.well-known/x',
      '.well-known/.x',
      'a.php',
      'B.PHP',
      'a.php.bak',
      'a.php~',
      'a.php.gz',
      'c.php5',
      'mode.php.js',
      '..data/k8s',
    ];
    const { said, at } = await serve(way, {
      ...texts(...names),
      ...Object.fromEntries(Object.entries(links).map(([name, link]) => [name, { link }])),
    });
    execFileSync('mkfifo', [at('pipe')]);
    const refused = `/../secret /%2e%2e/secret /..%2fsecret /..%5csecret /%252e%252e/secret /a.txt%00 /out /up/secret /beside /env /src /loop /pipe
      /.env /%2eenv /d/.git/x /.well-known/.x /a.php /a.ph%70 /a.php/ /a.php/x.js /B.PHP /a.php.bak /a.php~ /a.php.gz /c.php5 /..data/k8s`;
    for (const path of refused.split(/\s+/)) expect([path, await said(path)]).toEqual([path, 404]);
    for (const path of ['/in', '/whole', '/up/www/a.txt']) expect(await said(path)).toBe('a.txt');
    for (const name of ['.well-known/x', 'mode.php.js']) expect(await said(`/${name}`)).toBe(name);
    expect(await said('/k8s')).toBe('..data/k8s');
  });

  it('tries suffixes, the fallback and the pool, and lists only if asked', async () => {
    const under = (path_prefix, files, rest = {}) => ({
      match: { path_prefix },
      files: { root: 'www', strip_prefix: path_prefix, ...files },
      ...rest,
    });
    const routes = [
      under(
        '/spa',
        { fallback: 'index.html', suffixes: '.html' },
        { pool: 'app', routes: [{ match: { path_prefix: '/spa/api' }, pool: 'app' }, {}] },
      ),
      under('/php', { index: ['index.php', 'index.html'], fallback: '/front.php' }, { pool: 'app' }),
      under('/list', { listing: true }),
      { files: 'www', error_pages: { 404: { body: 'gone' } } },
    ];
    const { said, ask } = await serve(
      way,
      texts('index.html', 'about.html', 'w/index.php', 'l/<b>:.txt', 'l/.x', 'l/a.php'),
      routes,
      echoUrl,
    );
    const answers = {
      '/spa': '/spa/',
      '/spa/about': 'about.html',
      '/spa/cart/1': 'index.html',
      '/spa/api/x': 'pool /spa/api/x',
      '/spa/.env': 'pool /spa/.env',
      '/php/w/?a': 'pool /w/index.php?a',
      '/php/pretty?a': 'pool /front.php?a',
      '/php/': 'index.html',
    };
    for (const [path, answer] of Object.entries(answers)) expect([path, await said(path)]).toEqual([path, answer]);
    expect(await said('/spa/about', { method: 'POST', body: 'x' })).toBe('pool /spa/about');
    expect(await said('/php/form', { method: 'POST', body: LARGE })).toBe('pool /front.php');
    expect((await said('/list/l/')).match(/<li>.*/g)).toEqual([
      '<li><a href="../">../</a>',
      '<li><a href="%3Cb%3E%3A.txt">&#60;b&#62;:.txt</a>',
    ]);
    expect(await ask('/l/')).toMatchObject({ status: 404, text: 'gone' });
  });

  it('honours conditions and ranges', async () => {
    const { ask } = await serve(way, file({ 'a.txt': '0123456789' }));
    const { etag, 'last-modified': date } = (await ask('/a.txt')).headers;
    const old = new Date(0).toUTCString();
    const cases = [
      [{ 'if-none-match': `"x", W/${etag}` }, 304, ''],
      [{ 'if-none-match': '"x"', 'if-modified-since': date }, 200],
      [{ 'if-modified-since': date }, 304],
      [{ 'if-modified-since': '9999' }, 200],
      [{ 'if-match': `W/${etag}` }, 412],
      [{ 'if-unmodified-since': old }, 412],
      [{ range: 'bytes=2-4', 'if-range': etag }, 206, '234'],
      [{ range: 'bytes=-2', 'if-range': date }, 206, '89'],
      [{ range: 'bytes=8-99', 'if-range': old }, 200],
      [{ range: 'bytes=10-' }, 416],
      [
        { range: 'bytes=0-0,9-' },
        206,
        expect.stringMatching(/bytes 0-0\/10\r\n\r\n0\r\n--.*bytes 9-9\/10\r\n\r\n9\r\n--.*--\r\n$/s),
      ],
    ];
    for (const [headers, status, text = expect.anything()] of cases) {
      expect({ sent: headers, ...(await ask('/a.txt', { headers })) }).toMatchObject({ sent: headers, status, text });
    }
  });

  it('sends a precompressed copy unless it is stale, and compresses the rest', async () => {
    const tree = { ...texts('a.js', 'a.js.br', 'a.js.gz'), 'b.txt': LARGE.subarray(0, 300_000) };
    const { ask, at } = await serve(way, tree, [{ files: 'www', compress: true }]);
    const taking = (codings, path = '/a.js') => ask(path, { headers: { 'accept-encoding': codings } });
    const [br, gzip, plain] = [await taking('gzip, br'), await taking('gzip, br;q=0'), await taking('identity')];
    expect([br.text, gzip.text, plain.text]).toEqual(['a.js.br', 'a.js.gz', 'a.js']);
    expect(br.headers).toMatchObject({
      'content-encoding': 'br',
      'content-type': plain.headers['content-type'],
      vary: plain.headers.vary,
    });
    expect(new Set([br, gzip, plain].map(({ headers }) => headers.etag)).size).toBe(3);
    fs.utimesSync(at('a.js.br'), 1, 1);
    expect((await taking('br, gzip')).text).toBe('a.js.gz');
    expect(gunzipSync((await taking('gzip', '/b.txt')).bytes).equals(tree['b.txt'])).toBe(true);
  });

  it('sees each change at once, also of a file that it keeps, and a root that is moved', async () => {
    const { said, at } = await serve(way, { ...file({ a: 'one', '../v2/a': 'new' }), '../now': { link: 'www' } }, [
      { files: 'now' },
    ]);
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000);
    onTestFinished(() => clock.mockRestore());
    expect([await said('/a'), await said('/a'), await said('/b')]).toEqual(['one', 'one', 404]);
    fs.writeFileSync(at('b'), 'two');
    fs.renameSync(at('b'), at('a'));
    expect(await said('/a')).toBe('two');
    fs.symlinkSync('v2', at('../next'));
    fs.renameSync(at('../next'), at('../now'));
    expect(await said('/a')).toBe('new');
  });

  it('sends a large file whole, from memory or from the disk', async () => {
    const sendFile = vi.spyOn(NativeConnection.prototype, 'sendFile');
    onTestFinished(() => sendFile.mockRestore());
    const { ask, at, proxy, closed } = await serve(way, { big: LARGE });
    expect((await ask('/big')).bytes.equals(LARGE)).toBe(true);
    expect(await proxy.story()).toMatchObject({ cause: null, bytesOut: LARGE.length });
    if (way.join() === 'native,HTTP/1.1') expect(sendFile.mock.results.some(({ value }) => value > 0)).toBe(true);
    execFileSync('dd', [`of=${at('big')}`, 'oflag=nocache', 'conv=notrunc,fdatasync', 'count=0', 'status=none']);
    expect((await ask('/big', { headers: { range: 'bytes=7-' } })).bytes.equals(LARGE.subarray(7))).toBe(true);
    await closed();
  });

  it.each([
    ['cut', (path) => fs.truncateSync(path, 1000), 'file_changed'],
    ['written in place', (path) => fs.writeFileSync(path, 'x', { flag: 'r+' }), 'file_changed'],
    ['replaced', (path) => fs.renameSync(`${path}.new`, path), null],
  ])('never passes a mixture for a file that is %s on its way', async (_, change, cause) => {
    const { open, at, proxy, closed } = await serve(way, texts('big', 'big.new'));
    const size = 24 << 20;
    fs.truncateSync(at('big'), size);
    fs.utimesSync(at('big'), 1e9, 1e9);
    const { upload, response } = open('/big');
    upload.end();
    const { body } = await response;
    change(at('big'));
    const got = await buffer(body).then(
      ({ length }) => length,
      () => 0,
    );
    expect([got === size, (await proxy.story()).cause]).toEqual([cause === null, cause]);
    await closed();
  });

  it.runIf(way.join() === 'native,HTTP/1.1').each([
    ['cut', (path) => fs.truncateSync(path, 700_001), 'file_changed'],
    ['left alone', () => {}, null],
  ])('ends a file that is %s in the socket only once it has proved whole', async (_, change, cause) => {
    const hasSentAll = vi.spyOn(NativeConnection.prototype, 'hasSentAll');
    onTestFinished(() => hasSentAll.mockRestore());
    const content = LARGE.subarray(0, 1_500_000);
    const { at, proxy, closed } = await serve(way, { big: content });
    const client = connect(proxy.port, '127.0.0.1').pause();
    onTestFinished(() => void client.destroy());
    client.write('GET /big HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n');
    await until(() => hasSentAll.mock.results.some(({ value }) => !value));
    change(at('big'));
    const got = await buffer(client).catch(() => Buffer.alloc(0));
    const body = got.subarray(got.indexOf('\r\n\r\n') + 4);
    expect([body.length === content.length, (await proxy.story()).cause]).toEqual([cause === null, cause]);
    expect(body.equals(content)).toBe(cause === null);
    await closed();
  });

  it('follows X-Accel-Redirect to an internal route alone, and never shows the field', async () => {
    const handler = (request, response) => {
      const to = request.url === '/inner/loop' ? request.url : request.headers['x-to'];
      if (request.url === '/inner/x' || !to) return response.end(`${request.method} ${request.url}`);
      response
        .writeHead(200, { 'x-accel-redirect': to, 'content-disposition': 'attachment', 'x-app': '1' })
        .end('dropped');
    };
    const routes = [
      {
        rate_limit: { rate: '1/h', burst: 13 },
        response_headers: { add: { 'X-Outer': '1' } },
        routes: [
          {
            match: { path_prefix: '/private' },
            internal: true,
            files: { root: 'www', strip_prefix: '/private' },
            response_headers: { set: { 'X-Inner': '1' } },
          },
          { match: { path_prefix: '/inner' }, internal: true, pool: 'app', accel_redirect: true },
          { match: { path: '/off' }, pool: 'app' },
          { pool: 'app', accel_redirect: true },
        ],
      },
    ];
    const { ask, said } = await serve(way, { big: LARGE }, routes, { handler });
    const to = (target, more = {}) => ({ ...more, headers: { 'x-to': target, ...more.headers } });
    const { bytes, headers } = await ask('/get', to('/private/big'));
    expect(bytes.equals(LARGE)).toBe(true);
    expect(headers).toMatchObject({ 'content-disposition': 'attachment', 'x-outer': '1', 'x-inner': '1' });
    const off = await ask('/off', to('/private/big'));
    expect([headers['x-accel-redirect'], headers['x-app'], off.headers['x-accel-redirect'], off.text]).toEqual([
      undefined,
      undefined,
      undefined,
      'dropped',
    ]);
    expect(await said('/get', to('/private/big', { headers: { range: 'bytes=0-1' } }))).toBe(206);
    expect(await said('/get', to('/inner/x', { method: 'POST', body: 'x' }))).toBe('GET /inner/x');
    expect([await said('/get'), await said('/get', to('/private/none'))]).toEqual(['GET /get', 404]);
    for (const target of ['/off', '/inner/../private/big', 'http://a.test/private/big', '/inner/loop'])
      expect(await said('/get', to(target))).toBe(502);
    for (const path of ['/private/big', '/Private/big']) expect(await said(path)).toBe(404);
  });
});

it('reads any path as a name below the root, and any range as one within the file', () => {
  const joined = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 9 }).map((all) => all.join(''));
  const paths = fc.property(joined('/', '.', '..', '%2e', '%2F', '%5c', '%00', '%25', '%', 'a', '\xe9'), (path) => {
    const name = nameOf(`/${path}`);
    return name === null || (join('/root', name) === `/root${name}` && nameOf(pathOf(name)) === name);
  });
  const ranges = fc.property(joined('-', ',', ' ', '0', '3', '99999999999999999999', 'x'), fc.nat(40), (text, size) =>
    (parseRanges(`bytes=${text}`, size) ?? []).every(({ start, end }) => start >= 0 && start < end && end <= size),
  );
  for (const property of [paths, ranges]) fc.assert(property, { seed: 17, numRuns: 1000 });
});

it('says at load what is wrong with a root', () => {
  const config = (route) => `${SMALLEST}routes:\n  - ${route}\n`;
  expect(loader().load(config('files: nowhere')).warnings).toMatchObject([
    { line: 7, message: expect.stringContaining('no folder') },
  ]);
  expect(loader().load(config('files: .')).warnings).toMatchObject([
    { message: expect.stringContaining('holds this config') },
  ]);
  expect(errorsOf(config('files: page'), { page: '' })).toEqual([expect.stringContaining('is a file')]);
  expect(errorsOf(config('files: { root: x, fallback: ../a }'))).toEqual([expect.stringContaining('below the root')]);
  expect(errorsOf(config('{ files: x, respond: 200 }'))).toEqual([expect.stringContaining('cannot stand beside')]);
});
