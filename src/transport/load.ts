import { PortableTransport } from './portable/transport.ts';
import type { Transport } from './transport.ts';

/** Why the addon cannot be used, in one line; null if it can. */
export function nativeUnavailable(): string | null {
  return 'the addon has not been built';
}

/** A new transport for the calling thread. */
export function loadTransport(choice: 'auto' | 'native' | 'portable'): Transport {
  if (choice === 'native') throw new Error(`the native transport cannot be used: ${nativeUnavailable()}`);
  return new PortableTransport();
}
