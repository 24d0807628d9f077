import { expect, test } from 'vitest';
import { errorsOf, loader, SMALLEST } from './support.ts';

const withRule = (rule) =>
  `${SMALLEST}routes:\n  - { ${/^re(spond|direct)/.test(rule) ? '' : 'pool: app, '}${rule} }\n`;
const warningsOf = (rule) => loader().load(withRule(rule)).warnings;

test.each([
  ['match: { header: { Connection: upgrade } }', 'belongs to one hop'],
  ['match: { any: [{ header: { TE: true } }] }', 'belongs to one hop'],
  ['request_headers: { set: { X-Was: "{header.Upgrade}" } }', 'belongs to one hop'],
  ['match: { path: /a/../b }', 'dot segments'],
  ['match: { path_suffix: ".php?id" }', 'holds no query'],
  ['match: { path_regex: ^api/ }', 'begins with a slash'],
  ['match: { not: {} }', 'excludes every request'],
  ['rewrite: { add_prefix: /a/.. }', 'dot segments'],
  ['rewrite: { to: /a/../b }', 'no dot segment'],
  ['rewrite: { to: "/a#b" }', 'no fragment'],
  ['request_headers: { set: { Host: "https://a.test/" } }', 'expected a host'],
  ['respond: { status: 204, body: done }', 'has no body'],
  ['compress: { encodings: [] }', 'nothing is compressed'],
  ['compress: { types: "*/json" }', 'is no media type'],
  ['forward_auth: "http://ann:secret@127.0.0.1:9091/"', 'cannot hold a password'],
])('a rule that cannot work is refused with its line: %s', (rule, reason) => {
  expect(errorsOf(withRule(rule))).toEqual([expect.stringMatching(new RegExp(`^7:.*${reason}`))]);
});

test.each([
  'match: { path_prefix: "/api/*" }',
  'match: { path: "/users/{id}" }',
  'match: { path_suffix: "*.png" }',
  'match: { host_regex: ^API }',
  'rewrite: { regex: "^/(.*)", to: /v2/$1 }',
  'redirect: https://$host$request_uri',
  'request_headers: { add: { X-Ip: $remote_addr } }',
  'response_headers: { remove: "X-Debug-*" }',
])('a rule that hardly means what it says gets a warning: %s', (rule) => {
  expect(warningsOf(rule)).toMatchObject([{ line: 7 }]);
});

test.each([
  'match: { header: { Upgrade: websocket, Content-Length: "0" } }',
  'match: { path_starts_with: /., path_suffix: .. }',
  'match: { path_regex: ["^a|/b", "^x?/"] }',
  String.raw`match: { host_regex: ['^(?P<Name>[A-Za-z]\D)', '(?i)^API'] }`,
  'rewrite: { to: "/odata/$metadata?up=/../" }',
  'request_headers: { set: { Host: "[::1]:80", X-Text: "{{header.TE}}" } }',
])('a sound rule that looks like a slip passes in silence: %s', (rule) => {
  expect(warningsOf(rule)).toEqual([]);
});
