/** `ballast import traefik`: versions 1 to 3, static and dynamic. */
import { Draft, type Importer } from '../draft.ts';
import { Context } from './context.ts';
import { readConfig } from './files.ts';
import { isVersionOne, oldRouters } from './frontends.ts';
import { modernRouters } from './routers.ts';
import { RouteWriter } from './routes.ts';
import { judgeRest, translateSettings } from './settings.ts';

export const importTraefik: Importer = (files, environment) => {
  const draft = new Draft();
  const root = readConfig(files, environment, draft.ledger);
  const context = new Context(root, draft);
  const old = isVersionOne(root);
  const stray = old ? ['http', 'tcp', 'udp'].flatMap((key) => root.at(key).leaves()) : [];
  for (const leaf of stray) leaf.blocking('the other settings are for Traefik 1, which has no routers');
  new RouteWriter(context.entries, context.services, draft).write(old ? oldRouters(context) : modernRouters(context));
  for (const entry of context.entries.values()) if (entry?.secure) context.tlsOf(entry).write();
  translateSettings(root, draft);
  // Without any route, Ballast would send everything to a lone pool, or refuse to start.
  if (draft.routes.length === 0) draft.routes.push({ name: 'not-found', respond: { status: 404 } });
  judgeRest(root);
  return draft;
};
