import type { Draft } from '../draft.ts';
import { type EntryPoint, type EntryPoints, readEntryPoints } from './entry-points.ts';
import { Services } from './services.ts';
import { attempt, type Setting, Untranslatable } from './setting.ts';
import { ListenerTls } from './tls.ts';

/** What all the routers of one import share. */
export class Context {
  readonly entries: EntryPoints;
  readonly services: Services;
  private readonly tls = new Map<EntryPoint, ListenerTls>();

  constructor(
    readonly root: Setting,
    readonly draft: Draft,
  ) {
    const tables = [root.at('http').at('routers'), root.at('tcp').at('routers'), root.at('frontends')];
    const wanted = tables.flatMap(({ children }) => children.map((router) => router.at('entryPoints')));
    this.entries = readEntryPoints(root, wanted, draft);
    this.services = new Services(root, draft);
  }

  tlsOf(entry: EntryPoint): ListenerTls {
    const tls = this.tls.get(entry) ?? new ListenerTls(entry, this.root, this.draft);
    this.tls.set(entry, tls);
    return tls;
  }

  /** Null if the list is empty. */
  entriesNamed(list: Setting): EntryPoint[] | null {
    const names = attempt(() => list.list());
    if (names instanceof Untranslatable) list.blocking(`${names.message}, so the router serves nowhere`);
    if (names instanceof Untranslatable) return [];
    if (names.length === 0) return null;
    return [...new Set(names)].flatMap((name) => {
      if (!this.entries.has(name)) list.mistake(`there is no entry point ${name}`);
      return this.entries.get(name) ?? [];
    });
  }
}
