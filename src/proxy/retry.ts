import { lessStalls } from '../base/stalls.ts';
import type { PoolConfig } from '../config/model.ts';
import { type Cause, causes } from '../net/message/causes.ts';
import type { Claim } from './balancing/claim.ts';

export const enum Retry {
  No,
  /** To the same server on a new connection. It is no new attempt. */
  Resend,
  /** To another server, at no cost to the pool's budget. */
  Free,
  /** To another server, if the budget allows. */
  Budgeted,
}

/** A request that has no response on its way to the client yet. */
export interface Retryable {
  readonly idempotent: boolean;
  /** All of the body that was read so far can be sent again. */
  readonly replayable: boolean;
  readonly attempts: number;
  readonly claim: Pick<Claim, 'misses' | 'firstMissAt'>;
  readonly resends: number;
}

/** A new connection cannot be stale, so this bounds only an HTTP/2 server that keeps declining streams. */
const RESEND_LIMIT = 2;
/** How many servers a request tries while none takes it, and for how long. */
const SEARCH_LIMIT = 256;
const SEARCH_MS = 60_000;

/** Whether a failed attempt may be made again. The only place that decides it. */
export function mayRetry(
  request: Retryable,
  policy: PoolConfig['retry'],
  cause: Cause,
  status: number,
  unprocessed: boolean,
): Retry {
  if (!request.replayable || !(unprocessed || request.idempotent)) return Retry.No;
  if (cause === 'stale_connection' && request.resends < RESEND_LIMIT) return Retry.Resend;
  if (!hasAttemptLeft(request, policy.attempts, unprocessed)) return Retry.No;
  if (cause === 'server_error') return policy.on.includes(status) ? Retry.Budgeted : Retry.No;
  if (cause === 'response_timeout') return policy.on.includes(cause) ? Retry.Budgeted : Retry.No;
  // A server that speaks another protocol shows it before it is sent anything.
  if (cause === 'bad_response' && unprocessed) return Retry.Free;
  if (!causes[cause].retryable) return Retry.No;
  return unprocessed || cause === 'server_down' ? Retry.Free : Retry.Budgeted;
}

/** An attempt that never reached a server puts no load on any, and so is not counted. */
function hasAttemptLeft({ attempts, claim }: Retryable, allowed: number, unprocessed: boolean): boolean {
  if (attempts < allowed) return true;
  if (allowed === 1 || attempts >= SEARCH_LIMIT) return false;
  const now = performance.now();
  if (claim.misses > 0 && lessStalls(now - claim.firstMissAt, now) > SEARCH_MS) return false;
  return unprocessed || attempts - claim.misses < allowed;
}
