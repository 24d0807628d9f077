/** Asks the provider whether a session that is due may go on. Only its "no" ends one. */
import { setTimeout as sleep } from 'node:timers/promises';
import { within } from '../../base/timeout.ts';
import { ProviderDown } from '../identity/provider.ts';
import { Turn } from './ledger.ts';
import type { Realm } from './realm.ts';
import { reasonOf } from './replies.ts';
import { isDue, pick, type Session, timeLeft } from './session.ts';

/** How long a request waits for the provider, and for one that has just failed. The renewal goes on without it. */
const PATIENCE_MS = 2000;
const SHORT_PATIENCE_MS = 250;
const POLL_MS = 20;
const RETRY_MS = 5000;
/** Requests that a browser sent before it got the new cookie still pass for this long. */
const GRACE_MS = 30_000;
/** Discovery, tokens, keys and UserInfo, and one to spare. */
const MOST_QUESTIONS = 5;
const MAX_SUCCESSORS = 10_000;

/** By the `turn` of the session that each follows. One that no browser has been offered yet does not lapse. */
const successors = new Map<number, { session: Session; until: number }>();

/** The session's successor, or itself while there is no verdict. Null if the user must sign in again. */
export async function renew(session: Session, realm: Realm): Promise<Session | null> {
  const { client, ledger, config } = realm;
  const patience = client.provider.isDown ? SHORT_PATIENCE_MS : PATIENCE_MS;
  const { refreshToken } = session;
  if (refreshToken === undefined) {
    const verdict = client.discover().then(
      () => null,
      () => session,
    );
    return within(patience, verdict, session);
  }
  for (let waited = 0; ; waited += POLL_MS) {
    const next = successorOf(session);
    if (next !== null) return isDue(next, config) ? renew(next, realm) : next;
    const turn = ledger.claim(session, MOST_QUESTIONS * config.timeout + 1000);
    if (turn === Turn.Yours) return within(patience, refresh(session, refreshToken, realm), session);
    if (turn === Turn.Over) return null;
    if (turn !== Turn.Asking || waited >= patience) return session;
    await sleep(POLL_MS);
  }
}

/** The newest turn that this thread knows of. */
export function latestOf(session: Session): Session {
  const next = successors.get(session.turn);
  return next === undefined ? session : latestOf(next.session);
}

function successorOf({ turn }: Session): Session | null {
  const next = successors.get(turn);
  if (next === undefined) return null;
  if (Date.now() < next.until) return next.session;
  successors.delete(turn);
  return null;
}

/** A browser has been sent the successor, so the old cookie's time begins to run. */
export function noteOffer({ turn }: Session): void {
  const next = successors.get(turn);
  if (next !== undefined) next.until = Math.min(next.until, Date.now() + GRACE_MS);
}

async function refresh(session: Session, token: string, realm: Realm): Promise<Session | null> {
  const { client, ledger, needs } = realm;
  try {
    const tokens = await client.refresh(token);
    // The old token may be used up by now, so the new one is kept even if the claims cannot be had.
    const claims = await client
      .claimsOf(tokens, needs, String(session.claims.sub))
      .catch((error) => (error instanceof ProviderDown ? null : Promise.reject(error)));
    const known = { ...session, ...(claims && pick(claims, needs)) };
    // Whether it was withdrawn, or only ever stands in ID tokens, a new sign-in will tell.
    const lost = [...needs.keys()].find(
      (name) => session.claims[name] !== undefined && known.claims[name] === undefined,
    );
    if (tokens.id_token === undefined && lost !== undefined)
      throw new Error(`no ID token came, and UserInfo lacks ${lost}`);
    const next = realm.advance(known, tokens);
    if (next === null) throw new Error('the session no longer fits in its cookies');
    if (successors.size >= MAX_SUCCESSORS) successors.delete(successors.keys().next().value as number);
    successors.set(session.turn, { session: next, until: Number.POSITIVE_INFINITY });
    if (next.refreshToken === token)
      ledger.settle(session, Turn.Passing, Math.min(GRACE_MS, timeLeft(next, realm.config)));
    else ledger.settle(session, Turn.Spent, GRACE_MS);
    return next;
  } catch (error) {
    const isDown = error instanceof ProviderDown;
    ledger.settle(session, isDown ? Turn.Passing : Turn.Over, RETRY_MS);
    if (isDown) return session;
    realm.setting.telemetry?.event('info', 'session not renewed', { reason: reasonOf(error, token) });
    return null;
  }
}
