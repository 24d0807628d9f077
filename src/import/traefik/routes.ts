/** Writes routers, of any version, as routes in Traefik's order. */

import { COMMENT, type Draft, freeName, refusal, type Section } from '../draft.ts';
import { allOf, EVERYONE } from '../match.ts';
import { mergeFields, routeKeys, runSteps, type Step } from './branch.ts';
import { type EntryPoint, type EntryPoints, listenerMatch } from './entry-points.ts';
import type { Services, Target } from './services.ts';
import { attempt, type Setting, Untranslatable } from './setting.ts';

export interface Router {
  name: string;
  config: Setting;
  priority: number;
  entries: EntryPoint[];
  /** If the rule has no translation, at least what it matches. */
  match: Section;
  /** Throws where the router may not serve on this entry point. */
  plan(entry: EntryPoint): { steps: Step[]; target: Target };
}

/** A TCP route must name a pool, even to refuse. */
const NOWHERE = 'nowhere';

export class RouteWriter {
  private readonly names = new Set<string>();

  constructor(
    private readonly entries: EntryPoints,
    private readonly services: Services,
    private readonly draft: Draft,
  ) {}

  write(routers: Router[]): void {
    // Traefik leaves the order of equals to chance. Here one that may be guarded comes first.
    const guarded = ({ config }: Router) => Number(config.at('middlewares').exists);
    const ordered = routers.toSorted((a, b) => b.priority - a.priority || guarded(b) - guarded(a));
    for (const router of ordered) this.writeRouter(router);
  }

  refuse(name: string, match: Section, { setting, message }: Untranslatable, tcp: boolean): Section {
    setting.blocking(message);
    const route = refusal({ name, match }, setting, message);
    return tcp ? { ...route, respond: undefined, deny: EVERYONE, pool: this.nowhere() } : route;
  }

  private nowhere(): string {
    const name = this.draft.pools.get(NOWHERE)?.servers === '' ? NOWHERE : freeName(NOWHERE, this.draft.pools);
    this.draft.pools.set(name, { [COMMENT]: 'For the TCP routes that refuse.', servers: '' });
    return name;
  }

  /** Entry points on which the router does the same share its routes. */
  private writeRouter(router: Router): void {
    const groups = new Map<string, { routes: Section[]; entries: EntryPoint[] }>();
    for (const entry of router.entries) {
      const result = attempt(() => this.routesOn(router, entry));
      const routes =
        result instanceof Untranslatable ? [this.refuse(router.name, router.match, result, entry.tcp)] : result;
      const key = JSON.stringify([routes, entry.tcp]);
      groups.set(key, { routes, entries: [...(groups.get(key)?.entries ?? []), entry] });
    }
    for (const leaf of router.config.rest()) leaf.unsupported('the router does not serve');
    for (const { routes, entries } of groups.values()) {
      for (const route of routes) {
        const name = freeName(groups.size > 1 ? `${route.name}-${entries[0].name}` : String(route.name), this.names);
        this.names.add(name);
        this.draft.routes.push({
          ...route,
          name,
          match: allOf([listenerMatch(entries, this.entries), route.match as Section]),
        });
      }
    }
  }

  private routesOn(router: Router, entry: EntryPoint): Section[] {
    const { steps, target } = router.plan(entry);
    const branches = runSteps(steps, router.match, entry, router.config);
    if (branches.filter(({ guards, answer }) => guards.rate_limit && !answer).length > 1) {
      router.config.at('middlewares').approximated('the router became several routes, and each has its own rate limit');
    }
    // A trusted proxy's own field is kept.
    const port: Record<string, string> = entry.trusted.length > 0 || entry.tcp ? {} : { 'X-Forwarded-Port': '{port}' };
    return branches.map((branch) => ({
      name: [router.name, branch.label.replaceAll('/', '')].filter(Boolean).join('-'),
      match: branch.match,
      ...routeKeys(
        { ...branch, request: mergeFields(port, branch.request) },
        branch.answer ? {} : this.services.use(target, branch.attempts),
      ),
    }));
  }
}
