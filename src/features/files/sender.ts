import { setImmediate as nextTurn } from 'node:timers/promises';
import { NO_BYTES } from '../../base/bytes.ts';
import type { Connection } from '../../base/connection.ts';
import { reportDeferredBug, Timed } from '../../base/deadlines.ts';
import { codeOf } from '../../base/errors.ts';
import type { Cause } from '../../net/message/causes.ts';
import { GrpcCode } from '../../net/message/grpc.ts';
import type { Range } from '../../net/message/ranges.ts';
import { NO_SERVER_EVENTS, type ServerEvents } from '../../net/message/stream.ts';
import { DISK_CROWDED, DISK_SILENT, DISK_TIMEOUT_MS, queueForDisk } from '../../proxy/disk-wait.ts';
import type { Part } from './response.ts';
import { CHANGED, type Source } from './source.ts';

const PIECE = 128 * 1024;
/** Once a socket is full, this much goes the usual way, whose back-pressure tells when there is room again. */
const PROBE_PIECE = 16 * 1024;
const PIECES_IN_A_TURN = 16;
const FORBIDDEN = { status: 403, grpcCode: GrpcCode.PermissionDenied };

export const scratch = Buffer.allocUnsafeSlow(PIECE);

/** The half of a stream that sends a body, from memory or from a file, and waits for the disk. */
export abstract class Sender extends Timed {
  readonly ready = true;
  readonly reused = false;
  protected released = false;
  protected paused = false;
  protected source: Source | null = null;
  /** The whole file, if it is in memory. */
  protected body: Buffer | null = null;
  private parts: Part[] | null = null;
  private next = 0;
  private busy = false;
  private fetched: Buffer | null = null;
  /** The connection that is lent the file's pages. A range's last byte waits until they have left and proved unchanged. */
  private borrower: Connection | null = null;

  constructor(protected events: ServerEvents) {
    super();
  }

  setReading(reading: boolean): void {
    this.paused = !reading;
    if (reading) this.pump();
  }

  release(): void {
    this.released = true;
    this.events = NO_SERVER_EVENTS;
    this.parts = null;
    this.source?.close();
    this.source = null;
    this.dropDeadline();
  }

  protected sendParts(parts: Part[]): void {
    if (this.released) return;
    this.parts = parts;
    this.pump();
  }

  /** `then` is called even after a release, so that it can let go of what came. */
  protected after<T>(work: () => Promise<T>, then: (value: T) => void): void {
    const pending = queueForDisk(work);
    if (pending === null) {
      this.fail('overloaded', DISK_CROWDED);
      return;
    }
    this.busy = true;
    this.setDeadline(DISK_TIMEOUT_MS);
    const settle = () => {
      this.busy = false;
      this.dropDeadline();
    };
    pending
      .finally(settle)
      .then(then)
      .catch((error) => this.failWith(error));
  }

  protected fail(cause: Cause, detail: string, telling?: typeof FORBIDDEN): void {
    this.parts = null;
    this.events.onServerReset(cause, detail, false, telling);
  }

  protected onDeadline(): void {
    this.fail('file_failed', DISK_SILENT);
  }

  private failWith(error: unknown): void {
    const code = codeOf(error);
    if (error === CHANGED) this.fail('file_changed', '');
    else if (code === 'ENOENT' || code === 'ENOTDIR' || code === 'ELOOP') this.fail('no_file', '');
    else if (code === 'EMFILE' || code === 'ENFILE' || code === 'ENOMEM') this.fail('local_resources', code);
    else if (code === 'EACCES' || code === 'EPERM') this.fail('file_failed', code, FORBIDDEN);
    else if (Object.hasOwn(Object(error), 'syscall')) this.fail('file_failed', code);
    else {
      reportDeferredBug(error);
      this.fail('internal_error', '');
    }
  }

  private pump(): void {
    if (this.busy) return;
    this.busy = true;
    let pieces = 0;
    let starved: Range | null = null;
    while (this.parts !== null && this.next < this.parts.length && !this.paused && starved === null) {
      if (this.source !== null && ++pieces > PIECES_IN_A_TURN) break;
      starved = this.sendSome(this.parts[this.next]);
    }
    this.busy = false;
    const { parts, source } = this;
    if (parts === null) return;
    // Even after a pause: the end costs no memory, and frees the file.
    if (this.next === parts.length) {
      this.parts = null;
      this.events.onResponseEnd(null);
    } else if (starved !== null && source !== null) {
      const { start } = starved;
      const count = Math.min(this.dueOf(starved), PIECE);
      this.after(
        () => source.read(start, count),
        (piece) => this.goOnWith(piece),
      );
    } else if (!this.paused) {
      this.after(nextTurn, () => this.pump());
    }
  }

  private goOnWith(piece: Buffer): void {
    this.fetched = piece;
    this.pump();
  }

  /** Returns the range if only the thread pool can read on. */
  private sendSome(part: Part): Range | null {
    const { body, fetched, source } = this;
    this.fetched = null;
    if (!('end' in part)) {
      this.next++;
      this.events.onResponseData(part, 0, part.length);
    } else if (body !== null) this.sendPiece(part, body, part.start, Math.min(part.end - part.start, PIECE));
    else if (fetched !== null) this.sendPiece(part, fetched, 0, fetched.length);
    else if (source !== null) return this.sendFromFile(source, part);
    return null;
  }

  private sendFromFile(source: Source, range: Range): Range | null {
    const target: Connection | null = source.addon === null ? null : (this.events.responseTarget?.() ?? null);
    if (target?.lendsFiles) this.borrower = target;
    const sent =
      target === null || this.isAtLastByte(range) ? 0 : source.sendTo(target, range.start, this.dueOf(range));
    if (sent > 0) {
      this.advance(range, sent);
      this.events.onResponseSpliced(sent);
      if (range.start === range.end || this.released) return null;
    }
    if (this.isAtLastByte(range) && !this.borrower?.hasSentAll?.()) {
      // The relay learns of the wait by writing, and then times the client.
      this.events.onResponseData(NO_BYTES, 0, 0);
      return null;
    }
    const count = source.readAtOnce(scratch, range.start, Math.min(this.dueOf(range), sent > 0 ? PROBE_PIECE : PIECE));
    if (count === 0) return range;
    this.sendPiece(range, scratch, 0, count);
    return null;
  }

  private isAtLastByte({ start, end }: Range): boolean {
    return this.borrower !== null && end - start === 1;
  }

  /** How much of the range may be sent in one go. */
  private dueOf({ start, end }: Range): number {
    return this.borrower === null ? end - start : Math.max(1, end - start - 1);
  }

  private sendPiece(range: Range, bytes: Buffer, start: number, count: number): void {
    this.advance(range, count);
    this.events.onResponseData(bytes, start, start + count);
  }

  private advance(range: Range, count: number): void {
    range.start += count;
    if (range.start === range.end) this.next++;
  }
}
