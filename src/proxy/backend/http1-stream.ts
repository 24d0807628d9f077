import type { CloseMode, Connection, SocketFailure } from '../../base/connection.ts';
import { currentTick, TICK_MS } from '../../base/deadlines.ts';
import { stalls, totalStalledMs } from '../../base/stalls.ts';
import { previewChunks } from '../../net/http1/chunk-decoder.ts';
import { Http1Endpoint, isLineBreak, isSurplus, STRAY_LIMIT } from '../../net/http1/endpoint.ts';
import { Framing, type Hop, interpretResponse } from '../../net/http1/head-meaning.ts';
import { HeadKind, INCOMPLETE } from '../../net/http1/head-syntax.ts';
import { Refusal } from '../../net/http1/refusal.ts';
import {
  CHUNKED_LINE,
  CLOSE_LINE,
  CRLF,
  EMPTY_LENGTH_LINE,
  put,
  putRequest,
  putText,
  putUpgrade,
  TRAILERS_LINES,
} from '../../net/http1/writer.ts';
import type { Cause } from '../../net/message/causes.ts';
import { Field } from '../../net/message/fields.ts';
import { Head } from '../../net/message/head.ts';
import type { Peer } from '../../net/message/peer.ts';
import { NO_SERVER_EVENTS, type ServerEvents, type ServerStream } from '../../net/message/stream.ts';
import { RENEGOTIATION_REFUSED } from '../../net/transport/failures.ts';
import { causeOfConnectFailure } from './dialer.ts';
import { authorityOf, type Dialer, RESPONSE_LIMITS } from './link.ts';

/** Where a connection waits between requests. */
export interface StreamHome {
  readonly dialer: Dialer;
  readonly reusable: boolean;
  /** False if it has no place for it. */
  keep(stream: Http1Stream): boolean;
  /** For how long, from now; 0 is for ever. */
  keepMs(): number;
  forget(stream: Http1Stream): void;
}

const enum State {
  Connecting,
  AwaitingHead,
  /** The final head has come. */
  Answered,
  Tunnel,
  Idle,
  Closed,
}

const UNASKED_UPGRADE = new Refusal('a 101 that the request did not ask for');
const NO_CLOSE_NOTIFY =
  "closed without TLS's close_notify, so the body may be cut; tls.allow_unclean_close accepts that";

/** An HTTP/1 connection to a server. It carries one request at a time, and so is its own stream. */
export class Http1Stream extends Http1Endpoint implements ServerStream {
  readonly connection: Connection;
  ready = false;
  reused = false;
  /** Of its last response. */
  status = 0;
  private state = State.Connecting;
  private method = '';
  private offersUpgrade = false;
  private requestEnded = false;
  /** Some byte of this request's response has come. */
  private heard = false;
  /** Bytes of empty lines since the last head. */
  private strays = 0;
  /** A 101 that came before the request's end. */
  private earlySwitch: Head | null = null;
  private keepAlive = false;
  private idleSince = 0;
  /** The last tick of its last idle time. */
  private reusedAt = 0;
  private stalledBefore = 0;

  constructor(
    private readonly home: StreamHome,
    private events: ServerEvents,
    peer: Peer,
  ) {
    super();
    this.connection = home.dialer.dial(this, peer, 'http/1.1');
  }

  /** How long it has been idle; or how long it had been, when its present request took it. */
  get idleMs(): number {
    return ((this.state === State.Idle ? currentTick() : this.reusedAt) - this.idleSince) * TICK_MS;
  }

  /** What `idleMs` leaves out. It counts from the last request, whose response may have lain unread. */
  get stalledMs(): number {
    return totalStalledMs() - this.stalledBefore;
  }

  reuse(events: ServerEvents): void {
    this.reusedAt = currentTick();
    this.events = events;
    this.state = State.AwaitingHead;
    this.reused = true;
    this.requestEnded = false;
    this.heard = false;
    this.setDeadline(0);
  }

