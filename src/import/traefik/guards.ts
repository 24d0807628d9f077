/** The middlewares that decide who gets in. */

import { parseCidr } from '../../base/cidr.ts';
import { isPasswordHash, parseFieldValue, parseToken, parseUrl } from '../../config/values.ts';
import { duration, plain, type Section } from '../draft.ts';
import { EVERYONE } from '../match.ts';
import { type Branch, commonRanges, isRewritten, mergeFields, type Step } from './branch.ts';
import type { EntryPoint } from './entry-points.ts';
import type { Setting } from './setting.ts';

export function ranges(setting: Setting): string[] {
  const list = setting.list();
  for (const range of list) setting.parsed(range, parseCidr);
  return list;
}

function guarded(branch: Branch, guards: Branch['guards']): Branch {
  return { ...branch, guards: { ...branch.guards, ...guards } };
}

/** Traefik tests the peer's address unless told otherwise. Ballast tests the client that `trusted_proxies` settles. */
export function checkClientAddress(at: Setting, entry: EntryPoint, forwarded: boolean): void {
  if (entry.trustsEveryone)
    at.fail(`${entry.name} believes anyone's X-Forwarded-For, so a client could pick its address`);
  if (entry.trusted.length > 0) {
    at.approximated("behind a trusted proxy, the address is X-Forwarded-For's last that is not itself trusted");
  } else if (forwarded) at.fail(`it reads X-Forwarded-For, but ${entry.name} trusts no proxy`);
}

/** Whether the address is read from X-Forwarded-For. */
function readsForwarded(strategy: Setting): boolean {
  strategy.enabled();
  return strategy.at('depth').number() + strategy.at('excludedIPs').list().length > 0;
}

export function allowList(config: Setting, source = config.at('sourceRange')): Step {
  const allowed = ranges(source);
  if (allowed.length === 0) source.fail('the list of addresses is empty');
  const forwarded = readsForwarded(config.at('ipStrategy')) || config.at('useXForwardedFor').flag();
  const [depth, excluded] = ['depth', 'excludedIPs'].map((key) => config.at('ipStrategy').at(key));
  const skipped = depth.number() > 0 ? [] : ranges(excluded);
  const status = config.at('rejectStatusCode');
  if (status.number(403) !== 403) status.approximated('the status is 403');
  return (branch, entry) => {
    checkClientAddress(source, entry, forwarded);
    // Ballast would stop at a proxy that it does not trust, and let in everyone behind it if the list holds that proxy.
    const why = "Ballast could take a proxy for the client: list every proxy in the listener's trusted_proxies";
    if (depth.number() > 1) depth.fail(why);
    if (skipped.some((range) => !commonRanges([range], entry.trusted).includes(range))) excluded.fail(why);
    const allow = branch.guards.allow ? commonRanges(branch.guards.allow, allowed) : allowed;
    return [guarded(branch, allow.length > 0 ? { allow } : { deny: EVERYONE })];
  };
}

export function rateLimit(config: Setting, by = sourceOf(config.at('sourceCriterion'))): Step {
  const average = config.at('average').number();
  const period = config.at('period').milliseconds(1000) || 1000;
  const burst = Math.max(1, Math.floor(config.at('burst').number(1)));
  config.at('redis').approximated('each instance counts by itself');
  if (average <= 0) return (branch) => [branch];
  if (!Number.isInteger(average) || Math.max(average, burst) > 1e9)
    config.fail('whole numbers up to a billion were expected');
  const limit = { rate: `${average}/${duration(period).replace(/^1(?=\D)/, '')}`, burst, by };
  config.at('average').approximated('a request just over the limit is refused, where Traefik may delay it a little');
  return (branch, entry) => {
    if (by === undefined && entry.trusted.length > 0) {
      config.at('average').approximated('behind a trusted proxy, it counts by the address in X-Forwarded-For');
    }
    return [guarded(branch, { rate_limit: [...(branch.guards.rate_limit ?? []), limit] })];
  };
}

