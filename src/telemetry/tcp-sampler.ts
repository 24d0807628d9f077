import type { Connection, TcpInfo } from '../base/connection.ts';
import { layouts } from './rows.ts';

const TCP = layouts.server.at;
/** A sample is a system call. With ten rounds a second, these keep it under 0.2% of a core. */
const SAMPLES_A_ROUND = 40;
const SAMPLES_A_METER = 5;

/** How much of the present round one meter has used. */
export class TcpQuota {
  round = -1;
  used = 0;
}

/** Reads `TCP_INFO` from a few connections, and adds what is new since each one's last sample to a row. */
export class TcpSampler {
  private round = 0;
  private left = SAMPLES_A_ROUND;
  private readonly previous = new WeakMap<Connection, TcpInfo>();

  nextRound(): void {
    this.round++;
    this.left = SAMPLES_A_ROUND;
  }

  offer(connection: Connection, quota: TcpQuota, row: Float64Array): void {
    if (quota.round !== this.round) {
      quota.round = this.round;
      quota.used = 0;
    }
    if (quota.used < SAMPLES_A_METER && this.left > 0) this.sample(connection, quota, row);
  }

  private sample(connection: Connection, quota: TcpQuota, row: Float64Array): void {
    quota.used++;
    this.left--;
    const info = connection.tcpInfo();
    if (info === null) return;
    const before = this.previous.get(connection);
    this.previous.set(connection, info);
    row[TCP.tcpSamples]++;
    row[TCP.rtt] += info.rttMs;
    row[TCP.segments] += Math.max(0, info.segmentsSent - (before?.segmentsSent ?? 0));
    row[TCP.retransmits] += Math.max(0, info.retransmits - (before?.retransmits ?? 0));
  }
}
