import { performance } from 'node:perf_hooks';
import { currentTick, Timed } from '../../../base/deadlines.ts';
import { messageOf } from '../../../base/errors.ts';
import { Roster } from '../../../base/roster.ts';
import { Allowance, CANCELS } from '../../../net/http2/allowance.ts';
import type { Cause } from '../../../net/message/causes.ts';
import type { Peer } from '../../../net/message/peer.ts';
import type { Offer } from '../../../net/quic/addon.ts';
import type { Line, QuicConnection } from '../../../net/quic/connection.ts';
import type { ConnectionEvents } from '../../../net/quic/endpoint.ts';
import { Code, Ending } from '../../../net/quic/protocol.ts';
import type { Budget } from '../gate/bandwidth.ts';
import type { Gate, Objection } from '../gate/gate.ts';
import { identityOf } from '../gate/identity.ts';
import { GAVE_WAY, GIVE_WAY_TICKS, type Session, type Site } from '../site.ts';
import { offerFor } from './offers.ts';
import { Ration } from './ration.ts';
import { Http3Stream, type StreamOwner } from './stream.ts';

const enum State {
  Handshake,
  Open,
  /** The first GOAWAY has left. Requests that were already on their way are still served. */
  Warned,
  /** The second has named the last stream. The addon closes the connection once the client has all its answers. */
  Finishing,
  Closed,
}

/** How long a client has to act on a GOAWAY: this, or three probe timeouts on a slow path. */
const LEAST_WARNING_MS = 1000;
const PROBES_IN_A_WARNING = 3;
/** A client that has no request left does not hold up the end for longer. */
const FAREWELL_MS = 3000;

const NO_PROXY_HEADER: Objection = { cause: 'denied', detail: 'this peer must send a PROXY header, and QUIC has none' };
const NO_CERTIFICATE: Objection = { cause: 'handshake_failed', detail: 'the listener has no certificate yet' };
const EXPIRED: Objection = { cause: 'handshake_failed', detail: 'certificate has expired' };

/** A client's HTTP/3 connection, from its ClientHello on. */
export class Http3Session extends Timed implements Session, ConnectionEvents, StreamOwner {
  seat = 0;
  readonly peer: Peer;
  readonly line: Line;
  intake: Budget | null = null;
  private state = State.Handshake;
  private readonly streams = new Roster<Http3Stream>();
  private readonly cancels = new Allowance(CANCELS);
  private readonly greetedAt = performance.now();
  private ration: Ration | null = null;
  private idleSince = 0;
  private hasServed = false;
  private retired = false;

  /** Until its address is `validated`, by a Retry or by the handshake, a client takes nobody's place. */
  constructor(
    readonly site: Site,
    private readonly gate: Gate,
    readonly connection: QuicConnection,
    serverName: string,
    private readonly validated: boolean,
  ) {
    super();
    this.line = connection.line;
    this.peer = gate.receive(connection);
    this.peer.serverName = serverName;
  }

  offer(): Offer | null {
    const { gate, peer } = this;
    const { tls, config } = gate.rules;
    if (this.turnsAway(this.objectionToAddress() ?? (this.validated ? gate.seat(peer) : null)) || tls === null)
      return null;
    const policy = tls.policyFor(peer.serverName);
    peer.trustPolicy = policy.digest;
    try {
      const offer = offerFor(tls, config.name, peer.serverName, policy);
      if (offer === null) this.turnsAway(NO_CERTIFICATE);
      return offer;
    } catch (error) {
      this.fail(Code.InternalError, 'internal_error', `GnuTLS refuses the certificate: ${messageOf(error)}`);
      return null;
    }
  }

  onSecure(): void {
    if (this.state !== State.Handshake) return;
    const { gate, peer, connection } = this;
    const certificate = connection.tlsInfo()?.peerCertificate ?? null;
    peer.identity = certificate === null ? null : identityOf(certificate);
    if (certificate !== null && peer.identity === null) this.turnsAway(EXPIRED);
    else if (gate.rules.tls?.standingOf(peer) === 'revoked')
      this.fail(Code.NoError, 'handshake_failed', 'certificate revoked');
    else if (!this.validated) this.turnsAway(gate.seat(peer));
    if (this.state !== State.Handshake) return;
    peer.secure = true;
    peer.handshakeMs = performance.now() - this.greetedAt;
    gate.secured(peer);
    if (gate.budgets !== null) {
      this.intake = gate.budgets[0];
      this.ration = new Ration(gate.budgets[1], connection);
    }
    this.state = State.Open;
    this.onIdle();
  }

  /** The lists and the cap for each address hold for the new one too. */
  onMoved(): void {
    const path = this.connection.path();
    if (path === undefined || this.state === State.Closed) return;
    this.peer.port = path.port;
    if (path.address === this.peer.address) return;
    this.peer.address = path.address;
    this.turnsAway(this.objectionToAddress() ?? this.gate.admitAddress(this.peer));
  }

  onHungry(bytes: number): void {
    this.ration?.request(bytes);
  }

