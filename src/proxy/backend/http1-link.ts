import type { Peer } from '../../net/message/peer.ts';
import type { ServerEvents, ServerStream } from '../../net/message/stream.ts';
import { Http1Stream, type StreamHome } from './http1-stream.ts';
import { type Dialer, Intent, type Link } from './link.ts';

/** For each server on each thread. A connection beyond it is closed after its request. */
const IDLE_LIMIT = 8192;

/** The HTTP/1 connections to one server. The one used last is used next, so that the surplus times out. */
export class Http1Link implements Link, StreamHome {
  reusable: boolean;
  private readonly idle: Http1Stream[] = [];

  constructor(readonly dialer: Dialer) {
    this.reusable = dialer.pool.keep_alive && dialer.pool.proxy_protocol === null;
  }

  open(events: ServerEvents, peer: Peer, fresh: boolean, intent = Intent.Once): ServerStream {
    const stream = fresh ? undefined : this.takeIdle(intent === Intent.Repeatable);
    if (stream === undefined) return new Http1Stream(this, events, peer);
    stream.reuse(events);
    return stream;
  }

  closeIdle(): void {
    for (const stream of this.idle.splice(0)) stream.close('finish');
  }

  retire(): void {
    this.reusable = false;
    this.closeIdle();
  }

  keep(stream: Http1Stream): boolean {
    if (!this.reusable || this.idle.length >= IDLE_LIMIT) return false;
    this.idle.push(stream);
    return true;
  }

  keepMs(): number {
    return this.dialer.idleTimeout.keepMs(this.dialer.pool.timeouts.idle);
  }

  forget(stream: Http1Stream): void {
    const index = this.idle.indexOf(stream);
    if (index >= 0) this.idle.splice(index, 1);
  }

  /** Connections that are passed over stay, and show how long the server keeps them. */
  private takeIdle(repeatable: boolean): Http1Stream | undefined {
    const { idle } = this;
    if (idle.length === 0) return undefined;
    const { idleTimeout } = this.dialer;
    const newest = idle[idle.length - 1];
    const { idleMs } = newest;
    if (!idleTimeout.trusts(idleMs, repeatable)) {
      idleTimeout.noteOpen(idle[0].idleMs);
      if (!idleTimeout.trusts(idleMs, repeatable)) return undefined;
    }
    return repeatable || idleTimeout.trustsAfterStall(idleMs, newest.stalledMs) ? idle.pop() : undefined;
  }
}
