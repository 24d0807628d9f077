import type { OidcConfig } from '../../config/model.ts';
import { writersOf } from '../../config/nesting.ts';
import { FieldName } from '../../net/message/fields.ts';
import type { Reply } from '../../net/message/reply.ts';
import type { Call } from '../../proxy/call.ts';
import { failureReply } from '../../proxy/replies.ts';
import { allHold, compileConditions, MATCH_KEYS } from '../../proxy/routing/conditions.ts';
import type { Route } from '../../proxy/routing/route.ts';
import type { InterceptHook, Router, Setting } from '../../proxy/stage.ts';
import { Jar, takeCookies } from './cookies.ts';
import { originOf, Realm, realmId } from './realm.ts';
import { latestOf } from './renewal.ts';
import { NO_ATTEMPT, redirect, SIGNED_OUT, withCookies } from './replies.ts';
import { addNeeds, type Needs } from './session.ts';

const FETCH_SITE = new FieldName('Sec-Fetch-Site');
const BEYOND_THE_HOST = MATCH_KEYS.filter((key) => key !== 'host' && key !== 'host_regex');
const FROM_ELSEWHERE = failureReply('denied', 403, 'another site asked to sign the user out');

interface Door {
  readonly route: Route;
  readonly realm: Realm;
  serves(call: Call): boolean;
}

/** All sign-ins of one config. Their own paths are answered on the hosts of their routes, whatever else those match. */
export class Realms {
  private readonly bySettings = new Map<string, Realm>();
  private readonly byConfig = new Map<OidcConfig, Realm>();
  private readonly needs = new Map<string, Needs>();
  private readonly paths = new Set<string>();
  private readonly doors = new WeakMap<Router, Door[]>();

  constructor(private readonly setting: Setting) {}

  add(config: OidcConfig): Realm {
    const id = realmId(config);
    const needs = addNeeds(this.needs.get(id) ?? new Map(), config);
    const settings = JSON.stringify({ ...config, allow: null, headers: null, crl: config.crl?.edition });
    const realm = this.bySettings.get(settings) ?? new Realm(config, needs, this.setting);
    this.needs.set(id, needs);
    this.bySettings.set(settings, realm);
    this.byConfig.set(config, realm);
    this.paths.add(config.callback).add(config.sign_out);
    return realm;
  }

  readonly intercept: InterceptHook = (call, router) => {
    takeCookies(call, this.needs);
    const path = call.path();
    if (!this.paths.has(path)) return null;
    // Where the path is another route's, only a browser with a realm's cookies is answered for.
    const owner = router.find(call);
    const onHost = this.doorsOf(router).filter((door) => door.serves(call));
    const doors = onHost.filter((door) => owner === null || owner === door.route || door.realm.knows(call));
    const issuers = new Set(onHost.flatMap(({ realm: { config } }) => (config.callback === path ? config.issuer : [])));
    const entrances = doors.filter(({ realm }) => realm.config.callback === path);
    const exits = doors.filter(({ realm }) => realm.config.sign_out === path);
    for (const { route, realm } of entrances) {
      call.route = route;
      const reply = realm.complete(call, issuers.size > 1);
      if (reply !== null) return reply;
    }
    if (exits.length === 0) return entrances.length > 0 ? NO_ATTEMPT : null;
    call.route = exits[0].route;
    if (call.head.get(FETCH_SITE) === 'cross-site') return FROM_ELSEWHERE;
    return signOut(call, new Set(exits.map(({ realm }) => realm)));
  };

  private doorsOf(router: Router): Door[] {
    const doors =
      this.doors.get(router) ??
      router.routes.flatMap((route) =>
        writersOf(route.config, 'oidc').map(({ oidc }): Door => {
          const hosts = compileConditions(route.config.match, BEYOND_THE_HOST);
          const realm = this.byConfig.get(oidc as OidcConfig) as Realm;
          return { route, realm, serves: (call) => allHold(hosts, call) };
        }),
      );
    this.doors.set(router, doors);
    return doors;
  }
}

async function signOut(call: Call, realms: Set<Realm>): Promise<Reply> {
  const afterwards = ({ config: { after_sign_out } }: Realm) =>
    after_sign_out?.startsWith('/') ? originOf(call) + after_sign_out : (after_sign_out ?? undefined);
  const ending = [...realms].map((realm) => {
    const session = realm.open(new Jar(call, realm.id).session);
    return session && realm.end(latestOf(session), afterwards(realm));
  });
  const cookies = [...realms].flatMap(({ id }) => new Jar(call, id).endSession());
  const next = [...(await Promise.all(ending)), ...[...realms].map(afterwards)].find(Boolean);
  return withCookies(next ? redirect(next) : SIGNED_OUT, [...new Set(cookies)]);
}
