import { describe, expect, it } from 'vitest';
import { imported, site } from './haproxy-support.ts';

async function translated(parts, options) {
  const result = await imported(site(parts), options);
  expect({ todo: result.todo, blocking: result.directives.filter((entry) => entry.blocking) }).toEqual({
    todo: [],
    blocking: [],
  });
  return result;
}

const USERS = 'userlist staff\n user ada insecure-password engine';
const TABLE = 'stick-table type ip size 1m store http_req_rate(10s),conn_cur,gpc0';

describe('a HAProxy backend', () => {
  it.each([
    [
      'timeout server 1500\n timeout connect 2s',
      '',
      { timeouts: { connect: '2s', response: '1500ms', tunnel: '1500ms' } },
    ],
    [
      'balance leastconn',
      'weight 5 maxconn 9',
      { balance: 'least-connections', servers: [{ weight: 5, max_requests: 9 }] },
    ],
    ['balance source', '', { balance: 'hash', hash: { by: 'address', load_factor: 'off' } }],
    ['balance uri\n hash-balance-factor 150', '', { hash: { by: 'path', load_factor: 1.5 } }],
    ['stick-table type ip size 1m\n stick on src', '', { hash: { by: 'address' } }],
    ['cookie SRV insert httponly maxlife 2h', '', { sticky: { cookie: 'SRV', http_only: true, max_age: '2h' } }],
    ['default-server inter 3s fall 5', 'check rise 1', { health: { interval: '3s', retries: 4, successes: 1 } }],
    ['option httpchk', 'check', { health: { method: 'OPTIONS', path: '/', expect_status: '200-399' } }],
    ['option httpchk GET /up HTTP/1.1\\r\\nHost:\\ a.test', 'check', { health: { path: '/up', host: 'a.test' } }],
    ['option httpchk /up\n http-check expect ! rstatus ^5', 'check', { health: { expect_status: '200-499' } }],
    ['retries 1\n retry-on 503 response-timeout', '', { retry: { attempts: 2, on: [503, 'response_timeout'] } }],
    ['', 'ssl verify none sni str(a.test) alpn h2', { protocol: 'http2', tls: { verify: false, sni: 'a.test' } }],
    ['', 'ssl ca-file /ca.pem verifyhost a.test', { tls: { verify: true, ca: '/ca.pem', sni: 'a.test' } }],
    ['server-template web 5 _http._tcp.a.test', '', { discovery: { kind: 'srv', name: '_http._tcp.a.test' } }],
    [
      'server same 10.0.0.2\n server next 10.0.0.2:+1',
      '',
      { servers: [{ address: '10.0.0.2:80' }, { address: '10.0.0.2:81' }, {}] },
    ],
  ])('with %j and %j becomes a pool that does the same', async (back, server, pool) => {
    expect(Object.values((await translated({ back, server })).config.pools)).toMatchObject([pool]);
  });

  it("never overwrites the application's own cookie", async () => {
    const { sticky } = (await translated({ back: 'cookie JSESSIONID prefix' })).config.pools.app;
    expect(sticky).toEqual({ http_only: true });
  });

  it('answers 503 when it is disabled', async () => {
    expect((await translated({ back: 'disabled' })).config.routes).toEqual([{ respond: { status: 503 } }]);
  });

  it('is not probed without "check", which the report points out', async () => {
    const { config, mistakes } = await translated({ server: 'inter 2000 fall 3' });
    expect(config.pools.app.health).toBeUndefined();
    expect(mistakes).toMatchObject([{ line: 9, message: expect.stringContaining('without "check"') }]);
  });
});

describe('a HAProxy frontend', () => {
  it.each([
    [
      { bind: 'ssl crt /a.pem verify required ca-file /ca.pem alpn http/1.1' },
      { http2: false, tls: { client_auth: { ca: '/ca.pem', mode: 'required' } } },
    ],
    [{ front: 'bind :::80 v4v6\n bind /run/web.sock' }, { bind: [':80', 'unix:/run/web.sock'] }],
    [
      { front: 'tcp-request connection accept if { src 10.0.0.0/255.0.0.0 }\n tcp-request connection reject' },
      { allow: ['10.0.0.0/8'] },
    ],
    [
      { front: 'tcp-request connection expect-proxy layer4 if { src 10.1.1.1 }' },
      { proxy_protocol: { from: ['10.1.1.1'] } },
    ],
    [{ front: 'http-request set-src hdr(x-forwarded-for) if { src 10.1.1.1 }' }, { trusted_proxies: ['10.1.1.1'] }],
    [
      {
        front: `${TABLE}\n tcp-request connection track-sc0 src\n tcp-request connection reject if { sc0_conn_cur gt 9 }`,
      },
      { limits: { connections_per_address: 9 } },
    ],
  ])('with %j becomes a listener that does the same', async (parts, listener) => {
    expect((await translated(parts)).config.listeners.web).toMatchObject(listener);
  });

  it('is in TCP mode unless it says otherwise, and its HTTP rules are then a mistake', async () => {
    const { config, mistakes } = await imported('listen db\n bind :5432\n http-request deny\n server a 10.0.0.1:5432');
    expect(config).toMatchObject({ listeners: { db: { mode: 'tcp' } }, routes: [{ pool: 'db' }] });
    expect(mistakes).toMatchObject([{ line: 3 }]);
  });

  it("keeps the statistics page's requests from the servers", async () => {
    const { config, about } = await translated({ front: 'stats uri /stats' });
    expect(config.routes[0]).toEqual({ match: { path_starts_with: '/stats' }, respond: { status: 404 } });
    expect(about('stats uri').verdict).toBe('unsupported');
  });

  it("removes the client's field where the rule's value cannot be made", async () => {
    const { config, about } = await translated({ front: 'http-request set-header X-User %[lua.user]' });
    expect(config.routes).toEqual([{ pool: 'app', request_headers: { remove: 'X-User' } }]);
    expect(about('X-User').verdict).toBe('unsupported');
  });

  it("keeps text that looks like one of Ballast's variables as text", async () => {
    const { config } = await translated({ front: "http-request set-header X-A '{host} ${HOME}'" });
    expect(config.routes[0].request_headers.set['X-A']).toBe('{{host}} $${{HOME}}');
  });
});

