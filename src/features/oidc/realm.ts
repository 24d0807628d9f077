import { createHash } from 'node:crypto';
import { randomNonce, randomPKCECodeVerifier, randomState } from 'openid-client';
import { Seal } from '../../base/seal.ts';
import { requireBlock } from '../../base/state/blocks.ts';
import type { OidcConfig } from '../../config/model.ts';
import { SET_COOKIE } from '../../net/message/names.ts';
import type { Reply } from '../../net/message/reply.ts';
import type { Call } from '../../proxy/call.ts';
import { failureReply } from '../../proxy/replies.ts';
import { escapeBytes } from '../../proxy/routing/path.ts';
import { uriOf } from '../../proxy/routing/variables.ts';
import type { Setting } from '../../proxy/stage.ts';
import { LEDGER } from './blocks.ts';
import { type Attempt, Client, type Tokens } from './client.ts';
import { Jar, MAX_PARTS, PART_BYTES } from './cookies.ts';
import { Ledger } from './ledger.ts';
import { failureOf, NO_ATTEMPT, redirect, withCookies } from './replies.ts';
import { maxAgeOf, type Needs, pick, randomId, type Session, shorten } from './session.ts';

const ATTEMPT_MS = 1_800_000;
/** For a provider that names no expiry. */
const DEFAULT_TERM_S = 300;
const TOO_LARGE = failureReply('auth_failed', 502, "the user's claims and refresh token do not fit in the cookies");
const UNNAMED = failureReply(
  'auth_failed',
  502,
  'several identity providers share this callback, and one sent no "iss": give each its own "callback"',
);

interface OpenAttempt extends Attempt {
  until: number;
  /** A path and a query, of the host that holds the cookie. */
  back: string;
}

/** It names the cookies, so routes with the same issuer and client share a session. */
export function realmId({ issuer, client_id }: OidcConfig): string {
  return createHash('sha256').update(`${issuer} ${client_id}`).digest('hex').slice(0, 8);
}

/** One client at one provider: it begins, seals and ends sessions. */
export class Realm {
  readonly id: string;
  readonly client: Client;
  readonly ledger: Ledger;
  private readonly sessions: Seal<Session>;
  private readonly attempts: Seal<OpenAttempt>;

  /** `needs` are those of all routes that share the session. */
  constructor(
    readonly config: OidcConfig,
    readonly needs: Needs,
    readonly setting: Setting,
  ) {
    const { cookie_secret, issuer, client_id } = config;
    this.id = realmId(config);
    this.client = new Client(config, setting.telemetry);
    this.ledger = new Ledger(requireBlock(setting.blocks, LEDGER.key));
    this.sessions = new Seal(cookie_secret, JSON.stringify(['session', issuer, client_id]));
    this.attempts = new Seal(cookie_secret, JSON.stringify(['attempt', issuer, client_id]));
  }

  open(sealed: string): Session | null {
    return this.sessions.open(sealed);
  }

  isLive(session: Session): boolean {
    return Date.now() < session.since + this.config.lifetime && !this.ledger.isSignedOut(session);
  }

  /** Whether the browser has a session here, or has begun a sign-in. */
  knows(call: Call): boolean {
    const jar = new Jar(call, this.id);
    return this.open(jar.session) !== null || jar.attempts.some(([, sealed]) => this.attempts.open(sealed) !== null);
  }

  cookiesOf(session: Session, jar: Jar): string[] {
    return jar.setSession(this.sessions.close(session), session.since + this.config.lifetime - Date.now());
  }

  /** Sends the browser to the provider. */
  async begin(call: Call): Promise<Reply> {
    if (call.host() === '') return failureReply('bad_request', 400, 'a sign-in needs a Host field');
    const jar = new Jar(call, this.id);
    const maxAge = maxAgeOf(this.config);
    const attempt = { state: randomState(), nonce: randomNonce(), verifier: randomPKCECodeVerifier(), maxAge };
    const seal = (back: string) => this.attempts.close({ ...attempt, until: Date.now() + ATTEMPT_MS, back });
    const back = safeUri(call);
    const whole = seal(back);
    const sealed = whole.length <= PART_BYTES ? whole : seal(back.split('?', 1)[0].slice(0, PART_BYTES / 2));
    try {
      const url = await this.client.signInUrl(originOf(call) + this.config.callback, attempt, this.needs);
      return withCookies(redirect(url), jar.setAttempt(attempt.state, sealed, ATTEMPT_MS));
    } catch (error) {
      return failureOf(error);
    }
  }

