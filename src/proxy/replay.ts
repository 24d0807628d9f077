import { copyBytes, NO_BYTES } from '../base/bytes.ts';
import type { Spool } from '../base/spool.ts';
import type { Head } from '../net/message/head.ts';
import { NO_SERVER_EVENTS, type ServerEvents, type ServerStream } from '../net/message/stream.ts';
import { type KeptBody, Resend } from './resend.ts';

/** A request's body, kept up to a cap so that another attempt can send it again. */
export class Replay {
  /** False once a byte has gone by that is not kept. */
  whole = true;
  resend: Resend | null = null;
  private kept: KeptBody | null = null;
  private adopted: Spool | null = null;
  private room = 0;
  private bytes = NO_BYTES;
  private length = 0;
  private trailers: Head | null = null;

  /** `room` is 0 for a body that will not be sent twice. One that is `kept` already needs none. */
  begin(room: number, kept: KeptBody | null = null): void {
    this.kept = kept;
    this.whole = true;
    this.room = room;
  }

  record(bytes: Buffer, start: number, end: number): void {
    if (!this.whole) return;
    const needed = this.length + end - start;
    if (this.kept !== null) {
      this.length = needed;
      return;
    }
    if (needed > this.room) {
      this.drop();
      return;
    }
    if (needed > this.bytes.length) {
      const larger = Buffer.allocUnsafe(Math.min(this.room, Math.max(needed, this.length * 2)));
      copyBytes(this.bytes, 0, this.length, larger, 0);
      this.bytes = larger;
    }
    this.length = copyBytes(bytes, start, end, this.bytes, this.length);
  }

  recordTrailers(trailers: Head): void {
    if (this.whole) this.trailers = trailers.clone();
  }

  /** Takes over the whole body from a stream that never sent it. */
  adopt(spool: Spool | null): void {
    if (spool === null) return;
    this.adopted = spool;
    this.kept = spool;
    this.length = spool.size;
    this.whole = true;
  }

  /** Returns false if the stream asks for a pause. */
  sendTo(stream: ServerStream, ended: boolean, events: ServerEvents = NO_SERVER_EVENTS): boolean {
    if (this.kept !== null && this.length > 0) {
      this.resend = new Resend(stream, events);
      this.resend.start(this.kept, this.length, ended ? { trailers: this.trailers } : null);
      return false;
    }
    const writable = this.length === 0 || stream.sendData(this.bytes, 0, this.length);
    if (ended) stream.sendEnd(this.trailers);
    return writable;
  }

  /** The stream that `sendTo` was given is gone. */
  halt(): void {
    if (this.resend === null) return;
    this.resend.stop();
    this.resend = null;
  }

  /** The request is over. */
  end(): void {
    this.drop();
    this.adopted?.close();
    this.adopted = null;
  }

  drop(): void {
    this.kept = null;
    this.whole = false;
    this.bytes = NO_BYTES;
    this.length = 0;
    this.trailers = null;
  }
}
