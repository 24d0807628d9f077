/** The few figures that the README and docs/benchmarks.md show, in Markdown. */
import { FIGURES } from '../harness/figures.ts';
import { sum } from '../harness/statistics.ts';
import { formatNumber, formatRatio, medianOf } from './judge.ts';
import { markdownTable, plain } from './markdown.ts';
import { type Measured, rowNamed, type Standing, shown, standingOf, standingsOf, WATCHED } from './standing.ts';
import { heading, machineOf, plural, unique } from './table.ts';

const HEADLINES: [row: string, work: string][] = [
  ['site', 'A typical site, over HTTPS'],
  ['https', 'HTTPS keep-alive'],
  ['http', 'HTTP keep-alive'],
  ['close', 'A connection a request'],
  ['h2', 'HTTP/2 in, HTTP/1 out'],
  ['tcp', 'TCP mode'],
  ['h3', 'HTTP/3'],
  ['plugin', 'A scripted rule'],
  ['cache-hit', 'A small cache hit'],
  ['file-1kb', 'A small file'],
  ['tls-rsa', 'A full TLS handshake'],
  ['light', 'A light load'],
];

const PLANNED_CHANGES: [row: string, event: string][] = [
  ['reloads', 'Reloads'],
  ['certificates', 'Certificate swaps'],
  ['upgrades', 'Upgrades'],
  ['rolling', 'Servers restarted, with a drain'],
  ['rolling-no-drain', 'Servers restarted, with none'],
];
const EVENTS = [...PLANNED_CHANGES, ['kill', 'A server killed'], ['freeze', 'A server frozen']];
const BALANCERS = ['ballast', 'haproxy', 'nginx', 'traefik'];
const WORST_LOSSES = 3;

function headlinesOf(rows: Measured[]) {
  return HEADLINES.flatMap(([name, work]) => {
    const measured = rowNamed(rows, name);
    const standing = measured && standingOf(measured);
    return standing ? [{ work, measured, standing }] : [];
  });
}

const peerOf = ({ peer }: Standing) => `${formatNumber(peer.value)} (${peer.name})`;
const ownOf = ({ row, figure }: Standing) => shown(row, 'ballast', figure);
const behind = (standings: Standing[]) => standings.filter(({ isBehind }) => isBehind);

export function cpuTable(rows: Measured[]): string[] {
  const lines = headlinesOf(rows).map(({ work, standing }) => [
    work,
    ...['ballast', 'ballast-portable'].map((name) => shown(standing.row, name, 'cpu')),
    peerOf(standing),
    formatRatio(standing.ratio),
  ]);
  const header = ['CPU a request, µs', 'ballast', 'portable', 'Best peer', '× best peer'];
  return lines.length > 0 ? [markdownTable(header, lines)] : [];
}

export function errorsTable(rows: Measured[]): string[] {
  const lines = EVENTS.flatMap(([name, event]) => {
    const row = rowNamed(rows, name)?.row;
    return row ? [[event, ...BALANCERS.map((contender) => shown(row, contender, 'errorShare'))]] : [];
  });
  return lines.length > 0
    ? [markdownTable(['Failed requests, %, with no retry by the client', ...BALANCERS], lines)]
    : [];
}

function lossCount(standings: Standing[]): string {
  const lost = behind(standings);
  const close = lost.filter(({ isClose }) => isClose).length;
  const doubt = close > 0 ? `, ${close} of them within the spread` : '';
  return `Ballast is behind the best peer in ${lost.length} of ${standings.length} rows${doubt}.`;
}

function lossEntry(one: Standing): string {
  const amount = one.ratio?.value.toFixed(2) ?? `${ownOf(one)} against ${peerOf(one)}`;
  return `${one.row.name} ${one.isClose ? '≈' : ''}${amount}`;
}

export function losses(rows: Measured[]): string[] {
  const standings = standingsOf(rows);
  if (standings.length === 0) return [];
  const lost = behind(standings);
  const lines = unique(lost.map(({ figure }) => figure)).map((figure) => {
    const entries = lost.filter((one) => one.figure === figure).map(lossEntry);
    return `- ${FIGURES[figure].label}: ${plain(entries.join(', '))}.`;
  });
  const others = [...WATCHED, 'memory' as const].flatMap((figure) => {
    const all = standingsOf(rows, figure).filter(({ row }) => row.headline !== figure);
    return all.length > 0 ? [`${heading(figure)} in ${behind(all).length} of ${all.length}`] : [];
  });
  return [
    `On each row's main figure, ${lossCount(standings)} These are the ratios; ≈ marks the close ones.`,
    ...(lines.length > 0 ? [lines.join('\n')] : []),
    ...(others.length > 0 ? [`On the rows' other figures, it is behind on: ${others.join('; ')}.`] : []),
  ];
}

