import type { Connection } from '../../base/connection.ts';
import type { Spool } from '../../base/spool.ts';
import type { Cause } from './causes.ts';
import type { GrpcCode } from './grpc.ts';
import type { Head } from './head.ts';
import type { Peer } from './peer.ts';

/**
 * One request and its response on one hop, in HTTP/1, in HTTP/2 or as a bare TCP connection.
 *
 * In each direction come a head, any data, then the end; a head with `end` set is the whole message. A response may
 * begin with interim heads. After a 101, and in TCP mode, the data is the tunnel's and an end is a half close.
 * Heads and bytes are lent for the call alone. No method fires an event of its own stream synchronously, except that
 * `setReading(true)` may deliver what was held.
 */
interface Stream {
  sendHead(head: Head, end: boolean): void;
  /** False asks the caller to pause its source until the stream is writable; the bytes are taken all the same. */
  sendData(bytes: Buffer, start: number, end: number): boolean;
  sendEnd(trailers: Head | null): void;
  /** While paused, neither data nor the end is delivered. A reset is. */
  setReading(reading: boolean): void;
  /** The connection, if the rest of the outgoing body may be put on it with no framing; otherwise null. */
  spliceTarget(): Connection | null;
  /** Asks that the rest of the incoming body go straight to `target`. The stream may decline. */
  spliceInto(target: Connection): void;
  /**
   * Lets go of the stream: the last call, made exactly once, also after a reset event. No event follows, and the
   * object may serve another request at once. If the response is unfinished, the peer is made to see that.
   * If only the request is unfinished, its rest is given up without harm to the response.
   */
  release(): void;
}

export interface ClientStream extends Stream {
  readonly peer: Peer;
  /** For a stream with no `spliceTarget`: the tick at which the client last took bytes while it was not writable. */
  readonly drainedAt?: number;
  events: ClientEvents;
}

export interface ClientEvents {
  onRequestData(bytes: Buffer, start: number, end: number): void;
  onRequestSpliced(count: number): void;
  onRequestEnd(trailers: Head | null): void;
  /** The client sent a FIN after its whole request. It may still be waiting for the response. */
  onClientHalfClose(): void;
  onClientWritable(): void;
  /** The request cannot go on. Unless the cause is `client_aborted`, a response may still be sent. */
  onClientReset(cause: Cause, detail: string): void;
  /** Whether the request is held up only by a client that sends its body at a trickle. */
  trickles(): boolean;
}

export interface ServerStream extends Stream {
  /** False until `onServerReady`. Nothing may be sent before. A pooled connection is ready at once. */
  readonly ready: boolean;
  /** Whether the connection had carried a request before. */
  readonly reused: boolean;
  /** Null for a stage's stream that no server stands behind. */
  readonly connection: Connection | null;
  /** The `grpc-status` that the response ended with, set before that end is told. Only HTTP/2 has one. */
  readonly grpcCode?: GrpcCode;
  /** During `onServerReset`: the request's whole body, if the stream had gathered it and sent none. The taker closes it. */
  takeUnsent?(): Spool | null;
}

export interface ServerEvents {
  onServerReady(): void;
  /** The receiver may amend the head. */
  onResponseHead(head: Head, end: boolean): void;
  onResponseData(bytes: Buffer, start: number, end: number): void;
  onResponseSpliced(count: number): void;
  /** The connection on which the rest of the body may be put as it is, and then told with `onResponseSpliced`. */
  responseTarget?(): Connection | null;
  onResponseEnd(trailers: Head | null): void;
  onServerWritable(): void;
  /**
   * `unprocessed`: the server provably did not act on the request (nothing was sent, REFUSED_STREAM, GOAWAY).
   * `stale_connection` is a reused connection that closed before any byte of the response, or a stream that an
   * HTTP/2 server declined; it says nothing of the server's health.
   */
  onServerReset(cause: Cause, detail: string, unprocessed: boolean, telling?: Telling): void;
}

/** What the client is told, in place of what the cause says. It comes with the end of one stream of a live server. */
export interface Telling {
  readonly status: number;
  readonly grpcCode: GrpcCode;
}

function ignore(): void {}

/** What a stream tells while it serves no request. */
export const NO_CLIENT_EVENTS: ClientEvents = {
  onRequestData: ignore,
  onRequestSpliced: ignore,
  onRequestEnd: ignore,
  onClientHalfClose: ignore,
  onClientWritable: ignore,
  onClientReset: ignore,
  trickles: () => false,
};

export const NO_SERVER_EVENTS: ServerEvents = {
  onServerReady: ignore,
  onResponseHead: ignore,
  onResponseData: ignore,
  onResponseSpliced: ignore,
  onResponseEnd: ignore,
  onServerWritable: ignore,
  onServerReset: ignore,
};
