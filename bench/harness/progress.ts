import { type Results, roundsLeft } from './results.ts';
import { sum } from './statistics.ts';
import { now } from './time.ts';

/** About what a sample and a start take beside the measured seconds. The estimate corrects itself as the run goes. */
const SAMPLE_OVERHEAD = 0.6;
const START_OVERHEAD = 2;
/** Without a terminal, a line comes no more often than this. */
const LOG_INTERVAL = 10;

const roundsInAll: typeof roundsLeft = (row, cell) => (cell.absent ? 0 : row.rounds);

export class Progress {
  private readonly startedAt = now();
  private readonly workAtStart: number;
  private loggedAt = Number.NEGATIVE_INFINITY;

  constructor(private readonly results: Results) {
    this.workAtStart = this.work(roundsLeft);
  }

  show(step: string): void {
    const left = this.work(roundsLeft);
    const done = this.workAtStart - left;
    const pace = (now() - this.startedAt + 20) / (done + 20);
    const line = `${Math.floor(100 * (1 - left / this.work(roundsInAll)))}%, about ${duration(left * pace)} left · ${step}`;
    if (process.stderr.isTTY) {
      process.stderr.write(`\r\x1b[K${line.slice(0, process.stderr.columns - 1)}`);
    } else if (now() - this.loggedAt >= LOG_INTERVAL) {
      this.loggedAt = now();
      process.stderr.write(`${line}\n`);
    }
  }

  clear(): void {
    if (process.stderr.isTTY) process.stderr.write('\r\x1b[K');
  }

  private work(roundsOf: typeof roundsLeft): number {
    const cells = this.results.rows.flatMap((row) => Object.values(row.cells).map((cell) => ({ row, cell })));
    return sum(
      cells.map(({ row, cell }) => roundsOf(row, cell) * (row.seconds + SAMPLE_OVERHEAD + START_OVERHEAD / row.rounds)),
    );
  }
}

function duration(seconds: number): string {
  return seconds < 100 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;
}
