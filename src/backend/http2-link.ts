import type { Peer } from '../message/peer.ts';
import type { ServerEvents, ServerStream } from '../message/stream.ts';
import { type ConnectionHome, Http2Connection } from './http2-connection.ts';
import { Http2ServerStream } from './http2-stream.ts';
import { authorityOf, type Dialer, type Link } from './link.ts';

/** The least that RFC 9113 §6.5.2 recommends. */
const ASSUMED_STREAM_LIMIT = 100;

/** The HTTP/2 connections to one server. The oldest with room is used, so that the surplus times out. */
export class Http2Link implements Link, ConnectionHome {
  readonly authority: string;
  streamLimit = ASSUMED_STREAM_LIMIT;
  private reusable: boolean;
  /** Those that take streams. With a PROXY header a connection speaks for one client; otherwise the key is null. */
  private readonly connections = new Map<Peer | null, Http2Connection[]>();

  constructor(readonly dialer: Dialer) {
    this.authority = authorityOf(dialer.member);
    this.reusable = dialer.pool.keep_alive;
  }

  open(events: ServerEvents, peer: Peer, fresh: boolean): ServerStream {
    const stream = Http2ServerStream.take(events);
    this.place(stream, peer, fresh);
    return stream;
  }

  closeIdle(): void {
    for (const connection of this.all()) {
      if (connection.load === 0) connection.retire();
    }
  }

  retire(): void {
    this.reusable = false;
    for (const connection of this.all()) connection.retire();
  }

  placeAnew(stream: Http2ServerStream, peer: Peer): void {
    this.place(stream, peer, true);
  }

  forget(connection: Http2Connection): void {
    const key = this.keyOf(connection.peer);
    const others = this.connections.get(key)?.filter((other) => other !== connection) ?? [];
    if (others.length > 0) this.connections.set(key, others);
    else this.connections.delete(key);
  }

  /** A connection that is still being made counts as fresh, so all the streams of one GOAWAY share their next. */
  private place(stream: Http2ServerStream, peer: Peer, fresh: boolean): void {
    const key = this.keyOf(peer);
    const known = this.connections.get(key) ?? [];
    for (let i = 0; i < known.length; i++) {
      if (!known[i].hasRoom || (fresh && known[i].established)) continue;
      known[i].book(stream);
      return;
    }
    const connection = new Http2Connection(this, peer);
    this.connections.set(key, [...known, connection]);
    connection.book(stream);
    if (!this.reusable) connection.retire();
  }

  private keyOf(peer: Peer): Peer | null {
    return this.dialer.pool.proxy_protocol === null ? null : peer;
  }

  private all(): Http2Connection[] {
    return [...this.connections.values()].flat();
  }
}
