import { randomUUID } from 'node:crypto';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Seal } from '../../src/base/seal.ts';
import { configFromObject } from '../../src/config/load.ts';
import { startSite } from '../proxy/routing/client.ts';
import { Browser, startProvider } from '../support/identity.ts';
import { transports } from '../support/proxy.ts';
import { makeSigner, nowSeconds } from '../support/tokens.ts';
import { until } from '../support/wait.ts';

const MINUTE = 60_000;

/** jose reads the time by `new Date()`, which this leaves alone, so the provider's tokens stay valid. */
function later(ms) {
  const now = Date.now() + ms;
  const clock = vi.spyOn(Date, 'now').mockReturnValue(now);
  onTestFinished(() => clock.mockRestore());
}

async function start(routesFor = (oidc) => [{ oidc }], { transport = transports[0], ...options } = {}) {
  const provider = await startProvider();
  const site = await startSite([transport, 'HTTP/1.1'], routesFor(provider.oidc), options);
  const browser = new Browser(site.proxy.port);
  const seen = async (path, more) => JSON.parse((await browser.open(path, more)).text).headers;
  return { provider, site, browser, seen };
}

it.each(transports)('signs in for a path prefix on %s, and keeps its cookies from every server', async (transport) => {
  const request_headers = { set: { 'X-Who': '{user}' } };
  const routes = (oidc) => [{ match: { path_prefix: '/tool' }, oidc, request_headers }, { match: { path: '/public' } }];
  const { provider, site, browser, seen } = await start(routes, { transport });
  browser.cookies.set('theme', 'dark');
  const back = await browser.signIn(provider, '/tool/a?b=c%20d');
  expect(back).toMatchObject({ status: 302, headers: { location: 'http://a.test/tool/a?b=c%20d' } });
  expect(back.headers['set-cookie'][0]).toMatch(/^ballast-\w+=[\w-]+; Path=\/; Max-Age=\d+; HttpOnly; SameSite=Lax$/);
  expect([browser.cookies.size, site.backend.requests.length]).toEqual([2, 0]);
  expect(await seen('/tool', { headers: { 'x-forwarded-user': 'root' } })).toMatchObject({
    cookie: 'theme=dark',
    'x-forwarded-user': 'u1',
    'x-forwarded-email': 'Ann@A.test',
    'x-who': 'Ann@A.test',
  });
  expect((await seen('/public')).cookie).toBe('theme=dark');
});

