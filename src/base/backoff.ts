const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 10_000;
/** Deaths further apart than this are separate accidents, not a crash loop. */
const CALM_MS = 5_000;

/** Paces the replacement of something that keeps dying: twice at once, then after doubling delays. */
export class Backoff {
  private deaths = 0;
  private lastStart = Number.NEGATIVE_INFINITY;

  /** Notes a death, and returns how many milliseconds to wait before the next start. */
  next(now = performance.now()): number {
    this.deaths = now - this.lastStart > CALM_MS ? 1 : this.deaths + 1;
    const delay = this.deaths <= 2 ? 0 : Math.min(FIRST_DELAY_MS * 2 ** (this.deaths - 3), LONGEST_DELAY_MS);
    this.lastStart = now + delay;
    return delay;
  }
}
