import { Span } from '../../base/span.ts';
import type { OidcConfig } from '../../config/model.ts';
import { FieldName } from '../../net/message/fields.ts';
import type { Head } from '../../net/message/head.ts';
import { CACHE_CONTROL, SET_COOKIE } from '../../net/message/names.ts';
import type { Reply } from '../../net/message/reply.ts';
import { type Call, Slot } from '../../proxy/call.ts';
import type { Verdict } from '../../proxy/verdict.ts';
import { claimFields, type Identity, identityOf, vouchFor } from '../identity/claims.ts';
import { newOwner, TokenTable } from '../identity/token-table.ts';
import { Jar } from './cookies.ts';
import { originOf, type Realm, safeUri } from './realm.ts';
import { noteOffer, renew } from './renewal.ts';
import { NOT_ALLOWED, NOT_SIGNED_IN, redirect, withCookies } from './replies.ts';
import { addNeeds, covers, isAllowed, isDue, meetsMaxAge, type Needs, type Session } from './session.ts';

const ACCEPT = new FieldName('Accept');
const FETCH_DEST = new FieldName('Sec-Fetch-Dest');
const FETCH_MODE = new FieldName('Sec-Fetch-Mode');
const REQUESTED_WITH = new FieldName('X-Requested-With');
/** While users come, the provider is asked this often, so that `diagnose` knows of an outage before they do. */
const WATCH_MS = 30_000;

/** A session, as one route sees it. */
interface Visitor extends Identity {
  readonly session: Session;
  readonly refusal: Reply | null;
}

interface Renewed {
  readonly realm: Realm;
  readonly before: Session;
  readonly session: Session;
}

const visitors = new TokenTable<Visitor>();
const renewed = new Slot<Renewed[]>();
const cookie = new Span();

/** One route's guard. */
export class Gate {
  private readonly owner = newOwner();
  private readonly needs: Needs;
  private readonly fields: [FieldName, string][];

  constructor(
    private readonly config: OidcConfig,
    private readonly realm: Realm,
  ) {
    this.needs = addNeeds(new Map(), config);
    this.fields = claimFields(config.headers);
  }

  check(call: Call): Verdict {
    const { realm } = this;
    const visitor = this.recognise(new Jar(call, realm.id).session);
    if (visitor === null || !realm.isLive(visitor.session)) return this.turnAway(call);
    if (isDue(visitor.session, this.config)) return this.checkRenewed(call, visitor.session);
    realm.client.discover(WATCH_MS);
    return vouchFor(call, visitor) ?? visitor.refusal;
  }

  private recognise(sealed: string): Visitor | null {
    const known = visitors.get(this.owner, cookie.hold(sealed));
    if (known !== undefined) return known;
    const session = this.realm.open(sealed);
    if (session === null || !covers(session, this.needs) || !meetsMaxAge(session, this.config)) return null;
    const visitor = this.visitorOf(session);
    visitors.set(this.owner, cookie, visitor);
    return visitor;
  }

  private visitorOf(session: Session): Visitor {
    const { claims } = session;
    const { user, fields } = identityOf(String(claims.email ?? claims.sub), claims, this.fields);
    return { user, fields, session, refusal: isAllowed(session, this.config.allow) ? null : NOT_ALLOWED };
  }

  private async checkRenewed(call: Call, before: Session): Promise<Reply | null> {
    const { realm } = this;
    const { serial } = call;
    const session = await renew(before, realm);
    if (call.serial !== serial) return NOT_SIGNED_IN;
    if (session === null) return this.turnAway(call);
    if (session !== before) {
      const renewal = { realm, before, session };
      // As the guard of another reading of the path, it never sees the response.
      if (!call.route?.responseHooks?.includes(addCookies))
        return withCookies(redirect(originOf(call) + safeUri(call), 307), offer(call, renewal));
      renewed.set(call, [...(renewed.get(call) ?? []).filter((other) => other.realm.id !== realm.id), renewal]);
    }
    const visitor = this.visitorOf(session);
    return vouchFor(call, visitor) ?? visitor.refusal;
  }

  private turnAway(call: Call): Verdict {
    return opensPage(call.head) ? this.realm.begin(call) : NOT_SIGNED_IN;
  }
}

/** Gives the browser the sessions that were renewed for this request. */
export function addCookies(call: Call, head: Head): null {
  const renewals = renewed.get(call);
  if (renewals === undefined) return null;
  renewed.set(call, []);
  for (const renewal of renewals) {
    const { realm, session } = renewal;
    // A slow response must not undo a later renewal, or a sign-out.
    if (!realm.isLive(session) || realm.ledger.isReplaced(session)) continue;
    for (const line of offer(call, renewal)) head.add(SET_COOKIE, line);
    head.set(CACHE_CONTROL, 'no-store');
  }
  return null;
}

function offer(call: Call, { realm, before, session }: Renewed): string[] {
  noteOffer(before);
  return realm.cookiesOf(session, new Jar(call, realm.id));
}

/** Only a browser that is opening a page can follow a redirect to the provider. A form's body would be lost on the way. */
function opensPage(head: Head): boolean {
  if ((head.method !== 'GET' && head.method !== 'HEAD') || head.upgrade !== '') return false;
  const destination = head.get(FETCH_DEST);
  if (destination !== null) return /^(document|i?frame)$/.test(destination) || head.get(FETCH_MODE) === 'navigate';
  if (head.get(REQUESTED_WITH)?.toLowerCase() === 'xmlhttprequest') return false;
  // Over plain HTTP, browsers send no Sec-Fetch fields.
  return head.get(ACCEPT)?.includes('text/html') ?? (head.get(FETCH_MODE) ?? 'navigate') === 'navigate';
}
