/** What k6's iterations amount to: totals, and values over time. */
import type { Figures } from '../harness/figures.ts';
import type { Sample, Series } from '../harness/results.ts';
import type { Stage } from '../harness/stage.ts';
import { percentiles, range, sum } from '../harness/statistics.ts';
import { sleep } from '../harness/time.ts';
import { type Arrivals, type Iteration, K6 } from '../load/k6.ts';
import { checkHandshakes } from './handshakes.ts';
import { costOf, startMeter } from './usage.ts';

interface Timeline {
  iterations: Iteration[];
  /** When the first request began, by `Date.now`. */
  origin: number;
}

const mean = (values: number[]) => sum(values) / values.length;
const p95 = (values: number[]) => percentiles(values, [0.95])[0];

function succeeded(iterations: Iteration[]): Iteration[] {
  return iterations.filter(({ failure }) => !failure);
}

function latenciesOf(good: Iteration[]): Figures {
  if (good.length === 0) return {};
  const durations = good.map(({ duration }) => duration);
  const handshakes = good.map(({ handshake }) => handshake);
  return {
    mean: mean(durations),
    p95: p95(durations),
    max: percentiles(durations, [1])[0],
    handshake: mean(handshakes),
    handshakeP95: p95(handshakes),
  };
}

/** The iterations that ended in each of `count` equal parts of the run. */
function slices({ iterations, origin }: Timeline, seconds: number, count: number) {
  const parts = range(count).map((): Iteration[] => []);
  for (const one of iterations) parts[Math.floor((count * (one.endedAt - origin)) / 1000 / seconds)]?.push(one);
  return parts;
}

function seriesOf(run: Timeline, seconds: number): Series {
  const count = Math.max(1, Math.min(60, Math.round(2 * seconds)));
  const width = seconds / count;
  const series: Series = {};
  for (const [index, slice] of slices(run, seconds, count).entries()) {
    const good = succeeded(slice);
    const values = { ...latenciesOf(good), rate: good.length / width, errors: slice.length - good.length };
    for (const figure of ['rate', 'mean', 'p95', 'handshake', 'errors'] as const) {
      const value = values[figure];
      series[figure] ??= [];
      if (value !== undefined) series[figure].push([(index + 0.5) * width, value]);
    }
  }
  return series;
}

/** Runs k6, and `meanwhile` from its first response on. Latencies are those of the requests that succeeded. */
export async function arrive(stage: Stage, arrivals: Arrivals, meanwhile?: (origin: number) => Promise<unknown>) {
  const k6 = new K6(stage, stage.endpoint, arrivals);
  try {
    const begunAt = await k6.begun();
    const [stop, meteredFrom] = [startMeter(stage), Date.now()];
    const [{ iterations, dropped }] = await Promise.all([k6.result(), meanwhile?.(begunAt)]);
    const usage = stop();
    const good = succeeded(iterations);
    if (good.length === 0) throw new Error(`no request succeeded: the first failed with ${iterations[0].failure}`);
    const origin = iterations.reduce((first, { startedAt }) => Math.min(first, startedAt), begunAt);
    const errors = iterations.length - good.length;
    const reasons = [...new Set(iterations.flatMap(({ failure }) => failure ?? []))].sort();
    const sample: Sample = {
      figures: {
        ...costOf(usage, Math.max(1, good.filter(({ endedAt }) => endedAt >= meteredFrom).length)),
        ...latenciesOf(good),
        ...{ rate: good.length / arrivals.seconds, requests: iterations.length, errors, dropped },
        errorShare: (100 * errors) / iterations.length,
        iterationP95: p95(iterations.map(({ startedAt, endedAt }) => endedAt - startedAt)),
      },
      series: seriesOf({ iterations, origin }, arrivals.seconds),
      notes: [...usage.notes, ...(errors > 0 ? [`requests failed with ${reasons.join(', ')}`] : [])],
    };
    return { sample, iterations, origin };
  } finally {
    await k6.stop();
  }
}

/** A rate that steps up. The figure is the best step's. */
export async function climb(stage: Stage, arrivals: Arrivals): Promise<Sample> {
  const { rates, seconds, timeout } = arrivals;
  const step = seconds / rates.length;
  const top = rates[rates.length - 1];
  let atTheTop: string[] = [];
  // Over the whole run, the easy steps would hide that k6 gave out first.
  const run = await arrive(stage, arrivals, async () => {
    await sleep(seconds - step);
    const stop = startMeter(stage);
    await sleep(0.9 * step);
    atTheTop = stop().notes;
  });
  const { sample } = run;
  const rate = Math.max(...slices(run, seconds, rates.length).map((slice) => succeeded(slice).length)) / step;
  const notes = [
    ...atTheTop,
    ...(rate > 0.95 * top ? ['it never gave way, so the rate is a lower bound'] : []),
    `the rate is the best of ${rates.length} steps of ${step.toFixed(1)} s (published: 10 s), which rise to ${top}/s`,
    `a request is given up after ${timeout.toFixed(1)} s`,
  ];
  return { ...sample, figures: { ...sample.figures, rate }, notes: [...(sample.notes ?? []), ...notes] };
}

export function checkK6Tls(stage: Stage): Promise<string> {
  return checkHandshakes(stage.endpoint, 'full', (relay) =>
    new K6(stage, relay, { rates: [100], seconds: 0.1, timeout: 15, vus: 4 }).result(),
  );
}
