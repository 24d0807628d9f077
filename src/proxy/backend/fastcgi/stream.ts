import { keepBytes } from '../../../base/bytes.ts';
import type { CloseMode, Connection, ConnectionHandler, SocketFailure } from '../../../base/connection.ts';
import { currentTick, Timed } from '../../../base/deadlines.ts';
import type { Spool, SpoolEvents } from '../../../base/spool.ts';
import type { FastcgiConfig } from '../../../config/model.ts';
import type { Circumstances, Params } from '../../../net/fastcgi/params.ts';
import { ResponseReader, type ResponseSink } from '../../../net/fastcgi/reader.ts';
import type { Script } from '../../../net/fastcgi/script.ts';
import { RequestWriter } from '../../../net/fastcgi/writer.ts';
import type { Cause } from '../../../net/message/causes.ts';
import { Field } from '../../../net/message/fields.ts';
import { Head } from '../../../net/message/head.ts';
import type { Peer } from '../../../net/message/peer.ts';
import { NO_SERVER_EVENTS, type ServerEvents, type ServerStream } from '../../../net/message/stream.ts';
import { IDLE_HANDLER } from '../../../net/transport/idle-handler.ts';
import { causeOfConnectFailure } from '../dialer.ts';
import { type Dialer, type Outbound, RESPONSE_LIMITS } from '../link.ts';
import type { Scripts } from './scripts.ts';
import { Upload } from './upload.ts';

export interface StreamHome {
  readonly dialer: Dialer;
  readonly config: FastcgiConfig;
  readonly scripts: Scripts;
  readonly params: Params;
  onAsked(stream: FastcgiStream): void;
  onHeard(stream: FastcgiStream): void;
  /** Both are false if it is to close instead. */
  linger(stream: FastcgiStream): boolean;
  keep(stream: FastcgiStream): boolean;
  forget(stream: FastcgiStream): void;
}

const enum State {
  /** Until there are a connection and a script. */
  Opening,
  /** The request is not yet whole. */
  Gathering,
  Redialling,
  Asked,
  Answering,
  /** The response is whole, but the server has not ended the request. */
  Answered,
  Finished,
  Idle,
  Closed,
}

/** How long a request's body may keep a child waiting. After that, it gets a new connection once it is whole. */
const GATHER_MS = 50;
const LONGEST_LINGER_MS = 60_000;
/** Of one request. */
const STDERR_LIMIT = 16 * 1024;
const TOO_LARGE = 'the body is over fastcgi.body_size';

/** A FastCGI connection to a server. It carries one request at a time, and so is its own stream. */
export class FastcgiStream extends Timed implements ServerStream, ConnectionHandler, ResponseSink, SpoolEvents {
  connection: Connection;
  ready = false;
  reused = false;
  readonly bornAt = currentTick();
  askedAt = 0;
  private readonly reader = new ResponseReader(this, RESPONSE_LIMITS);
  private state = State.Opening;
  private events = NO_SERVER_EVENTS;
  private head!: Head;
  /** Null once it is released. */
  private request: Outbound | null = null;
  private script: Script | null = null;
  private upload: Upload | null = null;
  private unsent: Spool | null = null;
  private connected = false;
  private keeps = false;
  private heard = false;
  private paused = false;
  /** Input that was read and not yet taken: one read at most, since the socket is paused while there is any. */
  private held: Buffer | null = null;
  private stderr = '';
  private stderrRoom = 0;

  constructor(
    private readonly home: StreamHome,
    peer: Peer,
  ) {
    super();
    this.connection = home.dialer.dial(this, peer, '');
  }

  /** `keeps`: the connection may serve another request afterwards. */
  begin(head: Head, request: Outbound, events: ServerEvents, keeps: boolean): this {
    this.reused = this.state === State.Idle;
    this.state = State.Opening;
    this.head = head;
    this.request = request;
    this.events = events;
    this.keeps = keeps;
    this.heard = false;
    this.stderrRoom = STDERR_LIMIT;
    this.setDeadline(0);
    const found = this.home.scripts.find(head.target());
    this.script = found instanceof Promise ? null : found;
    this.ready = this.connected && this.script !== null;
    if (this.script === null) this.later(found, (script) => this.onScript(script));
    return this;
  }

