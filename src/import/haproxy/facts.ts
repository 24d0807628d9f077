/** What the rules so far have settled about a request, by which later conditions are simplified. */
import { type Formula, substitute } from './formula.ts';
import { holds, type Test } from './request-test.ts';

/** Only grows, so that thousands of rules in a row share one and look a fact up by its key. */
interface Log {
  readonly values: Map<string, { readonly at: number; readonly value: boolean }>;
  readonly passed: { readonly at: number; readonly test: Test }[];
  readonly earlier: Facts;
}

/** The first `size` entries of a log. */
export type Facts = { readonly log: Log; readonly size: number } | null;

/** The first call on some facts extends their log. A further one starts a log of its own on top of them. */
export function learn(facts: Facts, formula: Formula, value: boolean): Facts {
  if (typeof formula === 'boolean') return facts;
  if (formula.op === 'not') return learn(facts, formula.of, !value);
  if ('of' in formula && formula.op === (value ? 'all' : 'any')) {
    return formula.of.reduce<Facts>((known, part) => learn(known, part, value), facts);
  }
  const extendable = facts !== null && facts.size === facts.log.values.size && !facts.log.values.has(formula.key);
  const log: Log = extendable ? facts.log : { values: new Map(), passed: [], earlier: facts };
  const at = log.values.size;
  log.values.set(formula.key, { at, value });
  if (value && formula.op === 'test') log.passed.push({ at, test: formula.test });
  return { log, size: at + 1 };
}

export function simplify(formula: Formula, facts: Facts): Formula {
  return substitute(formula, (part) => {
    for (let known = facts; known !== null; known = known.log.earlier) {
      const fact = known.log.values.get(part.key);
      if (fact !== undefined && fact.at < known.size) return fact.value;
      for (const { at, test } of known.log.passed) {
        const result = part.op === 'test' && at < known.size ? follows(test, part.test) : undefined;
        if (result !== undefined) return result;
      }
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
