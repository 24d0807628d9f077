import { X509Certificate } from 'node:crypto';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { startBackend } from '../support/backends.ts';
import { tempFolder } from '../support/folder.ts';
import { startInstance } from '../support/instance.ts';
import { preparePebble, startPebble } from '../support/pebble.ts';
import { send } from '../support/raw.ts';
import { connectTls } from '../support/tls.ts';
import { hasTool } from '../support/tools.ts';
import { until } from '../support/wait.ts';

const ORDER = /POST \/order-plz/;
const ISSUED = /Issued certificate/;

function site(ca, { domains = ['a.test'], challenge = 'auto', web = {}, secure = {}, tls = {}, ...rest } = {}) {
  return {
    state_dir: tempFolder(),
    acme: { ...ca.acme, challenge },
    listeners: {
      web: { bind: `127.0.0.1:${ca.httpPort}`, ...web },
      secure: { bind: `127.0.0.1:${ca.tlsPort}`, tls: { acme: domains, ...tls }, ...secure },
    },
    routes: [{ respond: { body: 'hello' } }],
    ...rest,
  };
}

/** The fingerprint that is served for the name, verified against the CA's root. */
async function served(ballast, ca, servername = 'a.test') {
  const { socket } = await connectTls(ballast.ports.secure, { servername, ca: ca.root });
  const { fingerprint256 } = socket.getPeerCertificate();
  socket.destroy();
  return fingerprint256;
}

function storedFiles({ state_dir }) {
  const entries = readdirSync(join(state_dir, 'acme'), { recursive: true }).sort();
  return entries.map((entry) => join(state_dir, 'acme', entry)).filter((path) => statSync(path).isFile());
}

