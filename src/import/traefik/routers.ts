/** The HTTP and TCP routers of Traefik 2 and 3. */
import type { Section } from '../draft.ts';
import type { Context } from './context.ts';
import { type EntryPoint, makeTcp, speaksTls } from './entry-points.ts';
import { allowList, checkClientAddress } from './guards.ts';
import { needsOldSyntax, translateRule, widen } from './matchers.ts';
import { stepsOf } from './middlewares.ts';
import { redirectScheme } from './redirects.ts';
import type { Router } from './routes.ts';
import { callsOf, parseRule, type Rule } from './rule.ts';
import { attempt, optionally, type Setting, Untranslatable } from './setting.ts';

/** A router before it is known what each listener speaks. */
interface Candidate {
  config: Setting;
  tcp: boolean;
  entries: EntryPoint[];
  /** It names its entry points. */
  named: boolean;
  /** Ballast must end its TLS. */
  secure: boolean;
  rule: Rule | Untranslatable;
}

const TCP_MIDDLEWARES = { ipallowlist: allowList, ipwhitelist: allowList };

export function modernRouters(context: Context): Router[] {
  const { root, entries } = context;
  const candidates = ['http', 'tcp'].flatMap((protocol) =>
    root
      .at(protocol)
      .at('routers')
      .children.map((config) => candidateOf(config, protocol === 'tcp', context)),
  );
  const usable = [...entries.values()].filter((entry) => entry !== null);
  for (const entry of usable)
    settle(
      entry,
      candidates.filter((each) => each.entries.includes(entry)),
      usable.length === 1,
    );
  const syntax = root.at('core').at('defaultRuleSyntax');
  const anyOld = candidates.some(({ rule }) => !(rule instanceof Untranslatable) && needsOldSyntax(rule));
  syntax.translated();
  for (const leaf of root.at('udp').leaves()) leaf.blocking('Ballast has no UDP');
  return [
    ...usable.flatMap((entry) => entryRedirect(entry, context)),
    ...candidates.map((candidate) => routerOf(candidate, syntax.written, anyOld, context)),
  ];
}

function candidateOf(config: Setting, tcp: boolean, context: Context): Candidate {
  const all = [...context.entries.values()].filter((entry) => entry !== null);
  const defaults = all.filter((entry) => optionally(() => entry.config.at('asDefault').flag()));
  const named = context.entriesNamed(config.at('entryPoints'));
  const tls = config.at('tls');
  const secure = tls.enabled() && !optionally(() => tls.at('passthrough').flag());
  const entries = named ?? (defaults.length > 0 ? defaults : all);
  return {
    config,
    tcp,
    entries,
    named: named !== null || defaults.length > 0,
    secure,
    rule: attempt(() => parseRule(config.at('rule'))),
  };
}

function settle(entry: EntryPoint, candidates: Candidate[], alone: boolean): void {
  const [tcp, http] = [true, false].map((kind) => candidates.filter((each) => each.tcp === kind));
  const servesHttp = entry.config.at('http').exists || http.some(({ named }) => named || alone);
  if (!servesHttp && tcp.some(({ named }) => named || http.length === 0)) {
    makeTcp(entry);
    entry.secure = tcp.every(({ secure }) => secure);
  } else entry.secure = speaksTls(entry, http, alone);
}

function routerOf(candidate: Candidate, defaultSyntax: string, anyOld: boolean, context: Context): Router {
  const { config, tcp, rule } = candidate;
  const at = config.at('rule');
  const syntax = config.at('ruleSyntax').written || defaultSyntax;
  config.at('ruleSyntax').translated();
  const hasNewMatcher = (part: Rule) =>
    callsOf(part).some(
      ({ name, values }) =>
        /^(header|query|(header|query|path)regexp)$/.test(name) ||
        (name.endsWith('regexp') && /[\\^$+*]/.test(values[0])),
    );
  const readable = rule instanceof Untranslatable ? null : rule;
  const old = syntax
    ? syntax === 'v2'
    : readable !== null && (needsOldSyntax(readable) || (anyOld && !hasNewMatcher(readable)));
  if (!syntax && readable && needsOldSyntax(readable)) at.translated("read in version 2's syntax");
  const translate = (part: Rule) => attempt(() => translateRule(part, at, { old, tcp }));
  const exact = readable ? translate(readable) : (rule as Untranslatable);
  const orNull = (part: Rule) => {
    const result = translate(part);
    return result instanceof Untranslatable ? null : result;
  };
  const match = exact instanceof Untranslatable ? (readable ? widen(readable, orNull) : {}) : exact;
  const given = attempt(() => config.at('priority').number());
  const catchAll = tcp && Object.keys(match).length === 0;
  const priority = (typeof given === 'number' && given) || (catchAll ? -1 : Buffer.byteLength(at.written));
  const plan = (entry: EntryPoint) => {
    for (const result of [exact, given]) if (result instanceof Untranslatable) throw result;
    if (readable && !tcp && callsOf(readable).some(({ name }) => name === 'clientip'))
      checkClientAddress(at, entry, false);
    return planOf(candidate, match, entry, context);
  };
  // A name in the ClientHello comes before a router for plain connections, whatever their priorities.
  const rank = tcp && !config.at('tls').exists ? priority - 1e15 : priority;
  const router = { name: config.key, config, priority: rank, match, plan, entries: listenersOf(candidate) };
  return tcp ? withHttpRefusals(router, candidate) : router;
}