describe('what guards or routes in HAProxy and cannot be translated', () => {
  it.each([
    'http-request deny if { path_beg /a } { req.body -m sub x }',
    'http-request lua.check if { path_beg /a }',
    'use_backend app if { path_beg /a } { nbsrv(app) gt 1 }',
    'use_backend missing if { path_beg /a }',
    'use_backend app if { path_beg /a } { http_auth(staff) }',
    'http-request deny if { path_beg /a } { http_auth(staff) }',
    'http-request deny if { path_beg /a } !{ src -f absent.lst }',
    'http-request deny if { path_beg /a } !{ src office.test }',
    'http-request deny if { path_beg /a } { path_reg (?<!x)y }',
    'http-request deny if { path_beg /a } misspelt',
    'http-request allow if { ssl_c_s_dn(cn) ada }\n http-request deny if { path_beg /a }',
    'http-request set-var(txn.a) lua.a\n http-request deny if { path_beg /a } { var(txn.a) -m found }',
    `${TABLE}\n http-request track-sc0 src\n http-request deny if { path_beg /a } { sc0_get_gpc0 gt 0 }`,
    `${TABLE}\n http-request track-sc0 src if { rand(2) 1 }\n http-request deny if { path_beg /a } { sc0_http_req_rate gt 5 }`,
    'http-request del-header X-Auth- -m beg if { path_beg /a }',
    'http-request set-path %[path,lower] if { path_beg /a }',
  ])('refuses the requests that it may govern, and only those: %j', async (front) => {
    const { config, blocked, yaml, todo } = await imported(site({ front, rest: USERS }));
    expect(config.routes).toEqual([{ match: { path_starts_with: '/a' }, respond: { status: 403 } }, { pool: 'app' }]);
    expect({ blocked, todo }).toEqual({ blocked: true, todo: [] });
    expect(yaml).toContain('# Refuses every request until');
  });

  it.each([
    { front: 'filter spoe engine waf config waf.conf' },
    { front: 'reqideny ^User-Agent:\\ bad' },
    { front: 'http-request deny unless { hdr(x-a) "$UNSET" }' },
    { front: 'http-request set-src hdr(x-forwarded-for)' },
    { front: Array.from({ length: 15 }, (_, n) => `http-request set-header X-${n} 1 if { hdr(y-${n}) 1 }`).join('\n') },
    { back: 'http-response deny if { status 500 }' },
    { back: 'option transparent' },
    { back: 'mode tcp' },
    { back: 'server two 10.0.0.2:443 ssl verify none' },
    { server: 'crl-file /a.crl' },
  ])('refuses every request of its section (%#)', async (parts) => {
    const { config, blocked } = await imported(site(parts));
    expect({ blocked, routes: config.routes }).toEqual({ blocked: true, routes: [{ respond: { status: 403 } }] });
  });

  it.each(['ssl crt /a.pem ca-file /ca.pem verify required crl-file /a.crl', 'interface eth1'])(
    'closes a listener with %j',
    async (bind) => {
      const { config, blocked } = await imported(site({ bind }));
      expect({ blocked, deny: config.listeners.web.deny }).toEqual({
        blocked: true,
        deny: ['0.0.0.0/0', '::/0', 'unix'],
      });
    },
  );

  it('refuses connections in TCP mode', async () => {
    const text = 'listen db\n bind :5432\n tcp-request content reject if { req.len gt 9 }\n server a 10.0.0.1:5432';
    const { config, blocked, todo } = await imported(text);
    expect(config.routes).toMatchObject([{ deny: ['0.0.0.0/0', '::/0', 'unix'], pool: 'nowhere' }]);
    expect({ blocked, todo }).toEqual({ blocked: true, todo: [] });
  });
});

it("keeps HAProxy's secrets out of the report, and passwords out of the config", async () => {
  const { yaml, directives, mistakes } = await imported(
    site({
      front: `stats auth admin:hush1
        http-request auth unless { http_auth(staff) }
        http-request deny unless { hdr(x-api-key) hush2 }
        acl token req.hdr(x-t) hush3
        http-request set-header Authorization "Bearer hush4"
        reqadd Authorization:\\ Basic\\ hush5
        http-request set-header X-A "$FROM_OUTSIDE"`,
      back: 'dynamic-cookie-key hush6\n tcp-check send AUTH\\ hush7\\r\\n',
      rest: 'userlist staff\n user ada insecure-password hush8\n user bob password hush9',
    }),
    { env: { FROM_OUTSIDE: 'hush10' } },
  );
  expect(JSON.stringify([directives, mistakes])).not.toContain('hush');
  expect(yaml).not.toMatch(/hush[89]/);
});
