import { readFileSync } from 'node:fs';
import { PerformanceObserver, performance } from 'node:perf_hooks';
import { getHeapStatistics } from 'node:v8';
import { monotonicMs } from './messages.ts';
import { layouts, observe } from './rows.ts';

const WORKER = layouts.worker.at;
export const BEAT_MS = 100;
const BEATS_A_READING = 5;

/** This thread's time on a core and waiting for one, in milliseconds; zeros where the kernel does not tell. */
function readSchedule(): number[] {
  try {
    return readFileSync('/proc/thread-self/schedstat', 'latin1')
      .split(' ', 2)
      .map((nanoseconds) => Number(nanoseconds) / 1e6);
  } catch {
    return [0, 0];
  }
}

/** Measures the thread that it runs on: how late its timers are, how busy it is, and its collections. */
export class Vitals {
  /** When the loop last turned. The main thread reads it, and so sees a thread that is stuck. */
  readonly pulse = new Float64Array(new SharedArrayBuffer(8));
  private readonly timer = setInterval(() => this.beat(), BEAT_MS).unref();
  private readonly collections = new PerformanceObserver((list) => {
    for (const { duration } of list.getEntries()) observe(this.row, WORKER.gcPause, duration);
  });
  private beats = 0;
  private loop = performance.eventLoopUtilization();
  private schedule = readSchedule();

  constructor(
    private readonly row: Float64Array,
    private readonly onBeat: () => void,
  ) {
    this.pulse[0] = monotonicMs();
    this.collections.observe({ entryTypes: ['gc'] });
  }

  stop(): void {
    clearInterval(this.timer);
    this.collections.disconnect();
    this.pulse[0] = 0;
  }

  private beat(): void {
    const now = monotonicMs();
    const late = Math.max(0, now - this.pulse[0] - BEAT_MS);
    this.pulse[0] = now;
    observe(this.row, WORKER.loopDelay, late);
    if (++this.beats % BEATS_A_READING === 0 || late > BEAT_MS) this.read();
    this.onBeat();
  }

  private read(): void {
    const { row } = this;
    const loop = performance.eventLoopUtilization();
    const schedule = readSchedule();
    const busy = Math.max(0, loop.active - this.loop.active);
    row[WORKER.busy] += busy;
    row[WORKER.elapsed] += busy + Math.max(0, loop.idle - this.loop.idle);
    row[WORKER.heap] = getHeapStatistics().used_heap_size;
    this.loop = loop;
    // A reading fails when descriptors run out.
    if (schedule[0] === 0) return;
    row[WORKER.cpu] += schedule[0] - this.schedule[0];
    row[WORKER.cpuWait] += schedule[1] - this.schedule[1];
    this.schedule = schedule;
  }
}
