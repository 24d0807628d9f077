/** Conditions as boolean formulas, which are simplified by what the rules before them have already settled. */
import { oneOrMany, type Section, type Value } from '../draft.ts';
import { holds, matchOfTest, type Test } from './request-test.ts';

/** Equal keys mean equal formulas. */
export type Atom = { readonly key: string } & (
  | { readonly op: 'test'; readonly test: Test }
  | { readonly op: 'unknown'; readonly why: string }
  /** What Ballast has a guard for, and no test: being logged in, or over a limit. */
  | { readonly op: 'guard'; readonly guard: 'basic_auth' | 'rate_limit'; readonly settings: Section }
);

type Compound = { readonly key: string } & (
  | { readonly op: 'not'; readonly of: Formula }
  | { readonly op: 'all' | 'any'; readonly of: readonly Formula[] }
);

export type Formula = boolean | Atom | Compound;

/** What is known of a request at some point of the rules; the newest first. */
export type Facts = { readonly formula: Atom | Compound; readonly value: boolean; readonly earlier: Facts } | null;

export function keyOf(formula: Formula): string {
  return typeof formula === 'boolean' ? String(formula) : formula.key;
}

export function testing(test: Test): Formula {
  if (test.how !== 'found' && test.values.length === 0) return false;
  const { subject, name, how, values, ignoreCase, items } = test;
  return {
    op: 'test',
    test,
    key: JSON.stringify([subject, subject === 'header' ? name.toLowerCase() : name, how, values, ignoreCase, items]),
  };
}

export function unknown(why: string): Formula {
  return { op: 'unknown', why, key: '?' };
}

export function not(formula: Formula): Formula {
  if (typeof formula === 'boolean') return !formula;
  return formula.op === 'not' ? formula.of : { op: 'not', of: formula, key: `!${formula.key}` };
}

export function all(parts: readonly Formula[]): Formula {
  return join('all', parts);
}

export function any(parts: readonly Formula[]): Formula {
  return join('any', parts);
}

function join(op: 'all' | 'any', parts: readonly Formula[]): Formula {
  const neutral = op === 'all';
  const flat = parts.flatMap((part) => (typeof part !== 'boolean' && part.op === op ? part.of : [part]));
  if (flat.includes(!neutral)) return !neutral;
  const kept = new Map(flat.filter((part) => part !== neutral).map((part) => [keyOf(part), part]));
  const of = [...kept.values()];
  return of.length > 1 ? { op, of, key: `${op}(${[...kept.keys()]})` } : (of[0] ?? neutral);
}

export function atomsOf(formula: Formula): Atom[] {
  if (typeof formula === 'boolean') return [];
  if (formula.op === 'not') return atomsOf(formula.of);
  return 'of' in formula ? formula.of.flatMap(atomsOf) : [formula];
}

type Replace = (part: Atom | Compound, positive: boolean) => boolean | undefined;

export function substitute(formula: Formula, replace: Replace, positive = true): Formula {
  if (typeof formula === 'boolean') return formula;
  const known = replace(formula, positive);
  if (known !== undefined) return known;
  if (formula.op === 'not') return not(substitute(formula.of, replace, !positive));
  if (!('of' in formula)) return formula;
  return join(
    formula.op,
    formula.of.map((part) => substitute(part, replace, positive)),
  );
}

/** A formula that Ballast can test, and that holds wherever this one may. */
export function widen(formula: Formula): Formula {
  return substitute(formula, ({ op }, positive) => (op === 'unknown' || op === 'guard' ? positive : undefined));
}

export function learn(facts: Facts, formula: Formula, value: boolean): Facts {
  if (typeof formula === 'boolean') return facts;
  if (formula.op === 'not') return learn(facts, formula.of, !value);
  if ('of' in formula && formula.op === (value ? 'all' : 'any')) {
    return formula.of.reduce<Facts>((known, part) => learn(known, part, value), facts);
  }
  return { formula, value, earlier: facts };
}

export function simplify(formula: Formula, facts: Facts): Formula {
  return substitute(formula, (part) => {
    for (let fact = facts; fact !== null; fact = fact.earlier) {
      if (fact.formula.key === part.key) return fact.value;
      if (!fact.value || fact.formula.op !== 'test' || part.op !== 'test') continue;
      const result = follows(fact.formula.test, part.test);
      if (result !== undefined) return result;
    }
    return undefined;
  });
}

/** Whether `test` holds for a request that passed `known`, if that can be told. */
function follows(known: Test, test: Test): boolean | undefined {
  if (known.subject !== test.subject || !['path', 'host', 'sni', 'method'].includes(test.subject)) return undefined;
  if (known.how === 'str' && !known.ignoreCase) {
    const results = new Set(known.values.map((value) => holds(test, value)));
    return results.size === 1 ? results.has(true) : undefined;
  }
  if (known.how !== 'beg' || (test.how !== 'beg' && test.how !== 'str')) return undefined;
  const overlap = (a: string, b: string) => a.startsWith(b) || b.startsWith(a);
  if (!known.values.some((a) => test.values.some((b) => overlap(a.toLowerCase(), b.toLowerCase())))) return false;
  if (test.how !== 'beg' || (known.ignoreCase && !test.ignoreCase)) return undefined;
  return known.values.every((a) => test.values.some((b) => a.startsWith(b))) || undefined;
}

/** The formula holds nothing but tests, and is not `false`. */
export function matchOf(formula: Formula): Section {
  if (typeof formula === 'boolean') return {};
  if (formula.op === 'test') return matchOfTest(formula.test);
  if (formula.op === 'not') return { not: matchOf(formula.of) };
  if (!('of' in formula)) throw new Error(`a match cannot hold ${formula.op}`);
  const parts = formula.of.map(matchOf);
  return formula.op === 'all' ? parts.reduce(both) : either(parts);
}

const NAMED = ['header', 'cookie', 'query'];

function listOf(...values: Value[]): Value[] {
  return values.flatMap((value) => value ?? []);
}

function either(parts: Section[]): Section {
  const [key] = Object.keys(parts[0]);
  const alike = parts.every((part) => Object.keys(part).join() === key) && key !== 'not' && !NAMED.includes(key);
  return alike ? { [key]: oneOrMany([...new Set(parts.flatMap((part) => listOf(part[key])))]) } : { any: parts };
}

/** A key can stand once in a match, so a second use of it moves into `any` or `not`. */
function both(left: Section, right: Section): Section {
  const merged = { ...left };
  for (const [key, value] of Object.entries(right)) {
    const [ours, theirs] = [merged[key] as Section, value as Section];
    if (ours === undefined) merged[key] = value;
    else if (key === 'not') merged.not = listOf(ours, value);
    else if (NAMED.includes(key) && !Object.keys(theirs).some((name) => name in ours))
      merged[key] = { ...ours, ...theirs };
    else if (merged.any === undefined && right.any === undefined) merged.any = [{ [key]: value }];
    else merged.not = listOf(merged.not, { not: { [key]: value } });
  }
  return merged;
}