  sendHead(head: Head, end: boolean): void {
    this.state = State.Gathering;
    if (end) {
      this.ask();
    } else if (this.isTooLarge(head.contentLength)) {
      this.failSoon('too_large', TOO_LARGE);
    } else {
      this.keeps = false;
      this.upload = new Upload(this);
      this.setDeadline(GATHER_MS);
      if (head.find(Field.Expect) >= 0) this.later(null, () => this.inviteBody());
    }
  }

  sendData(bytes: Buffer, start: number, end: number): boolean {
    const { upload } = this;
    if (upload === null) return false;
    if (!this.isTooLarge(upload.spool.size + end - start)) return upload.spool.write(bytes, start, end);
    this.failSoon('too_large', TOO_LARGE);
    return false;
  }

  sendEnd(): void {
    if (this.state !== State.Gathering || this.request === null) return;
    if (this.connected) {
      this.ask();
      return;
    }
    this.state = State.Redialling;
    this.setDeadline(this.home.dialer.pool.timeouts.connect);
    this.connection = this.home.dialer.dial(this, this.request.peer, '');
  }

  setReading(reading: boolean): void {
    this.paused = !reading;
    const { held } = this;
    this.held = reading ? null : held;
    this.connection.setReading(reading);
    if (reading && held !== null) this.onData(held, 0, held.length);
  }

  spliceTarget(): null {
    return null;
  }

  spliceInto(): void {}

  takeUnsent(): Spool | null {
    const { unsent } = this;
    this.unsent = null;
    return unsent;
  }

  release(): void {
    this.takeUnsent()?.close();
    this.logStderr();
    this.events = NO_SERVER_EVENTS;
    this.request = null;
    if (this.state === State.Finished) {
      this.rest();
    } else if (this.state === State.Answered && this.home.linger(this)) {
      // A close would abort the script at its next output, and lose what it writes to stderr.
      this.setDeadline(LONGEST_LINGER_MS);
      if (this.paused) this.later(null, () => this.state === State.Answered && this.setReading(true));
    } else {
      this.close(this.state === State.Opening || this.state === State.Answered ? 'finish' : 'reset');
    }
  }

  close(how: CloseMode): void {
    if (this.state === State.Closed) return;
    this.state = State.Closed;
    this.home.forget(this);
    this.upload?.close();
    this.upload = null;
    this.held = null;
    this.dropDeadline();
    this.connection.close(how);
  }

  onConnect(): void {
    this.connected = true;
    if (this.state === State.Redialling) this.ask();
    else this.reportIfReady();
  }

  onSecure(): void {}

  onSpliced(): void {}

  onData(bytes: Buffer, start: number, end: number): void {
    if (this.state < State.Asked || this.state > State.Answered) {
      this.fail('bad_response', 'bytes that no request asked for');
      return;
    }
    if (!this.heard) this.home.onHeard(this);
    this.heard = true;
    let at = start;
    while (at < end && !this.paused && this.awaitsRecords) at = this.reader.read(bytes, at, end);
    if (at < end && this.awaitsRecords) {
      const rest = keepBytes(bytes, at, end);
      this.held = this.held === null ? rest : Buffer.concat([this.held, rest]);
    }
    this.logStderr();
  }

  onEnd(): void {
    this.lose('closed');
  }

  onWritable(): void {
    this.upload?.onWritable();
  }

  onClose(failure: SocketFailure | null): void {
    if (this.connected) this.lose(failure?.detail ?? 'closed');
    else this.fail(causeOfConnectFailure(failure), failure?.detail ?? '');
  }

  onBug(error: unknown): void {
    this.home.dialer.onBug(error);
    this.fail('internal_error', '');
  }

  onHead(head: Head, end: boolean): void {
    this.state = end ? State.Answered : State.Answering;
    this.events.onResponseHead(head, end);
  }

  onBody(bytes: Buffer, start: number, end: number): void {
    this.events.onResponseData(bytes, start, end);
  }

  onBodyWhole(): void {
    if (this.state !== State.Answering) return;
    this.state = State.Answered;
    this.events.onResponseEnd(null);
  }

  onStderr(bytes: Buffer, start: number, end: number): void {
    const count = Math.min(end - start, this.stderrRoom);
    this.stderrRoom -= count;
    this.stderr += bytes.toString('latin1', start, start + count);
  }

