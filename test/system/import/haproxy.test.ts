import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { findTool, hasTool } from '../../support/tools.ts';
import { until } from '../../support/wait.ts';
import { compare } from './compare.ts';

function compareWithHaproxy(name, requests, options = {}) {
  return compare({
    kind: 'haproxy',
    fixture: fileURLToPath(new URL(`haproxy/${name}`, import.meta.url)),
    original: (dir) => [findTool('haproxy'), '-db', '-f', `${dir}/haproxy.cfg`],
    imported: ['haproxy.cfg'],
    requests: requests.map((request) => (typeof request === 'string' ? { path: request } : request)),
    ...options,
  });
}

/** The server that answered, or else the status. */
const outcomes = (answers) => answers.map(({ seen, status }) => seen?.server ?? status);
const login = (name, password) => ({ authorization: `Basic ${btoa(`${name}:${password}`)}` });

describe.runIf(hasTool('haproxy'))('an import behaves as HAProxy does', () => {
  it("with a distribution's file: TLS, a redirect, forwarding fields and compression", async () => {
    const answers = await compareWithHaproxy(
      'debian',
      [
        '/a%20b?x=1',
        { path: '/', host: 'Site.test:81' },
        '/.well-known/acme-challenge/token',
        '/.well-known/other',
        {
          port: 8443,
          path: '/',
          headers: { 'x-forwarded-for': '6.6.6.6', 'x-forwarded-proto': 'ftp', 'x-real-ip': '1.1.1.1' },
        },
        { port: 8443, path: '/', from: '127.0.0.2' },
        { port: 8443, path: '/large', headers: { 'accept-encoding': 'br, gzip' } },
        { port: 8443, path: '/closed' },
        { port: 8443, path: '/status/404', method: 'POST', body: 'x'.repeat(2_000_000) },
      ],
      { ignore: ['vary'] },
    );
    expect(outcomes(answers)).toEqual([301, 301, 9002, 9001, 9001, 9001, 9001, 503, 9001]);
    expect(answers[6].headers['content-encoding']).toBe('gzip');
  });

  it('with named, negated and ORed ACLs, and variables from the environment', async () => {
    const phone = { 'user-agent': 'Some MOBILE (a, b)' };
    const answers = await compareWithHaproxy(
      'hosts',
      [
        '/',
        { path: '/', host: 'API.site.test' },
        { path: '/api/x.css' },
        { path: '/api/x', method: 'POST' },
        { path: '/api/x', method: 'POST', headers: { 'x-key': '' } },
        { path: '/logo.PNG?v=1', headers: { cookie: 'a=b' } },
        { path: '/', headers: { cookie: 'a=b; beta=1' } },
        '/?a=1&beta=yes',
        '/?beta=yess',
        { path: '/', host: 'shop.site.test', headers: phone },
        { path: '/', headers: phone },
        { path: '/x/v2/y', headers: { accept: 'text/html, application/json' } },
        { path: '/x/v22/y', headers: { accept: 'application/json' } },
        { path: '/api/x', method: 'TRACE' },
        { path: '/a?b', host: 'www.site.test' },
        { path: '/a?b', host: 'wwwx.site.test' },
      ],
      { env: { STATIC_POOL: 'static' } },
    );
    expect(new Set(outcomes(answers))).toEqual(new Set([9001, 9002, 9003, 9004, 405, 301]));
  });

  it('with rewrites that later rules see, redirects and fixed answers', async () => {
    const answers = await compareWithHaproxy('rewrites', [
      '/latest/a%20b?x=1',
      ...'/latest /v2/x /blog /blog/ /blog/a/b?c /blogger /files /files/a?b /robots.txt /docs /docs?x /shop?x=1'.split(
        ' ',
      ),
      '/latest/old/a',
      '/v2/old/a',
      '/everything?all=0',
      '/status',
      { path: '/everything', method: 'POST' },
      { path: '/form?x', method: 'POST' },
    ]);
    expect(answers[0].seen).toMatchObject({ server: 9002, url: '/v2/a%20b?x=1' });
  });

  it('with address lists, user lists and a rate limit', async () => {
    const answers = await compareWithHaproxy('guards', [
      '/',
      { path: '/', from: '127.0.0.9' },
      '/internal',
      { path: '/internal', from: '127.0.1.7' },
      '/admin',
      '/admin/ping',
      { path: '/admin', from: '127.0.0.4' },
      { path: '/admin', headers: login('ada', 'analytical') },
      { path: '/admin', headers: login('ada', 'wrong') },
      { path: '/admin', headers: login('bob', 'builder') },
      { path: '/wiki', headers: login('bob', 'builder') },
      '/wiki',
      ...Array(4).fill('/login'),
      { path: '/login', from: '127.0.0.2' },
    ]);
    expect(outcomes(answers)).toEqual([
      ...[9001, 'closed', 403, 9001],
      ...[401, 9001, 9001, 9001, 401, 401, 9002, 401],
      ...[9001, 9001, 9001, 429, 9001],
    ]);
  });

  it('with maps, computed names of backends, variables and use-server', async () => {
    const answers = await compareWithHaproxy('maps', [
      { path: '/', host: 'ONE.site.test' },
      { path: '/', host: 'other.site.test' },
      { path: '/', host: 'lost.site.test' },
      { path: '/app/one/x' },
      { path: '/app/two', host: 'one.site.test:81' },
      { path: '/', headers: { 'x-pool': 'one' } },
      { path: '/', headers: { 'x-pool': 'none' } },
      '/canary',
    ]);
    expect(outcomes(answers)).toEqual([9001, 9002, 9001, 9001, 9002, 9001, 9001, 9003]);
  });

  it('in TCP mode, with SNI routing and the PROXY protocol', async () => {
    const answers = await compareWithHaproxy('tcp', [
      '/',
      { path: '/', from: '127.0.0.2' },
      { port: 8443, path: '/', host: 'shop.site.test', from: '127.0.0.3' },
      { port: 8443, path: '/', host: 'a.b.site.test' },
      { port: 8443, path: '/', host: 'secret.site.test' },
      { port: 8443, path: '/', host: 'other.test' },
      { port: 8444, path: '/' },
    ]);
    expect(outcomes(answers)).toEqual([9003, 'closed', 9001, 9001, 'closed', 9002, 'closed']);
    expect(answers[2].seen.headers['x-forwarded-for']).toBe('127.0.0.3');
  });

  it('with the syntax of 1.x, against its modern equivalent', async () => {
    const requests = ['/static/a/b?c=d', '/staticx', '/private/x', { path: '/', headers: { 'x-debug': '1' } }];
    const answers = await compareWithHaproxy('old', requests, { imported: ['old.cfg'] });
    expect(answers[0].seen.url).toBe('/assets/a/b?c=d');
  });

  it('with weights, backups, health checks, cookies and hashing', async () => {
    const inTurn = async (count, ask) => {
      const servers = [];
      for (let turn = 0; turn < count; turn++) servers.push((await ask(turn)).seen.server);
      return servers;
    };
    // Which server comes first is each program's own affair, so only the pattern is compared.
    const each = async (ask) => {
      await until(async () => (await ask({ path: '/standby' })).seen?.server === 9003);
      expect((await inTurn(8, () => ask({ path: '/weighted' }))).sort()).toEqual([...Array(6).fill(9001), 9002, 9002]);
      const first = await ask({ path: '/sticky' });
      const cookie = first.headers['set-cookie'][0].split(';')[0];
      expect(cookie).toMatch(/^SERVERID=/);
      expect(await inTurn(4, () => ask({ path: '/sticky', headers: { cookie } }))).toEqual(
        Array(4).fill(first.seen.server),
      );
      const byUser = () => inTurn(31, (user) => ask({ path: '/hashed', headers: { 'x-user': `user ${user}` } }));
      const chosen = await byUser();
      expect(new Set(chosen).size).toBe(2);
      expect(await byUser()).toEqual(chosen);
    };
    expect(outcomes(await compareWithHaproxy('balancing', ['/nothing'], { each }))).toEqual([503]);
  });
});
