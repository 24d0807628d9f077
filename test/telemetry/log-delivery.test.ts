import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, existsSync, openSync, renameSync, writeFileSync } from 'node:fs';
import { Agent } from 'node:http';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startBackend } from '../support/backends.ts';
import { tempFolder } from '../support/folder.ts';
import { BALLAST, startInstance } from '../support/instance.ts';
import { startProxy, transports } from '../support/proxy.ts';
import { send } from '../support/raw.ts';
import { hasTool } from '../support/tools.ts';
import { freePort, until } from '../support/wait.ts';

const LONG = `/${'x'.repeat(1500)}`;

async function ask(port, clients, each) {
  const client = async () => {
    const agent = new Agent({ keepAlive: true });
    for (let i = 0; i < each; i++) expect((await send(port, { path: LONG, agent })).status).toBe(200);
    agent.destroy();
  };
  await Promise.all(Array.from({ length: clients }, client));
}

/** A named pipe that has a reader, which never reads. */
function stalledPipe() {
  const path = join(tempFolder(), 'pipe');
  execFileSync('mkfifo', [path]);
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  onTestFinished(() => closeSync(reader));
  return path;
}

/** Ballast with a stdout of the test's choosing. */
async function spawnBallast(stdout, config = {}) {
  const [folder, port, backend] = [tempFolder(), await freePort(), await startBackend()];
  const file = join(folder, 'ballast.yaml');
  const listeners = { web: { bind: `127.0.0.1:${port}` } };
  const own = { state_dir: 'state', admin: { socket: 'admin.sock' }, workers: 2 };
  writeFileSync(file, JSON.stringify({ ...own, listeners, pools: { app: { servers: [backend.address] } }, ...config }));
  const child = spawn(process.execPath, [BALLAST, 'run', '-c', file], { stdio: ['ignore', stdout, 'inherit'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  await until(() => send(port));
  return { child, port };
}

describe('the logs', () => {
  it.each(['pipe', 'socket'])(
    'stall neither traffic nor a stop when stdout is a %s that nobody reads',
    async (kind) => {
      const stdout = kind === 'socket' ? 'pipe' : openSync(stalledPipe(), 'w');
      const { child, port } = await spawnBallast(stdout);
      if (kind === 'pipe') closeSync(stdout);
      await ask(port, 4, 100);
      child.kill('SIGTERM');
      expect(await once(child, 'exit')).toEqual([0, null]);
    },
  );

  it('lose no line and mix none, from two processes of two threads, through a slow reader and a stop', async () => {
    const { child, port } = await spawnBallast('pipe', { processes: 2 });
    await ask(port, 16, 40);
    let text = '';
    child.kill('SIGTERM');
    child.stdout.on('data', (piece) => (text += piece));
    await once(child, 'close');

    const lines = text
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(lines.filter(({ path }) => path === LONG)).toHaveLength(16 * 40);
    expect(lines.at(-1).msg).toBe('stopped');
  });

  it.runIf(existsSync('/dev/full'))('count each line that a full disk refuses', async () => {
    const pools = { app: { servers: [(await startBackend()).address] } };
    const proxy = await startProxy(transports[0], { pools, log: { access: '/dev/full', level: 'silent' } });
    proxy.processTelemetry.configure(proxy.plan.config);
    await ask(proxy.port, 2, 10);
    await expect.poll(() => proxy.processTelemetry.snapshot().rows.dropped['["access"]']).toEqual([20]);
  });

  it('hold a bounded backlog for a reader that has stalled, and count the rest', async () => {
    const pools = { app: { servers: [(await startBackend()).address] } };
    const proxy = await startProxy(transports[0], { pools, log: { access: stalledPipe() } });
    for (let i = 0; i < 60_000; i++) proxy.telemetry.listener('web').failed(null, 'overloaded', 'x'.repeat(200));
    const [dropped] = proxy.processTelemetry.snapshot().rows.dropped['["access"]'];
    expect(dropped).toBeGreaterThan(5000);
    expect(dropped).toBeLessThan(30_000);
    await ask(proxy.port, 1, 1);
  });

  it('move to a new file on USR1', async () => {
    const pools = { app: { servers: [(await startBackend()).address] } };
    const instance = await startInstance({ pools, log: { access: 'access.log' } });
    await send(instance.port, { path: '/before' });
    renameSync(join(instance.dir, 'access.log'), join(instance.dir, 'access.log.1'));
    instance.signal('SIGUSR1');
    await until(() => instance.read('access.log') === '');
    await send(instance.port, { path: '/after' });

    await until(() => instance.read('access.log').includes('/after'));
    expect(instance.read('access.log.1')).toMatch(/^[^\n]*"\/before"[^\n]*\n$/);
  });

  it.runIf(hasTool('script'))('are plain lines on a terminal, which a request cannot command', async () => {
    const [port, backend, folder] = [await freePort(), await startBackend(), tempFolder()];
    const command = `exec '${process.execPath}' '${BALLAST}' run --listen 127.0.0.1:${port} --to ${backend.address}`;
    const env = { ...process.env, NO_COLOR: '1', XDG_RUNTIME_DIR: folder, XDG_STATE_HOME: folder };
    const child = spawn('script', ['-qec', command, '/dev/null'], { env });
    const closed = once(child, 'close');
    onTestFinished(async () => {
      child.stdin.write('\x03');
      await closed;
    });
    let screen = '';
    child.stdout.setEncoding('utf8').on('data', (text) => (screen += text));
    await until(() => send(port, { path: '/\x9b2J' }));

    await until(() => screen.includes('GET'));
    expect(screen).toMatch(/^\d\d:\d\d:\d\d info +ready /m);
    expect(screen).toMatch(/^\d\d:\d\d:\d\d \d{3} +127\.0\.0\.1 GET \S+\/\\u009b2J /m);
  });
});