  onStream(slot: number): Http3Stream | null {
    if (this.state === State.Closed) return null;
    const stream = new Http3Stream(this, slot);
    this.streams.add(stream);
    if (this.state !== State.Warned) this.setDeadline(0);
    return stream;
  }

  onRequest(): void {
    this.hasServed = true;
    if (this.retired) this.warn();
  }

  /** Each answered request pays for one cancel, so a busy client may cancel in proportion. */
  onStreamLeft(stream: Http3Stream, served: boolean): void {
    this.streams.remove(stream);
    if (this.state === State.Closed) return;
    if (this.streams.size === 0) this.onIdle();
    try {
      if (served) this.cancels.earn(1);
      else this.cancels.spend(1);
    } catch (error) {
      // A user may be releasing this stream, and the others must not hear of their end within that call.
      this.site.onConnectionFailure(this.peer, 'flood', messageOf(error));
      this.close(Code.ExcessiveLoad, messageOf(error));
    }
  }

  onEnded(ending: Ending, detail: string): void {
    try {
      const objection = this.state === State.Closed ? null : this.blame(ending, detail);
      if (objection !== null) this.site.onConnectionFailure(this.peer, objection.cause, objection.detail);
      const why = ending === Ending.Silence ? 'it fell silent' : detail || 'closed';
      this.end(Code.NoError, ending === Ending.Bug ? 'internal_error' : 'client_aborted', why);
    } finally {
      this.site.onSessionClosed(this);
    }
  }

  onBug(error: unknown): void {
    this.site.onBug(error);
    this.end(Code.InternalError, 'internal_error', '');
  }

  /** A client that has just connected may take a GOAWAY for a failure, so its first request is waited for. */
  retire(): void {
    this.retired = true;
    if (this.hasServed) this.warn();
  }

  closeIfIdle(): void {
    if (this.streams.size === 0 && this.state !== State.Handshake) this.finish();
  }

  giveWay(): boolean {
    const { streams } = this;
    if (this.state === State.Handshake || this.state === State.Closed) return false;
    if (currentTick() - this.idleSince < GIVE_WAY_TICKS) return false;
    for (let i = 0; i < streams.size; i++) {
      const stream = streams.at(i);
      if (stream?.begun && !stream.events.trickles()) return false;
    }
    this.connection.goAway(true);
    this.end(Code.NoError, 'client_timeout', GAVE_WAY);
    return true;
  }

  /** A QUIC connection has no bytes of its own. */
  onConnect(): void {}
  onData(): void {}
  onSpliced(): void {}
  onEnd(): void {}
  onWritable(): void {}
  onClose(): void {}

  protected onDeadline(): void {
    if (this.state === State.Open) this.warn();
    else if (this.state === State.Warned) this.finish();
    else this.close(Code.NoError, '');
  }

  private objectionToAddress(): Objection | null {
    const { address } = this.peer;
    return this.gate.rules.proxies.has(address) ? NO_PROXY_HEADER : this.gate.screen(address);
  }

  private blame(ending: Ending, detail: string): Objection | null {
    if (ending === Ending.HandshakeTimeout) return { cause: 'client_timeout', detail: 'the handshake timed out' };
    if (ending === Ending.HandshakeFailed) return { cause: 'handshake_failed', detail };
    if (ending === Ending.Violation) return { cause: 'bad_request', detail };
    return ending === Ending.Bug ? { cause: 'internal_error', detail } : null;
  }

  private onIdle(): void {
    this.idleSince = currentTick();
    if (this.state === State.Open) this.setDeadline(this.site.config.timeouts.idle);
    else if (this.state === State.Finishing) this.setDeadline(FAREWELL_MS);
  }

  private warn(): void {
    if (this.state !== State.Open) return;
    this.state = State.Warned;
    this.connection.goAway(false);
    this.setDeadline(Math.max(LEAST_WARNING_MS, PROBES_IN_A_WARNING * (this.connection.path()?.probeTimeoutMs ?? 0)));
  }

  private finish(): void {
    if (this.state >= State.Finishing) return;
    this.state = State.Finishing;
    this.connection.goAway(true);
    this.setDeadline(this.streams.size === 0 ? FAREWELL_MS : 0);
  }

  private turnsAway(objection: Objection | null): boolean {
    if (objection === null) return false;
    // Not H3_REQUEST_REJECTED: a client that has moved may have requests at a server, and would repeat them (RFC 9114 §4.1.1).
    this.fail(
      objection.cause === 'denied' ? Code.RequestCancelled : Code.ExcessiveLoad,
      objection.cause,
      objection.detail,
    );
    return true;
  }

  private fail(code: Code, cause: Cause, detail: string): void {
    this.site.onConnectionFailure(this.peer, cause, detail);
    this.end(code, 'client_aborted', detail);
  }

  private close(code: Code, reason: string): void {
    this.state = State.Closed;
    this.connection.closeWith(code, reason);
    this.dropDeadline();
    this.ration?.end();
  }

  /** Closes the connection. The streams that are left end with `cause`. */
  private end(code: Code, cause: Cause, detail: string): void {
    this.close(code, '');
    this.streams.each((stream) => stream.abort(Code.RequestCancelled, cause, detail));
  }
}
