/** What a session's cookie holds, and who may pass with it. */
import { randomInt } from 'node:crypto';
import { lowerAscii } from '../../base/latin1.ts';
import type { OidcConfig } from '../../config/model.ts';
import { type Claims, claimAt, firstUnmet, valuesOf } from '../identity/claims.ts';

export interface Session {
  /** Random: one for the whole session, and one for each renewal of it. */
  readonly id: number;
  readonly turn: number;
  /** Milliseconds since the epoch: the sign-in, and when this turn's tokens came. */
  readonly since: number;
  readonly granted: number;
  /** For how many milliseconds those tokens hold. */
  readonly term: number;
  /** By the names that the config uses. `email` is here only if it was verified. */
  readonly claims: Claims;
  /** The claims that were looked for. Of a list that was too long, each value that was, as `name=value`. */
  readonly sought: string[];
  /** The `max_age` that the sign-in was held to. */
  readonly maxAge?: number;
  readonly refreshToken?: string;
  /** The provider may want it back at sign-out. */
  readonly idToken?: string;
}

export function randomId(): number {
  return randomInt(2 ** 48 - 1);
}

/** Claims by name, each with the values that some `allow` looks for in it. */
export type Needs = Map<string, Set<string>>;

export function addNeeds(needs: Needs, { allow, headers }: OidcConfig): Needs {
  const named = ['sub', 'email', ...Object.values(headers)].map((name): [string, string[]] => [name, []]);
  if (allow.groups.length > 0) named.push(['groups', allow.groups]);
  for (const [name, values] of [...named, ...Object.entries(allow.claims)]) {
    needs.set(name, new Set([...(needs.get(name) ?? []), ...values]));
  }
  return needs;
}

export function pick(claims: Claims, needs: Needs): Pick<Session, 'claims' | 'sought'> {
  const sought = [...needs.keys()];
  const isVerified = String(claims.email_verified) === 'true' && typeof claims.email === 'string';
  const kept = sought.filter((name) => name !== 'email' || isVerified);
  return { claims: Object.fromEntries(kept.map((name) => [name, claimAt(claims, name)])), sought };
}

/** Cuts the longest list down to the values that the config names. Null if there is none left to cut. */
export function shorten(session: Session, needs: Needs): Session | null {
  const { claims, sought } = session;
  const lists = sought.filter((name) => Array.isArray(claims[name]) && !sought.includes(`${name}=`));
  const [name] = lists.sort((a, b) => String(claims[b]).length - String(claims[a]).length);
  if (name === undefined) return null;
  const wanted = [...(needs.get(name) ?? [])];
  return {
    ...session,
    claims: { ...claims, [name]: valuesOf(claims, name).filter((value) => wanted.includes(value)) },
    sought: [...sought.filter((each) => each !== name), ...['', ...wanted].map((value) => `${name}=${value}`)],
  };
}

/** False for a session from before the config began to ask about some claim. */
export function covers({ sought }: Session, needs: Needs): boolean {
  return [...needs].every(
    ([name, values]) => sought.includes(name) || ['', ...values].every((value) => sought.includes(`${name}=${value}`)),
  );
}

/** Milliseconds until this route asks the provider again. Routes that share the session may differ in that. */
export function timeLeft({ granted, term }: Session, { refresh }: OidcConfig): number {
  return granted + (refresh ?? term) - Date.now();
}

export function isDue(session: Session, config: OidcConfig): boolean {
  return timeLeft(session, config) <= 0;
}

export function maxAgeOf({ parameters: { max_age } }: OidcConfig): number | undefined {
  return max_age === undefined ? undefined : Number(max_age);
}

/** False for a session from a route that asks less of a sign-in. */
export function meetsMaxAge({ maxAge = Number.POSITIVE_INFINITY }: Session, config: OidcConfig): boolean {
  return maxAge <= (maxAgeOf(config) ?? Number.POSITIVE_INFINITY);
}

export function isAllowed({ claims }: Session, allow: OidcConfig['allow']): boolean {
  const email = lowerAscii(String(claims.email ?? ''));
  return (
    allow.anyone ||
    allow.emails.includes(email) ||
    allow.domains.some((domain) => email.endsWith(`@${domain}`)) ||
    allow.subjects.includes(String(claims.sub)) ||
    firstUnmet(claims, { groups: allow.groups }) === undefined ||
    (Object.keys(allow.claims).length > 0 && firstUnmet(claims, allow.claims) === undefined)
  );
}
