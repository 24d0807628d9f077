import { currentTick, TICK_MS } from '../../base/deadlines.ts';

/** Before a server has shown anything. It is inside any timeout of half a second or more. */
const FIRST_TRUST_MS = 400;
/** A close that comes sooner is no timeout: the server keeps no connections, or it is stopping. */
const SHORTEST_TIMEOUT_MS = 2 * TICK_MS;
/** A restart looks like a timeout too, so what was seen is forgotten after this many times its length. */
const MEMORY_FACTOR = 200;

/** Leaves time for the server's response and the next request to cross the network. */
function safeWithin(ms: number): number {
  return Math.max(ms - 1000, ms / 2);
}

/**
 * What one thread knows of how long a server keeps an idle connection. A request that meets the server's close is
 * lost unless it can be sent again, so such a request takes only a connection of an age that has proved safe.
 */
export class IdleTimeout {
  private announcedMs = Number.POSITIVE_INFINITY;
  private observedMs = Number.POSITIVE_INFINITY;
  private forgetAt = 0;
  /** No connection is kept or used beyond this age. */
  private limitMs = Number.POSITIVE_INFINITY;
  private provenMs = FIRST_TRUST_MS;
  private everReused = false;

  /** How long to keep a connection that is idle from now on. `own` is the pool's `timeouts.idle`; 0 is for ever. */
  keepMs(own: number): number {
    if (this.forgetAt !== 0 && currentTick() >= this.forgetAt) this.observe(Number.POSITIVE_INFINITY, 0);
    if (this.limitMs === Number.POSITIVE_INFINITY) return own;
    return own === 0 || this.limitMs < own ? this.limitMs : own;
  }

  trusts(idleMs: number, repeatable: boolean): boolean {
    return idleMs <= this.limitMs && (repeatable || idleMs <= this.provenMs);
  }

  /** The server's clock runs on while this thread stalls, and its close may not have been read yet. */
  trustsAfterStall(idleMs: number, stalledMs: number): boolean {
    return stalledMs <= FIRST_TRUST_MS && this.trusts(idleMs + stalledMs, false);
  }

  /** A response came on a connection that was `reused` or new. `seconds` is its `Keep-Alive` timeout, or -1. */
  noteResponse(seconds: number, reused: boolean): void {
    if (reused) this.everReused = true;
    if (seconds <= 0 || seconds * 1000 === this.announcedMs) return;
    this.announcedMs = seconds * 1000;
    this.observe(this.observedMs, this.forgetAt);
    this.provenMs = this.limitMs;
  }

  /** A connection is still open after this long. */
  noteOpen(idleMs: number): void {
    if (idleMs >= SHORTEST_TIMEOUT_MS) this.provenMs = Math.max(this.provenMs, safeWithin(idleMs));
  }

  /** The server closed a connection after this long, or as a request reached it. */
  noteClosed(idleMs: number): void {
    if (idleMs < SHORTEST_TIMEOUT_MS) {
      if (!this.everReused) this.provenMs = -1;
    } else if (idleMs < this.observedMs) {
      this.observe(idleMs, currentTick() + (idleMs / TICK_MS) * MEMORY_FACTOR);
      this.provenMs = this.limitMs;
    }
  }

  private observe(ms: number, forgetAt: number): void {
    this.observedMs = ms;
    this.forgetAt = forgetAt;
    this.limitMs = safeWithin(Math.min(this.announcedMs, ms));
  }
}