  /** Takes the browser back from the provider. Null unless this realm sent it there. */
  complete(call: Call, isCallbackShared: boolean): Promise<Reply> | Reply | null {
    const jar = new Jar(call, this.id);
    const [state = ''] = call.queryValues('state');
    const attempt = this.attempts.open(jar.attempt(state));
    if (attempt === null || attempt.state !== state || attempt.until < Date.now()) return null;
    // Or one provider could send the user on to the other, and be handed the other's code (RFC 9700 §4.4).
    if (isCallbackShared && !call.queryValues('iss')[0]) return withCookies(UNNAMED, [jar.endAttempt(state)]);
    return this.redeem(call, attempt, jar)
      .catch(failureOf)
      .then((reply) => withCookies(reply, [jar.endAttempt(state)]));
  }

  /** Gives the provider's page for signing out, if it has one and is up. */
  end(session: Session, returnTo: string | undefined): Promise<string | null> {
    this.ledger.signOut(session);
    return this.client.signOut(session.refreshToken, session.idToken, returnTo).catch(() => null);
  }

  /** A session's next turn, made to fit its cookies. Null if it cannot be. */
  advance(before: Omit<Session, 'turn' | 'granted' | 'term'>, tokens: Tokens): Session | null {
    const { exp, iat } = tokens.claims() ?? {};
    const terms = [tokens.expires_in, exp && iat && exp - iat].filter((seconds) => seconds !== undefined);
    const term = 1000 * Math.max(1, terms.length > 0 ? Math.min(...terms) : DEFAULT_TERM_S);
    const fits = (session: Session, parts: number) => this.sessions.close(session).length <= parts * PART_BYTES;
    const whole: Session = {
      ...before,
      turn: randomId(),
      granted: Date.now(),
      term,
      refreshToken: tokens.refresh_token ?? before.refreshToken,
      idToken: tokens.id_token ?? before.idToken,
    };
    if (fits(whole, MAX_PARTS / 2)) return whole;
    let session: Session | null = { ...whole, idToken: undefined };
    while (session !== null && !fits(session, MAX_PARTS)) session = shorten(session, this.needs);
    return session;
  }

  private async redeem(call: Call, attempt: OpenAttempt, jar: Jar): Promise<Reply> {
    const origin = originOf(call);
    const url = new URL(origin + this.config.callback + call.querySuffix());
    if (!url.searchParams.has('code') && !url.searchParams.has('error')) return NO_ATTEMPT;
    // Keycloak's word to a tab that has waited while the user signed in in another. It asks for a new try.
    if (url.searchParams.get('error_description') === 'authentication_expired') return redirect(origin + attempt.back);
    const tokens = await this.client.redeem(url, attempt);
    const claims = (await this.client.claimsOf(tokens, this.needs)) ?? {};
    const { maxAge } = attempt;
    const session = this.advance({ id: randomId(), since: Date.now(), maxAge, ...pick(claims, this.needs) }, tokens);
    if (session === null) return TOO_LARGE;
    const reply = redirect(origin + attempt.back);
    const cookies = this.cookiesOf(session, jar).map((cookie) => [SET_COOKIE, cookie] as const);
    return { ...reply, fields: [...reply.fields, ...cookies] };
  }
}

/** As a browser writes it: in lower case, and without a default port. */
export function originOf(call: Call): string {
  const origin = `${call.scheme()}://${call.originalHost()}`;
  return URL.canParse(origin) ? new URL(origin).origin : origin;
}

/** The request's path and query, in a form that no browser reads as another host's. */
export function safeUri(call: Call): string {
  return escapeBytes(uriOf(call), /[^!-~]|[\\#]/g).replace(/^\/*/, '/');
}
