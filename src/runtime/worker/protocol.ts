/**
 * The calls between a primary and a serving process. A process that has lost its primary, to an upgrade or a crash,
 * links up with the next one, which may be newer: what a retired process is sent can only change with LINK_PROTOCOL.
 */

import type { ServerStatus } from '../../base/state/servers.ts';
import type { Config, Membership } from '../../config/model.ts';
import type { Purge } from '../../features/cache/purge.ts';
import type { Ejection } from '../../proxy/balancing/balancer.ts';
import type { TelemetrySnapshot } from '../../telemetry/process.ts';
import type { TailFilter } from '../../telemetry/tail-filter.ts';
import type { AbridgedCertificates, AbridgedPlan } from './abridged-plan.ts';
import type { Challenges, Plan } from './plan.ts';

export type { Challenges, Plan };

/** The `Upgrade` token with which a serving process asks, on the admin socket, to be adopted. */
export const LINK_PROTOCOL = 'ballast-link/1';

/** The variable that tells a serving process which instance it belongs to: the supervisor's pid, and its start. */
export const INSTANCE_VARIABLE = 'BALLAST_INSTANCE';

export type StatusUpdate = [pool: string, address: string, status: ServerStatus];

export interface Identity {
  pid: number;
  /** Which of `processes` it is, from 0. */
  slot: number;
  version: string;
  /** Its WORKER_BUILD. The first release has none. */
  build?: string;
}

export interface Assignment {
  slot: number;
  threads: number;
  transport: Config['transport'];
}

export interface TransportInUse {
  name: 'native' | 'portable';
  /** Why `auto` could not have the native one. */
  fallback: string | null;
}

/** A bound socket, and the listener that it belongs to. */
export interface Binding {
  listener: string;
  address: string;
  /** Only for the UDP socket of HTTP/3, of which each thread has its own. In base64. */
  secret?: string;
}

/** Tells apart the TCP and the UDP socket of one address. */
export function socketName({ address, secret }: Binding): string {
  return secret === undefined ? address : `${address}/udp`;
}

export interface ThreadPulse {
  name: string;
  alive: boolean;
  /** For how long its loop has stood still. */
  stalledMs: number;
}

export interface Report {
  telemetry: TelemetrySnapshot;
  /** Those since its last report, as lines of the JSON access log. The first release sends none. */
  failures?: string[];
  threads: ThreadPulse[];
  /** By pool. `active` is by address, and leaves out servers with nothing in flight. */
  load: [pool: string, queued: number, active: [address: string, count: number][]][];
}

export interface ServingCalls {
  /** Loads this many threads, on a guess; `start` adds to them or discards some. */
  preload(threads: number): void;
  /** Starts the threads. */
  start(assignment: Assignment): Promise<TransportInUse>;
  /** Sent once for each thread, before the commit that brings the socket into use. */
  socket(binding: Binding, handle: never): void;
  prepare(change: { plan: AbridgedPlan<never>; certificates: AbridgedCertificates }): Promise<void>;
  commit(statuses: StatusUpdate[]): Promise<void>;
  abandon(): void;
  /** Never sent between a prepare and its commit or abandon. */
  membership(change: { pool: string; membership: Membership; statuses: StatusUpdate[] }): void;
  statuses(updates: StatusUpdate[]): void;
  certificates(change: { listener: string; certificates: AbridgedCertificates }): Promise<void>;
  ticketKeys(keys: Uint8Array[]): void;
  challenges(challenges: Challenges): Promise<void>;
  /** Answers with how many answers it removed from its cache. */
  purge(order: Purge): Promise<number>;
  /** How many share the store. */
  instances(count: number): void;
  /** Another process has served writes to these URLs. */
  outdated(urls: string[]): void;
  reopen(): void;
  /** Requests that pass any of the filters come back through `tail`. */
  tail(filters: TailFilter[]): void;
  pulse(): ThreadPulse[];
  report(): Report;
  /** Waits for every thread to have seen all that was sent before, so that a 0 is final for a drained server. */
  inFlight(servers: { pool: string; addresses: string[] }): Promise<number>;
  /** These three answer once it no longer accepts; see Engine. It ends when its last connection has. */
  retire(): Promise<void>;
  stop(): Promise<void>;
  close(): Promise<void>;
  /** Has a retired process close each connection that is idle, and leave the others their time. */
  dismiss(): Promise<void>;
  /** The admin socket, on which it finds the next primary. */
  home(path: string): void;
}

export interface FleetCalls {
  /** The first call on any link. */
  hello(identity: Identity): void;
  ejection(event: Ejection): void;
  outdated(urls: string[]): void;
  tail(entries: { lines: string[]; skipped: number }): void;
  workerDied(death: { worker: string; how: string; stack?: string }): void;
  /** Its limits hold for itself alone. */
  limitsUnshared(reason: string): void;
  /** Its grace is over, with connections still open. */
  cutShort(limit: 'upgrade_grace' | 'shutdown_grace'): void;
  /** Its final counts. It exits on the answer. */
  goodbye(report: Report): void;
}
