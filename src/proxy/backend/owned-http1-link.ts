import type { Peer } from '../../net/message/peer.ts';
import type { ServerEvents, ServerStream } from '../../net/message/stream.ts';
import { Http1Stream, type StreamHome } from './http1-stream.ts';
import { type Dialer, Intent, type Link } from './link.ts';

/** An HTTP/1 client needs one connection; an HTTP/2 client one for each of its streams. */
const IDLE_LIMIT = 8;

const enum Standing {
  Anonymous,
  /** It is between two legs of a login, which any other request would break off. */
  Challenged,
  Admitted,
}

const FOR_LOGIN = [Standing.Challenged, Standing.Anonymous, Standing.Admitted];
const FOR_OTHERS = [Standing.Admitted, Standing.Anonymous];

/** One client's HTTP/1 connections to one server. Each is kept for as long as both of them keep it. */
export class OwnedHttp1Link implements Link, StreamHome {
  reusable = true;
  private readonly idle: Http1Stream[] = [];
  private readonly standings = new WeakMap<Http1Stream, Standing>();
  private readonly loggingIn = new WeakSet<Http1Stream>();

  constructor(readonly dialer: Dialer) {}

  open(events: ServerEvents, peer: Peer, fresh: boolean, intent = Intent.Once): ServerStream {
    let stream = fresh ? undefined : this.takeIdle(intent);
    if (stream === undefined) stream = new Http1Stream(this, events, peer);
    else stream.reuse(events);
    if (intent === Intent.Login) this.loggingIn.add(stream);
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
    if (!this.reusable) return false;
    const refused = stream.status === 401 || stream.status === 407;
    if (this.loggingIn.delete(stream)) this.standings.set(stream, refused ? Standing.Challenged : Standing.Admitted);
    if (this.idle.length === IDLE_LIMIT) (this.newest(Standing.Anonymous) ?? this.idle[0]).close('finish');
    this.idle.push(stream);
    return true;
  }

  keepMs(): number {
    return 0;
  }

  forget(stream: Http1Stream): void {
    const index = this.idle.indexOf(stream);
    if (index >= 0) this.idle.splice(index, 1);
  }

  /** Near the server's timeout, a 401 on a new connection is better than a request that is lost to the close. */
  private takeIdle(intent: Intent): Http1Stream | undefined {
    for (const standing of intent === Intent.Login ? FOR_LOGIN : FOR_OTHERS) {
      const stream = this.newest(standing);
      if (stream === undefined) continue;
      const needed = intent === Intent.Repeatable || standing === Standing.Challenged;
      if (!needed && !this.dialer.idleTimeout.trusts(stream.idleMs + stream.stalledMs, true)) continue;
      this.forget(stream);
      return stream;
    }
    return undefined;
  }

  private newest(standing: Standing): Http1Stream | undefined {
    return this.idle.findLast((stream) => (this.standings.get(stream) ?? Standing.Anonymous) === standing);
  }
}
