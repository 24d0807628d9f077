/** Memory for connections that are idle, and for those whose reader is slower than their server. */
import { heapBytes } from '../harness/meter.ts';
import type { Sample } from '../harness/results.ts';
import { GB, KB, MB } from '../harness/setup.ts';
import type { Stage } from '../harness/stage.ts';
import { range, slope } from '../harness/statistics.ts';
import { now, sleep, until } from '../harness/time.ts';
import { Connection, Dialer, type Response, requestText } from '../load/client.ts';
import { costOf, startMeter } from './usage.ts';

const STEPS = 12;
/** Few at a time, so that what is measured is idle connections, and not the buffers of a burst. */
const OPENERS = 16;

export async function ask(connection: Connection, request: string): Promise<void> {
  const timer = setTimeout(() => connection.close('timeout'), 30_000);
  const { status, error } = await new Promise<Response>((done) => connection.send(request, done));
  clearTimeout(timer);
  if (status !== 200) throw new Error(`a connection's request failed: ${error || status}`);
}

/**
 * Opens connections in steps, each with one request, and holds them. The figure is the median slope of memory over
 * their number: a garbage collector moves the total by megabytes at a stroke, which before-and-after would count.
 */
export async function holdConnections(
  stage: Stage,
  count: number,
  topRate = Number.POSITIVE_INFINITY,
): Promise<Sample> {
  const { pids } = stage;
  const dialer = new Dialer(stage.endpoint);
  const request = requestText('GET', stage.path(64));
  const held: Connection[] = [];
  const points: [number, number][] = [[0, heapBytes(pids)]];
  const [start, stop] = [now(), startMeter(stage)];
  const openUpTo = async (total: number) => {
    while (held.length < total) await ask(held[held.push(new Connection(dialer)) - 1], request);
  };
  try {
    for (const step of range(STEPS)) {
      await Promise.all(range(OPENERS).map(() => openUpTo(Math.round((count * (step + 1)) / STEPS))));
      points.push([held.length, heapBytes(pids)]);
      await sleep(start + held.length / topRate - now());
    }
    const usage = stop();
    const lost = held.filter(({ isOpen }) => !isOpen).length;
    if (lost > 0) throw new Error(`${lost} of ${count} idle connections were closed`);
    await ask(held[0], request);
    const growth = points[STEPS][1] - points[0][1];
    const memory = pids.length > 0 && { perConnection: slope(points) / KB, growthPerConnection: growth / count / KB };
    return { figures: { connections: count, rate: count / usage.seconds, ...costOf(usage, count), ...memory } };
  } finally {
    for (const connection of held) connection.close();
  }
}

function openReader(stage: Stage, dialer: Dialer, bytesPerSecond: number) {
  const start = now();
  const reader = {
    received: 0,
    problem: '',
    isAhead: () => reader.received > (now() - start) * bytesPerSecond,
    socket: dialer.dial((bytes): boolean => {
      const statusLine = reader.received === 0 ? bytes.toString('latin1', 0, 12) : 'HTTP/1.1 200';
      if (statusLine !== 'HTTP/1.1 200') reader.problem = statusLine;
      reader.received += bytes.length;
      return !reader.isAhead();
    }),
  };
  reader.socket.on('error', (error) => (reader.problem = error.message)).on('end', () => (reader.problem = 'closed'));
  reader.socket.write(requestText('GET', stage.path(GB)));
  return reader;
}

/**
 * How many MB `count` clients add, who each read a body of 1 GB at `bytesPerSecond`. It is the greatest rise over any
 * earlier reading, since a contender may meanwhile give back what its start or its warm-up took.
 */
export async function slowReaders(stage: Stage, count: number, bytesPerSecond: number, seconds: number) {
  const { pids } = stage;
  let lowest = heapBytes(pids);
  let rise = 0;
  const readMemory = () => {
    const bytes = heapBytes(pids);
    lowest = Math.min(lowest, bytes);
    rise = Math.max(rise, bytes - lowest);
  };
  const dialer = new Dialer(stage.endpoint);
  const readers: ReturnType<typeof openReader>[] = [];
  try {
    while (readers.length < count) {
      const batch = range(Math.min(2 * OPENERS, count - readers.length));
      readers.push(...batch.map(() => openReader(stage, dialer, bytesPerSecond)));
      await until('every body to begin', () => readers.every(({ received, problem }) => received > 0 || problem));
      readMemory();
    }
    for (const end = now() + seconds; now() < end; await sleep(0.05)) {
      for (const reader of readers) if (!reader.isAhead()) reader.socket.resume();
      readMemory();
    }
  } finally {
    for (const { socket } of readers) socket.destroy();
  }
  const problem = readers.find((reader) => reader.problem)?.problem;
  if (problem) throw new Error(`a slow reader's response failed: ${problem}`);
  return rise / MB;
}
