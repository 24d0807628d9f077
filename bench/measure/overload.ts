import type { Sample } from '../harness/results.ts';
import type { Stage } from '../harness/stage.ts';
import { sleep } from '../harness/time.ts';
import { h2loadOnce } from '../load/h2load.ts';
import type { Load } from '../load/load.ts';
import { latencyDuring, latencyFigures } from './latency.ts';
import { saturate } from './saturate.ts';
import { startMeter } from './usage.ts';

export const NEW_CONNECTIONS: Load = { tool: 'h2load', connections: 40, bytes: 64, perConnection: 1 };
const OPEN_CONNECTIONS: Load = { tool: 'wrk', connections: 50, bytes: 64 };
const OPEN_RATE = 100;
/** A client that is not served for this long gives up, and whatever was spent on it is wasted. */
const PATIENCE_SECONDS = 3;
const LEAD_SECONDS = 0.5;

/** Finds the peak rate of new TLS connections, then offers twice as many, beside connections that are already open. */
export async function overload(stage: Stage, seconds: number): Promise<Sample> {
  const peak = (await saturate(stage, NEW_CONNECTIONS, Math.min(10, seconds / 2))).figures.rate ?? 0;
  const perPeriod = Math.max(1, Math.round((2 * peak) / 50));
  const clients = Math.ceil(perPeriod * 50 * (LEAD_SECONDS + seconds));
  const flags = [`-c${clients}`, `-n${clients}`, `-r${perPeriod}`, '--rate-period=20ms', `-T${PATIENCE_SECONDS}`];
  const window = async () => {
    await sleep(LEAD_SECONDS);
    const before = await stage.served();
    const stop = startMeter(stage);
    await sleep(seconds);
    return { served: (await stage.served()) - before, ...stop() };
  };
  let flood: Promise<unknown> = Promise.resolve();
  const open = await latencyDuring(stage, OPEN_CONNECTIONS, OPEN_RATE, () => {
    flood = h2loadOnce(stage, stage.endpoint, NEW_CONNECTIONS, flags, seconds + PATIENCE_SECONDS);
    const measured = window();
    return Promise.race([measured, flood.then(() => measured)]);
  });
  await flood;
  const usage = open.outcome;
  const rate = Math.max(0, usage.served / usage.seconds - OPEN_RATE);
  const { p50, p99 = Math.max(...open.milliseconds) } = latencyFigures(open.milliseconds);
  return {
    figures: { goodput: (100 * rate) / peak, rate, offered: perPeriod * 50, p50, p99, errors: open.failures.length },
    notes: usage.notes,
  };
}
