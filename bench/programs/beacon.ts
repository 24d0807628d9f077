/** Sends COUNT datagrams over SECONDS, each with the time of the machine's monotonic clock. */
import { createSocket } from 'node:dgram';
import { setTimeout } from 'node:timers/promises';

const [host, port, count, seconds] = process.argv.slice(2);
const socket = createSocket('udp4');
const start = performance.now();
for (let sent = 0; sent < Number(count); sent++) {
  const wait = start + (1000 * Number(seconds) * sent) / Number(count) - performance.now();
  if (wait > 0) await setTimeout(wait);
  await new Promise((done) => socket.send(String(process.hrtime.bigint()), Number(port), host, done));
}
socket.close();
