import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { tempFolder } from '../../support/folder.ts';
import { BALLAST } from '../../support/instance.ts';
import { isRoot, output } from '../../support/programs.ts';
import { hasTool } from '../../support/tools.ts';
import { until } from '../../support/wait.ts';
import { createNetwork } from './hosts.ts';

const SHARED_ADDRESS = '192.0.2.10';
const ballast = [process.execPath, BALLAST];

/** Both nodes run the files of deploy/keepalived as they are. The first is active when this returns. */
async function startPair() {
  const [world, ...hosts] = await createNetwork(['192.0.2.100/24', '192.0.2.1/24', '192.0.2.2/24']);
  const dir = tempFolder();
  for (const file of ['keepalived.conf', 'ballast.yaml'])
    copyFileSync(join('deploy/keepalived', file), join(dir, file));
  await Promise.all([
    world.serve(9001, 9002),
    output([...ballast, 'certs', 'generate', 'site', '--dir', dir]),
    output([...ballast, 'certs', 'ticket-keys', join(dir, 'ticket.keys')]),
  ]);
  const start = async (host) => {
    const own = tempFolder();
    const env = {
      ...process.env,
      BALLAST_STICKY_SECRET: 'shared by both',
      RUNTIME_DIRECTORY: own,
      STATE_DIRECTORY: own,
    };
    const balancer = host.launch([...ballast, 'run'], { cwd: dir, env });
    await balancer.says(/"ready"/);
    const pidFiles = ['-p', join(own, 'main.pid'), '-r', join(own, 'vrrp.pid')];
    const vrrp = host.launch([
      'keepalived',
      '--vrrp',
      '-n',
      '-l',
      '-G',
      '-f',
      join(dir, 'keepalived.conf'),
      ...pidFiles,
    ]);
    await vrrp.says(/ballast_ready\) succeeded/);
    return { host, balancer, vrrp };
  };
  const nodes = await Promise.all(hosts.map(start));
  const holds = async ({ host }) => (await host.ip('address')).includes(SHARED_ADDRESS);
  await until(async () => (await Promise.all(nodes.map(holds))).filter(Boolean).length === 1);
  const [active, standby] = (await holds(nodes[0])) ? nodes : nodes.toReversed();
  const visitor = world.launch([process.execPath, 'test/system/deploy/visitor.mjs', SHARED_ADDRESS]);
  const visits = () =>
    visitor.text
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const settled = await until(() => visits().filter(({ resumed, newCookie }) => resumed && !newCookie)[5]);
  return { active, standby, visits, settled };
}

describe.runIf(hasTool('keepalived', 'ip', 'curl') && isRoot())('a redundant pair with keepalived', () => {
  const faults = {
    'dies whole': async ({ host, balancer, vrrp }) => {
      await host.unplug();
      for (const program of [balancer, vrrp]) program.signalGroup('SIGKILL');
    },
    'has Ballast killed': ({ balancer }) => balancer.signalGroup('SIGKILL'),
    'has Ballast frozen': ({ balancer }) => balancer.signalGroup('SIGSTOP'),
  };

  it.each(Object.keys(faults))('keeps cookies and TLS sessions when the active node %s', async (fault) => {
    const { active, standby, visits, settled } = await startPair();
    await faults[fault](active);
    const faultAt = Date.now();
    const after = await until(() => visits().find(({ startedAt, status }) => startedAt > faultAt && status === 200));
    expect(after).toMatchObject({ server: settled.server, resumed: true, newCookie: false });
    expect(after.startedAt - faultAt).toBeLessThan(4000);
    await standby.balancer.says(/"status":200/);
  });

  it('moves the address while a stopping node still serves', async () => {
    const { active, standby } = await startPair();
    process.kill(active.balancer.pid, 'SIGTERM');
    await standby.vrrp.says(/Entering MASTER STATE/);
    expect(active.balancer.over).toBe(false);
    expect(await active.balancer.exited).toBe(0);
  });
});
