import { writev } from 'node:fs';
import { Byte } from '../base/bytes.ts';
import { type Outlet, openOutlet, writeSome } from './outlet.ts';

/** POSIX keeps a write to a pipe whole up to this size, so no line is longer and writers never interleave. */
export const MAX_LINE_BYTES = 4096;
const PAGE_BYTES = 64 * 1024;
/** What a sink holds for a destination that is not taking it: 16 MiB. */
const MAX_PAGES = 256;
/** A write to a file wakes another thread, so it waits for this many pages, or for BATCH_MS. */
const BATCH_PAGES = 4;
const SPARE_PAGES = 2 * BATCH_PAGES;
const BATCH_MS = 50;
const RETRY_MS = 10;
const REOPEN_MS = 1000;
/** At a stop: how long a reader may take nothing, and how long a slow one is waited for in all. */
const PATIENCE_MS = 500;
const FLUSH_LIMIT_MS = 3000;

export class Page {
  readonly bytes = Buffer.allocUnsafeSlow(PAGE_BYTES);
  readonly view = new DataView(this.bytes.buffer, this.bytes.byteOffset, PAGE_BYTES);
  start = 0;
  end = 0;

  countLines(): number {
    let lines = 0;
    for (let at = this.start; at < this.end; at = this.bytes.indexOf(Byte.Lf, at) + 1 || this.end) lines++;
    return lines;
  }
}

export interface SinkOwner {
  onDropped(lines: number): void;
  /** Once for each spell of trouble. */
  onTrouble(destination: string, error: Error): void;
}

/** One thread's buffered lines for one destination. It never waits, except in `flush`: it drops, and says so. */
export class Sink {
  private outlet: Outlet | null = null;
  private nextOpenAt = 0;
  private readonly pages: Page[] = [];
  private readonly spare: Page[] = [];
  private timer: NodeJS.Timeout | null = null;
  /** The outlet that the thread pool is writing to. */
  private busy: Outlet | null = null;
  private pagesInFlight = 0;
  private blockedSince = 0;
  private troubled = false;
  /** A write stopped within a line, which the next write must end first. */
  private torn = false;

  constructor(
    readonly destination: string,
    private readonly owner: SinkOwner,
  ) {
    this.open();
  }

  /** A page with room for a line at its `end`, which the caller moves on. Null if the line must be dropped. */
  reserve(): Page | null {
    const { pages } = this;
    if (pages.length > 0 && pages[pages.length - 1].end <= PAGE_BYTES - MAX_LINE_BYTES) return pages[pages.length - 1];
    if (pages.length >= (this.outlet?.isFile ? BATCH_PAGES : 1) && this.blockedSince === 0) this.pump();
    if (pages.length + this.pagesInFlight >= MAX_PAGES) {
      this.owner.onDropped(1);
      return null;
    }
    const page = this.spare.pop() ?? new Page();
    pages.push(page);
    this.schedule(BATCH_MS);
    return page;
  }

  /** `line` ends with a line feed, and is at most MAX_LINE_BYTES long. */
  append(line: string): void {
    const page = this.reserve();
    if (page !== null) page.end += page.bytes.write(line, page.end, MAX_LINE_BYTES);
  }

  /** Writes what the destination takes now, on this thread. True if nothing is left. */
  drain(): boolean {
    const outlet = this.ready();
    if (outlet === null) return true;
    try {
      outlet.unblock();
      while (this.pages.length > 0) {
        if (!this.writePage(outlet, this.pages[0])) return false;
        this.recycle(this.pages.shift() as Page);
      }
    } catch (error) {
      this.fail(error as Error, this.pages.splice(0));
    }
    return true;
  }

  /** For a stop: waits a little for a slow reader, and not for one that has stalled. */
  flush(): void {
    const limit = performance.now() + FLUSH_LIMIT_MS;
    while (!this.drain()) {
      if (performance.now() > Math.min(limit, this.blockedSince + PATIENCE_MS)) this.drop(this.pages.splice(0));
      else Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    }
  }