function hasEntryTls({ config }: EntryPoint): boolean {
  return config.at('http').at('tls').enabled();
}

function listenersOf({ config, tcp, secure, named, entries }: Candidate): EntryPoint[] {
  const fits = (entry: EntryPoint) =>
    entry.tcp === tcp && (tcp || entry.secure === (secure || (!config.at('tls').exists && hasEntryTls(entry))));
  const served = entries.filter(fits);
  if (tcp || served.length === entries.length) return served;
  const why = 'a listener speaks one of plain HTTP, HTTPS and TCP';
  const others = entries.filter((entry) => !fits(entry)).map(({ name }) => name);
  if (served.length === 0) config.at('rule').blocking(`${why}, and none is left for this router`);
  else if (named) config.at('entryPoints').approximated(`${why}, so the router is left off ${others.join(', ')}`);
  return served;
}

/** Where a TCP router shares its entry point with HTTP routers, those must not get its connections. */
function withHttpRefusals(router: Router, { entries, named, config }: Candidate): Router {
  const shared = entries.filter((entry) => !entry.tcp);
  if (shared.length === 0 || (!named && router.entries.length > 0)) return router;
  const why = 'a listener serves HTTP or TCP, not both: give this router an entry point of its own';
  config.at('rule').blocking(why);
  const asHttp = JSON.parse(JSON.stringify(router.match).replaceAll('"sni":', '"host":'));
  const plan = (entry: EntryPoint) => (entry.tcp ? router.plan(entry) : config.at('rule').fail(why));
  // HTTPS routers come before a TCP router that takes every name, and none comes before one for plain connections.
  const last = config.at('tls').exists && Object.keys(router.match).length === 0;
  const taken = shared.filter((entry) => config.at('tls').exists === entry.secure);
  return {
    ...router,
    plan,
    match: asHttp,
    entries: [...router.entries, ...taken],
    priority: last ? router.priority : Infinity,
  };
}

function planOf(
  { config, tcp, secure }: Candidate,
  match: Section,
  entry: EntryPoint,
  context: Context,
): ReturnType<Router['plan']> {
  const { root, services } = context;
  const protocol = tcp ? 'tcp' : 'http';
  const ofEntry = entry.config.at('http');
  if (tcp && secure !== entry.secure) config.at('tls').fail('a listener ends TLS for all of its routes or for none');
  if (entry.secure) {
    const tls = config.at('tls').exists ? config.at('tls') : ofEntry.at('tls');
    context.tlsOf(entry).require(tls, match);
  } else
    for (const key of ['options', 'certResolver', 'domains'])
      config.at('tls').at(key).notNeeded('TLS is passed through');
  const table = root.at(protocol).at('middlewares');
  const steps = tcp
    ? stepsOf(config.at('middlewares'), table, TCP_MIDDLEWARES)
    : [...stepsOf(ofEntry.at('middlewares'), table), ...stepsOf(config.at('middlewares'), table)];
  const target = services.resolve(config.at('service'), protocol);
  config.at('observability').unsupported('logs and metrics cover every route');
  config.failOnRest();
  return { steps, target };
}

function entryRedirect(entry: EntryPoint, { entries }: Context): Router[] {
  const config = entry.config.at('http').at('redirections').at('entryPoint');
  if (!config.exists) return [];
  const plan = () => {
    const to = config.at('to');
    const port = /^:\d+$/.test(to.string())
      ? to.written.slice(1)
      : (entries.get(to.written)?.port ?? to.fail('there is no such entry point'));
    const step = redirectScheme(config, config.at('scheme').string('https'), String(port), {
      permanent: config.at('permanent').flag(true),
    });
    return { steps: [step], target: { shares: [], respond: { status: 418 } } };
  };
  const priority = optionally(() => config.at('priority').number()) || Number.MAX_SAFE_INTEGER;
  return [{ name: `${entry.name}-redirect`, config, priority, entries: [entry], match: {}, plan }];
}