  onFinished(surplus: boolean): void {
    const answering = this.state === State.Answering;
    this.state = State.Finished;
    if (surplus) this.keeps = false;
    if (answering) this.events.onResponseEnd(null);
    else if (this.request === null) this.rest();
  }

  onFault(cause: Cause, detail: string, unprocessed: boolean): void {
    this.fail(cause, detail, unprocessed);
  }

  onSpoolWritable(): void {
    if (this.state === State.Gathering) this.events.onServerWritable();
  }

  onSpoolFailed(detail: string): void {
    this.fail('local_resources', detail);
  }

  protected onDeadline(): void {
    if (this.state === State.Gathering) this.hangUp();
    else if (this.state === State.Redialling) this.fail('connect_timeout', '');
    else this.close('finish');
  }

  private get awaitsRecords(): boolean {
    return this.state >= State.Asked && this.state <= State.Answered;
  }

  private onScript(script: Script | null): void {
    this.script = script;
    if (script === null) this.fail('no_route', 'the path names no script that may run');
    else this.reportIfReady();
  }

  private reportIfReady(): void {
    if (!this.connected || this.script === null) return;
    this.ready = true;
    this.events.onServerReady();
  }

  private isTooLarge(size: number): boolean {
    return this.home.config.body_size !== 0 && size > this.home.config.body_size;
  }

  /** FastCGI has no interim responses. */
  private inviteBody(): void {
    if (this.state !== State.Gathering) return;
    const head = Head.take();
    head.status = 100;
    this.events.onResponseHead(head, false);
    head.release();
  }

  private hangUp(): void {
    this.connected = false;
    this.reused = false;
    this.connection.handler = IDLE_HANDLER;
    this.connection.close('finish');
  }

  private ask(): void {
    const { connection, head, request, script, upload } = this;
    if (request === null || script === null) return;
    const writer = new RequestWriter(connection, this.keeps);
    this.home.params.put(writer, head, script, circumstancesOf(request, upload?.spool.size ?? head.contentLength));
    if (!writer.end(upload !== null)) {
      this.failSoon('too_large', 'a field is too long for FastCGI');
      return;
    }
    this.state = State.Asked;
    this.askedAt = currentTick();
    this.setDeadline(0);
    this.reader.begin(head.method);
    this.home.onAsked(this);
    upload?.sendTo(connection);
  }

  private rest(): void {
    if (!this.keeps || this.paused || !this.home.keep(this)) {
      this.close('finish');
      return;
    }
    this.state = State.Idle;
    this.setDeadline(this.home.dialer.pool.timeouts.idle);
  }

  private logStderr(): void {
    if (this.stderr === '') return;
    const text = Buffer.from(this.stderr, 'latin1').toString().trimEnd();
    this.stderr = '';
    if (text !== '') this.home.dialer.onStderr(text, this.script?.name ?? '', this.request?.idSpan().text() ?? '');
  }

  private lose(detail: string): void {
    if (this.state === State.Gathering) this.hangUp();
    else if (this.state === State.Answering) this.fail('body_cut', detail);
    else this.fail(this.reused && !this.heard ? 'stale_connection' : 'server_closed', detail);
  }

  private fail(cause: Cause, detail: string, unprocessed = this.state < State.Asked): void {
    if (this.state === State.Closed) return;
    const answered = this.state >= State.Answered;
    if (this.state === State.Redialling) {
      this.unsent = this.upload?.spool ?? null;
      this.upload = null;
    }
    this.close(this.state === State.Asked || this.state === State.Answering ? 'reset' : 'finish');
    if (!answered) this.events.onServerReset(cause, detail, unprocessed);
  }

  /** For a method of the stream, which may fire no event itself. */
  private failSoon(cause: Cause, detail: string): void {
    this.close('reset');
    queueMicrotask(() => this.events.onServerReset(cause, detail, false));
  }

  private later<T>(value: T | Promise<T>, work: (value: T) => unknown): void {
    Promise.resolve(value)
      .then((result) => this.state !== State.Closed && work(result))
      .catch((error) => this.onBug(error));
  }
}

function circumstancesOf(request: Outbound, bodySize: number): Circumstances {
  const { peer, clientAddress } = request;
  return {
    uri: request.resolvedTarget,
    secure: request.secure,
    clientAddress,
    clientPort: clientAddress === peer.address ? peer.port : 0,
    serverAddress: peer.dialled?.address ?? peer.connection.localAddress,
    bodySize,
  };
}
