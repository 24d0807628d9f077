import { performance } from 'node:perf_hooks';
import { type Cause, causes } from '../net/message/causes.ts';
import { HOST } from '../net/message/fields.ts';
import { GRPC_NAMES, GrpcCode, isServersFault } from '../net/message/grpc.ts';
import type { Head } from '../net/message/head.ts';
import { isIdempotent } from '../net/message/rules.ts';
import { Attempt } from '../net/message/story.ts';
import type { ServerEvents, ServerStream, Telling } from '../net/message/stream.ts';
import { Claim, type Server } from './balancing/balancer.ts';
import { invitesClose, outlivedDeadline } from './blame.ts';
import type { Call } from './call.ts';
import { isGrpc } from './content.ts';
import { Replay } from './replay.ts';
import { mayRetry, Retry, type Retryable } from './retry.ts';
import type { Destination } from './scope.ts';
import type { Target, Visitor } from './target.ts';

export interface DispatchOwner extends ServerEvents {
  /** No stream is ready: the request is in a queue, or its connection is being made. */
  onDispatchWaiting(connecting: boolean): void;
  /** The request will reach no server. */
  fail(cause: Cause, detail: string, telling?: Telling): void;
}

const NO_ATTEMPT = new Attempt();

/** Gets one request to a server, as many times as the retry policy allows. It is reused with its exchange. */
export class Dispatch implements Retryable, Visitor {
  readonly claim: Claim = new Claim(this);
  readonly replay = new Replay();
  destination: Destination | null = null;
  target: Target | null = null;
  stream: ServerStream | null = null;
  attempt = NO_ATTEMPT;
  idempotent = false;
  attempts = 0;
  resends = 0;
  seat = 0;
  private head!: Head;
  private queuedAt = 0;
  /** A gRPC call, whose head does not yet say how it went. */
  private grpc = false;
  private onAttemptEnd: ((attempt: Attempt) => void) | null = null;

  constructor(
    private readonly owner: DispatchOwner,
    private readonly call: Call,
  ) {}

  get replayable(): boolean {
    return this.replay.whole;
  }

  prepare(destination: Destination, head: Head): void {
    const { call, claim } = this;
    const { pool } = destination;
    this.head = head;
    this.destination = destination;
    this.idempotent = isIdempotent(head.method);
    this.grpc = pool.protocol === 'http2' && isGrpc(head);
    this.attempts = 0;
    this.resends = 0;
    claim.reset();
    claim.hash = call.hash;
    claim.stickyToken = call.stickyToken;
    claim.pinned = call.peer.logins?.get(pool.name)?.server ?? '';
    // HTTP/1 cannot prove that the server did not act on a request which its stream has taken.
    const mayRepeat = this.idempotent || pool.protocol !== 'http1';
    this.replay.begin(
      mayRepeat && head.contentLength <= pool.retry.replay_size ? pool.retry.replay_size : 0,
      call.keptBody,
    );
  }

  /** Puts a stage's stream in place of a pool. It gets the one attempt. */
  through(stream: ServerStream): void {
    this.stream = stream;
    this.attempt = NO_ATTEMPT;
    this.grpc = false;
    this.replay.begin(0);
    this.owner.onServerReady();
  }

  /** Asks the pool for a server. The owner hears `onServerReady` or `fail`, perhaps before this returns. */
  acquire(now: number): void {
    const outcome = this.destination?.upstream.balancer.acquire(this.claim) ?? null;
    if (outcome === null) {
      this.queuedAt = now;
      this.owner.onDispatchWaiting(false);
    } else if (typeof outcome === 'string') {
      this.refuse(outcome);
    } else {
      this.visit(outcome, now);
    }
  }

  onServer(server: Server): void {
    this.visit(server, this.leaveQueue());
  }

  onRefused(cause: Cause): void {
    this.leaveQueue();
    this.refuse(cause);
  }

  /** The server's final head has come. Returns true if the policy sends the request elsewhere for its status. */
  answered(status: number, now: number): boolean {
    const { attempt, destination, target } = this;
    if (destination === null || target === null) return false;
    attempt.status = status;
    attempt.answeredAt = now;
    if (!this.grpc) this.credit();
    if (destination.pool.retry.on.length > 0 && this.retry('server_error', '', false)) return true;
    this.call.answeredBy = target.server.stickyToken;
    this.replay.drop();
    return false;
  }

  /** The attempt has failed: another follows, or the owner's `fail`. */
  failed(cause: Cause, detail: string, unprocessed: boolean, telling?: Telling): void {
    if (this.destination === null) {
      this.owner.fail(cause, detail, telling);
      return;
    }
    if (!unprocessed && this.isLate(cause)) {
      this.owner.fail('deadline_exceeded', detail);
      return;
    }
    if (this.speaksAgainstServer(cause, unprocessed, telling)) this.charge(cause);
    if (unprocessed && !this.replay.whole) this.replay.adopt(this.stream?.takeUnsent?.() ?? null);
    if (this.retry(cause, detail, unprocessed)) return;
    if (cause === 'connect_refused' && this.claim.tried.every((server) => server.down)) {
      // It had only tried its luck with servers that are down.
      this.endAttempt(cause, detail, false, performance.now());
      this.findNoServer();
    } else {
      this.owner.fail(cause, detail, telling);
    }
  }

  onServerDown(cut: boolean): void {
    if (!this.retry('server_down', '', this.stream?.ready === false) && cut) this.owner.fail('server_down', '');
  }

  onDrainDeadline(): void {
    this.owner.fail('drain_timeout', '');
  }

