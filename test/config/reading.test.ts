// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's variables are written so
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { expandEnvironment } from '../../src/config/environment.ts';
import { parseDuration, parseSize } from '../../src/config/values.ts';
import { loader, SMALLEST } from './support.ts';

const CLEAN = `listeners:
  web:
    bind: ":8080"
    limits: { head_size: 64KiB }
routes:
  - match: { path: /closed }
    respond: { body: Fermé – à bientôt }
  - pool: a
pools:
  a:
    servers: [127.0.0.1:9001]
    balance: least-connections
    timeouts: { connect: 2s, idle: off }
  b:
    servers: [127.0.0.1:9002]
    balance: round-robin
    timeouts: { connect: 2s, idle: off }
    tls: { min_version: "1.2" }
`;
const TIMEOUTS = '{ connect: 2s, idle: off }';
const utf16 = (text) => Buffer.from(text, 'utf16le');
const meaning = ({ config }) => ({ ...config, routes: config.routes.map((route) => ({ ...route, line: 0 })) });

afterEach(() => vi.unstubAllEnvs());

test('the smallest config sends all to its pool, with the documented defaults', () => {
  const { config, warnings } = loader().load(`${SMALLEST}    health: { path: /healthz }\n`);
  expect(warnings).toEqual([]);
  expect(config).toMatchObject({
    processes: 1,
    transport: 'auto',
    shutdown_delay: 0,
    shutdown_grace: 25_000,
    upgrade_grace: 600_000,
    metrics: null,
    log: { level: 'info' },
    routes: [{ label: 'app', pools: [{ pool: 'app' }] }],
  });
  expect(config.listeners[0]).toMatchObject({
    mode: 'http',
    abort_on_close: false,
    trusted_proxies: [],
    timeouts: { handshake: 10_000, head: 10_000, progress: 60_000, idle: 75_000 },
    limits: { head_size: 32_768, headers: 200, body_size: 0 },
  });
  expect(config.pools[0]).toMatchObject({
    balance: 'round-robin',
    protocol: 'http1',
    servers: [{ name: '127.0.0.1:9001', weight: 1 }, { name: '127.0.0.1:9002' }],
    health: { interval: 2000, timeout: 1000, retries: 2, successes: 2, on_down: 'keep' },
    retry: { attempts: 3 },
    timeouts: { connect: 3000, response: 60_000, progress: 60_000, idle: 4000, tunnel: 3_600_000, drain: 30_000 },
  });
});

describe('a config means the same as a clean one', () => {
  test.each([
    ['with a BOM', `\uFEFF${CLEAN}`],
    ['as UTF-16LE', utf16(`\uFEFF${CLEAN}`)],
    ['as UTF-16BE', utf16(`\uFEFF${CLEAN}`).swap16()],
    ['as UTF-16 without a BOM', utf16(CLEAN)],
    ['as Windows-1252', Buffer.from(CLEAN.replace('–', '\x96'), 'latin1')],
    ['with CRLF', CLEAN.replaceAll('\n', '\r\n')],
    ['with CR', CLEAN.replaceAll('\n', '\r')],
    ['with document markers and a version', `---\nversion: 1\n${CLEAN}...\n`],
    ['as JSON', JSON.stringify(parse(CLEAN))],
    ['as JSON indented with tabs', JSON.stringify({ $schema: 'x', ...parse(CLEAN) }, null, '\t')],
    ['with an anchor', CLEAN.replace(TIMEOUTS, '*t').replace(TIMEOUTS, '*t').replace(/^/, `x-t: &t ${TIMEOUTS}\n`)],
    ['with a merge key', `x-t: &t { connect: 9s, idle: off }\n${CLEAN.replace(TIMEOUTS, '{ <<: *t, connect: 2s }')}`],
    ...[
      ['[127.0.0.1:9001]', '[http://127.0.0.1:9001]'],
      ['[127.0.0.1:9001]', 'http://127.0.0.1:9001/'],
      ['round-robin', 'round_robin'],
      ['round-robin', 'roundrobin'],
      ['least-connections', 'leastconn'],
      ['"1.2"', '1.2'],
      ['off', 'false'],
      ['2s', '2 s'],
      ['2s', '2000ms'],
      ['64KiB', '64kb'],
      ['64KiB', '64k'],
    ].map(([from, to]) => [`with ${to} for ${from}`, CLEAN.replace(from, to)]),
  ])('%s', (_, content) => {
    const { load } = loader();
    expect(meaning(load(content))).toEqual(meaning(load(CLEAN)));
  });

  test('in any style of YAML', () => {
    const { load } = loader();
    const expected = meaning(load(CLEAN));
    const style = fc.record({
      indent: fc.integer({ min: 2, max: 8 }),
      indentSeq: fc.boolean(),
      lineWidth: fc.integer({ min: 20, max: 120 }),
      collectionStyle: fc.constantFrom('block', 'flow'),
      defaultStringType: fc.constantFrom('PLAIN', 'QUOTE_SINGLE', 'QUOTE_DOUBLE', 'BLOCK_FOLDED'),
    });
    const property = fc.property(style, (options) => {
      expect(meaning(load(stringify(parse(CLEAN), { ...options, defaultKeyType: 'PLAIN' })))).toEqual(expected);
    });
    fc.assert(property, { seed: 1, numRuns: 40 });
  });
});

