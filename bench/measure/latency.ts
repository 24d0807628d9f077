import type { Figures } from '../harness/figures.ts';
import type { Sample } from '../harness/results.ts';
import type { Stage } from '../harness/stage.ts';
import { percentiles } from '../harness/statistics.ts';
import { sleep } from '../harness/time.ts';
import { requestText } from '../load/client.ts';
import type { Load } from '../load/load.ts';
import { Pacer } from '../load/pacer.ts';
import { assertClean, drive } from './saturate.ts';

const BEHIND = 'the load generator could not keep up the fixed rate';

/** A percentile is given only if there are samples beyond it. */
export function latencyFigures(milliseconds: number[]): Figures {
  const [p50, p99, p999] = percentiles(milliseconds, [0.5, 0.99, 0.999]);
  return { p50, ...(milliseconds.length >= 100 && { p99 }), ...(milliseconds.length >= 1000 && { p999 }) };
}

/** Latency at a fixed arrival rate, for as long as `work` runs. A new connection's handshake is part of it. */
export async function latencyDuring<T>(stage: Stage, load: Load, rate: number, work: () => Promise<T>) {
  const milliseconds: number[] = [];
  const failures: string[] = [];
  const request = requestText('GET', stage.path(load.bytes), load.perConnection === 1 ? { Connection: 'close' } : {});
  const pacer = new Pacer(stage.endpoint, {
    rate,
    connections: load.perConnection ? 0 : load.connections,
    perConnection: load.perConnection,
    resume: load.resume || !load.perConnection,
    request: () => request,
    onResponse(_id, { status, error, size }, sentAt, endedAt) {
      if (status === 200 && size >= load.bytes) milliseconds.push((endedAt - sentAt) * 1000);
      else failures.push(error || `status ${status} with ${size} bytes`);
    },
  });
  await pacer.start(stage.path(64));
  const outcome = await work().finally(() => pacer.stop());
  return { milliseconds, failures, outcome };
}

export async function latencyAt(stage: Stage, load: Load, rate: number, seconds: number): Promise<Sample> {
  const { milliseconds, failures } = await latencyDuring(stage, load, rate, () => sleep(seconds));
  if (failures.length > 0) throw new Error(`${failures.length} paced requests failed, the first with ${failures[0]}`);
  const isBehind = milliseconds.length < 0.9 * rate * seconds - 1;
  return {
    figures: { offered: rate, ...latencyFigures(milliseconds) },
    notes: isBehind ? [BEHIND] : [],
  };
}

/** For tens of thousands of requests a second, at which the pacer would measure its own delays. */
export async function latencyByWrk(stage: Stage, load: Load, rate: number, seconds: number): Promise<Sample> {
  const tally = await drive(stage, { ...load, rate }, seconds);
  assertClean(tally);
  const { p50, p99, p999 } = tally;
  return {
    figures: { offered: rate, p50, p99, p999 },
    notes: tally.requests < 0.9 * rate * tally.seconds ? [BEHIND] : [],
  };
}