/** How Ballast's version begins: its number and its commit. */
const BUILD = /^\S+ \(([\da-f]{7}[^)]*)\)/;

/** The report has each run's command, commit and load tools. */
export function setting(rows: Measured[]): string[] {
  const runs = unique(rows.map(({ results }) => results));
  const dates = runs.map(({ startedAt }) => startedAt.slice(0, 10)).sort();
  const programs = runs.flatMap(({ contenders }) =>
    Object.entries(contenders)
      .filter(([name, { role, missing }]) => !missing && (name === 'ballast' || role === 'peer'))
      .map(([name, { version, tlsLibrary }]) => [`${name} ${version.replace(BUILD, '').trim()}`, tlsLibrary]),
  );
  const commits = unique(runs.flatMap(({ contenders }) => BUILD.exec(contenders.ballast?.version ?? '')?.[1] ?? []));
  return [
    `Measured ${unique([dates[0], dates.at(-1)]).join(' to ')} on ${unique(runs.map(machineOf)).join('; and on ')}.`,
    `The programs: ${unique(programs.map((parts) => parts.filter(Boolean).join(', '))).join('; ')}.`,
    ...(commits.length > 1 ? [`The rows are of several commits, which the report names: ${commits.join(', ')}.`] : []),
  ].map(plain);
}

function ratioTable(rows: Measured[]): string[] {
  const headlines = headlinesOf(rows);
  if (headlines.length === 0) return [];
  const pairs = headlines.map(({ work, standing }) => [work, standing.ratio?.value.toFixed(2) ?? ownOf(standing)]);
  const half = Math.ceil(pairs.length / 2);
  const lines = pairs.slice(0, half).map((pair, index) => [...pair, ...(pairs[half + index] ?? [])]);
  const settings = headlines.map(({ measured: { results, row } }) => {
    const node = /Node v\d+/.exec(results.contenders.ballast.version)?.[0].replace('v', '') ?? 'Node';
    return `${plural(row.workers, 'pinned worker')} on ${node}, on a machine of ${plural(results.machine.cores, 'core')}`;
  });
  return [
    `CPU time for each request, as a ratio to the best peer that ran: ${unique(settings).join('; or ')}. Lower is better.`,
    markdownTable(['Work', '× the best peer', 'Work', '× the best peer'], lines, 4),
  ];
}

function plannedChanges(rows: Measured[]): string[] {
  const measured = PLANNED_CHANGES.flatMap(([name]) => rowNamed(rows, name)?.row ?? []);
  const isWhole =
    measured.filter((row) => medianOf(row, 'ballast', 'errors') !== null).length === PLANNED_CHANGES.length;
  if (!isWhole) return [];
  const samples = measured.flatMap(({ cells }) => cells.ballast.samples);
  const [errors, requests] = (['errors', 'requests'] as const).map((figure) =>
    formatNumber(sum(samples.map(({ figures }) => figures[figure] ?? 0))),
  );
  return [
    `Under reloads, certificate swaps, upgrades and rolling restarts, clients that never retry saw ${errors} of ${requests} requests fail.`,
  ];
}

/** How many times worse. A failure, or any amount against a peer's none, is the worst. */
function margin({ ratio, figure }: Standing): number {
  if (!ratio) return Number.MAX_VALUE;
  return FIGURES[figure].better === 'lower' ? ratio.value : 1 / ratio.value;
}

export function readmeFigures(rows: Measured[]): string[] {
  const standings = standingsOf(rows);
  if (standings.length === 0) return [];
  const worst = behind(standings)
    .sort((a, b) => margin(b) - margin(a))
    .slice(0, WORST_LOSSES)
    .map((one) => `- ${plain(`${one.row.title}. ${heading(one.figure)}: ${ownOf(one)}, against ${peerOf(one)}.`)}`);
  return [
    ...ratioTable(rows),
    [...plannedChanges(rows), `${lossCount(standings)}${worst.length > 0 ? ' Its worst:' : ''}`].join('\n'),
    ...(worst.length > 0 ? [worst.join('\n')] : []),
  ];
}