describe('oidc', () => {
  it.each([
    { headers: { accept: 'application/json' } },
    { headers: { accept: '*/*' } },
    { headers: { 'x-requested-with': 'XMLHttpRequest' } },
    { headers: { 'sec-fetch-dest': 'empty', 'sec-fetch-mode': 'cors' } },
    { method: 'POST' },
  ])('answers %j with a 401, and no redirect', async (options) => {
    const { browser } = await start();
    expect([(await browser.open('/', options)).status, browser.cookies.size]).toEqual([401, 0]);
  });

  it('returns only to its own site, also from several tabs', async () => {
    const { provider, browser } = await start();
    const tabs = [];
    for (const path of ['//b.test/', '/\\b.test/', `/long?${Array.from({ length: 300 }, randomUUID)}`])
      tabs.push(provider.authorize((await browser.open(path)).headers.location));
    const places = [];
    for (const tab of tabs) places.push((await browser.open(tab)).headers.location);
    expect(places).toEqual(['/b.test/', '/%5Cb.test/', '/long'].map((path) => `http://a.test${path}`));
    browser.cookies.clear();
    for (let i = 0; i < 12; i++) await browser.open('/');
    expect(browser.cookies.size).toBe(8);
  });

  it("refuses another browser's callback, a used one, and a wrong ID token", async () => {
    const { provider, site, browser } = await start();
    const callback = provider.authorize((await browser.open('/')).headers.location);
    const copy = new Browser(browser.port, browser.cookies);
    expect(await new Browser(browser.port).status(callback)).toBe(400);
    expect(await browser.status(callback)).toBe(302);
    expect(await copy.status(callback)).toBe(400);
    const { user, signer } = provider;
    const faults = [{ nonce: 'other' }, { aud: 'other' }, { iss: 'other' }].map((it) => ({ user: { ...user, ...it } }));
    for (const fault of [...faults, { signer: makeSigner('provider') }]) {
      Object.assign(provider, { user, signer }, fault);
      expect([(await copy.signIn(provider)).status, copy.cookies.size]).toEqual([502, 0]);
    }
    const [[name, value]] = browser.cookies;
    browser.cookies.set(name, value.slice(0, 40) + (value[40] === 'A' ? 'B' : 'A') + value.slice(41));
    expect([await browser.status(), site.backend.requests.length]).toEqual([302, 0]);
  });

  it.each([
    [{ email: 'ann@a.test', email_verified: false }, { domains: 'a.test' }, 403],
    [{ email: 'ann@a.test' }, { emails: 'ann@a.test' }, 403],
    [{ email: 'ann@nota.test', email_verified: true }, { domains: 'a.test' }, 403],
    [{ email: '\u212Aim@a.test', email_verified: true }, { emails: 'kim@a.test' }, 403],
    [{ email: 'Kim@a.test', email_verified: 'true' }, { emails: 'kim@A.test' }, 200],
    [{ email: 'ann@a.test', xms_edov: true }, { domains: 'a.test' }, 200],
    [{ email: 'ann@a.test', xms_edov: false }, { domains: 'a.test' }, 403],
    [{ groups: ['dev', 'ops'] }, { groups: 'ops', domains: 'a.test' }, 200],
    [{ realm: { roles: ['a'] }, team: 'x' }, { claims: { 'realm.roles': 'a', team: 'y' } }, 403],
    [{}, { subjects: 'u1' }, 200],
  ])('judges %j by %j', async (claims, allow, status) => {
    const { provider, browser } = await start((oidc) => [{ oidc: { ...oidc, allow } }]);
    provider.user = { sub: 'u1', ...claims };
    await browser.signIn(provider);
    expect(await browser.status()).toBe(status);
  });

  it("shares a session over routes, each with its own `allow`, and keeps it over a secret's rotation", async () => {
    const routesFor = (oidc) => [
      { match: { path_prefix: '/admin' }, oidc: { ...oidc, allow: { groups: 'admins' } }, pool: 'app' },
      { oidc, pool: 'app' },
    ];
    const { provider, site, browser } = await start(routesFor);
    await browser.signIn(provider);
    expect([await browser.status(), await browser.status('/admin'), await browser.status('/ADMIN')]).toEqual([
      200, 403, 403,
    ]);
    const withSecrets = (...cookie_secret) =>
      site.proxy.reload({ ...site.config, routes: routesFor({ ...provider.oidc, cookie_secret }) });
    await withSecrets('n'.repeat(32), provider.oidc.cookie_secret);
    expect(await browser.status()).toBe(200);
    await withSecrets('n'.repeat(32));
    expect(await browser.status()).toBe(302);
  });

  it.each([
    [200, 200],
    [2000, 1],
  ])('fits a user of %i groups into cookies', async (count, passed) => {
    const groups = Array.from({ length: count }, () => randomUUID());
    const settings = { allow: { groups: groups.at(-1) }, headers: { 'X-Groups': 'groups' } };
    const { provider, browser, seen } = await start((oidc) => [{ oidc: { ...oidc, ...settings } }]);
    provider.user = { sub: 'u1', groups };
    await browser.signIn(provider);
    expect((await seen('/'))['x-groups'].split(',')).toEqual(groups.slice(-passed));
    await browser.open('/oauth2/sign-out');
    expect(browser.cookies.size).toBe(0);
  });

  it('uses a refresh token once for many requests, and ends the session when the provider says no', async () => {
    const { provider, browser, seen } = await start();
    await browser.signIn(provider);
    const stale = new Browser(browser.port, browser.cookies);
    provider.user.email = 'new@a.test';
    later(2 * MINUTE);
    const answers = await Promise.all(Array.from({ length: 10 }, () => seen('/')));
    expect([new Set(answers.map((it) => it['x-forwarded-email'])), provider.renewals]).toEqual([
      new Set(['new@a.test']),
      1,
    ]);
    later(2 * MINUTE);
    expect([await stale.status(), await browser.status(), provider.renewals]).toEqual([302, 200, 2]);
    provider.tokens.clear();
    later(2 * MINUTE);
    expect([await browser.status(), await browser.status(), provider.renewals]).toEqual([302, 302, 3]);
  });

  it('loses no renewal that it made as the guard of another reading', async () => {
    const { provider, browser } = await start((oidc) => [{ match: { path_prefix: '/tool' }, oidc }, {}]);
    await browser.signIn(provider, '/tool');
    for (const _ of [1, 2]) {
      later(2 * MINUTE);
      expect([await browser.status('/Tool'), await browser.status('/Tool')]).toEqual([307, 200]);
    }
  });

  it.each([true, false])(
    'keeps users through an outage, up to their lifetime (refresh tokens: %s)',
    async (refreshes) => {
      const { provider, site, browser } = await start();
      provider.refreshes = refreshes;
      await browser.signIn(provider);
      provider.down = true;
      await until(async () => (await new Browser(browser.port).status()) === 502);
      expect(site.proxy.stories.at(-1)).toMatchObject({
        cause: 'auth_failed',
        detail: 'the identity provider answered 503',
      });
      later(2 * MINUTE);
      expect(await browser.status()).toBe(200);
      later(12 * 60 * MINUTE);
      expect(await browser.status()).toBe(502);
    },
  );

  it('sends a user without a refresh token to the provider again', async () => {
    const { provider, browser } = await start();
    provider.refreshes = false;
    await browser.signIn(provider);
    later(2 * MINUTE);
    await until(async () => (await browser.status()) === 302);
  });

  it('signs out a copy of the cookie too, but not at the word of another site', async () => {
    const { provider, browser } = await start((oidc) => [{ oidc: { ...oidc, after_sign_out: '/bye' } }]);
    await browser.signIn(provider);
    const copy = new Browser(browser.port, browser.cookies);
    expect((await browser.open('/oauth2/sign-out', { headers: { 'sec-fetch-site': 'cross-site' } })).status).toBe(403);
    expect(await copy.status()).toBe(200);
    expect((await browser.open('/oauth2/sign-out')).headers.location).toBe('http://a.test/bye');
    expect([browser.cookies.size, provider.tokens.size, await copy.status()]).toEqual([0, 0, 302]);
  });

  it("leaves another route its own requests for the sign-in's paths", async () => {
    const { provider, browser } = await start((oidc) => [{ match: { path_prefix: '/tool' }, oidc }, {}]);
    expect((await browser.open('/oauth2/callback?state=its-own')).json().url).toBe('/oauth2/callback?state=its-own');
    await browser.signIn(provider, '/tool');
    expect((await browser.open('/oauth2/sign-out')).text).toBe('You are signed out.\n');
  });

  it('binds the cookie to its host over https', async () => {
    const { browser } = await start(undefined, { listener: { trusted_proxies: ['127.0.0.1'] } });
    const { headers } = await browser.open('/', { headers: { 'x-forwarded-proto': 'https' } });
    expect(headers['set-cookie'][0]).toMatch(/^__Host-ballast-.*; Secure$/);
    expect(new URL(headers.location).searchParams.get('redirect_uri')).toBe('https://a.test/oauth2/callback');
  });

  it.each([
    ['/token', 'openid email profile offline_access'],
    ['/realms/a/protocol/openid-connect/token', 'openid email profile'],
  ])('asks for offline access unless the provider is Keycloak, as %s tells', async (path, scope) => {
    const { provider, browser } = await start();
    Object.assign(provider.description, {
      scopes_supported: ['offline_access'],
      token_endpoint: provider.issuer + path,
    });
    expect(new URL((await browser.open('/')).headers.location).searchParams.get('scope')).toBe(scope);
  });

  it('escapes no more of its secret than it must', async () => {
    const { provider, browser } = await start((oidc) => [{ oidc: { ...oidc, client_secret: 'a-b_c.d~e+:%é' } }]);
    await browser.signIn(provider);
    expect(provider.authorization).toBe(`Basic ${btoa('edge:a-b_c.d~e%2B%3A%25%C3%A9')}`);
  });

  it("blames the user only for the user's errors, and logs the provider's words", async () => {
    const { provider, site, browser } = await start();
    const comeBack = async (query) =>
      browser.open(provider.authorize((await browser.open('/a?b')).headers.location).replace(/code=[^&]*/, query));
    const outcome = async (query) => [(await comeBack(query)).status, site.proxy.stories.at(-1).cause];
    expect(await outcome('error=access_denied')).toEqual([403, 'denied']);
    expect(await outcome('error=invalid_scope')).toEqual([502, 'auth_failed']);
    provider.refusal = { error: 'invalid_request', error_description: 'AADSTS1: no' };
    expect(await outcome('code=a')).toEqual([502, 'auth_failed']);
    expect(site.proxy.stories.at(-1).detail).toBe('the identity provider said invalid_request: AADSTS1: no');
    const waited = await comeBack('error=temporarily_unavailable&error_description=authentication_expired');
    expect(waited.headers.location).toBe('http://a.test/a?b');
  });

  it('holds a sign-in to its max_age', async () => {
    const { provider, browser } = await start((oidc) => [{ oidc: { ...oidc, parameters: { max_age: '600' } } }]);
    const statuses = [];
    for (const auth_time of [undefined, nowSeconds() - 3600, nowSeconds()]) {
      provider.user = { ...provider.user, auth_time };
      statuses.push((await browser.signIn(provider)).status);
    }
    expect(statuses).toEqual([502, 502, 302]);
  });

  it.each(['first', 'last'])(
    'holds only its own route to a max_age, as the %s of two with one client',
    async (place) => {
      const { provider, browser } = await start((oidc) => {
        const strict = { match: { path: '/admin' }, oidc: { ...oidc, parameters: { max_age: '600' } } };
        const lax = { match: { path: '/' }, oidc };
        return place === 'first' ? [strict, lax] : [lax, strict];
      });
      provider.user.auth_time = nowSeconds() - 3600;
      expect((await browser.signIn(provider, '/admin')).status).toBe(502);
      await browser.signIn(provider);
      expect([await browser.status(), await browser.status('/admin')]).toEqual([200, 302]);
      provider.user.auth_time = nowSeconds();
      await browser.signIn(provider, '/admin');
      later(2 * MINUTE);
      expect([await browser.status(), await browser.status('/admin'), provider.renewals]).toEqual([200, 200, 1]);
    },
  );

  it.each([
    ['10s', '1h'],
    [undefined, '1h'],
    ['10s', undefined],
  ])("renews by a route's own refresh of %s, beside a route with %s", async (often, seldom) => {
    const { provider, browser } = await start((oidc) => [
      { match: { path: '/' }, oidc: { ...oidc, ...(seldom && { refresh: seldom }) } },
      { match: { path: '/admin' }, oidc: { ...oidc, ...(often && { refresh: often }) } },
    ]);
    await browser.signIn(provider, '/admin');
    provider.tokens.clear();
    later(often ? 20_000 : 2 * MINUTE);
    expect([await browser.status(), await browser.status('/admin')]).toEqual([200, 302]);
  });

  it("hands no provider another's code, where they share a callback", async () => {
    const [other, third] = [await startProvider(), await startProvider()];
    const { provider, browser } = await start((oidc) => [
      { match: { path: '/' }, oidc },
      { match: { path: '/other' }, oidc: other.oidc },
      { match: { path: '/third' }, oidc: { ...third.oidc, callback: '/third/back' } },
    ]);
    const naming = async (issuer) => {
      const callback = provider.authorize((await browser.open('/')).headers.location);
      return browser.status(issuer === null ? callback : `${callback}&iss=${encodeURIComponent(issuer)}`);
    };
    expect([await naming(null), await naming(''), await naming(other.oidc.issuer)]).toEqual([502, 502, 502]);
    expect(provider.tokens.size).toBe(0);
    expect([await naming(provider.oidc.issuer), await browser.status()]).toEqual([302, 200]);
    await browser.signIn(third, '/third');
    expect(await browser.status('/third')).toBe(200);
  });

  it('logs in the words of the provider why it renews no session', async () => {
    const { provider, site, browser } = await start();
    const logged = vi.spyOn(site.proxy.telemetry, 'event').mockReturnValue();
    await browser.signIn(provider);
    provider.refusal = { error: 'invalid_grant', error_description: `${[...provider.tokens]} is too old` };
    later(2 * MINUTE);
    await until(async () => (await browser.status()) === 302);
    const reason = 'the identity provider said invalid_grant: REDACTED is too old';
    expect(logged).toHaveBeenCalledWith('info', 'session not renewed', { reason });
  });

  it('takes "temporarily_unavailable" for no refusal of a renewal', async () => {
    const { provider, browser } = await start();
    await browser.signIn(provider);
    provider.refusal = { error: 'temporarily_unavailable' };
    later(2 * MINUTE);
    expect(await browser.status()).toBe(200);
  });

  it.each([
    [{ groups: 'ops' }, { groups: ['ops'] }],
    [{ domains: 'a.test' }, { email: 'u1@a.test', email_verified: true }],
  ])(
    'passes by the provider again when a renewal without an ID token lacks the claim for %j',
    async (allow, claims) => {
      const { provider, browser } = await start((oidc) => [{ oidc: { ...oidc, allow } }]);
      provider.description.userinfo_endpoint = `${provider.issuer}/userinfo`;
      provider.user = { sub: 'u1', ...claims };
      Object.assign(provider, { userInfo: provider.user, inRenewals: { id_token: undefined } });
      await browser.signIn(provider);
      later(2 * MINUTE);
      expect([await browser.status(), provider.renewals]).toEqual([200, 1]);
      provider.userInfo = { sub: 'u1' };
      later(2 * MINUTE);
      expect(await browser.status()).toBe(302);
    },
  );

  it('opens what version 1 sealed', () => {
    const sealed = '1FREXulN8owTduEdFUhXLEwUffRD6J2PKj4P3BD_M6nSG1rlc4pg';
    expect(new Seal(['secret'], 'session').open(sealed)).toEqual({ id: 7 });
    expect(new Seal(['secret'], 'attempt').open(sealed)).toBeNull();
  });

  it.each([
    [{ allow: undefined }, /allow.*is missing/],
    [{ allow: {} }, 'names nobody'],
    [{ allow: { domains: '*' } }, 'is no domain'],
    [{ allow: { emails: 'a.test' } }, 'is no e-mail address'],
    [{ cookie_secret: 'tiny' }, 'short enough to be guessed'],
    [{ parameters: { state: 'x' } }, 'Ballast sets this'],
    [{ parameters: { max_age: '1h' } }, 'number of seconds'],
    [{ after_sign_out: 'bye' }, 'expected a URL'],
  ])('refuses %j', (change, message) => {
    const good = {
      issuer: 'https://id.test',
      client_id: 'edge',
      cookie_secret: 'c'.repeat(32),
      allow: { anyone: true },
    };
    const oidc = JSON.parse(JSON.stringify({ ...good, ...change }));
    expect(() =>
      configFromObject({ listeners: { web: { bind: ':8080' } }, routes: [{ oidc, respond: 200 }] }, '/'),
    ).toThrow(message);
  });
});
