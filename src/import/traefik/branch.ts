/**
 * Traefik runs middlewares in the order written, and some act on certain requests only. Ballast's order is fixed, so
 * each such middleware forks the route: the narrower branch comes first, and keeps only what came before it.
 */

import { CidrSet } from '../../base/cidr.ts';
import { oneOrMany, type Section } from '../draft.ts';
import { allOf } from '../match.ts';
import type { EntryPoint } from './entry-points.ts';
import type { Setting } from './setting.ts';

/** Templates by a field's name. An empty one removes the field. */
export type Fields = Record<string, string>;

export interface Branch {
  match: Section;
  /** What sets it apart from the router's other branches, for its name. */
  label: string;
  guards: { allow?: string[]; deny?: string[]; rate_limit?: Section[]; basic_auth?: Section; forward_auth?: Section };
  rewrite: { regex?: string; to?: string; add_prefix?: string };
  /** The path of which a stripped prefix leaves nothing, not even a slash. */
  emptied?: string;
  request: Fields;
  response: Fields;
  /** Further keys of the route. */
  options: Section;
  attempts: number;
  variesByOrigin?: boolean;
  /** A redirect or a fixed response, after which no middleware runs. */
  answer: Section | null;
}

/** One middleware, on one branch. */
export type Step = (branch: Branch, entry: EntryPoint) => Branch[];

const MOST_BRANCHES = 64;

export function runSteps(steps: Step[], match: Section, entry: EntryPoint, at: Setting): Branch[] {
  const empty = { label: '', guards: {}, rewrite: {}, request: {}, response: {}, options: {} };
  let branches: Branch[] = [{ ...empty, match, attempts: 1, answer: null }];
  for (const step of steps) {
    branches = branches.flatMap((branch) => (branch.answer ? branch : step(branch, entry)));
    if (branches.length > MOST_BRANCHES) at.fail(`its middlewares would need more than ${MOST_BRANCHES} routes`);
  }
  return branches;
}

export function narrow(branch: Branch, condition: Section, label: string): Branch {
  return { ...branch, match: allOf([branch.match, condition]), label: [branch.label, label].filter(Boolean).join('-') };
}

export function isRewritten({ rewrite }: Branch): boolean {
  return Object.keys(rewrite).length > 0;
}

/** Of two fields with one name, the later stands. */
export function mergeFields(earlier: Fields, later: Fields): Fields {
  const replaced = new Set(Object.keys(later).map((name) => name.toLowerCase()));
  return {
    ...Object.fromEntries(Object.entries(earlier).filter(([name]) => !replaced.has(name.toLowerCase()))),
    ...later,
  };
}

/** The ranges that both lists hold. Two CIDRs are apart, or one lies inside the other. */
export function commonRanges(first: string[], second: string[]): string[] {
  const length = (range: string) => Number(range.split('/')[1] ?? 128);
  const within = (inner: string[], outer: string[]) =>
    inner.filter((range) =>
      outer.some((other) => length(other) <= length(range) && new CidrSet([other]).has(range.split('/')[0])),
    );
  return [...new Set([...within(first, second), ...within(second, first)])];
}

/** The route's keys but its name and match. `target` is where the requests go that it does not answer itself. */
export function routeKeys(branch: Branch, target: Section): Section {
  const { answer, guards } = branch;
  const guarded = { ...guards, rate_limit: guards.rate_limit && oneOrMany(guards.rate_limit) };
  const response_headers = {
    ...headerRules(branch.response),
    add: { Vary: branch.variesByOrigin ? 'Origin' : undefined },
  };
  const own = answer ?? ('respond' in target ? target : null);
  if (own !== null) return { ...guarded, ...own, response_headers };
  const request_headers = headerRules(branch.request);
  return { ...guarded, rewrite: branch.rewrite, ...target, request_headers, response_headers, ...branch.options };
}

function headerRules(fields: Fields): Section {
  const entries = Object.entries(fields);
  return {
    remove: entries.filter(([, value]) => value === '').map(([name]) => name),
    set: Object.fromEntries(entries.filter(([, value]) => value !== '')),
  };
}
