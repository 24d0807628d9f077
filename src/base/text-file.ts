import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';

/** Text as editors save it: UTF-8, UTF-16 or Windows-1252, with or without a BOM. Every line ends in LF. */
export function decodeText(bytes: Uint8Array): string {
  return decode(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length))
    .replace(/^\uFEFF+/, '')
    .replace(/\r+\n?/g, (breaks) => (breaks.endsWith('\n') ? '\n' : '\n'.repeat(breaks.length)));
}

/** Throws the error of `node:fs`, with its `code`; `describeFileError` words it. */
export function readTextFile(path: string): string {
  return decodeText(readFileSync(path));
}

const FILE_ERRORS: Record<string, string> = {
  ENOENT: 'there is no such file',
  ENOTDIR: 'a part of its path is not a folder',
  EISDIR: 'it is a folder',
  EACCES: 'permission denied',
  ELOOP: 'its symlinks form a loop',
};

/** One line for an operator on why `path` could not be read. */
export function describeFileError(path: string, error: unknown): string {
  const { code = '', message } = error as NodeJS.ErrnoException;
  return `cannot read ${path}: ${FILE_ERRORS[code] ?? message}`;
}

function decode(bytes: Buffer): string {
  // Without a BOM, the zero half of a first ASCII character gives UTF-16 away.
  const [first, second] = bytes;
  const even = bytes.subarray(0, bytes.length & ~1);
  if ((first === 0xff && second === 0xfe) || (first > 0 && second === 0)) return even.toString('utf16le');
  if ((first === 0xfe && second === 0xff) || (first === 0 && second > 0)) {
    return Buffer.from(even).swap16().toString('utf16le');
  }
  return isUtf8(bytes) ? bytes.toString() : decodeWindows1252(bytes);
}

/** Where Windows-1252 differs from Latin-1. Node 20's TextDecoder takes the one for the other. */
const WINDOWS_1252_FROM_0X80 = '€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ';

function decodeWindows1252(bytes: Buffer): string {
  return bytes.toString('latin1').replace(/[\x80-\x9f]/g, (char) => WINDOWS_1252_FROM_0X80[char.charCodeAt(0) - 0x80]);
}
