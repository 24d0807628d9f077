// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's variables are written so
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { configFromObject, configFromText } from '../../src/config/load.ts';
import { ConfigError } from '../../src/config/problems.ts';
import { errorsOf, SMALLEST } from './support.ts';

const inPool = (line) => `${SMALLEST}    ${line}\n`;
const inRoute = (...lines) => `${SMALLEST}routes:\n  - pool: app\n${lines.map((line) => `    ${line}\n`).join('')}`;
const edited = (from, to) => SMALLEST.replace(from, to);

test.each([
  [inPool('balanse: hash'), '6:5: pools.app.balanse: unknown key; did you mean "balance"?'],
  [inPool('servers: [a:1]'), '6:5: duplicate key "servers"; the first is on line 5'],
  [inPool('timeouts: { connect: 5 }'), '6:26: pools.app.timeouts.connect: a duration needs a unit: write 5s or 5ms'],
  [inPool('timeouts: { connect: "1,5s" }'), '6:26: pools.app.timeouts.connect: "1,5s" is no duration'],
  [inPool('timeouts: { tunnel: 30d }'), '6:25: pools.app.timeouts.tunnel: 30d is longer than the limit'],
  [inPool('balance: ${UNSET_NAME}'), '6:14: pools.app.balance: the environment variable UNSET_NAME is not set'],
  [inPool('health:'), '6:5: pools.app.health: is empty'],
  [`${SMALLEST}routes: [pool: ap]`, '6:16: routes[0].pool: there is no pool "ap"; did you mean "app"?'],
  [`${SMALLEST}version: 2`, '6:10: version: '],
  [edited(':9002', ''), '5:31: pools.app.servers[1]: "127.0.0.1" has no port'],
  [
    inRoute('match:', '  host: *.a.test'),
    '9:13: no anchor ".a.test" stands before this; as text, YAML wants quotes: "*.a.test"',
  ],
  [edited('127.0.0.1:9002', '[::1]:80'), 'YAML wants quotes here: "[::1]:80"'],
  [edited('{ bind: ":8080" }', '\n    bind: [::1]:80'), 'YAML wants quotes here: "[::1]:80"'],
  [inRoute('request_headers:', '  set:', '    X-Ip: {client_ip}'), 'YAML wants quotes here: "{client_ip}"'],
  [edited('127.0.0.1:9002', '${B}'), 'YAML wants quotes here: "${B}"'],
  [edited('    servers', '\tservers'), '5:1: YAML is indented with spaces, not tabs'],
  [edited('  web: {', '  web:\n\tvia: false\n    x: {'), '3:1: YAML is indented with spaces, not tabs'],
  [inPool('balance:\u00a0hash\n    protocol: http1'), '6:1: a no-break space follows this key'],
  [`// ours\n${JSON.stringify(parse(SMALLEST), null, '\t')}`, '1:1: a comment begins with #'],
  [`\`\`\`yaml\n${SMALLEST}`, '1:1: this is the fence of a Markdown code block'],
  [edited('pools', '<<<<<<< HEAD\npools'), '3:1: this is the marker of a merge conflict'],
  [`${SMALLEST}---\n${SMALLEST}`, '6:1: a second YAML document begins here'],
  [inRoute('allow: ${UNSET_NAME:-}'), '8:12: routes[0].allow: has no value'],
  [inRoute('match:', '  host:'), '9:7: routes[0].match.host: has no value'],
  [edited('" }', '", allow: }'), 'listeners.web.allow: has no value'],
  [edited('":8080"', '“:8080”'), '2:16: listeners.web.bind: “:8080” has curly quotes'],
  [edited(/\[(.*)\]/, '$1'), 'several addresses are a list: write [127.0.0.1:9001, 127.0.0.1:9002]'],
  ['global\n  maxconn 5\n', '1:1: this is no Ballast config'],
  ['# nothing yet\n', '1:1: the config is empty'],
  [inRoute('basic_auth: { file: absent }'), '8:25: routes[0].basic_auth.file: cannot read'],
  [inRoute('basic_auth: { file: plain }'), '8:25: routes[0].basic_auth.file: plain:2: expected a name and a hash'],
  [inPool('"\\e[2J": 1'), 'pools.app.\\u001b[2J: unknown key'],
])('one slip gives one error, with its place and cause (%#)', (content, error) => {
  expect(errorsOf(content, { plain: '# staff\nbob:hunter2\n' })).toEqual([expect.stringContaining(error)]);
});

test('a key that came by a merge is blamed where it is written', () => {
  const content = `x-base: &base\n  balance: quickest\n${inPool('<<: *base')}`;
  expect(errorsOf(content)).toEqual([expect.stringMatching(/^2:12: pools.app.balance: "quickest" is not one of/)]);
});

test('aliases cannot blow a small file up', () => {
  const levels = Array.from({ length: 9 }, (_, i) => `x-${i + 1}: &a${i + 1} [${Array(9).fill(`*a${i}`)}]`);
  expect(errorsOf(['x-0: &a0 x', ...levels].join('\n'))).toEqual([expect.stringContaining('aliases expand to over')]);
});

test('every faulty route is reported once, on its own line, whatever else is wrong', () => {
  const sound = 'pool: app';
  const route = fc.constantFrom(sound, 'pool: nope', '{ pool: app, nmae: a }', '[]', '{ pool: app, allow: [x] }');
  const property = fc.property(fc.array(route, { minLength: 1 }), (routes) => {
    const errors = errorsOf(`${SMALLEST}routes:\n${routes.map((each) => `  - ${each}\n`).join('')}`);
    const lines = routes.flatMap((each, index) => (each === sound ? [] : index + 7));
    expect(errors.map((error) => Number.parseInt(error, 10))).toEqual(lines);
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

const examples = ['api', 'site', 'database', 'grpc', 'ballast'].map((name) =>
  readFileSync(new URL(`../../config/${name}.yaml`, import.meta.url), 'utf8'),
);

function problemsOf(load) {
  try {
    load();
    return [];
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    expect(error.problems).not.toEqual([]);
    return error.problems;
  }
}

test('a mistyped config loads, or is refused with places inside the file', () => {
  const typed = fc.string({ unit: fc.constantFrom(...' \n\t:-[]{}"\'&*!|>#,%$?~a0\u00a0'), maxLength: 3 });
  const property = fc.property(fc.constantFrom(...examples), fc.nat(), fc.nat(12), typed, (clean, at, cut, insert) => {
    const text = clean.slice(0, at % clean.length) + insert + clean.slice((at % clean.length) + cut);
    for (const { line, column } of problemsOf(() => configFromText(text, 'a.yaml', { readFiles: false }))) {
      expect(column).toBeGreaterThan(0);
      expect(column).toBeLessThanOrEqual(text.split('\n')[line - 1].length + 1);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a value of any shape, at any key, loads or is refused in words', () => {
  const slots = (node) =>
    Object.keys(node).flatMap((key) => [[node, key], ...(typeof node[key] === 'object' ? slots(node[key]) : [])]);
  const property = fc.property(fc.constantFrom(...examples), fc.nat(), fc.jsonValue(), (text, pick, value) => {
    const config = parse(text);
    const all = slots(config);
    const [node, key] = all[pick % all.length];
    node[key] = value;
    for (const { message } of problemsOf(() => configFromObject(config, '/'))) {
      expect(message).not.toMatch(/undefined|\[object|Invalid input|Cannot read prop/);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
