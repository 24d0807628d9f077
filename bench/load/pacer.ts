/**
 * Requests at a fixed arrival rate. A request never waits for an earlier one: if no connection is free it opens
 * another, so a stall shows in the latency of every request that met it.
 */
import type { Endpoint } from '../harness/setup.ts';
import { range } from '../harness/statistics.ts';
import { now, until } from '../harness/time.ts';
import { Connection, Dialer, type Response, requestText } from './client.ts';

const MAX_IN_FLIGHT = 4000;
const TIMEOUT_SECONDS = 20;
/** After a stall of its own, the pacer makes up for no more than this, or its burst would be blamed on the contender. */
const CATCH_UP_SECONDS = 0.005;

export interface Pace {
  rate: number;
  /** Opened beforehand, and used in turn. */
  connections: number;
  perConnection?: number;
  resume?: boolean;
  request(id: number): string;
  /** Times are in seconds, by `now`. */
  onResponse(id: number, response: Response, sentAt: number, endedAt: number): void;
}

export class Pacer {
  sent = 0;
  private readonly dialer: Dialer;
  private readonly idle: Connection[] = [];
  /** When each was given its request. */
  private readonly busy = new Map<Connection, number>();
  private timer: NodeJS.Timeout | undefined;
  private nextAt = 0;

  constructor(
    endpoint: Endpoint,
    private readonly pace: Pace,
  ) {
    this.dialer = new Dialer(endpoint, pace.resume ?? true);
  }

  /** Opens the connections with a request for `path` each, which is not reported. */
  async start(path: string): Promise<void> {
    const open = () => new Promise((done) => this.send(new Connection(this.dialer), requestText('GET', path), done));
    const opened = Promise.all(range(this.pace.connections).map(open));
    await this.settle();
    await opened;
    this.nextAt = now();
    this.timer = setInterval(() => this.tick(), 1);
  }

  /** Sends no more, and waits for what is in flight. */
  async stop(): Promise<void> {
    clearInterval(this.timer);
    await this.settle();
    for (const connection of this.idle) connection.close();
  }

  private settle(): Promise<void> {
    const isSettled = () => {
      this.expire(now());
      return this.busy.size === 0;
    };
    return until('the last responses', isSettled, 2 * TIMEOUT_SECONDS);
  }

  private tick(): void {
    const { pace } = this;
    const time = now();
    this.expire(time);
    this.nextAt = Math.max(this.nextAt, time - CATCH_UP_SECONDS);
    for (; this.nextAt <= time && this.busy.size < MAX_IN_FLIGHT; this.nextAt += 1 / pace.rate) {
      const id = this.sent++;
      const request = pace.request(id);
      const sentAt = now();
      this.send(this.freeConnection(), request, (response) => pace.onResponse(id, response, sentAt, now()));
    }
  }

  private freeConnection(): Connection {
    for (let connection = this.idle.shift(); connection; connection = this.idle.shift()) {
      if (connection.isOpen) return connection;
    }
    return new Connection(this.dialer);
  }

  private send(connection: Connection, request: string, done: (response: Response) => void): void {
    this.busy.set(connection, now());
    connection.send(request, (response) => {
      done(response);
      this.busy.delete(connection);
      if (connection.requests === this.pace.perConnection) connection.close();
      else if (connection.isOpen) this.idle.push(connection);
    });
  }

  private expire(time: number): void {
    // A Map keeps its order, so the oldest come first.
    for (const [connection, since] of this.busy) {
      if (time - since < TIMEOUT_SECONDS) return;
      connection.close('timeout');
    }
  }
}
