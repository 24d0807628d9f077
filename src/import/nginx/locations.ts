/** Which `location` takes a request, as an order of routes. */

import { Regex } from '../../base/regex.ts';
import type { Section } from '../draft.ts';
import { escapeRegex } from '../match.ts';
import { SyntaxFault } from '../source.ts';
import { isPlainPath } from './conditions.ts';
import { both, noneOf, pathTest, regexOf } from './matches.ts';
import type { Node } from './parse.ts';
import { type Scope, Untranslatable } from './scope.ts';

export interface Location {
  readonly scope: Scope;
  /** A server is the root of its locations, with the prefix ''. */
  readonly modifier: '' | '=' | '^~' | '~' | '~*' | '@';
  readonly path: string;
  readonly inner: Location[];
}

export interface Candidate {
  readonly location: Location;
  readonly match: Section;
  /** The request lacks the location's last slash, and nginx redirects it. */
  readonly addsSlash?: boolean;
  readonly obstacle?: Untranslatable;
}

export function locationsOf(scope: Scope, modifier: Location['modifier'] = '', path = ''): Location {
  const inner = scope.own('location').map((node) => {
    const [, sign = '', rest] =
      node.args.length === 2 ? ['', ...node.args] : (/^(=|\^~|~\*?|(?=@))?(.*)$/s.exec(node.args[0]) ?? []);
    if (!/^(=|\^~|~\*?|)$/.test(sign)) throw new SyntaxFault(node, `"${sign}" is no modifier of a location`);
    return locationsOf(
      scope.child(node),
      sign === '' && rest.startsWith('@') ? '@' : (sign as Location['modifier']),
      rest,
    );
  });
  return { scope, modifier, path, inner };
}

export const isPrefix = ({ modifier }: Location) => modifier === '' || modifier === '^~';
const isRegex = ({ modifier }: Location) => modifier.startsWith('~');
const isExact = ({ modifier }: Location) => modifier === '=';

/** A prefix that does not begin with a slash matches nothing. */
function prefixesIn({ inner }: Location): Location[] {
  return inner
    .filter((each) => isPrefix(each) && /^(\/|$)/.test(each.path))
    .sort((a, b) => b.path.length - a.path.length);
}

/** In order; the last takes whatever is left. */
export function candidatesOf(root: Location): Candidate[] {
  const all = [...decisive(root), ...tentative(root)];
  const last = all.findIndex(({ match }) => Object.keys(match).length === 0);
  return all.slice(0, last + 1);
}

/** What ends the search: exact locations, then the patterns inside the longest prefix, then the patterns beside it. */
function decisive(level: Location): Candidate[] {
  const prefixes = prefixesIn(level);
  const longer = ({ path }: Location) => prefixes.filter((each) => each.path !== path && each.path.startsWith(path));
  const region = (prefix: Location) => both(startsWith(prefix), noneOf(longer(prefix).map(startsWith)));
  const nested = prefixes.flatMap((prefix) => {
    const inner = decisive(prefix);
    return inner.length === 0 ? [] : within(region(prefix), inner);
  });
  const shields = prefixes.filter(({ modifier }) => modifier === '^~').map(region);
  const patterns = shields.some((each) => Object.keys(each).length === 0) ? [] : level.inner.filter(isRegex);
  const exact = level.inner.filter((each) => isExact(each) && each.path.startsWith('/'));
  return [
    ...exact.map((location) => ({ location, match: isPath(location.scope.node, location.path) })),
    ...slashRedirects(level),
    ...nested,
    ...within(noneOf(shields), patterns.flatMap(byPattern)),
  ];
}

/** The longest prefix, which stands if nothing ends the search. */
function tentative(level: Location): Candidate[] {
  return [...prefixesIn(level).flatMap(tentative), { location: level, match: startsWith(level) }];
}

function byPattern(location: Location): Candidate[] {
  const { scope, path, modifier } = location;
  try {
    const refuses = scope.own('deny').some(({ args }) => args[0] === 'all') && scope.own('allow').length === 0;
    const match = pathTest(scope.node, path, modifier === '~*', refuses);
    return [...within(match, location.inner.filter(isRegex).flatMap(byPattern)), { location, match }];
  } catch (error) {
    if (!(error instanceof Untranslatable)) throw error;
    return [{ location, match: { path_regex: `(?i)^${plainStart(path)}` }, obstacle: error }];
  }
}

/** What every path that a pattern matches begins with, in lower case. */
function plainStart(pattern: string): string {
  let outermost = pattern.replace(/\\.|\[[^\]]*\]/g, '.');
  for (let depth = 0; depth < 8; depth++) outermost = outermost.replace(/\([^()]*\)/g, '.');
  return outermost.includes('|') ? '' : (/^\^([\w/-]+)(?![*?{])/.exec(pattern)?.[1].toLowerCase() ?? '');
}

function within(outer: Section, candidates: Candidate[]): Candidate[] {
  const { path_starts_with, ...implied } = outer;
  return candidates.map((each) => ({
    ...each,
    match: both(each.match.path === undefined ? outer : implied, each.match),
  }));
}

function slashRedirects({ inner }: Location): Candidate[] {
  const plain = inner.filter((each) => isPrefix(each) || isExact(each));
  const taken = new Set(plain.map(({ path }) => path));
  return plain.flatMap((location) => {
    const { scope, path } = location;
    const passes = scope.nodes.some(({ name }) => name.endsWith('_pass'));
    if (!passes || !/^\/.+\/$/.test(path) || taken.has(path.slice(0, -1))) return [];
    taken.add(path.slice(0, -1));
    return { location, match: isPath(scope.node, path.slice(0, -1)), addsSlash: true };
  });
}

function startsWith({ scope, path }: Location): Section {
  if (path === '' || path === '/') return {};
  return isPlainPath(path) ? { path_starts_with: path } : { path_regex: oddPath(scope.node, path, '') };
}

function isPath(node: Node, path: string): Section {
  return isPlainPath(path) ? { path } : { path_regex: oddPath(node, path, '$') };
}

/** Routes see a percent sign as its escape. */
function oddPath(node: Node, path: string, end: string): string {
  return regexOf(node, `^${escapeRegex(path.replaceAll('%', '%25'))}${end}`);
}

/** The location of a path, or with `whole` off, of every path that begins so. Null if that depends on the rest. */
export function locate(level: Location, path: string, whole: boolean): Location | null {
  return search(level, path, whole)?.location ?? null;
}

function search(level: Location, path: string, whole: boolean): { location: Location; final: boolean } | null {
  const plain = level.inner.filter((each) => isPrefix(each) || isExact(each));
  if (!whole && plain.some((each) => each.path.startsWith(path) && (isExact(each) || each.path !== path))) return null;
  const exact = plain.find((each) => isExact(each) && each.path === path);
  if (exact !== undefined) return { location: exact, final: true };
  const prefix = prefixesIn(level).find((each) => path.startsWith(each.path));
  const found = prefix === undefined ? { location: level, final: false } : search(prefix, path, whole);
  if (found === null || found.final || prefix?.modifier === '^~') return found;
  for (const location of level.inner.filter(isRegex)) {
    const [start, lower] = [plainStart(location.path), path.toLowerCase()];
    if (!lower.startsWith(start) && !start.startsWith(lower)) continue;
    if (!whole) return null;
    const regex = regexOf(location.scope.node, location.path, location.modifier === '~*');
    if (new Regex(regex).test(path)) return { location: locate(location, path, true) ?? location, final: true };
  }
  return found;
}