  sendHead(head: Head, end: boolean): void {
    const { connection } = this;
    this.stalledBefore = stalls.stalledMs;
    this.method = head.method;
    this.offersUpgrade = head.upgrade !== '';
    this.requestEnded = end;
    putRequest(connection, head);
    if (head.find(Field.Host) < 0) putText(connection, `Host: ${authorityOf(this.home.dialer.member)}\r\n`);
    if (head.contentLength >= 0) {
      this.outgoing = end ? Framing.None : Framing.Length;
    } else if (!end) {
      this.outgoing = Framing.Chunked;
      put(connection, CHUNKED_LINE);
    } else if ((head.version === '2' || head.version === '3') && expectsBody(head.method)) {
      put(connection, EMPTY_LENGTH_LINE);
    }
    if (this.offersUpgrade) putUpgrade(connection, head.upgrade);
    else if (!this.home.reusable) put(connection, CLOSE_LINE);
    if (head.acceptsTrailers) put(connection, TRAILERS_LINES);
    if (!put(connection, CRLF)) this.blocked = true;
  }

  sendEnd(trailers: Head | null): void {
    this.endOutgoing(trailers);
    this.requestEnded = true;
    if (this.state === State.Tunnel) this.connection.close('half');
    else if (this.earlySwitch !== null) queueMicrotask(() => this.switchLate());
  }

  release(): void {
    this.events = NO_SERVER_EVENTS;
    if (this.state === State.Closed) return;
    const answered = this.state === State.Answered || this.state === State.Tunnel;
    if (!answered || this.incoming !== Framing.None || !this.requestEnded) {
      this.close('reset');
    } else if (this.keepAlive && !this.blocked && this.home.keep(this)) {
      this.state = State.Idle;
      this.setDeadline(this.home.keepMs());
      this.idleSince = currentTick();
      if (this.paused) this.setReading(true);
    } else {
      this.close('finish');
    }
  }

  close(how: CloseMode): void {
    if (this.state === State.Idle) this.home.forget(this);
    this.state = State.Closed;
    this.abandonBody();
    this.dropDeadline();
    this.connection.close(how);
  }

  override onConnect(): void {
    this.state = State.AwaitingHead;
    this.ready = true;
    this.events.onServerReady();
  }

  onEnd(clean: boolean): void {
    // TLS without its closing alert may have been cut by anyone on the path (RFC 9112 §9.8).
    const whole = clean || this.state === State.Tunnel || this.home.dialer.pool.tls?.allow_unclean_close;
    if (this.incoming !== Framing.UntilClose) this.lose('closed');
    else if (whole) this.endBody(null, false);
    else this.lose(NO_CLOSE_NOTIFY);
  }

  onWritable(): void {
    this.blocked = false;
    this.events.onServerWritable();
  }

  onClose(failure: SocketFailure | null): void {
    if (this.state === State.Connecting) this.fail(causeOfConnectFailure(failure), failure?.detail ?? '');
    // In TLS 1.3, a server that refuses our certificate says so only after the handshake has looked complete.
    else if (failure?.kind === 'tls' && !this.reused && !this.heard) this.fail('server_tls_failed', failure.detail);
    else if (failure?.detail === RENEGOTIATION_REFUSED) this.fail('server_tls_failed', failure.detail);
    else this.lose(failure?.detail ?? 'closed');
  }

  onBug(error: unknown): void {
    this.home.dialer.onBug(error);
    this.fail('internal_error', '');
  }

  protected onDeadline(): void {
    this.home.dialer.idleTimeout.noteOpen(this.idleMs);
    this.close('finish');
  }

  protected readBetweenBodies(bytes: Buffer, start: number, end: number): number {
    if (isLineBreak(bytes[start]) && !this.headBegun && ++this.strays <= STRAY_LIMIT) return start + 1;
    if (this.state !== State.AwaitingHead) {
      // Some servers say 408 before they close an idle connection.
      if (this.state === State.Idle) this.home.dialer.idleTimeout.noteClosed(this.idleMs);
      this.fail('bad_response', 'bytes that no request asked for');
      return end;
    }
    this.heard = true;
    const head = Head.takeInPassing();
    const reached = this.readHead(HeadKind.Response, bytes, start, end, head, RESPONSE_LIMITS);
    let refusal: Refusal | null = null;
    if (typeof reached !== 'number') refusal = reached;
    else if (reached !== INCOMPLETE) refusal = this.deliverHead(head, bytes, reached, end);
    head.release();
    if (refusal !== null) this.onBadBody(refusal);
    return refusal !== null || reached === INCOMPLETE ? end : (reached as number);
  }

