/** Building a route's `match` from parts. */

import { checkRegex } from '../../base/regex.ts';
import { oneOrMany, type Section, type Value } from '../draft.ts';
import { anyOf, listOf } from '../match.ts';
import type { Node } from './parse.ts';
import { Untranslatable } from './scope.ts';

function isEverything(match: Section): boolean {
  return Object.values(match).every((value) => value === undefined);
}

function implies(narrower: Value, wider: Value): boolean {
  const choices = new Set(listOf(wider).map((each) => JSON.stringify(each)));
  return listOf(narrower).every((each) => choices.has(JSON.stringify(each)));
}

/** Where both have a key, the second's stays on top, since `{1}` reads the groups of the `path_regex` there. */
export function both(first: Section, second: Section): Section {
  const merged = { ...first };
  const displaced: Section = {};
  for (const [key, value] of Object.entries(second)) {
    if (value === undefined) continue;
    const old = merged[key];
    merged[key] = key === 'not' ? oneOrMany([...listOf(old), ...listOf(value)]) : value;
    if (key !== 'not' && old !== undefined && !implies(value, old)) displaced[key] = old;
  }
  if (isEverything(displaced)) return merged;
  return merged.any === undefined ? { ...merged, any: displaced } : both(merged, { not: { not: displaced } });
}

export function noneOf(matches: Section[]): Section {
  return matches.length === 0 ? {} : { not: anyOf(matches) };
}

/** A PCRE pattern in RE2's syntax. */
export function regexOf(node: Node, pattern: string, ignoreCase = false): string {
  const regex = (ignoreCase ? '(?i)' : '') + pattern.replace(/\(\?[<'](\w+)[>']/g, '(?P<$1>');
  const problem = regex.includes('${') ? 'it holds "${"' : checkRegex(regex);
  if (problem !== null) throw new Untranslatable(node, `its pattern cannot be used (${problem})`);
  return regex;
}

/** The names by which nginx knows each group, with the group's number. */
export function groupsIn(regex: string): [name: string, number: number][] {
  const pieces = [...regex.matchAll(/\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\(\?P<(\w+)>|\((?!\?)/g)];
  return pieces
    .filter(([piece]) => piece.startsWith('('))
    .flatMap(([, name], index) =>
      [String(index + 1), ...(name ? [name] : [])].map((each) => [each, index + 1] as [string, number]),
    );
}

/**
 * Tests the path. RE2 has no look-ahead, so the usual `/\.(?!well-known)` becomes a pattern and an exception.
 * `refuses` says that matching too much is safe, as it is for a location that denies everyone.
 */
export function pathTest(node: Node, pattern: string, ignoreCase: boolean, refuses = false): Section {
  const parts = /^(\^?)((?:[\w/-]|\\[./])*)\(\?!([\w/|\\.-]+)\)(?:\.\*\$?)?$/.exec(pattern);
  if (parts === null || !(parts[1] || refuses)) return { path_regex: regexOf(node, pattern, ignoreCase) };
  const [, anchor, before, exception] = parts;
  const test = (source: string) => ({ path_regex: regexOf(node, source, ignoreCase) });
  const excepted = `${anchor}${before}(?:${exception})`;
  if (anchor) return { ...test(anchor + before), not: test(excepted) };
  return { ...test(before), not: { ...test(excepted), not: test(`${before}.*${before}`) } };
}
