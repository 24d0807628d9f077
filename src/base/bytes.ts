export const enum Byte {
  Tab = 0x09,
  Lf = 0x0a,
  Cr = 0x0d,
  Space = 0x20,
  Quote = 0x22,
  Hash = 0x23,
  Percent = 0x25,
  Star = 0x2a,
  Comma = 0x2c,
  Dot = 0x2e,
  Slash = 0x2f,
  Zero = 0x30,
  One = 0x31,
  Nine = 0x39,
  Colon = 0x3a,
  Semicolon = 0x3b,
  Equals = 0x3d,
  Question = 0x3f,
  Backslash = 0x5c,
  Delete = 0x7f,
}

export const NO_BYTES: Buffer = Buffer.alloc(0);

/** Below this many bytes a loop beats `set`, which has to make a view first. */
const LOOP_COPY_LIMIT = 96;

/** Copies `source[start, end)` to `target` at `at`, and returns the offset after it. */
export function copyBytes(source: Uint8Array, start: number, end: number, target: Uint8Array, at: number): number {
  const length = end - start;
  if (length <= LOOP_COPY_LIMIT) {
    for (let i = 0; i < length; i++) target[at + i] = source[start + i];
  } else {
    target.set(new Uint8Array(source.buffer, source.byteOffset + start, length), at);
  }
  return at + length;
}

/** A copy of `source[start, end)` that outlives the event which lent it. */
export function keepBytes(source: Uint8Array, start: number, end: number): Buffer {
  const kept = Buffer.allocUnsafe(end - start);
  copyBytes(source, start, end, kept, 0);
  return kept;
}

/** Writes latin1 text at `at`, and returns the offset after it. */
export function writeText(text: string, target: Uint8Array, at: number): number {
  for (let i = 0; i < text.length; i++) target[at + i] = text.charCodeAt(i);
  return at + text.length;
}
