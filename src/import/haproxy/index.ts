import { Draft, duration, type Importer } from '../draft.ts';
import { entrancesOf } from './listeners.ts';
import { type Block, type Source, timerMs, use } from './model.ts';
import { parse } from './parse.ts';
import type { Entrance } from './passage.ts';
import { Pools } from './pools.ts';
import { type Branch, writeRoutes } from './routes.ts';
import { NO_STATS } from './rules.ts';
import { judgeTheRest } from './verdicts.ts';
import { Walk } from './walk.ts';

export const importHaproxy: Importer = (files, environment) => {
  const draft = new Draft();
  const source = parse(files, environment, draft.ledger);
  const pools = new Pools(source, draft);
  const frontends = source.blocks.filter((block) => /^(frontend|listen)$/.test(block.kind) && serves(block, source));
  const walked = frontends
    .flatMap((frontend) => entrancesOf(frontend, speaksHttp(frontend, source), source, draft))
    .map((entrance): [Entrance, Branch[]] => {
      source.ledger.translated(entrance.frontend.head);
      return [entrance, new Walk(entrance, source, pools).run()];
    });
  writeRoutes(walked, pools, draft);
  const grace = use(source.global.last('hard-stop-after'), source);
  if (grace) draft.settings.upgrade_grace = duration(timerMs(grace.words[1], grace));
  for (const block of source.blocks) judgeMode(block, source);
  judgeTheRest(source);
  return draft;
};

function serves(frontend: Block, source: Source): boolean {
  if (frontend.disabled) {
    use(frontend.last('disabled'), source);
    return false;
  }
  const leadsOn = frontend
    .everyLine()
    .some(({ words }) => /^(server|default_backend|use_backend|monitor-uri|redirect|http-request)/.test(words[0]));
  if (leadsOn || frontend.all('stats').length === 0) return true;
  for (const line of [frontend.head, ...frontend.all('stats'), ...frontend.all('bind')])
    source.ledger.unsupported(line, NO_STATS);
  return false;
}

/** HAProxy lets a TCP frontend hand its connections to HTTP backends. */
function speaksHttp(frontend: Block, { backends }: Source): boolean {
  const targets = [...frontend.all('use_backend'), ...frontend.all('default_backend').slice(-1)];
  const readsBytes = frontend.last('server') !== undefined;
  return (
    frontend.http || (!readsBytes && targets.length > 0 && targets.every(({ words }) => backends.get(words[1])?.http))
  );
}

function judgeMode(block: Block, source: Source): void {
  if (!/^(frontend|backend|listen)$/.test(block.kind)) return;
  if (/^(http|tcp)$/.test(block.last('mode')?.words[1] ?? '')) use(block.last('mode'), source);
  if (block.http) return;
  for (const line of block.lines.filter(({ words }) => /^(http-(re|after)|redirect$|req|rsp|block$)/.test(words[0]))) {
    source.ledger.mistake(line, 'it has no effect, since the mode here is tcp');
  }
}
