/** The `.if`, `.elif`, `.else` and `.endif` lines of HAProxy 2.4 and later. */
import { type Place, SyntaxFault } from '../source.ts';

/** What `version_atleast` and `version_before` are asked of. */
export const ASSUMED_VERSION = '3.2';
const DEEPEST = 100;
const TOKEN = /\s*(&&|\|\||[!()]|\w+\([^)]*\)|-?\w+|\S)/g;

type Environment = ReadonlyMap<string, string | undefined>;

interface Level {
  place: Place;
  active: boolean;
  /** A branch was taken, or the block as a whole is skipped. */
  done: boolean;
}

export class Conditionals {
  private readonly levels: Level[] = [];

  constructor(private readonly environment: Environment) {}

  get active(): boolean {
    return this.levels.at(-1)?.active ?? true;
  }

  /** Takes a line that begins with a dot. */
  read([keyword, ...rest]: string[], place: Place): void {
    if (/^\.(diag|notice|warning|alert)$/.test(keyword)) {
      if (keyword === '.alert' && this.active) throw new SyntaxFault(place, `.alert: ${rest.join(' ')}`);
      return;
    }
    if (!/^\.(if|elif|else|endif)$/.test(keyword)) throw new SyntaxFault(place, `"${keyword}" is no directive`);
    if (keyword === '.if') this.levels.push({ place, active: false, done: !this.active });
    const level = this.levels.at(-1);
    if (level === undefined) throw new SyntaxFault(place, `${keyword} has no .if before it`);
    if (keyword === '.endif') {
      this.levels.pop();
      return;
    }
    level.active = !level.done && (keyword === '.else' || evaluate(rest.join(' '), place, this.environment));
    level.done ||= level.active;
  }

  end(): void {
    if (this.levels.length > 0) throw new SyntaxFault(this.levels[0].place, 'this .if has no .endif');
  }
}

function evaluate(text: string, place: Place, environment: Environment): boolean {
  const tokens = [...text.trim().matchAll(TOKEN)].map(([, token]) => token).reverse();
  const fault = () => new SyntaxFault(place, 'the condition cannot be read');
  const take = (token: string) => tokens.at(-1) === token && tokens.pop() !== undefined;
  const chain = (operator: string, next: () => boolean) => {
    const results = [next()];
    while (take(operator)) results.push(next());
    return results;
  };
  const either = (depth: number): boolean =>
    chain('||', () => chain('&&', () => term(depth)).every(Boolean)).some(Boolean);
  const term = (depth: number): boolean => {
    if (depth > DEEPEST) throw fault();
    if (take('!')) return !term(depth + 1);
    const nested = take('(');
    const value = nested ? either(depth + 1) : predicate(tokens.pop() ?? '', environment);
    if (value === null || (nested && !take(')'))) throw fault();
    return value;
  };
  const result = tokens.length > 0 && either(0);
  if (tokens.length > 0) throw fault();
  return result;
}

function predicate(token: string, environment: Environment): boolean | null {
  if (/^-?\d+$/.test(token)) return Number(token) !== 0;
  const [, name = '', args = ''] = /^(\w+)\((.*)\)$/s.exec(token) ?? [];
  const [first, second = ''] = args.split(',');
  const older = ASSUMED_VERSION.localeCompare(first.replace(/(\.0)*(-.*)?$/, ''), 'en', { numeric: true }) < 0;
  const answers = new Map([
    ['defined', environment.get(first) !== undefined],
    ['streq', first === second],
    ['strneq', first !== second],
    ['strstr', first.includes(second)],
    ['version_atleast', !older],
    ['version_before', older],
    ['feature', first !== 'QUIC'],
    ['enabled', true],
    ['openssl_version_atleast', true],
    ['openssl_version_before', false],
    ['ssllib_name_startswith', 'OpenSSL'.startsWith(first)],
  ]);
  return answers.get(name) ?? null;
}