  /** The request is over, however it ended. */
  end(cause: Cause | null, detail: string, now: number): void {
    if (this.queuedAt !== 0) {
      this.leaveQueue();
      this.destination?.upstream.balancer.cancel(this.claim);
    }
    if (this.grpc && this.stream !== null) this.judgeCall(cause, this.stream.grpcCode ?? GrpcCode.None);
    const blamed = cause !== null && (causes[cause].side === 'server' || causes[cause].side === 'network');
    if (blamed) this.endAttempt(cause, detail, false, now);
    else if (this.call.story.cause === 'grpc_error') this.endAttempt('grpc_error', this.call.story.detail, false, now);
    else this.endAttempt(null, '', false, now);
    this.leaveServer();
    this.replay.end();
    this.destination = null;
  }

  private credit(): void {
    const { attempt, destination, target } = this;
    if (target === null) return;
    const askedAt = attempt.sentAt > 0 && attempt.sentAt <= attempt.answeredAt ? attempt.sentAt : attempt.connectedAt;
    destination?.upstream.balancer.succeeded(target.server, attempt.answeredAt - askedAt);
  }

  private charge(cause: Cause): void {
    if (this.target !== null) this.destination?.upstream.balancer.failed(this.target.server, cause, this.claim);
  }

  private isLate(cause: Cause): boolean {
    return outlivedDeadline(this.head, cause, performance.now() - this.call.story.startedAt);
  }

  private speaksAgainstServer(cause: Cause, unprocessed: boolean, telling?: Telling): boolean {
    if (cause === 'stale_connection' || cause === 'server_down') return false;
    if (cause !== 'server_closed' || unprocessed) return true;
    if (this.grpc && telling !== undefined) return isServersFault(telling.grpcCode);
    return !invitesClose(this.head, !this.grpc && this.attempt.sentAt === 0);
  }

  /** Writes a call's status into its story, and lets the pool know what that says of the server. */
  private judgeCall(cause: Cause | null, code: GrpcCode): void {
    const { story } = this.call;
    if (code !== GrpcCode.None) story.grpcCode = code;
    if (cause !== null || !isServersFault(code)) {
      if (this.attempt.answeredAt > 0) this.credit();
      return;
    }
    story.cause = this.isLate('grpc_error') ? 'deadline_exceeded' : 'grpc_error';
    story.detail = GRPC_NAMES[code];
    this.charge(story.cause);
  }

  private retry(cause: Cause, detail: string, unprocessed: boolean): boolean {
    const { destination, target } = this;
    if (destination === null || target === null) return false;
    const { balancer } = destination.upstream;
    const verdict = mayRetry(this, destination.pool.retry, cause, this.attempt.status, unprocessed);
    if (verdict === Retry.No) return false;
    if (verdict !== Retry.Resend && !balancer.hasUntried(this.claim)) return false;
    if (verdict === Retry.Budgeted && !balancer.spendRetry(target.server)) return false;
    const now = performance.now();
    this.endAttempt(cause, detail, true, now);
    if (verdict === Retry.Resend) {
      this.resends++;
      if (!target.server.down && !target.server.draining) {
        this.open(target, true, now);
        return true;
      }
      this.attempts--;
    }
    this.leaveServer();
    this.acquire(now);
    return true;
  }

  private refuse(cause: Cause): void {
    // When the last other server went away between two attempts, what the first one met says more.
    const earlier = cause === 'no_server' && this.attempts > 0 && this.attempt.status === 0 ? this.attempt.cause : null;
    if (earlier !== null) this.owner.fail(earlier, this.attempt.detail);
    else if (cause === 'no_server') this.findNoServer();
    else this.owner.fail(cause, '');
  }

  private findNoServer(): void {
    const status = this.destination?.pool.empty_status ?? causes.no_server.status;
    this.owner.fail('no_server', '', { status, grpcCode: GrpcCode.Unavailable });
  }

  private leaveQueue(): number {
    const now = performance.now();
    this.call.story.queueMs += now - this.queuedAt;
    this.queuedAt = 0;
    return now;
  }

  private visit(server: Server, now: number): void {
    if (this.destination === null) return;
    const target = this.destination.upstream.target(server);
    this.target = target;
    this.attempts++;
    const { pool } = this.destination;
    if (!pool.pass_host) this.head.set(HOST, target.authority(pool));
    target.admit(this);
    this.open(target, false, now);
  }

  private open(target: Target, fresh: boolean, now: number): void {
    const { story, trace } = this.call;
    if (trace !== null && this.destination !== null) {
      this.onAttemptEnd = trace.attempt(this.head, this.destination.pool, target.server.member, story.attemptCount);
    }
    const stream = target.links.open(this.head, this.owner, this.call, fresh);
    this.stream = stream;
    this.attempt = story.nextAttempt();
    this.attempt.begin(target.name, stream.reused, now);
    this.attempt.address = target.server.address;
    if (stream.ready) {
      this.attempt.connectedAt = now;
      this.owner.onServerReady();
    } else {
      this.owner.onDispatchWaiting(true);
    }
  }

  private endAttempt(cause: Cause | null, detail: string, retried: boolean, now: number): void {
    const { attempt, stream } = this;
    if (stream === null) return;
    this.stream = null;
    this.replay.halt();
    attempt.cause = cause;
    attempt.detail = detail;
    attempt.endedAt = now;
    attempt.connection = stream.connection;
    this.target?.meter.attempt(attempt, retried);
    this.onAttemptEnd?.(attempt);
    this.onAttemptEnd = null;
    attempt.connection = null;
    stream.release();
  }

  private leaveServer(): void {
    const { target } = this;
    if (target === null) return;
    this.target = null;
    target.dismiss(this);
    this.destination?.upstream.balancer.release(this.claim, target.server);
  }
}
