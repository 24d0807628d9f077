import type { Draft, Section } from '../draft.ts';
import type { Ledger } from '../ledger.ts';
import type { Node } from './parse.ts';
import type { Pools } from './pools.ts';
import { Untranslatable } from './scope.ts';

/** What every part of one import shares. */
export interface Context {
  readonly draft: Draft;
  readonly ledger: Ledger;
  readonly pools: Pools;
  /** A path in the source, made absolute. */
  file(path: string): string;
  /** A directive that takes the client's address from somewhere that Ballast does not, so address rules are unsafe. */
  addressDoubt: Node | null;
  /** How many more branches may be followed. Each `if` can double them. */
  branches: number;
}

export interface Entrance {
  readonly name: string;
  readonly port: number;
  readonly secure: boolean;
}

/** What is known, at import, of the requests that one route will take. */
export interface State {
  readonly match: Section;
  readonly entrances: Entrance[];
  /** As templates, by their names in lower case. */
  readonly variables: ReadonlyMap<string, string>;
  /** The `map`, `geo` and `split_clients` blocks, by the variable that each defines. */
  readonly tables: ReadonlyMap<string, Node>;
  /** The path, and perhaps a query, after a `rewrite`. */
  readonly rewritten: string | null;
}

export function withVariables(state: State, added: [name: string, template: string][]): State {
  const lower = added.map(([name, template]): [string, string] => [name.replace(/^\$/, '').toLowerCase(), template]);
  return { ...state, variables: new Map([...state.variables, ...lower]) };
}

/** Forgets `$1` and its like, as a further pattern does. */
export function withoutGroups(state: State): State {
  return { ...state, variables: new Map([...state.variables].filter(([name]) => !/^\d$/.test(name))) };
}

/** For whatever decides by the client's address. */
export function expectSameClient({ addressDoubt }: Context): void {
  if (addressDoubt !== null) throw new Untranslatable(addressDoubt, "Ballast would not find the same client's address");
}
