/** What the walk found, written as routes. */

import { COMMENT, type Draft, oneOrMany, type Section } from '../draft.ts';
import { EVERYONE } from '../match.ts';
import { type Facts, learn, simplify } from './facts.ts';
import { headerRules } from './fields.ts';
import { all, type Formula, keyOf, matchOf } from './formula.ts';
import { type Block, type Source, use } from './model.ts';
import { errorAnswer, errorPages } from './pages.ts';
import type { Entrance, Passage } from './passage.ts';
import { compressionOf, type Pools } from './pools.ts';
import { rewriteOf } from './rewrites.ts';

export interface Branch {
  /** All of them hold. */
  readonly match: readonly Formula[];
  readonly route: Section;
}

export function forwardingTo(
  backend: Block,
  passage: Passage,
  entrance: Entrance,
  source: Source,
  pools: Pools,
): Section {
  if (backend.disabled) use(backend.last('disabled'), source);
  const pool = backend.disabled ? null : pools.nameOf(backend, entrance, passage.server);
  if (pool === null) return errorAnswer(503, backend, source);
  if (!entrance.http) return { pool };
  return {
    pool,
    rewrite: rewriteOf(passage),
    request_headers: headerRules(passage.request),
    compress: compressionOf([backend, entrance.frontend], source),
    error_pages: errorPages(backend, source, entrance.frontend),
  };
}

export function withFields(route: Section, { keys, response }: Passage): Section {
  return { ...keys, ...route, response_headers: headerRules(response) };
}

/** A route says nothing new if the next one takes all its requests and does the same. */
function pruned(branches: Branch[]): Branch[] {
  const kept: Branch[] = [];
  for (const branch of branches.toReversed()) {
    const following = kept.at(-1);
    const covered = following?.match.every((formula) => branch.match.some((own) => keyOf(own) === keyOf(formula)));
    if (!covered || spelled(branch.route) !== spelled(following?.route ?? {})) kept.push(branch);
  }
  return kept.reverse();
}

function spelled(route: Section): string {
  return JSON.stringify([route[COMMENT], route]);
}

/** Leaves out each condition that the others imply. */
function matchFor({ match }: Branch): Section {
  const whole = all(match);
  const parts = typeof whole !== 'boolean' && whole.op === 'all' ? [...whole.of] : [whole];
  for (const [at, part] of parts.entries()) {
    const others = parts.reduce<Facts>(
      (facts, other, index) => (index === at ? facts : learn(facts, other, true)),
      null,
    );
    if (simplify(part, others) === true) parts[at] = true;
  }
  return matchOf(all(parts));
}

function asTcp({ respond, redirect, response_headers, ...route }: Section, pools: Pools): Section {
  if (route.pool !== undefined) return route;
  return { ...route, deny: (respond as Section).status === 503 ? undefined : EVERYONE, pool: pools.empty() };
}

/** Listeners whose rules come to the same routes share them. */
export function writeRoutes(walked: [Entrance, Branch[]][], pools: Pools, draft: Draft): void {
  const groups = new Map<string, { entrances: Entrance[]; routes: Section[] }>();
  for (const [entrance, branches] of walked) {
    const routes = pruned(branches).map((branch) => ({
      ...(entrance.http ? branch.route : asTcp(branch.route, pools)),
      match: matchFor(branch),
    }));
    const key = `${entrance.http} ${routes.map(spelled)}`;
    groups.set(key, { entrances: [...(groups.get(key)?.entrances ?? []), entrance], routes });
  }
  const httpGroups = [...groups.values()].filter(({ entrances }) => entrances[0].http).length;
  for (const { entrances, routes } of groups.values()) {
    const listener = entrances[0].http && httpGroups === 1 ? undefined : oneOrMany(entrances.map(({ name }) => name));
    for (const { match, ...route } of routes)
      draft.routes.push({ match: { listener, ...(match as Section) }, ...route });
  }
}