  /** After a rotation. If the path cannot be opened, lines go on to the old file. */
  reopen(): void {
    const old = this.outlet;
    this.pump();
    this.open();
    if (old !== this.outlet && old !== this.busy) old?.close();
  }

  /** Does not wait: what the destination will not take now is dropped. */
  close(): void {
    if (!this.drain()) this.drop(this.pages.splice(0));
    if (this.timer !== null) clearTimeout(this.timer);
    if (this.outlet !== this.busy) this.outlet?.close();
    this.outlet = null;
    this.nextOpenAt = Number.POSITIVE_INFINITY;
  }

  private open(): void {
    try {
      this.outlet = openOutlet(this.destination);
    } catch (error) {
      this.nextOpenAt = performance.now() + REOPEN_MS;
      this.fail(error as Error, []);
    }
  }

  private ready(): Outlet | null {
    if (this.outlet === null && performance.now() >= this.nextOpenAt) this.open();
    if (this.outlet === null) this.drop(this.pages.splice(0));
    return this.outlet;
  }

  private schedule(ms: number): void {
    this.timer ??= setTimeout(() => {
      this.timer = null;
      this.pump();
    }, ms).unref();
  }

  private pump(): void {
    if (this.busy !== null || this.pages.length === 0) return;
    const outlet = this.ready();
    if (outlet?.isFile && !this.torn) this.writeInBackground(outlet, this.pages.splice(0));
    else if (!this.drain()) this.schedule(RETRY_MS);
  }

  /** A disk can stall for seconds, so the thread pool waits for it. */
  private writeInBackground(outlet: Outlet, pages: Page[]): void {
    this.busy = outlet;
    this.pagesInFlight = pages.length;
    const parts = pages.map(({ bytes, start, end }) => bytes.subarray(start, end));
    writev(outlet.fd, parts, (error, written) => {
      this.busy = null;
      this.pagesInFlight = 0;
      if (outlet !== this.outlet) outlet.close();
      let left = error === null ? written : 0;
      while (pages.length > 0 && left >= pages[0].end - pages[0].start) {
        left -= pages[0].end - pages[0].start;
        this.recycle(pages.shift() as Page);
      }
      if (pages.length === 0) this.troubled = false;
      else {
        pages[0].start += left;
        this.fail(error ?? new Error('the disk is full'), pages);
      }
      if (this.pages.length >= BATCH_PAGES) this.pump();
      else if (this.pages.length > 0) this.schedule(BATCH_MS);
    });
  }

  private writePage(outlet: Outlet, page: Page): boolean {
    if (this.torn) this.torn = writeSome(outlet, Buffer.of(Byte.Lf), 0, 1) === 0;
    while (page.start < page.end) {
      const whole = outlet.isFile || page.end - page.start <= MAX_LINE_BYTES;
      const end = whole ? page.end : page.bytes.lastIndexOf(Byte.Lf, page.start + MAX_LINE_BYTES - 1) + 1;
      const written = writeSome(outlet, page.bytes, page.start, end);
      if (written === 0) {
        this.blockedSince ||= performance.now();
        return false;
      }
      page.start += written;
      this.blockedSince = 0;
      this.troubled = false;
    }
    return true;
  }

  private fail(error: Error, lost: Page[]): void {
    this.drop(lost);
    this.blockedSince = 0;
    if (this.troubled) return;
    this.troubled = true;
    this.owner.onTrouble(this.destination, error);
  }

  private drop(pages: Page[]): void {
    for (const page of pages) {
      if (page.start > 0 && page.bytes[page.start - 1] !== Byte.Lf) this.torn = true;
      this.owner.onDropped(page.countLines());
      this.recycle(page);
    }
  }

  private recycle(page: Page): void {
    page.start = 0;
    page.end = 0;
    if (this.spare.length < SPARE_PAGES) this.spare.push(page);
  }
}
