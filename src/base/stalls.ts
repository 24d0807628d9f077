/**
 * Time in which this thread did not run: a stopped process, a suspended machine, a long collection, a blocking call.
 * It counts against no peer. A stall shows as a wake that comes late, so it is seen only while one is planned.
 */
import { performance } from 'node:perf_hooks';
import { threadCpuMs } from './cpu.ts';

/** A wake may be this late without a stall. */
const SLACK_MS = 50;
const SLIGHT_MS = 150;
/** This much of any gap counts as run, so that even a starved thread's deadlines come. */
const LEAST_RUN_MS = 25;
/** Late wakes that follow each other this closely, and use the CPU, are a busy thread's. */
const BUSY_SPELL_MS = 1000;
/** The most of one late wake that counts as work. A deadline set late in that turn of the loop loses as much. */
const MOST_WORK_MS = 250;
const STALLS_KEPT = 64;

/** Times are milliseconds, on one real clock. */
export class StallDetector {
  /** All that has been lost so far. */
  stalledMs = 0;
  private readonly recent: { from: number; to: number }[] = [];
  private lateAt = Number.NEGATIVE_INFINITY;
  private dueAt = Number.POSITIVE_INFINITY;
  private plannedMs = 0;
  private seenAt = 0;
  private cpuSeenMs = 0;

  constructor(private readonly cpuMs: () => number) {}

  /** The thread will run again within `ms`; Infinity if it has no such plan. */
  expectWake(now: number, ms: number): void {
    this.observe(now);
    this.dueAt = now + ms;
    this.plannedMs = ms;
    if (now - this.lateAt < BUSY_SPELL_MS) this.cpuSeenMs = this.cpuMs();
  }

  /** The thread runs at this moment. */
  observe(now: number): void {
    const gap = now - this.seenAt;
    if (gap <= 0) return;
    const late = Math.min(gap, now - this.dueAt);
    if (late > SLACK_MS) this.account(now, gap, late);
    this.seenAt = now;
  }

  /** How much of a span that has ended was lost, as far as the last stalls go. */
  stalledBetween(from: number, to: number): number {
    this.observe(to);
    if (this.lateAt <= from) return 0;
    let lost = 0;
    for (const stall of this.recent) lost += Math.max(0, Math.min(to, stall.to) - Math.max(from, stall.from));
    return lost;
  }

  private account(now: number, gap: number, late: number): void {
    // The stall may have begun anywhere in the planned sleep. Unless it is slight, the peers get the benefit of the doubt.
    const missing = late > Math.min(this.plannedMs, SLIGHT_MS) ? gap - LEAST_RUN_MS : late;
    const cpuMs = this.cpuMs();
    const busy = this.seenAt - this.lateAt < BUSY_SPELL_MS;
    const lost = missing - (busy ? Math.min(Math.max(0, cpuMs - this.cpuSeenMs), MOST_WORK_MS) : 0);
    this.cpuSeenMs = cpuMs;
    this.lateAt = now;
    if (lost <= 0) return;
    this.stalledMs += lost;
    if (this.recent.push({ from: now - lost, to: now }) > STALLS_KEPT) this.recent.shift();
  }
}

/** This thread's, on `performance.now()`. The deadline wheel plans its wakes. */
export const stalls = new StallDetector(threadCpuMs);

/** `performance.now()`, less the stalls. */
export function unstalledNow(): number {
  const now = performance.now();
  stalls.observe(now);
  return now - stalls.stalledMs;
}

/** All that this thread has lost, with a stall that has only just ended. */
export function totalStalledMs(): number {
  stalls.observe(performance.now());
  return stalls.stalledMs;
}

/** What a peer can be held to, of a span of `ms` that ended at a reading of `performance.now()`. */
export function lessStalls(ms: number, endedAt: number): number {
  return Math.max(0, ms - stalls.stalledBetween(endedAt - ms, endedAt));
}
