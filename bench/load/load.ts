/** What a saturating load is, whichever tool applies it. */

export interface Load {
  tool: 'wrk' | 'h2load';
  connections: number;
  /** The size of each response's body. */
  bytes: number;
  /** Requests on each connection; absent keeps them all alive. */
  perConnection?: number;
  /** Whether new TLS connections resume a session. Only wrk does. */
  resume?: boolean;
  /** Concurrent HTTP/2 streams on each connection; absent for HTTP/1.1. */
  streams?: number;
  threads?: number;
  /** Requests a second, for wrk; absent for as many as it can. */
  rate?: number;
  headers?: Record<string, string>;
}

/** What the tool itself counted. */
export interface Tally {
  requests: number;
  seconds: number;
  /** Connections that were refused or broke, and requests that timed out. */
  broken: number;
  badStatuses: number;
  /** Whether the bytes that arrived fit the requests and their size. */
  sizesFit: boolean;
  /** Milliseconds, where the tool reports them. */
  p50?: number;
  p99?: number;
  p999?: number;
}

export function headerFlags(headers: Record<string, string> = {}): string[] {
  return Object.entries(headers).flatMap(([name, value]) => ['-H', `${name}: ${value}`]);
}
