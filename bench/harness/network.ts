/**
 * A client's network namespace, joined to the harness's own by a link that may delay and lose the client's packets.
 * Only for isolated rows. Neither namespace has a name, so the kernel removes all of it with the last process.
 */
import { existsSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Child, capture } from './children.ts';
import { program } from './programs.ts';
import { until } from './time.ts';

export const BALANCER_HOST = '10.77.0.1';
const CLIENT_HOST = '10.77.0.2';
const ENDS = {
  near: { host: BALANCER_HOST, mac: '02:00:00:00:00:01' },
  far: { host: CLIENT_HOST, mac: '02:00:00:00:00:02' },
};
const FOREVER = { deadline: 7 * 86_400 };

/** Percent, and milliseconds. The jitter is the standard deviation of a normal distribution. */
export interface Impairment {
  loss: number;
  delay: number;
  jitter: number;
}

export interface Link {
  /** Runs a command in the client's namespace. */
  via: string[];
  means: string;
}

function run(line: string, via: string[] = []): Promise<string> {
  const [name, ...args] = line.split(' ');
  return capture([...via, program(name), ...args]);
}

function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(
    () => true,
    () => false,
  );
}

async function withNetem(client: Child, via: string[], { loss, delay, jitter }: Impairment): Promise<boolean> {
  await run(`ip link add near type veth peer name far netns ${client.pid}`);
  const spread = jitter > 0 ? ` ${jitter}ms distribution normal` : '';
  const netem = `tc qdisc add dev far root netem limit 100000 delay ${delay}ms${spread} loss ${loss}%`;
  if (await succeeds(run(netem, via))) return true;
  await run('ip link delete near');
  return false;
}

async function withWirefilter(client: Child, folder: string, { loss, delay, jitter }: Impairment): Promise<void> {
  for (const end of Object.keys(ENDS)) await run(`ip tuntap add dev ${end} mode tap`);
  const hub = join(folder, 'hub');
  new Child(['vde_switch', '--hub', '--tap', 'near', '--sock', hub], FOREVER);
  await until('vde_switch', () => existsSync(join(hub, 'ctl')));
  // wirefilter takes three standard deviations. -N lets packets overtake each other, as netem does.
  const delays = delay > 0 ? ['-N', '-d', `RL${delay}+${3 * jitter}N`] : [];
  const wire = new Child(['wirefilter', '-v', `${hub}:tap://far`, ...delays], FOREVER);
  await run('ip link set dev far up');
  await until('wirefilter', async () => {
    if (!wire.isRunning) throw new Error(`wirefilter did not start: ${wire.lastWords}`);
    return (await run('ip link show dev far')).includes('LOWER_UP');
  });
  await run(`ip link set dev far netns ${client.pid}`);
  if (loss === 0) return;
  const rule = `iifname near numgen random mod 10000 < ${Math.round(loss * 100)} drop`;
  await capture(['nft', `table ip bench { chain lose { type filter hook input priority 0; ${rule}; }; }`]);
}

export async function buildLink(folder: string, impairment: Impairment): Promise<Link> {
  const client = new Child(['unshare', '--net', 'sleep', 'infinity'], FOREVER);
  const namespace = `/proc/${client.pid}/ns/net`;
  await until("the client's namespace", () => readlinkSync(namespace) !== readlinkSync('/proc/self/ns/net'));
  const via = [program('nsenter'), `--net=${namespace}`];
  const hasNetem = await withNetem(client, via, impairment);
  if (!hasNetem) await withWirefilter(client, folder, impairment);
  for (const [name, own, other, where] of [
    ['near', ENDS.near, ENDS.far, []],
    ['far', ENDS.far, ENDS.near, via],
  ] as const) {
    await run(`ip link set dev ${name} address ${own.mac} txqueuelen 10000 up`, [...where]);
    await run(`ip address add ${own.host}/24 dev ${name}`, [...where]);
    // A lost ARP request would stall every connection at once.
    await run(`ip neighbour add ${other.host} lladdr ${other.mac} dev ${name} nud permanent`, [...where]);
  }
  return { via, means: hasNetem ? 'netem' : 'wirefilter and nftables, as this kernel lacks netem' };
}
