/** What turns a thread's deadline wheel. */
import { performance } from 'node:perf_hooks';
import { stalls, unstalledNow } from './stalls.ts';

export interface Clock {
  /** In milliseconds, from any beginning. */
  now(): number;
  /** Calls `turn` once, in place of any call that is still due. */
  wakeAfter(ms: number, turn: () => void): void;
}

/**
 * Calls `ring` after `ms`, in place of any call that is still due, and keeps no thread alive. It first lets the thread
 * read its sockets, where an answer that came in time may be waiting.
 */
type Alarm = (ms: number) => void;

let alarm: Alarm = timerAlarm;
let dueTurn: (() => void) | null = null;
let timer: NodeJS.Timeout | undefined;
let afterReading: NodeJS.Immediate | undefined;

/** Real time, less this thread's stalls. */
export const systemClock: Clock = {
  now: unstalledNow,
  wakeAfter(ms, turn) {
    dueTurn = turn;
    stalls.expectWake(performance.now(), ms);
    alarm(ms);
  },
};

/** With no argument, Node's timers take over again. */
export function useAlarm(next: Alarm = timerAlarm): void {
  stopTimer();
  alarm = next;
  if (dueTurn !== null) alarm(0);
}

export function ring(): void {
  const turn = dueTurn;
  dueTurn = null;
  turn?.();
  if (dueTurn === null) stalls.expectWake(performance.now(), Number.POSITIVE_INFINITY);
}

function timerAlarm(ms: number): void {
  stopTimer();
  timer = setTimeout(ringAfterReading, ms).unref();
}

function stopTimer(): void {
  clearTimeout(timer);
  clearImmediate(afterReading);
}

function ringAfterReading(): void {
  afterReading = setImmediate(ring);
}
