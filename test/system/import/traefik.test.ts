import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { hasTool } from '../../support/tools.ts';
import { compare } from './compare.ts';

/** Traefik signs with its machine's name, and takes the port from `Host`, which these requests leave out. */
const OWN_FIELDS = ['x-forwarded-server', 'x-forwarded-port'];
const PASSWORD = { authorization: `Basic ${btoa('admin:secret')}` };

/** The first request must reach a server: that shows that Traefik has read its dynamic files. */
async function same(name, requests, { file = 'traefik.yml', imported = [file], ignore = [], ...options } = {}) {
  // Go's client asks for gzip if nobody else has.
  const filled = requests.map((each) => ({ ...each, headers: { 'accept-encoding': 'identity', ...each.headers } }));
  return compare({
    kind: 'traefik',
    fixture: join(import.meta.dirname, 'traefik', name),
    original: (dir) => ['traefik', `--configFile=${join(dir, file)}`],
    imported,
    requests: filled,
    ignore: [...OWN_FIELDS, ...ignore],
    ready: async (ask) => (await ask(filled[0])).seen !== undefined,
    ...options,
  });
}

const paths = (list, rest = {}) => list.map((path) => ({ path, ...rest }));
const outcomes = (answers) => answers.map(({ seen, status }) => (status === 200 && seen ? seen.server : status));

