import { createHash } from 'node:crypto';

export function digestOf(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

/** Each request has a body of its own, of 64 B to 8 kB, so that bytes which reach the wrong client are noticed. */
export function bodyOf(id: number): string {
  return digestOf(String(id)).repeat(1 + ((id * 37) % 128));
}