  protected onBodyData(bytes: Buffer, start: number, end: number): void {
    this.events.onResponseData(bytes, start, end);
  }

  protected onBodySpliced(count: number): void {
    this.events.onResponseSpliced(count);
  }

  protected onBodyEnd(trailers: Head | null, surplus: boolean): void {
    // Known before the end is told, or a waiting request could take the connection and read the surplus as its answer.
    if (surplus) this.keepAlive = false;
    this.events.onResponseEnd(trailers);
  }

  protected onBadBody(refusal: Refusal): void {
    this.fail('bad_response', refusal.detail);
  }

  private deliverHead(head: Head, bytes: Buffer, rest: number, end: number): Refusal | null {
    this.strays = 0;
    const hop = interpretResponse(head, this.method);
    if (hop instanceof Refusal) return hop;
    const badChunk = hop.framing === Framing.Chunked ? previewChunks(bytes, rest, end, RESPONSE_LIMITS, true) : null;
    if (badChunk !== null) return badChunk;
    if (head.status === 101) {
      if (!this.offersUpgrade || head.upgrade === '') return UNASKED_UPGRADE;
      if (!this.requestEnded) return this.holdSwitch(head);
      this.beginTunnel();
    } else if (head.status >= 200) {
      this.beginResponse(hop, head, hop.framing === Framing.None && isSurplus(bytes, rest, end));
    }
    this.events.onResponseHead(head, head.status >= 200 && hop.framing === Framing.None);
    return null;
  }

  private beginResponse(hop: Hop, head: Head, surplus: boolean): void {
    this.status = head.status;
    this.state = State.Answered;
    this.keepAlive = hop.keepAlive && hop.keepAliveSeconds !== 0 && !surplus;
    this.home.dialer.idleTimeout.noteResponse(hop.keepAliveSeconds, this.reused);
    this.beginBody(hop.framing, head.contentLength, RESPONSE_LIMITS, true);
  }

  /** The new protocol begins where the request ends (RFC 9110 §7.8), so the rest of the body keeps its framing. */
  private holdSwitch(head: Head): null {
    this.earlySwitch = head.clone();
    this.setReading(false);
    return null;
  }

  private switchLate(): void {
    const head = this.earlySwitch;
    if (head === null || this.state === State.Closed) return;
    this.earlySwitch = null;
    try {
      this.paused = false;
      this.beginTunnel();
      this.events.onResponseHead(head, true);
      head.release();
      this.resume();
    } catch (error) {
      this.onBug(error);
    }
  }

  private beginTunnel(): void {
    this.state = State.Tunnel;
    this.keepAlive = false;
    this.requestEnded = false;
    this.outgoing = Framing.UntilClose;
    this.beginBody(Framing.UntilClose, 0, RESPONSE_LIMITS);
  }

  private lose(detail: string): void {
    const awaited = this.state === State.AwaitingHead;
    const stale = awaited && this.reused && !this.heard;
    if (stale || this.state === State.Idle) this.home.dialer.idleTimeout.noteClosed(this.idleMs);
    if (awaited) this.fail(stale ? 'stale_connection' : 'server_closed', detail);
    else this.fail('body_cut', detail);
  }

  private fail(cause: Cause, detail: string): void {
    if (this.state === State.Closed) return;
    this.close(this.state === State.Idle ? 'finish' : 'reset');
    this.events.onServerReset(cause, detail, !this.ready);
  }
}

/** Some servers answer 411 to these methods unless a length is stated. */
function expectsBody(method: string): boolean {
  return method === 'POST' || method === 'PUT' || method === 'PATCH';
}
