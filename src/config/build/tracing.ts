/** The `tracing` section, with OpenTelemetry's variables for the keys that it leaves out. */
import { unescape as percentDecode } from 'node:querystring';
import type { z } from 'zod';
import type { TracingConfig } from '../model.ts';
import type { ConfigFile } from '../schema/file.ts';
import * as s from '../schema/parts.ts';
import { otlpCompression, otlpProtocol } from '../schema/tracing.ts';
import { FRAMING_FIELD, parseToken } from '../values.ts';
import type { Context } from './context.ts';
import { buildTrust } from './tls.ts';

const PATH = ['tracing'];
const MILLISECONDS = s.integer(1, 3_600_000);
const KNOWN_METHODS = 'GET HEAD POST PUT DELETE CONNECT OPTIONS TRACE PATCH QUERY'.split(' ');
const METHOD_LIST = s.string('methods', (text) => text.split(',').map((method) => parseToken(method.trim())));
const OWN_FIELD = /^(host|content-type|content-encoding|expect)$/;

/** As OpenTelemetry asks, a variable that is empty is not set, and one that is not understood is ignored with a warning. */
class Variables {
  constructor(private readonly context: Context) {}

  get<T>(name: string, schema: z.ZodType<T>): T | null {
    const text = this.context.inputs.variable(`OTEL_${name}`)?.trim();
    if (!text) return null;
    const parsed = schema.safeParse(text);
    if (parsed.success) return parsed.data;
    this.context.warn(PATH, `OTEL_${name} is ignored: ${parsed.error.issues[0].message}`);
    return null;
  }

  ofExporter<T>(name: string, schema: z.ZodType<T>): T | null {
    return this.get(`EXPORTER_OTLP_TRACES_${name}`, schema) ?? this.get(`EXPORTER_OTLP_${name}`, schema);
  }
}

/** Its error quotes nothing, since a value may be a credential. */
function pairs(names: z.ZodType<string>, values: z.ZodType<string>): z.ZodType<Record<string, string>> {
  return s.string('pairs', (text) => {
    const entries = text.split(',').flatMap((pair) => {
      if (pair.trim() === '') return [];
      const [name, value] = pair.split(/=(.*)/s, 2).map((side) => percentDecode(side.trim()));
      if (names.safeParse(name).success && values.safeParse(value).success) return [[name, value]];
      throw new Error('expected name=value, with commas between them');
    });
    return Object.fromEntries(entries);
  });
}

export function buildTracing({ tracing: entry }: ConfigFile, context: Context): TracingConfig | null {
  if (entry === null) return null;
  const variables = new Variables(context);
  if (variables.get('SDK_DISABLED', s.choice(['true', 'false'])) === 'true') return null;
  if (variables.get('TRACES_EXPORTER', s.choice(['otlp', 'none'])) === 'none') return null;
  const sampler = samplerOf(variables);
  const url = urlOf(entry.endpoint, variables);
  if (url.port === '4317') context.warn(PATH, "4317 is usually a collector's port for gRPC, and 4318 that for HTTP");
  const headers = { ...variables.ofExporter('HEADERS', pairs(s.token, s.fieldValue)), ...entry.headers };
  const resource = { ...variables.get('RESOURCE_ATTRIBUTES', pairs(s.word, s.text)), ...entry.resource };
  const name = entry.service_name ?? entry.resource['service.name'] ?? variables.get('SERVICE_NAME', s.word);
  const ca = entry.ca ?? variables.ofExporter('CERTIFICATE', s.filePath);
  return {
    sample: entry.sample ?? sampler.sample,
    follow: entry.follow ?? sampler.follow,
    methods: variables.get('INSTRUMENTATION_HTTP_KNOWN_METHODS', METHOD_LIST) ?? KNOWN_METHODS,
    collector: {
      url: url.origin + url.pathname + url.search,
      headers: fieldsOf(headers, url, context),
      resource: { ...resource, 'service.name': name ?? resource['service.name'] ?? 'ballast' },
      protocol: entry.protocol ?? variables.ofExporter('PROTOCOL', otlpProtocol) ?? 'http/json',
      compression: entry.compression ?? variables.ofExporter('COMPRESSION', otlpCompression) ?? 'none',
      timeout: entry.timeout ?? variables.ofExporter('TIMEOUT', MILLISECONDS) ?? 10_000,
      interval: variables.get('BSP_SCHEDULE_DELAY', MILLISECONDS) ?? 1000,
      queue_size: variables.get('BSP_MAX_QUEUE_SIZE', s.integer(1, 1_000_000)) ?? 8192,
      batch_size: variables.get('BSP_MAX_EXPORT_BATCH_SIZE', s.integer(1, 100_000)) ?? 512,
      ...buildTrust({ ca, crl: entry.crl }, PATH, context),
    },
  };
}

function samplerOf(variables: Variables): Pick<TracingConfig, 'sample' | 'follow'> {
  const names = ['always_on', 'always_off', 'traceidratio'].flatMap((name) => [name, `parentbased_${name}`]);
  const name = variables.get('TRACES_SAMPLER', s.choice(names)) ?? 'parentbased_always_on';
  const ratio = name.endsWith('ratio') ? variables.get('TRACES_SAMPLER_ARG', s.share) : null;
  return { sample: name.endsWith('off') ? 0 : (ratio ?? 1), follow: name.startsWith('parentbased') ? 'all' : 'none' };
}

function urlOf(endpoint: string | null, variables: Variables): URL {
  const whole = endpoint === null ? variables.get('EXPORTER_OTLP_TRACES_ENDPOINT', s.url) : null;
  if (whole !== null) return new URL(whole);
  const url = new URL(endpoint ?? variables.get('EXPORTER_OTLP_ENDPOINT', s.url) ?? 'http://localhost:4318');
  url.pathname = url.pathname.replace(/(\/v1\/traces)?\/?$/, '/v1/traces');
  return url;
}

function fieldsOf(headers: Record<string, string>, { username, password }: URL, context: Context) {
  const fields = new Map(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
  for (const name of fields.keys()) {
    if (FRAMING_FIELD.test(name) || OWN_FIELD.test(name))
      context.error([...PATH, 'headers'], `Ballast sets ${name} itself`);
  }
  if ((username || password) && !fields.has('authorization')) {
    fields.set('authorization', `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString('base64')}`);
  }
  return Object.fromEntries(fields);
}
