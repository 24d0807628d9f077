import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { defaultTextMapGetter, defaultTextMapSetter, ROOT_CONTEXT, trace } from '@opentelemetry/api';
import { TraceState, W3CTraceContextPropagator } from '@opentelemetry/core';
import * as conventions from '@opentelemetry/semantic-conventions';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { describeChanges } from '../../src/control/changes.ts';
import { errorsOf, loader, SMALLEST } from '../config/support.ts';
import { startBackend } from '../support/backends.ts';
import { driveClock } from '../support/clock.ts';
import { startProxy, transports } from '../support/proxy.ts';
import { exchangeRaw, send } from '../support/raw.ts';
import { freePort, until } from '../support/wait.ts';

/** OpenTelemetry's own code for OTLP's messages. */
const { ExportTraceServiceRequest: Export, ExportTraceServiceResponse: Exported } = createRequire(import.meta.url)(
  '@opentelemetry/otlp-transformer/build/src/generated/root.js',
).opentelemetry.proto.collector.trace.v1;
const propagator = new W3CTraceContextPropagator();
const [TRACE, SPAN] = ['4bf92f3577b34da6a3ce929d0e0e4736', '00f067aa0ba902b7'];
const [SERVER, CLIENT] = [2, 3];
const ALL = {
  statuses: [],
  causes: [],
  pools: [],
  routes: [],
  servers: [],
  paths: [],
  clients: [],
  slowerMs: 0,
  errors: false,
};

const contextOf = ({ headers }) =>
  trace.getSpanContext(propagator.extract(ROOT_CONTEXT, headers, defaultTextMapGetter));
const plain = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