function sourceOf(criterion: Setting): string | undefined {
  readsForwarded(criterion.at('ipStrategy'));
  criterion.at('ipStrategy').at('ipv6Subnet').approximated('each IPv6 address counts apart');
  const field = criterion.at('requestHeaderName');
  if (field.string() !== '') return `header:${field.parsed(field.string(), parseToken)}`;
  if (!criterion.at('requestHost').flag()) return undefined;
  criterion.at('requestHost').approximated("all of the router's hosts share one allowance");
  return 'route';
}

export function basicAuth(config: Setting, list = config.at('users')): Step {
  const users = list.list().map((line) => {
    const [name, hash = ''] = line.split(':');
    if (hash.includes('$$')) list.mistake('"$$" is the escape of a Compose file: here a hash has single dollar signs');
    return name && isPasswordHash(hash) ? [plain(name), hash] : list.fail('a name and an htpasswd hash were expected');
  });
  const file = plain(config.at('usersFile').string()) || undefined;
  if (users.length === 0 && file === undefined) config.fail('it has no user');
  const realm = plain(config.at('realm').parsed(config.at('realm').string('traefik'), parseFieldValue));
  const basic_auth: Section = { realm, file, users: Object.fromEntries(users) };
  const removed: Record<string, string> = config.at('removeHeader').flag() ? { Authorization: '' } : {};
  const named = userField(config.at('headerField'), users.length === 1 && !file ? users[0][0] : '');
  return (branch) => {
    if (branch.guards.basic_auth) config.fail('a route asks for one password');
    return [{ ...guarded(branch, { basic_auth }), request: mergeFields(branch.request, { ...removed, ...named }) }];
  };
}

/** A server trusts this field, so a client's own must not reach it. */
export function userField(field: Setting, user: string): Record<string, string> {
  if (field.string() === '') return {};
  if (!/^[\w.@-]+$/.test(user)) field.unsupported("the server is not told the user's name, and the field is removed");
  return { [field.parsed(field.written, parseToken)]: /^[\w.@-]+$/.test(user) ? user : '' };
}

export function forwardAuth(config: Setting): Step {
  const address = config.at('address');
  const copied = config.at('authResponseHeaders');
  const forward_auth = {
    url: plain(address.parsed(address.string(), parseUrl)),
    timeout: '30s',
    copy_headers: copied.list().map((name) => copied.parsed(name, parseToken)),
  };
  address.approximated('a failure of the service is a 502, and its Location is passed on as it is');
  config
    .at('trustForwardHeader')
    .approximated("the service gets X-Forwarded-* as the listener's trusted_proxies settle them");
  config.at('authRequestHeaders').approximated("the service gets all of the request's fields");
  config.at('maxResponseBodySize').approximated('the limit is 1 MiB');
  config.at('preserveLocationHeader').flag();
  config.at('addAuthCookiesToResponse').unsupported("the service's cookies reach the client only with a refusal");
  config.at('tls').at('ca').approximated('name the file in NODE_EXTRA_CA_CERTS');
  config.at('tls').at('insecureSkipVerify').approximated("the service's certificate is always verified");
  config.at('headerField').unsupported('the access log names no user');
  for (const key of ['forwardBody', 'preserveRequestMethod']) {
    if (config.at(key).flag()) config.at(key).fail('the service is asked with a GET that has no body');
  }
  return (branch) => {
    if (branch.guards.forward_auth) config.fail('a route asks one service');
    if (isRewritten(branch))
      address.fail('the service would be asked about the path before an earlier middleware changed it');
    // Ballast edits fields after the service has answered, which must not undo what it said.
    const own = new Set(forward_auth.copy_headers.map((name) => name.toLowerCase()));
    const request = Object.fromEntries(Object.entries(branch.request).filter(([name]) => !own.has(name.toLowerCase())));
    if (Object.keys(request).some((name) => !/^x-forwarded-/i.test(name)))
      address.fail('the service would not see the fields that an earlier middleware changes');
    return [{ ...guarded(branch, { forward_auth }), request }];
  };
}
