import { setTimeout } from 'node:timers/promises';

/** Monotonic seconds. */
export function now(): number {
  return performance.now() / 1000;
}

export function sleep(seconds: number): Promise<void> {
  return setTimeout(Math.max(0, seconds) * 1000);
}

export async function until(what: string, holds: () => Promise<boolean> | boolean, seconds = 30): Promise<void> {
  const deadline = now() + seconds;
  while (!(await holds())) {
    if (now() > deadline) throw new Error(`waited ${seconds} s for ${what}`);
    await sleep(0.01);
  }
}

/** How many milliseconds `work` takes. */
export async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}
