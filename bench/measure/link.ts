/** The loss and delay that a link really has, measured by datagrams that travel beside the load. */
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { capture } from '../harness/children.ts';
import { BALANCER_HOST, type Impairment, type Link } from '../harness/network.ts';
import { ownProgram } from '../harness/programs.ts';
import { sum } from '../harness/statistics.ts';
import { sleep } from '../harness/time.ts';

const DATAGRAMS = 1000;

export async function measureLink(link: Link, asked: Impairment, seconds: number): Promise<Impairment> {
  const delays: number[] = [];
  const socket = createSocket({ type: 'udp4', recvBufferSize: 1 << 20 });
  socket.on('message', (sentAt) => delays.push(Number(process.hrtime.bigint() - BigInt(String(sentAt))) / 1e6));
  await once(socket.bind(0, BALANCER_HOST), 'listening');
  try {
    const plan = [BALANCER_HOST, socket.address().port, DATAGRAMS, seconds].map(String);
    await capture([...link.via, process.execPath, ownProgram('beacon'), ...plan], { deadline: seconds + 60 });
    await sleep(0.1 + (asked.delay + 5 * asked.jitter) / 1000);
  } finally {
    socket.close();
  }
  if (delays.length === 0) throw new Error('no datagram crossed the link');
  const delay = sum(delays) / delays.length;
  const jitter = Math.sqrt(sum(delays.map((one) => (one - delay) ** 2)) / delays.length);
  const got = { loss: 100 * (1 - delays.length / DATAGRAMS), delay, jitter };
  if (got.loss < 0.3 * asked.loss || delay < 0.9 * asked.delay || jitter < 0.7 * asked.jitter) {
    throw new Error(`the link was better than asked: ${JSON.stringify(got)}`);
  }
  return got;
}