test('durations add up their parts, and sizes count in 1024s', () => {
  const property = fc.property(fc.nat(99), fc.nat(99), fc.nat(999), fc.constantFrom('', ' '), (h, m, ms, gap) => {
    expect(parseDuration([h, 'h', m, 'm', ms, 'ms'].join(gap))).toBe((h * 60 + m) * 60_000 + ms);
    for (const unit of ['m', 'MB', 'MiB']) expect(parseSize(`${ms}${gap}${unit}`)).toBe(ms << 20);
  });
  fc.assert(property, { seed: 1 });
});

describe('the environment', () => {
  test.each([
    ['${SET}:${SET}', 'x:x'],
    ['${SET:-y}', 'x'],
    ['${EMPTY:-y}${UNSET_NAME:-z}', 'yz'],
    ['${EMPTY}', ''],
    ['$${SET}', '${SET}'],
    ['$2y$SET$', '$2y$SET$'],
  ])('turns %s into "%s"', (text, expanded) => {
    vi.stubEnv('SET', 'x').stubEnv('EMPTY', '');
    expect(expandEnvironment(text)).toBe(expanded);
  });

  test('fills one value whatever it holds, and is not read in comments', () => {
    const { load } = loader();
    const pieces = fc.constantFrom('\n', '"', "'", ': ', '#', '}', '${A}', '$&', '*a', 'pools', ' ');
    const property = fc.property(fc.string({ unit: pieces }), (value) => {
      vi.stubEnv('BODY', value);
      const { routes } = load(`${SMALLEST}routes: # \${UNSET_NAME}\n  - respond: { body: "\${BODY}" }`).config;
      expect(Buffer.from(routes[0].respond.body).toString()).toBe(value);
    });
    fc.assert(property, { seed: 1, numRuns: 40 });
  });
});

describe('a file that the config names', () => {
  const pageOf = (name, content) => {
    const { config, warnings } = loader({ [name]: content }).load(`${SMALLEST}routes: [respond: { file: ${name} }]`);
    const { content_type, body } = config.routes[0].respond;
    return { content_type, body: Buffer.from(body), warnings };
  };

  test('is found beside the config, through the symlink as it is now', () => {
    const { folder, load } = loader();
    for (const release of ['one', 'two']) {
      mkdirSync(join(folder, release));
      writeFileSync(join(folder, release, 'page.txt'), release);
      rmSync(join(folder, 'current'), { force: true });
      symlinkSync(release, join(folder, 'current'));
      const { routes } = load(`${SMALLEST}routes: [respond: { file: current/page.txt }]`).config;
      expect(Buffer.from(routes[0].respond.body).toString()).toBe(release);
    }
  });

  test.each([
    ['a.html', utf16('\uFEFFFermé'), 'text/html; charset=utf-8', Buffer.from('Fermé')],
    ['a.JSON', '\uFEFF{}', 'application/json', Buffer.from('{}')],
    ['a.html', Buffer.from('Fermé', 'latin1'), 'text/html', Buffer.from('Fermé', 'latin1')],
    ['a.png', Buffer.from('fffe0d0a', 'hex'), 'image/png', Buffer.from('fffe0d0a', 'hex')],
  ])('is a page whose type tells the truth about its bytes (%#)', (name, content, content_type, body) => {
    expect(pageOf(name, content)).toEqual({ content_type, body, warnings: [] });
  });

  test('draws a warning if it is an empty page', () => {
    expect(pageOf('a.html', '').warnings).toMatchObject([{ line: 6, message: 'a.html is empty' }]);
  });

  test.each([
    ['a BOM and CRLF', (text) => `\uFEFF${text.replaceAll('\n', ' \r\n')}`],
    ['UTF-16', (text) => utf16(`\uFEFF${text}`)],
    ['comments and blank lines', (text) => `# staff\n\n${text.replace('\n', ':from accounting\n\n')}`],
  ])('is read as htpasswd with %s', (_, save) => {
    const hash = `{SHA}${'A'.repeat(27)}=`;
    const { load } = loader({ users: save(`zoë:${hash}\nbob:${hash}\n`) });
    const { routes } = load(`${SMALLEST}routes: [{ pool: app, basic_auth: { file: users } }]`).config;
    expect(routes[0].basic_auth.users).toEqual({ zoë: hash, bob: hash });
  });
});