function setVariables(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(`OTEL_${name}`, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

async function startCollector(answer = (response) => response.end()) {
  const spans = [];
  const collector = await startBackend(async (request, response) => {
    const sent = await buffer(request);
    const body = request.headers['content-encoding'] === 'gzip' ? gunzipSync(sent) : sent;
    const message =
      request.headers['content-type'] === 'application/x-protobuf'
        ? Export.decode(body)
        : Export.fromObject(JSON.parse(body, (key, value) => (/Id$/.test(key) ? Buffer.from(value, 'hex') : value)));
    const [{ resource, scopeSpans }] = Export.toObject(message, { longs: String }).resourceSpans;
    for (const span of scopeSpans[0].spans) {
      const [traceId, spanId, parentSpanId] = [span.traceId, span.spanId, span.parentSpanId].map((id) =>
        id?.toString('hex'),
      );
      spans.push({
        ...span,
        traceId,
        spanId,
        parentSpanId,
        attributes: plain(span.attributes),
        resource: plain(resource.attributes),
      });
    }
    answer(response, collector.requests.length);
  });
  return Object.assign(collector, { spans, got: (count) => until(() => spans.length >= count && spans) });
}

async function tracing(transport, settings = {}, { answer, ...config } = {}) {
  setVariables({ BSP_SCHEDULE_DELAY: '1' });
  const collector = await startCollector(answer);
  const backend = await startBackend();
  const proxy = await startProxy(transport, {
    pools: { app: { servers: [backend.address] } },
    log: { access: 'off', level: 'silent' },
    tracing: { endpoint: `http://${collector.address}`, ...settings },
    ...(config.config?.(backend) ?? {}),
  });
  const counts = () => proxy.processTelemetry.snapshot().rows.spans['[]'] ?? [0, 0];
  return { proxy, collector, backend, counts };
}

describe.each(transports)('on %s', (transport) => {
  it.each([{}, { protocol: 'http/protobuf', compression: 'gzip' }])('records each attempt, with %j', async (form) => {
    const dead = `127.0.0.1:${await freePort()}`;
    const settings = { ...form, service_name: 'edge', headers: { 'X-Team': 'a' } };
    const { proxy, collector, backend, counts } = await tracing(transport, settings, {
      config: ({ address }) => ({
        routes: [{ match: { path_prefix: '/api' }, pool: 'app' }],
        pools: { app: { servers: [dead, { address, backup: true }] } },
      }),
    });
    const lines = [];
    proxy.telemetry.log.watch([ALL]);
    proxy.processTelemetry.setTail([ALL], (some) => lines.push(...some));
    const headers = { 'user-agent': 'a"\\' };
    const parent = { traceId: TRACE, spanId: SPAN, traceFlags: 1, traceState: new TraceState('a=1') };
    propagator.inject(trace.setSpanContext(ROOT_CONTEXT, parent), headers, defaultTextMapSetter);
    const before = Date.now();
    await send(proxy.port, { path: '/api/x?token=1&b=2', headers });
    const [refused, answered, request] = await collector.got(3);

    expect(collector.requests[0]).toMatchObject({ url: '/v1/traces', headers: { 'x-team': 'a' } });
    expect(request).toMatchObject({
      traceId: TRACE,
      parentSpanId: SPAN,
      traceState: 'a=1',
      kind: SERVER,
      flags: 0x301,
    });
    expect(request).toMatchObject({ name: 'GET /api', status: { code: 0 }, resource: { 'service.name': 'edge' } });
    expect(request.attributes).toMatchObject({
      'http.request.method': 'GET',
      'http.response.status_code': '200',
      'http.route': '/api',
      'url.path': '/api/x',
      'url.query': 'token=REDACTED&b=2',
      'client.address': '127.0.0.1',
      'user_agent.original': 'a"\\',
    });
    const child = { traceId: TRACE, parentSpanId: request.spanId, kind: CLIENT, name: 'GET' };
    expect([refused, answered]).toMatchObject([{ ...child, status: { code: 2 } }, child]);
    expect(refused.attributes).toMatchObject({ 'error.type': 'connect_refused', 'ballast.side': 'server' });
    expect(answered.attributes).toMatchObject({
      'url.full': `http://${backend.address}/api/x?token=REDACTED&b=2`,
      'server.port': String(backend.port),
      'http.request.resend_count': '1',
    });
    expect(contextOf(backend.requests[0])).toMatchObject({ traceId: TRACE, spanId: answered.spanId, traceFlags: 1 });
    expect(backend.requests[0].headers.tracestate).toBe('a=1');

    const times = [
      request.startTimeUnixNano,
      refused.startTimeUnixNano,
      answered.endTimeUnixNano,
      request.endTimeUnixNano,
    ];
    expect(times).toEqual(times.toSorted());
    expect(Number(times[0]) / 1e6).toBeGreaterThan(before - 5);
    expect(Number(times[3]) / 1e6).toBeLessThan(Date.now() + 5);
    const known = new Set(Object.values(conventions));
    const keys = collector.spans.flatMap(({ attributes }) => Object.keys(attributes));
    expect(keys.filter((key) => !known.has(key) && !/^ballast\.|body\.size$/.test(key))).toEqual([]);
    expect(JSON.parse(await until(() => lines[0]))).toMatchObject({ trace_id: TRACE, span_id: request.spanId });
    await until(() => counts()[0] === 3);
  });
});

const [transport] = transports;

it('continues just the traces that OpenTelemetry would, and tells the server what is recorded', async () => {
  const { proxy, backend } = await tracing(transport, { sample: 0 });
  const valid = [
    `00-${TRACE}-${SPAN}-01`,
    `00-${TRACE}-${SPAN}-00`,
    `00-${TRACE}-${SPAN}-03`,
    `cc-${TRACE}-${SPAN}-01-x`,
  ];
  const invalid = [
    ...[
      `00-${TRACE}-${SPAN}-01-x`,
      `ff-${TRACE}-${SPAN}-01`,
      `00-${'0'.repeat(32)}-${SPAN}-01`,
      `00-${TRACE}-${SPAN}-1`,
    ],
    ...[`00-${TRACE}-${'0'.repeat(16)}-01`, valid[0].toUpperCase(), '', `${valid[0]}\r\ntraceparent: ${valid[0]}`],
  ];
  for (const traceparent of [...valid, ...invalid]) {
    const fields = `Host: a\r\nConnection: close\r\nTraceParent: ${traceparent}\r\ntracestate: a=1`;
    await exchangeRaw(proxy.port, `GET / HTTP/1.1\r\n${fields}\r\n\r\n`);
    const [sent, got] = [{ headers: { traceparent } }, backend.requests.at(-1)].map(contextOf);
    expect([got.traceId === TRACE, got.traceFlags, got.traceState?.get('a'), got.spanId === SPAN]).toEqual(
      sent ? [true, sent.traceFlags, '1', false] : [false, 0, undefined, false],
    );
  }
  expect(new Set(backend.requests.map((each) => contextOf(each).traceId)).size).toBe(invalid.length + 1);
});

it("does not let a stranger's traceparent decide with `follow: trusted`", async () => {
  const { proxy, backend } = await tracing(transport, { sample: 0, follow: 'trusted' });
  await send(proxy.port, { headers: { traceparent: `00-${TRACE}-${SPAN}-01` } });
  expect(contextOf(backend.requests[0])).toMatchObject({ traceId: TRACE, traceFlags: 0 });
});

it("names Ballast's own answers, records a mirror, and keeps to the rules for fields and secrets", async () => {
  const rules = { request_headers: { remove: 'traceparent' }, rewrite: { add_prefix: '/v1' }, mirror: 'copy' };
  const { proxy, collector, backend } = await tracing(transport, undefined, {
    config: ({ address }) => ({
      log: { access: 'off', redact: '/reset/*' },
      routes: [{ match: { path_prefix: '/reset' }, pool: 'app', ...rules }],
      pools: { app: { servers: [address] }, copy: { servers: [address] } },
    }),
  });
  await send(proxy.port, { method: 'PURGE', path: '/other' });
  const [unrouted] = await collector.got(1);
  expect(unrouted).toMatchObject({ name: 'HTTP', parentSpanId: undefined, status: { code: 0 } });
  expect(unrouted.attributes).toMatchObject({ 'http.request.method': '_OTHER', 'ballast.cause': 'no_route' });
  await send(proxy.port, { path: '/reset/hunter2' });
  const spans = await collector.got(4);
  expect(spans.map(({ attributes }) => attributes['ballast.pool']).sort()).toEqual(['app', 'app', 'copy', undefined]);
  expect(JSON.stringify(spans)).not.toContain('hunter2');
  expect(backend.requests.map(contextOf)).toEqual([undefined, undefined]);
});

it('keeps what ${file:} has put in a path or a rewrite out of spans and the log', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'ballast-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const name of ['hook', 'bot']) writeFileSync(join(folder, name), `${name}-hunter2\n`);
  const [hook, bot] = ['hook', 'bot'].map((name) => `\${file:${join(folder, name)}}`);
  const log = join(folder, 'access.log');
  const { proxy, collector, backend } = await tracing(transport, undefined, {
    config: ({ address }) => ({
      log: { access: log },
      routes: [
        { match: { path: `/in/${hook}` }, pool: 'app' },
        { rewrite: { add_prefix: `/${bot}` }, pool: 'app' },
      ],
      pools: { app: { servers: [address] } },
    }),
  });
  for (const path of ['/in/hook-hunter2', '/in/hoo%6B-hunter2', '/send']) await send(proxy.port, { path });
  expect(backend.requests.at(-1).url).toBe('/bot-hunter2/send');
  const spans = await collector.got(6);
  await until(() => readFileSync(log, 'utf8').includes('/send'));
  expect(spans.map(({ name }) => name)).toContain('GET /in/REDACTED');
  expect(JSON.stringify(spans) + readFileSync(log, 'utf8')).not.toContain('hunter2');
});

it('knows just the methods that the variable names', async () => {
  setVariables({ INSTRUMENTATION_HTTP_KNOWN_METHODS: 'PROPFIND, PUT' });
  const { proxy, collector } = await tracing(transport);
  for (const method of ['PROPFIND', 'GET']) await send(proxy.port, { method });
  const spans = (await collector.got(4)).map(({ name, attributes }) => `${name} ${attributes['http.request.method']}`);
  expect(spans.sort()).toEqual(['HTTP _OTHER', 'HTTP _OTHER', 'PROPFIND PROPFIND', 'PROPFIND PROPFIND']);
});

describe('a collector in trouble', () => {
  const partly = { partialSuccess: { rejectedSpans: 1 } };
  it.each([
    ['503 once', {}, (response, nth) => response.writeHead(nth === 1 ? 503 : 200).end(), [2, 0]],
    ['400', {}, (response) => response.writeHead(400).end(), [0, 2]],
    ['a far Retry-After', {}, (response) => response.writeHead(429, { 'retry-after': '60' }).end(), [0, 2]],
    ['a 200 with too long a body', {}, (response) => response.end(Buffer.alloc(2 ** 21)), [2, 0]],
    ['a partial success', {}, (response) => response.end(JSON.stringify(partly)), [1, 1]],
    ['one in protobuf', { protocol: 'protobuf' }, (response) => response.end(Exported.encode(partly).finish()), [1, 1]],
  ])('has each span counted after %s', async (_, settings, answer, expected) => {
    const { proxy, counts } = await tracing(transport, settings, { answer });
    await send(proxy.port);
    await until(() => counts()[0] + counts()[1] === 2);
    expect(counts()).toEqual(expected);
  });

  const words = 'no such key: hunter2';
  const refusing = (type, body) => (response) => response.writeHead(401, { 'content-type': type }).end(body);
  const partlyInWords = { partialSuccess: { rejectedSpans: 1, errorMessage: words } };
  // A Status with the code 16.
  const status = Buffer.concat([Buffer.from([0x08, 16, 0x12, words.length]), Buffer.from(words)]);
  it.each([
    ['json', refusing('application/json', JSON.stringify({ code: 16, message: words })), 'it answered 401'],
    ['json', refusing('text/plain; charset=utf-8', `${words}\n`), 'it answered 401'],
    ['protobuf', refusing('application/x-protobuf', status), 'it answered 401'],
    ['json', (response) => response.end(JSON.stringify(partlyInWords)), 'it refused some spans'],
    ['protobuf', (response) => response.end(Exported.encode(partlyInWords).finish()), 'it refused some spans'],
  ])('has its words logged, less the key (%s, %#)', async (protocol, answer, what) => {
    const { proxy } = await tracing(transport, { protocol, headers: { Authorization: 'Bearer hunter2' } }, { answer });
    const logged = vi.spyOn(proxy.processTelemetry.log, 'error');
    await send(proxy.port);
    expect((await until(() => logged.mock.calls[0]))[0].reason).toBe(`${what}: no such key: REDACTED`);
  });

  it('costs no request when it hangs, and the queue stays within its bound', async () => {
    setVariables({ BSP_MAX_QUEUE_SIZE: '10', BSP_MAX_EXPORT_BATCH_SIZE: '2' });
    const clock = driveClock();
    const { proxy, collector, counts } = await tracing(transport, {}, { answer() {} });
    for (let i = 0; i < 20; i++) expect((await send(proxy.port)).status).toBe(200);
    await until(() => counts()[1] === 40 - 10 - 4 * 2 && collector.requests.length === 4);
    await clock.until(() => counts()[1] === 40, 5000);
  });
});

it('sends what is queued when a reload turns it off, and then leaves the field alone', async () => {
  driveClock();
  const { proxy, collector, backend, counts } = await tracing(transport);
  await send(proxy.port);
  await proxy.story();
  proxy.telemetry.beat(0);
  counts();
  await proxy.reload({ pools: { app: { servers: [backend.address] } } });
  await collector.got(2);
  await send(proxy.port, { headers: { traceparent: 'x' } });
  expect(backend.requests[1].headers.traceparent).toBe('x');
});

it.each(['{ x-team hunter2, a: b }', '{ x-team:hunter2 }', '"x-team: hunter2"'])(
  'quotes no key of the headers %s',
  (headers) => {
    const errors = errorsOf(`${SMALLEST}tracing: { headers: ${headers} }`);
    expect([errors.length, errors.join().includes('hunter2')]).toEqual([1, false]);
  },
);

describe("OpenTelemetry's variables", () => {
  const load = (section) => loader().load(`${SMALLEST}${section}`);

  it('fill what the config leaves out', () => {
    setVariables({
      EXPORTER_OTLP_ENDPOINT: 'https://a:b@c.test/otlp/',
      EXPORTER_OTLP_HEADERS: 'X-Key=a%20b==, x-team=env',
      EXPORTER_OTLP_TRACES_PROTOCOL: 'http/protobuf',
      RESOURCE_ATTRIBUTES: 'service.name=x,zone=z%C3%BCrich',
      SERVICE_NAME: 'edge',
      TRACES_SAMPLER: 'traceidratio',
      TRACES_SAMPLER_ARG: '0.25',
    });
    const { config } = load('tracing: { headers: { X-Team: file } }');
    expect(config.tracing).toMatchObject({ sample: 0.25, follow: 'none' });
    expect(config.tracing.collector).toMatchObject({
      url: 'https://c.test/otlp/v1/traces',
      headers: { 'x-key': 'a b==', 'x-team': 'file', authorization: 'Basic YTpi' },
      resource: { 'service.name': 'edge', zone: 'zürich' },
      protocol: 'http/protobuf',
    });
    const changed = load('tracing: { sample: 50%, endpoint: "http://d.test/v1/traces" }').config;
    expect(changed.tracing.collector.url).toBe('http://d.test/v1/traces');
    expect(describeChanges(config, changed)).toContainEqual({
      kind: 'changed',
      path: 'tracing.sample',
      from: '0.25',
      to: '0.5',
    });
    expect(load('').config.tracing).toBe(null);
  });

  it('are ignored with a warning that shows no secret', () => {
    setVariables({ EXPORTER_OTLP_HEADERS: 'Authorization: hunter2', EXPORTER_OTLP_PROTOCOL: 'grpc' });
    const said = load('tracing: true').warnings.map(({ message }) => message);
    expect(said).toEqual([expect.stringMatching(/HEADERS is ignored/), expect.stringMatching(/PROTOCOL is ignored/)]);
    expect(said.join()).not.toContain('hunter2');
    setVariables({ SDK_DISABLED: 'on' });
    expect(load('tracing: true').config.tracing).not.toBe(null);
    setVariables({ SDK_DISABLED: 'True' });
    expect(load('tracing: true').config.tracing).toBe(null);
  });
});
