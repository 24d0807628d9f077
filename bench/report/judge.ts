/** From samples to medians, ratios and verdicts. The terminal, the page and the docs all show what this decides. */
import { FIGURES, type Figure } from '../harness/figures.ts';
import type { Cell, Goal, Results, RowResult } from '../harness/results.ts';
import { median } from '../harness/statistics.ts';

export interface Summary {
  median: number;
  min: number;
  max: number;
}

/** Null if the cell lacks the figure, or has failed: the other rounds of a failed run are not a result. */
export function summarise(cell: Cell | undefined, figure: Figure): Summary | null {
  const values = cell?.failures.length === 0 ? cell.samples.flatMap(({ figures }) => figures[figure] ?? []) : [];
  return values.length > 0 ? { median: median(values), min: Math.min(...values), max: Math.max(...values) } : null;
}

export function medianOf(row: RowResult | undefined, contender: string, figure: Figure): number | null {
  return summarise(row?.cells[contender], figure)?.median ?? null;
}

export function bestPeer(results: Results, row: RowResult, figure: Figure, admits = (_name: string) => true) {
  const sign = FIGURES[figure].better === 'lower' ? 1 : -1;
  const peers = Object.keys(row.cells).flatMap((name) => {
    const value = medianOf(row, name, figure);
    return results.contenders[name].role === 'peer' && admits(name) && value !== null ? [{ name, value }] : [];
  });
  return peers.sort((a, b) => sign * (a.value - b.value)).at(0);
}

/** The contender's headline figure over the best peer's. */
export function ratioOf(results: Results, row: RowResult, contender: string): number | null {
  const [value, best] = [medianOf(row, contender, row.headline), bestPeer(results, row, row.headline)];
  return !row.isUnequal && value !== null && best && best.value > 0 ? value / best.value : null;
}

export interface Verdict {
  contender: string;
  /** Null where the run lacks what it would take to tell. */
  isMet: boolean | null;
  text: string;
}

function opensslSeries(results: Results, contender: string): string | undefined {
  return /^OpenSSL \d+\.\d+/.exec(results.contenders[contender].tlsLibrary)?.[0];
}

/** What a goal's ratio is taken to, and the limit that then holds. */
function baseOf(results: Results, row: RowResult, { contender, figure, limit, of }: Goal) {
  if (typeof of === 'object') {
    const other = results.rows.find(({ name }) => name === of.row);
    const peer = of.orAsPeer ? bestPeer(results, row, figure) : undefined;
    const peerGrowth = peer ? peer.value / (medianOf(other, peer.name, figure) ?? Number.POSITIVE_INFINITY) : 0;
    return {
      name: `its own in ${of.row}`,
      value: medianOf(other, contender, figure),
      limit: Math.max(limit, peerGrowth),
    };
  }
  const series = opensslSeries(results, contender);
  const peer = bestPeer(results, row, figure, (name) => of === 'peers' || opensslSeries(results, name) === series);
  const kind = of === 'peers' ? 'the best peer' : `a peer with ${series}`;
  return {
    name: peer && of === 'peers' ? peer.name : peer ? `${peer.name} (also ${series})` : kind,
    value: peer?.value,
    limit,
  };
}

function judge(results: Results, row: RowResult, goal: Goal): Verdict {
  const { contender, figure } = goal;
  const { label, better } = FIGURES[figure];
  const value = medianOf(row, contender, figure);
  const sign = better === 'lower' ? '≤' : '≥';
  const meets = (actual: number, limit: number) => (better === 'lower' ? actual <= limit : actual >= limit);
  if (value === null) return { contender, isMet: null, text: `${label}: not measured` };
  if (!goal.of) {
    const text = `${label} ${withUnit(value, figure)}, target ${sign} ${withUnit(goal.limit, figure)}`;
    return { contender, isMet: meets(value, goal.limit), text };
  }
  const base = baseOf(results, row, goal);
  const target = `target ${sign} ${base.limit.toFixed(2)} ×`;
  if (!base.value) return { contender, isMet: null, text: `${label}: ${target} ${base.name}, which this run lacks` };
  const ratio = value / base.value;
  return { contender, isMet: meets(ratio, base.limit), text: `${label} ${ratio.toFixed(2)} × ${base.name}, ${target}` };
}

export function verdictsOf(results: Results, row: RowResult): Verdict[] {
  const goals = (row.goals ?? []).filter(({ contender }) => row.cells[contender] && !row.cells[contender].absent);
  return goals.map((goal) => judge(results, row, goal));
}

export function verdictWord({ isMet }: Verdict): string {
  return isMet === null ? 'open' : isMet ? 'met' : 'missed';
}

/** Three significant digits, or all that stand before the point. */
export function formatNumber(value: number): string {
  const size = Math.abs(value);
  return value.toLocaleString('en', { maximumFractionDigits: size >= 100 ? 0 : size >= 10 ? 1 : size >= 0.1 ? 2 : 3 });
}

export function withUnit(value: number, figure: Figure): string {
  const { unit } = FIGURES[figure];
  return `${formatNumber(value)}${/^[\wµ]/.test(unit) ? ' ' : ''}${unit}`;
}