describe.runIf(hasTool('traefik'))('an imported Traefik config does what Traefik does', () => {
  it('with rules, priorities and default entry points', async () => {
    const requests = [
      ...paths(['/', '/api', '/apix', '/API', '/api/pinned', '/api/pinned/', '/a.png', '/api/a.jpg']),
      ...paths(['/x/../api', '/?beta=yes', '/?beta=no', '/?debug', '/?debug=1', '/?v=12', '/?v=x', '/office']),
      ...paths(['/api/x', '/api/search'], { method: 'POST', body: 'text' }),
      ...['SITE.test', 'site.test:99', 'pr-12.site.test', 'PR-1.site.test', 'pr-x.site.test'].map((host) => ({ host })),
      { host: 'preview.site.test' },
      { headers: { 'x-beta': '1' } },
      { headers: { 'user-agent': 'SomeBot/1' } },
      { headers: { 'x-forwarded-for': '192.0.2.1', 'x-forwarded-proto': 'https', 'x-real-ip': '192.0.2.1' } },
      { path: '/office', from: '127.0.0.9' },
      { port: 8081, path: '/a.png' },
    ];
    const answers = await same('rules', requests, { env: { THIRD_HOST: 'http://127.0.0.1' } });
    expect(new Set(outcomes(answers))).toEqual(new Set([9001, 9002, 9003, 404]));
  });

  it('with a folder of files, TLS, redirects, header fields and CORS', async () => {
    const secure = (host, list, rest) => paths(list, { port: 8443, host, ...rest });
    const origin = 'https://app.site.test';
    const requests = [
      ...secure('site.test', ['/', '/.well-known/caldav', '/.well-known/carddav/x?y'], { headers: { 'x-debug': '1' } }),
      ...['GET', 'HEAD', 'POST'].map((method) => ({ method, path: '/a%20b?c=d' })),
      ...secure('www.site.test', ['/', '/a/b?c=d']),
      ...secure('www.site.test', ['/form'], { method: 'POST' }),
      ...secure('tools.site.test', ['/wiki']),
      ...secure('tools.site.test', ['/wiki/', '/large/'], { headers: { 'accept-encoding': 'gzip' } }),
      ...secure('blog.test', ['/a?b']),
      ...secure('www.blog.test', ['/a?b']),
      ...secure('api.site.test', ['/'], { headers: { origin } }),
      ...secure('api.site.test', ['/'], { headers: { origin: 'https://other.test' } }),
      ...secure('api.site.test', ['/'], { method: 'OPTIONS', headers: { origin } }),
      ...secure('api.site.test', ['/'], {
        method: 'OPTIONS',
        headers: { origin, 'access-control-request-method': 'PUT' },
      }),
      ...secure('unknown.test', ['/']),
    ];
    const answers = await same('site', requests, { file: 'traefik.toml' });
    expect(answers[0].headers).toMatchObject({ 'x-frame-options': 'DENY', 'x-layer': 'outer' });
    expect(answers.find(({ seen }) => seen?.url === '/large/').headers['content-encoding']).toBe('gzip');
  });

  it('with the middlewares that change the path', async () => {
    const answers = await same('paths', [
      ...paths(['/api/a%20b?c=d', '/api', '/api/', '/apix', '/api/a%2Fb', '/moved/', '/moved/x?y', '/fixed/x?y']),
      ...paths(['/users/12/posts', '/users/12', '/users/me', '/files/img/a/b?c', '/files', '/pages/a.htm', '/pages/a']),
      ...paths(['/a/x', '/b/c/x', '/b/x', '/ab'], { host: 'either.test' }),
      { path: '/api/x', headers: { 'x-forwarded-prefix': '/forged' } },
      { path: '/api/x', port: 8081 },
    ]);
    expect(answers[0].seen.url).toBe('/a%20b?c=d');
  });

  it('with address lists, passwords, rate limits and forward authentication', async () => {
    const proxied = (client, proto, from = '127.0.0.2') => ({
      port: 8081,
      from,
      headers: { 'x-forwarded-for': client, 'x-forwarded-proto': proto, 'x-real-ip': client },
    });
    const requests = [
      { path: '/admin', headers: { ...PASSWORD, 'x-user': 'forged' } },
      { path: '/admin' },
      { path: '/admin', headers: { authorization: `Basic ${btoa('admin:wrong')}` } },
      ...['127.0.0.2', '127.0.0.9'].map((from) => ({ path: '/admin', from, headers: PASSWORD })),
      { path: '/staff', headers: PASSWORD },
      ...paths(['/staff', '/limited', '/limited', '/limited']),
      { path: '/signed-in', headers: { 'x-user': 'forged' } },
      ...['small', 'more than ten bytes'].map((body) => ({ path: '/upload', method: 'POST', body })),
      proxied('192.0.2.7', 'https'),
      proxied('192.0.2.7', 'http'),
      proxied('198.51.100.7', 'https'),
      proxied('192.0.2.7', 'https', '127.0.0.3'),
    ];
    expect(outcomes(await same('guards', requests))).toEqual([
      9001, 401, 401, 403, 403, 9001, 401, 9001, 9001, 429, 9001, 9001, 413, 9001, 302, 403, 302,
    ]);
  });

  it('with weights, mirrors, probes, failover, retries and sticky cookies', async () => {
    const requests = paths(['/own-host', '/mirrored', '/probed', '/sick', '/retried', '/retried', '/empty']);
    const ready = async (ask) =>
      (await ask({ path: '/probed' })).status === 200 && (await ask({ path: '/sick' })).status === 503;
    const each = async (ask) => {
      const shared = await Promise.all(Array.from({ length: 4 }, () => ask({ path: '/weighted' })));
      expect(outcomes(shared).sort()).toEqual([9001, 9001, 9001, 9002]);
      const first = await ask({ path: '/sticky' });
      const [cookie, ...attributes] = first.headers['set-cookie'][0].split('; ');
      expect(attributes.sort()).toEqual(['HttpOnly', 'Path=/', 'SameSite=Lax']);
      names.add(cookie.split('=')[0]);
      const later = await Promise.all([1, 2].map(() => ask({ path: '/sticky', headers: { cookie } })));
      expect(outcomes(later)).toEqual([first.seen.server, first.seen.server]);
    };
    const names = new Set();
    const answers = await same('services', requests, { ready, each });
    expect(outcomes(answers)).toEqual([9003, 9001, 9002, 503, 9001, 9001, 503]);
    expect(names.size).toBe(1);
  });

  it('with TCP routers that pass TLS through, end it, or have none', async () => {
    const requests = [
      ...['127.0.0.1', '127.0.0.5', '127.0.0.6'].map((from) => ({ from })),
      ...[8443, 8444].flatMap((port) => ['a.site.test', 'b.site.test'].map((host) => ({ port, host }))),
    ];
    expect(outcomes(await same('tcp', requests))).toEqual([9001, 9002, 'closed', 9002, 9001, 9002, 9001]);
  });

  it('with HTTPS routers and passed-through names on one entry point', async () => {
    const requests = ['www.site.test', 'a.site.test', 'other.test'].map((host) => ({
      port: 8443,
      host,
      from: '127.0.0.5',
    }));
    const answers = await same('shared', requests);
    expect(outcomes(answers)).toEqual([9001, 9002, 404]);
    expect(answers[0].seen.headers['x-forwarded-for']).toBe('127.0.0.5');
  });

  it("with version 2's rules, in files that do not name their version", async () => {
    const requests = [
      ...paths(['/', '/articles/a/12', '/articles/a/1234', '/articles/a/b/1', '/news', '/news/']),
      ...paths(['/s/a/x?q=1&page=2', '/s/c?q=1&page=2', '/s/a?q=1&page=x', '/s/a?page=2']),
      ...['www.site.test', 'shop.site.test', 'a1.site.test', 'x.other.test', 'x.y.other.test'].map((host) => ({
        host,
      })),
      ...['plain.test', 'plainxtest', 'a.plain.test'].map((host) => ({ host })),
      ...['GET', 'DELETE'].map((method) => ({ method, headers: { 'x-canary': 'on' } })),
    ];
    const answers = await same('version2', requests, { imported: ['old.toml', 'dynamic.toml'] });
    expect(new Set(outcomes(answers))).toEqual(new Set([9001, 9002, 404]));
  });

  it('with version 1, against its modern equivalent', async () => {
    const requests = [
      ...paths(['/', '/api/users?x', '/api'], { port: 8443 }),
      { path: '/a?b' },
      { port: 8443, host: 'other.test' },
      ...[{}, { headers: PASSWORD }, { from: '127.0.0.2' }].map((rest) => ({
        port: 8443,
        host: 'www.site.test',
        path: '/admin',
        ...rest,
      })),
    ];
    const answers = await same('version1', requests, { imported: ['old.toml'] });
    expect(outcomes(answers)).toEqual([9001, 9002, 9002, 302, 404, 401, 9001, 403]);
  });
});
