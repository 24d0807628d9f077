import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { describe, expect, it, onTestFinished } from 'vitest';
import { diagnosisOf, firstFinding, keepAsking, repeat } from '../support/asking.ts';
import { startBackend } from '../support/backends.ts';
import { startInstance } from '../support/instance.ts';
import { transports } from '../support/proxy.ts';
import { connectRaw } from '../support/raw.ts';
import { available, findTool, hasTool } from '../support/tools.ts';
import { until } from '../support/wait.ts';

const hasNamespaces = () => available(spawnSync('unshare', ['-rn', 'true']).status === 0, 'network namespaces');

function background(command, ...args) {
  const child = spawn(command, args);
  onTestFinished(() => void child.kill('SIGKILL'));
  return child;
}

/** Ballast, its servers and its clients in a new network namespace, and a way to drop packets there alone. */
async function privateNetwork() {
  const peers = fileURLToPath(new URL('private-network.mjs', import.meta.url));
  const script = `${findTool('ip')} link set lo up && exec "$0" "$1"`;
  const holder = background('unshare', '-rn', 'sh', '-c', script, process.execPath, peers);
  await once(holder.stdout, 'data');
  const wrapper = ['nsenter', '-t', String(holder.pid), '-U', '-n', '--preserve-credentials'];
  const servers = ['a', 'b', 'c'].map((name, i) => ({ name, address: `127.0.0.1:${9001 + i}` }));
  const config = { listeners: { web: { bind: '127.0.0.1:8080' } }, pools: { app: { servers } } };
  const instance = await startInstance(config, { wrapper, transport: 'native' });
  const drop = (match) => {
    const rule = `${match} numgen random mod 100 < 15 drop`;
    const input = `table ip loss { chain input { type filter hook input priority 0; ${rule}; }; }`;
    execFileSync(wrapper[0], [...wrapper.slice(1), findTool('nft'), input]);
  };
  return { instance, drop };
}

describe.runIf(transports.includes('native') && hasTool('nft', 'ip', 'nsenter') && hasNamespaces())(
  'packet loss',
  () => {
    it.each([
      ['a server', 'tcp dport 9002', { pool: 'app', server: 'b', listener: null }],
      ['clients', 'tcp sport 8080', { pool: null, server: null, listener: 'web' }],
    ])('towards %s is laid on the network', async (_, match, where) => {
      const { instance, drop } = await privateNetwork();
      await until(async () => (await diagnosisOf(instance)).requests > 300);
      expect((await diagnosisOf(instance)).findings).toEqual([]);
      drop(match);
      expect(await firstFinding(instance)).toMatchObject({ side: 'network', cause: 'packet_loss', ...where });
    });
  },
);

describe('ballast diagnose', () => {
  it.runIf(hasTool('wrk'))('owns up to saturated workers', async () => {
    // Ballast answers by itself, and compares many patterns first, so that it gives out before the load does.
    const misses = Array.from({ length: 300 }, (_, i) => ({
      match: { path_regex: `x+${i}$` },
      respond: { status: 204 },
    }));
    const pools = { app: { servers: [(await startBackend()).address] } };
    const instance = await startInstance({ pools, routes: [...misses, { respond: { status: 200 } }] });
    background('wrk', '-t1', '-c100', '-d25s', `${instance.url}/${'x'.repeat(50)}`);
    const first = await until(async () => (await diagnosisOf(instance)).findings[0], { timeout: 20_000 });
    expect(first).toMatchObject({ side: 'ballast', cause: 'saturated' });
  });

  it.each(transports)('blames clients that read slowly, on %s', async (transport) => {
    const body = Buffer.alloc(24 << 20);
    const { address } = await startBackend((_, response) => response.end(body));
    const instance = await startInstance({ pools: { app: { servers: [address] } } }, { transport });
    const download = async () => {
      const { socket } = await connectRaw(instance.port);
      socket.removeAllListeners('data').pause().write('GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n');
      setTimeout(() => socket.resume(), 2500);
      await once(socket, 'close');
    };
    repeat(download, { clients: 4 });
    expect(await firstFinding(instance)).toMatchObject({ side: 'client', cause: 'slow_clients' });
  });

  it('finds nothing wrong with healthy traffic while other programs keep every core busy', async () => {
    const servers = [await startBackend(), await startBackend()].map(({ address }) => address);
    const instance = await startInstance({ pools: { app: { servers } } });
    const spin = 'for (const end = Date.now() + 15000; Date.now() < end; );';
    for (let i = 0; i < Math.min(8, availableParallelism()); i++) background(process.execPath, '-e', spin);
    keepAsking(instance.port);
    for (let seconds = 0; seconds < 7; ) {
      const diagnosis = await diagnosisOf(instance);
      expect(diagnosis.findings).toEqual([]);
      seconds = diagnosis.seconds;
    }
  });
});
