import type { Certificate, Config } from '../config/model.ts';

export const SERVER_STATES = ['up', 'down', 'ejected', 'draining', 'drained'] as const;

export interface ServerFacts {
  pool: string;
  /** The member's name. */
  server: string;
  /** Probed health alone; true without probes. */
  up: boolean;
  state: (typeof SERVER_STATES)[number];
  /** Requests in flight, over all processes. */
  active: number;
  weight: number;
  /** Why it is in this state, and since when (epoch milliseconds), where that is known. */
  reason?: string;
  since?: number;
}

/** What the primary knows now. A listener, route, pool or server that is not here has no series. */
export interface Facts {
  version: string;
  transport: string;
  config: Config;
  servers: ServerFacts[];
  /** Requests that wait, by pool, over all processes. */
  queued: Record<string, number>;
  /** By listener. */
  certificates: Record<string, Pick<Certificate, 'names' | 'notAfter' | 'keyType'>[]>;
}
