/** A Ballast config in the making: plain values as the YAML will have them, and the comments that go above them. */
import { type Directive, Ledger } from './ledger.ts';
import { formatPlace } from './source.ts';

/** Keys that are undefined, and maps and lists that are empty, are left out of the file. */
export type Value = string | number | boolean | undefined | Value[] | Section;

export interface Section {
  [key: string]: Value;
  [COMMENT]?: string;
}

/** A section's comment. It survives a spread. */
export const COMMENT = Symbol('comment');

export class Draft {
  /** Top-level keys other than the three below. */
  readonly settings: Section = {};
  readonly listeners = new Map<string, Section>();
  readonly routes: Section[] = [];
  readonly pools = new Map<string, Section>();
  readonly ledger = new Ledger();
}

/** Turns files into a draft. Throws a `SyntaxFault`. */
export type Importer = (files: string[], environment: NodeJS.ProcessEnv) => Draft;

/** A route that stands in for one that could not be translated, and lets nobody through. */
export function refusal(route: { name?: string; match?: Section }, cause: Directive, why: string): Section {
  const comment = `Refuses every request until it is written by hand: ${why}.\nFrom ${formatPlace(cause)}: ${cause.text}`;
  return { [COMMENT]: comment, name: route.name, match: route.match, respond: { status: 403 } };
}

/** Text for a key that holds no request's variables, but which the environment would be read into. */
export function plain(text: string): string {
  return text.replaceAll('${', '$$${');
}

/** Text that neither the environment nor a request's variables may be read into. */
export function literal(text: string): string {
  return plain(text.replace(/\{[\w.-]+\}/g, '{$&}'));
}

/** The source's own name, changed as little as Ballast's rules and the names in `taken` demand. */
export function freeName(wanted: string, taken: { has(name: string): boolean }): string {
  const stem =
    wanted
      .replace(/[^\w.-]+/g, '-')
      .replace(/^[^A-Za-z0-9]+|-+$/g, '')
      .slice(0, 60) || 'unnamed';
  let name = stem;
  for (let number = 2; taken.has(name); number++) name = `${stem}-${number}`;
  return name;
}

/** In its largest whole unit; `off` for 0. */
export function duration(ms: number): string {
  return ms <= 0 ? 'off' : inLargestUnit(Math.ceil(ms), { h: 3_600_000, m: 60_000, s: 1000, ms: 1 });
}

export function size(bytes: number): string {
  return bytes <= 0 ? 'none' : inLargestUnit(Math.ceil(bytes), { GiB: 2 ** 30, MiB: 2 ** 20, KiB: 1024, B: 1 });
}

/** A list of one is written as its item. */
export function oneOrMany(items: Value[]): Value {
  return items.length === 1 ? items[0] : items;
}

function inLargestUnit(amount: number, units: Record<string, number>): string {
  const [unit, worth] = Object.entries(units).find(([, each]) => amount % each === 0) ?? ['', 1];
  return `${amount / worth}${unit}`;
}
