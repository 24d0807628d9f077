/** Cuts a line into words as HAProxy does: quotes, escapes, comments and environment variables. */
import { type Place, SyntaxFault } from '../source.ts';

export interface Words {
  words: string[];
  /** Each word as the file spells it, with no variable read. */
  spelled: string[];
  /** Variables that had neither a value nor a default. */
  unset: string[];
}

type Environment = ReadonlyMap<string, string | undefined>;

const LONGEST_LINE = 65_536;
const ESCAPES: Record<string, string> = { n: '\n', r: '\r', t: '\t' };
const PIECE = /'([^']*)'|"((?:[^"\\]|\\.)*)"|((?:[^ \t\r'"#\\]|\\.?)+)/sy;
const ESCAPE = /\\(x[\da-fA-F]{2}|[ #\\'"nrt])/g;
const QUOTED = /\\(x[\da-fA-F]{2}|[ #\\'"nrt$])|\$\{(\.?\w+)(\[\*\])?(?:-([^}]*))?\}|\$(\.?[A-Za-z_]\w*)|\$\{/g;
/** Stands between the words of `${LIST[*]}`. No line holds one. */
const BREAK = '\0';

export function splitWords(text: string, place: Place, environment: Environment): Words {
  if (text.length > LONGEST_LINE) throw new SyntaxFault(place, `the line has over ${LONGEST_LINE} characters`);
  if (text.includes(BREAK)) throw new SyntaxFault(place, 'the line holds a NUL byte');
  const result: Words = { words: [], spelled: [], unset: [] };
  let at = 0;
  for (;;) {
    while (isBlank(text[at])) at++;
    if (at >= text.length || text[at] === '#') return result;
    const start = at;
    let word = '';
    while (at < text.length && !isBlank(text[at]) && text[at] !== '#') {
      PIECE.lastIndex = at;
      const [piece, strong, weak, bare] = PIECE.exec(text) ?? [];
      if (piece === undefined) throw new SyntaxFault(place, `the quote in column ${at + 1} is never closed`);
      if (weak !== undefined) word += expand(weak, place, environment, result.unset);
      else word += strong ?? bare.replace(ESCAPE, (_, code) => unescaped(code));
      at += piece.length;
    }
    result.words.push(...word.split(BREAK));
    result.spelled.push(text.slice(start, at));
  }
}

function isBlank(character: string | undefined): boolean {
  return character === ' ' || character === '\t' || character === '\r';
}

function unescaped(code: string): string {
  return code.length === 3 ? String.fromCharCode(Number.parseInt(code.slice(1), 16)) : (ESCAPES[code] ?? code);
}

function expand(text: string, place: Place, environment: Environment, unset: string[]): string {
  return text.replace(QUOTED, (_, code, braced, list, fallback, bare) => {
    if (code !== undefined) return unescaped(code);
    const name: string | undefined = braced ?? bare;
    if (name === undefined) throw new SyntaxFault(place, 'a variable needs a name between its braces');
    const value: string | undefined = environment.get(name) ?? fallback;
    if (value === undefined) unset.push(name);
    if (value !== undefined && value.length > LONGEST_LINE) throw new SyntaxFault(place, `$${name} is too long`);
    return list ? (value ?? '').trim().replace(/\s+/g, BREAK) : (value ?? '');
  });
}

/** Splits `name(a,b),next` at the commas that stand outside parentheses and quotes. */
export function splitCalls(expression: string): { name: string; args: string[] }[] {
  const calls = [{ name: '', args: [] as string[] }];
  let inside = false;
  for (const [piece, strong, weak] of expression.matchAll(/'([^']*)'|"([^"]*)"|\\[,)]|[^'"(),\\]+|./gs)) {
    const call = calls[calls.length - 1];
    if (piece === (inside ? ',' : '(')) {
      inside = true;
      call.args.push('');
    } else if (inside && piece === ')') inside = false;
    else if (inside) call.args[call.args.length - 1] += strong ?? weak ?? piece;
    else if (piece === ',') calls.push({ name: '', args: [] });
    else call.name += piece;
  }
  return calls;
}
