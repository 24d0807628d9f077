/** Bytes four at a time. V8 spends about as much on a checked load of one byte as on one of four. */

export const WORD = 4;

const VIEW = Symbol('words');

/** A view of the same memory. It is made once and kept on the buffer, since making it costs more than most uses. */
export function wordsOf(bytes: Uint8Array & { readonly [VIEW]?: DataView }): DataView {
  return bytes[VIEW] ?? attachView(bytes);
}

function attachView(bytes: Uint8Array): DataView {
  const value = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  Object.defineProperty(bytes, VIEW, { value });
  return value;
}

/** `length` is at least a word, and the two ranges do not overlap. The last word may repeat bytes of the one before. */
export function copyWords(source: DataView, start: number, length: number, target: DataView, at: number): void {
  const last = length - WORD;
  let i = 0;
  for (; i + WORD < last; i += 2 * WORD) {
    target.setInt32(at + i, source.getInt32(start + i, true), true);
    target.setInt32(at + i + WORD, source.getInt32(start + i + WORD, true), true);
  }
  if (i < last) target.setInt32(at + i, source.getInt32(start + i, true), true);
  target.setInt32(at + last, source.getInt32(start + last, true), true);
}

/** Whether all four bytes lie from 0x20 to 0x7e. Only a byte that does not can borrow from or carry into the next. */
export function isPrintableWord(word: number): boolean {
  return (((word - 0x20202020) | (word + 0x01010101)) & (0x80808080 | 0)) === 0;
}
