import { NO_BYTES } from './bytes.ts';

/** A run of bytes, mostly a head's own. The object is reused, so that pointing at bytes allocates nothing. */
export class Span {
  bytes: Buffer = NO_BYTES;
  start = 0;
  end = 0;

  point(bytes: Buffer, start: number, end: number): this {
    this.bytes = bytes;
    this.start = start;
    this.end = end;
    return this;
  }

  hold(text: string): this {
    return this.point(Buffer.from(text, 'latin1'), 0, text.length);
  }

  text(): string {
    return this.bytes.toString('latin1', this.start, this.end);
  }
}
