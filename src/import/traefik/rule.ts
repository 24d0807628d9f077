/** The rule language of Traefik 2 and 3: matchers joined by `&&`, `||`, `!` and parentheses. */
import type { Setting } from './setting.ts';

export type Rule =
  | { kind: 'call'; name: string; values: string[] }
  | { kind: 'and' | 'or'; parts: Rule[] }
  | { kind: 'not'; part: Rule };

const TOKEN = /`[^`]*`|"(?:\\.|[^"\\\n])*"|\w+|&&|\|\||\S/g;
const DEEPEST = 20;
const MOST_TOKENS = 20_000;

export function parseRule(setting: Setting): Rule {
  const tokens = setting.string().match(TOKEN) ?? [];
  let at = 0;
  const take = (token: string) => tokens[at] === token && ++at > 0;
  const expected = (what: string): never => {
    setting.mistake(`the rule cannot be read: ${what} was expected`);
    return setting.fail('the rule cannot be read');
  };
  const series = (kind: 'and' | 'or', operator: string, part: () => Rule): Rule => {
    const parts = [part()];
    while (take(operator)) parts.push(part());
    return parts.length === 1 ? parts[0] : { kind, parts };
  };
  const expression = (depth: number): Rule => series('or', '||', () => series('and', '&&', () => operand(depth)));
  const operand = (depth: number): Rule => {
    if (depth > DEEPEST) setting.fail(`the rule is nested more than ${DEEPEST} deep`);
    if (take('!')) return { kind: 'not', part: operand(depth + 1) };
    if (!take('(')) return call();
    const inner = expression(depth + 1);
    return take(')') ? inner : expected('")"');
  };
  const call = (): Rule => {
    const name = tokens[at++] ?? '';
    if (!/^\w+$/.test(name) || !take('(')) expected('a matcher such as Host(`…`)');
    const values: string[] = [];
    do values.push(unquote(tokens[at++] ?? '') ?? expected('a value in backticks'));
    while (take(',') && tokens[at] !== ')');
    return take(')') ? { kind: 'call', name: name.toLowerCase(), values } : expected('")"');
  };
  if (tokens.length > MOST_TOKENS) setting.fail(`the rule has more than ${MOST_TOKENS} parts`);
  const rule = expression(0);
  return at === tokens.length ? rule : expected('"&&" or "||"');
}

function unquote(token: string): string | null {
  if (token.length > 1 && token[0] === '`') return token.slice(1, -1);
  try {
    return token[0] === '"' ? JSON.parse(token) : null;
  } catch {
    return null;
  }
}

export function callsOf(rule: Rule): Extract<Rule, { kind: 'call' }>[] {
  if (rule.kind === 'call') return [rule];
  return rule.kind === 'not' ? callsOf(rule.part) : rule.parts.flatMap(callsOf);
}
