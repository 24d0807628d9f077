import { HIGH_WATER } from '../tuning.ts';

const SMALL = 4096;
const LARGE = 2 * HIGH_WATER + SMALL;
const small: Buffer[] = [];
const large: Buffer[] = [];
const MOST_SMALL = 1024;
const MOST_LARGE = 32;

/** A buffer for bytes on their way out. Node keeps it while a write is pending, so it cannot be a shared one. */
export function takeBuffer(size: number): Buffer {
  if (size <= SMALL) return small.pop() ?? Buffer.allocUnsafeSlow(SMALL);
  if (size <= LARGE) return large.pop() ?? Buffer.allocUnsafeSlow(LARGE);
  return Buffer.allocUnsafeSlow(2 * size);
}

export function returnBuffer(buffer: Buffer): void {
  if (buffer.length === SMALL && small.length < MOST_SMALL) small.push(buffer);
  else if (buffer.length === LARGE && large.length < MOST_LARGE) large.push(buffer);
}
