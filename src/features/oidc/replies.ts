/** What a browser is told on its way in and out. No cache may keep any of it. */
import { AuthorizationResponseError, ResponseBodyError, WWWAuthenticateChallengeError } from 'openid-client';
import { NO_BYTES } from '../../base/bytes.ts';
import { messageOf } from '../../base/errors.ts';
import { CACHE_CONTROL, CONTENT_TYPE, LOCATION, SET_COOKIE, WWW_AUTHENTICATE } from '../../net/message/names.ts';
import type { Reply } from '../../net/message/reply.ts';
import { failureReply } from '../../proxy/replies.ts';
import { REDACTED } from '../../telemetry/redact.ts';
import { ProviderDown } from '../identity/provider.ts';

const LONGEST_REASON = 300;
/** With the status of each. OAuth's other errors are of the provider, or of how Ballast is registered there. */
const USERS_ERRORS = new Map([
  ['invalid_grant', 400],
  ['access_denied', 403],
  ['login_required', 403],
  ['consent_required', 403],
  ['interaction_required', 403],
  ['account_selection_required', 403],
]);

export const NOT_ALLOWED = failureReply('denied', 403, 'the user is outside oidc.allow');
export const NO_ATTEMPT = failureReply('denied', 400, 'this browser began no such sign-in, or did so too long ago');
export const NOT_SIGNED_IN: Reply = {
  ...failureReply('denied', 401, 'not signed in'),
  fields: [[WWW_AUTHENTICATE, 'OpenID']],
};
export const SIGNED_OUT: Reply = {
  status: 200,
  cause: null,
  fields: [[CONTENT_TYPE, 'text/plain; charset=utf-8']],
  body: Buffer.from('You are signed out.\n'),
};

export function redirect(location: string, status = 302): Reply {
  return { status, cause: null, fields: [[LOCATION, location]], body: NO_BYTES };
}

export function withCookies(reply: Reply, cookies: string[]): Reply {
  const lines = cookies.map((cookie) => [SET_COOKIE, cookie] as const);
  return { ...reply, fields: [...reply.fields, [CACHE_CONTROL, 'no-store'], ...lines] };
}

/** Who is at fault for a sign-in that threw this. */
export function failureOf(error: unknown): Reply {
  if (error instanceof ProviderDown) return error.reply;
  if (error instanceof AuthorizationResponseError || error instanceof ResponseBodyError) {
    const status = USERS_ERRORS.get(error.error);
    return failureReply(status ? 'denied' : 'auth_failed', status ?? 502, wordsOf(error).slice(0, LONGEST_REASON));
  }
  const lead = error instanceof WWWAuthenticateChallengeError ? '' : "the identity provider's answer is not valid: ";
  return failureReply('auth_failed', 502, lead + wordsOf(error));
}

/** Why a renewal threw this. A provider may quote the token that it has refused. */
export function reasonOf(error: unknown, refreshToken: string): string {
  return wordsOf(error).replaceAll(refreshToken, REDACTED).slice(0, LONGEST_REASON);
}

/** openid-client's own messages name only the kind of error. */
function wordsOf(error: unknown): string {
  if (error instanceof AuthorizationResponseError || error instanceof ResponseBodyError)
    return `the identity provider said ${[error.error, error.error_description].filter(Boolean).join(': ')}`;
  if (error instanceof WWWAuthenticateChallengeError)
    return `the identity provider refused client_id or client_secret (${error.status})`;
  return messageOf(error instanceof Error && error.cause instanceof Error ? error.cause : error);
}