describe.runIf(hasTool('pebble', 'pebble-challtestsrv'))('ACME', () => {
  describe.each(['native', 'portable'])('on the %s transport', (transport) => {
    const guarded = [{ basic_auth: { users: { a: `{SHA}${'A'.repeat(27)}=` } }, respond: { body: 'hello' } }];

    test.each([
      ['a redirect', { redirect: 'https' }, 308],
      ['basic auth', {}, 401],
    ])('HTTP-01 escapes %s, and nothing else does', async (_, web, status) => {
      const ca = await startPebble();
      const ballast = await startInstance(site(ca, { challenge: 'http-01', web, routes: guarded }), { transport });
      await ballast.logged('certificate swapped');
      await served(ballast, ca);
      const [path] = /\/\.well-known\/acme-challenge\/[\w-]+/.exec(ca.program.text);
      expect((await send(ca.httpPort, { path })).status).toBe(status);
    });

    test('TLS-ALPN-01 is answered by every worker, also where clients need a certificate', async () => {
      const ca = await startPebble();
      const domains = ['a.test', 'b.test'];
      const tls = { client_auth: { ca: ca.acme.ca, hosts: ['b.test'] } };
      const config = site(ca, { challenge: 'tls-alpn-01', domains, tls, processes: 2, workers: 2 });
      const ballast = await startInstance(config, { transport });
      await ballast.logged('certificate swapped', 2);
      await served(ballast, ca);
      expect(ca.count(ISSUED)).toBe(2);
      const late = { servername: 'a.test', ALPNProtocols: ['acme-tls/1'], rejectUnauthorized: false };
      await expect(connectTls(ca.tlsPort, late)).rejects.toThrow();
    });
  });

  test('`auto` falls back to HTTP-01, through a CA that refuses half of all nonces', async () => {
    const ca = await startPebble({ badNoncePercent: 50 });
    const ballast = await startInstance(site(ca, { secure: { bind: '127.0.0.1:0' } }));
    await ballast.logged('certificate swapped');
    await served(ballast, ca);
    expect(ca.count(/Attempting to validate w\/ HTTP/)).toBeGreaterThan(0);
    expect(ballast.stdout).not.toContain('not obtained');
  });

  test("a failed order gives the CA's reason, holds up no other domain, and is not repeated by a reload", async () => {
    const ca = await startPebble();
    const ballast = await startInstance(site(ca, { domains: ['blocked.test', 'a.test'] }));
    const failure = await ballast.logged('certificate not obtained');
    expect(failure).toMatchObject({ domain: 'blocked.test', reason: expect.stringContaining('rejectedIdentifier') });
    expect(Date.parse(failure.retry_at) - Date.now()).toBeGreaterThan(60_000);
    await ballast.logged('certificate swapped');
    const config = parse(ballast.read('ballast.yaml'));
    config.listeners.secure.tls.acme.push('c.test');
    await ballast.reload(config);
    await ballast.logged('certificate swapped', 2);
    expect(await served(ballast, ca, 'c.test')).not.toBe(await served(ballast, ca));
    expect(ca.count(ORDER)).toBe(3);
    expect((await ballast.cli('certs')).stdout).toMatch(/blocked\.test +not yet obtained.*\n.*a\.test +ecdsa/);
  });

  test('challenges that the CA cannot reach are each named in the log', async () => {
    const ca = await startPebble();
    const elsewhere = { bind: '127.0.0.1:0' };
    const ballast = await startInstance(site(ca, { web: elsewhere, secure: elsewhere }));
    const { reason } = await ballast.logged('certificate not obtained');
    expect(reason).toMatch(/tls-alpn-01 failed: .*Failed to connect.*http-01 failed: .*refused/);
    expect((await send(ballast.ports.web)).text).toBe('hello');
  });

  test('a CA that is down stops nothing, and is used once it is up', async () => {
    const ca = await preparePebble();
    const ballast = await startInstance(site(ca));
    expect((await ballast.logged('certificate not obtained')).reason).toContain('ECONNREFUSED');
    expect((await send(ca.httpPort)).text).toBe('hello');
    await ca.start();
    await ballast.logged('certificate swapped');
    await served(ballast, ca);
  });

  test('what is stored is private and versioned, and serves after an upgrade and a restart without the CA', async () => {
    const ca = await startPebble();
    const config = site(ca);
    const first = await startInstance(config);
    await first.logged('certificate swapped');
    const fingerprint = await served(first, ca);
    const files = storedFiles(config);
    expect(files).toEqual([
      expect.stringMatching(/\/acme\/v1\/127\.0\.0\.1-\w{8}\/account\.key$/),
      expect.stringMatching(/\/acme\/v1\/127\.0\.0\.1-\w{8}\/certificates\/a\.test\.pem$/),
    ]);
    expect(files.map((file) => statSync(file).mode & 0o777)).toEqual([0o600, 0o600]);
    await ca.stop();
    expect((await first.cli('upgrade')).status).toBe(0);
    expect(await served(first, ca)).toBe(fingerprint);
    await first.stop();
    const second = await startInstance(config);
    expect(await served(second, ca)).toBe(fingerprint);
    expect(first.stdout + second.stdout).not.toMatch(/not obtained|PRIVATE KEY/);
  });

  test('a damaged stored certificate is replaced, with the same account', async () => {
    const ca = await startPebble();
    const config = site(ca);
    const first = await startInstance(config);
    await first.logged('certificate swapped');
    await first.stop();
    const [, stored] = storedFiles(config);
    writeFileSync(stored, readFileSync(stored).subarray(0, 400));
    const second = await startInstance(config);
    await second.logged('certificate swapped');
    expect(await served(second, ca)).toBe(new X509Certificate(readFileSync(stored)).fingerprint256);
    expect(ca.count(/There are now \d+ accounts/)).toBe(1);
  });

  test('a certificate is renewed before its end and swapped under an open connection; a dead CA loses none', async () => {
    const ca = await startPebble({ lifeSeconds: 9 });
    const config = site(ca);
    const ballast = await startInstance(config);
    const { expires } = await ballast.logged('certificate swapped');
    const open = await connectTls(ca.tlsPort, { servername: 'a.test', rejectUnauthorized: false });
    const before = open.socket.getPeerCertificate().fingerprint256;
    await until(() => ca.count(ORDER) >= 2);
    expect(Date.now()).toBeLessThan(Date.parse(expires));
    await ballast.logged('certificate swapped', 2);
    await ca.stop();
    open.send('GET / HTTP/1.1\r\nHost: a.test\r\n\r\n');
    await open.read('hello');
    await ballast.logged('certificate not obtained');
    const { socket } = await connectTls(ca.tlsPort, { servername: 'a.test', rejectUnauthorized: false });
    const after = socket.getPeerCertificate().fingerprint256;
    expect(after).not.toBe(before);
    expect(after).toBe(new X509Certificate(readFileSync(storedFiles(config)[1])).fingerprint256);
  });

  test('config/site.yaml gets its certificates, redirects, and serves', async () => {
    const ca = await startPebble();
    const backend = await startBackend();
    const example = readFileSync(new URL('../../config/site.yaml', import.meta.url), 'utf8')
      .replace('":80"', `127.0.0.1:${ca.httpPort}`)
      .replace('":443"', `127.0.0.1:${ca.tlsPort}`)
      .replace('127.0.0.1:9001, 127.0.0.1:9002', backend.address);
    const ballast = await startInstance({ ...parse(example), acme: ca.acme });
    await ballast.logged('certificate swapped', 2);
    const get = async (host) => {
      const client = await connectTls(ca.tlsPort, { servername: host, ca: ca.root });
      client.send(`GET /a?b HTTP/1.1\r\nHost: ${host}\r\nConnection: close\r\n\r\n`);
      return client.readToEnd();
    };
    const plain = await send(ca.httpPort, { path: '/a', headers: { host: 'example.com' } });
    expect(plain.headers.location).toMatch(/^https:\/\/example\.com(:\d+)?\/a$/);
    expect(await get('www.example.com')).toMatch(/^HTTP\/1.1 301.*location: https:\/\/example\.com\/a\?b\r/is);
    const page = await get('example.com');
    for (const part of [/^HTTP\/1.1 200/, /strict-transport-security/i, /set-cookie/i]) expect(page).toMatch(part);
  });
});
