/** Go's regular expressions and their `$1` replacements, as far as they must be taken apart. */
import { literal } from '../draft.ts';
import type { Setting } from './setting.ts';

export interface Groups {
  length: number;
  /** Each group's name, or '', from the first. */
  names: string[];
  /** There is a `|` outside every group. */
  alternatives: boolean;
}

const PIECE = /\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\(\?P?<\w+>|\(\?|./gs;
const REFERENCE = /(\$\$|\$\{\w+\}|\$\w+)/;

/** Each escape, class, opening or character, with how many groups are open before it. */
export function piecesOf(pattern: string): { text: string; depth: number; index: number }[] {
  let open = 0;
  return [...pattern.matchAll(PIECE)].map(({ 0: text, index }) => {
    const depth = open;
    open += text[0] === '(' ? 1 : text === ')' ? -1 : 0;
    return { text, depth, index };
  });
}

export function groupsOf(pattern: string): Groups {
  const pieces = piecesOf(pattern);
  const names = pieces
    .filter(({ text }) => text[0] === '(' && text !== '(?')
    .map(({ text }) => /<(\w+)/.exec(text)?.[1] ?? '');
  return { length: names.length, names, alternatives: pieces.some(({ text, depth }) => text === '|' && depth === 0) };
}

/** Whether the pattern runs to the end of any text, as one does that ends in `(.*)`. */
export function endsOpen(pattern: string): boolean {
  return /(?<!\\)\.[*+]\)?\$?$/.test(pattern);
}

/** The pattern, with a further group for whatever follows a match, if anything can. */
export function withTail(pattern: string): { source: string; added: boolean } {
  const added = !endsOpen(pattern) && !/(?<!\\)\$$/.test(pattern);
  return { source: added ? `${pattern}(.*)` : pattern, added };
}

/** A replacement as a template. `variable` gives the text for a group's number. */
export function expandReplacement(
  replacement: string,
  groups: Groups,
  variable: (group: number) => string,
  at: Setting,
): string {
  if (/\p{Cc}/u.test(replacement)) at.fail('the replacement holds a control character');
  const expand = (part: string, index: number) => {
    if (index % 2 === 0) return literal(part);
    const name = part.replace(/[${}]/g, '');
    if (name === '0') at.fail('$0 has no translation: put the pattern in a group');
    const number = /^\d+$/.test(name) ? Number(name) : groups.names.indexOf(name) + 1;
    if (number >= 1 && number <= groups.length) return variable(number);
    at.mistake(`the pattern has no group ${name}, so ${part} is empty`);
    return '';
  };
  const pieces = replacement.split(REFERENCE);
  if (pieces.includes('$$')) at.mistake('"$$" is the escape of a Compose file, and a plain dollar sign here');
  // Before a variable's brace, it would name the environment.
  if (pieces.some((piece) => piece.endsWith('$'))) at.fail('write a plain dollar sign as %24');
  return pieces.map(expand).join('');
}
