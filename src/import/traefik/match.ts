/** Joins Ballast's matches, keeping them as flat as they can be. */
import { oneOrMany, type Section, type Value } from '../draft.ts';

const NAMED_TESTS = ['header', 'query'];

export function listOf(value: Value): Value[] {
  return value === undefined ? [] : [value].flat();
}

export function allOf(matches: Section[]): Section {
  const all: Section = {};
  for (const [key, value] of matches.flatMap(Object.entries)) {
    const earlier = all[key];
    if (value === undefined || JSON.stringify(value) === JSON.stringify(earlier)) continue;
    if (earlier === undefined) all[key] = value;
    else if (key === 'not') all.not = [...listOf(earlier), ...listOf(value)];
    else if (
      NAMED_TESTS.includes(key) &&
      Object.keys(value).every((name) => !Object.hasOwn(earlier as Section, name))
    ) {
      all[key] = { ...(earlier as Section), ...value };
    } else if (all.any === undefined) all.any = [{ [key]: value }];
    else all.not = [...listOf(all.not), { not: { [key]: value } }];
  }
  return all;
}

export function anyOf(matches: Section[]): Section {
  if (matches.some((match) => Object.keys(match).length === 0)) return {};
  const lists = new Map<string, Value[]>();
  const others: Section[] = [];
  for (const match of matches) {
    const [key, ...more] = Object.keys(match);
    if (more.length > 0 || key === 'not' || NAMED_TESTS.includes(key)) others.push(match);
    else if (key === 'any') others.push(...(match.any as Section[]));
    else lists.set(key, [...(lists.get(key) ?? []), ...listOf(match[key])]);
  }
  const choices = [...[...lists].map(([key, values]) => ({ [key]: oneOrMany(values) })), ...others];
  return choices.length === 1 ? choices[0] : { any: choices };
}

/** Every value of a key, wherever in the match it could make a request match. */
export function valuesOf(match: Section, key: string): string[] {
  return [...listOf(match[key]).map(String), ...listOf(match.any).flatMap((each) => valuesOf(each as Section, key))];
}

/** Whether only requests that hold one of this key's values can match. */
export function isBoundTo(match: Section, key: string): boolean {
  const choices = listOf(match.any);
  return match[key] !== undefined || (choices.length > 0 && choices.every((each) => isBoundTo(each as Section, key)));
}

/** Text that is no template, but that the environment would still be read into. */
export function plain(text: string): string {
  return text.replaceAll('${', () => '$${');
}

export function escapeRegex(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}
