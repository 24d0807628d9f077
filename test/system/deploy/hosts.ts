import { randomBytes } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { launch, output } from '../../support/programs.ts';

/** A network namespace with only its loopback, until the test ends. Every port in it is free. */
export async function createHost() {
  const name = `ballast-test-${randomBytes(4).toString('hex')}`;
  await output(['ip', 'netns', 'add', name]);
  onTestFinished(() => output(['ip', 'netns', 'delete', name]));
  const host = {
    name,
    ip: (...args) => output(['ip', '-n', name, ...args]),
    output: (command, options) => output(['ip', 'netns', 'exec', name, ...command], options),
    launch: (command, options) => launch(['ip', 'netns', 'exec', name, ...command], options),
    curl: (...args) => host.output(['curl', '-fsS', '--noproxy', '*', '--max-time', '5', ...args]),
    /** Servers that answer with their own port. */
    async serve(...ports) {
      const script = `for (const port of ${JSON.stringify(ports)})
        require('http').createServer((_, response) => response.end(String(port))).listen(port, () => console.log(port));`;
      await host.launch([process.execPath, '-e', script]).says(new RegExp(String(ports.at(-1))));
    },
  };
  await host.ip('link', 'set', 'lo', 'up');
  return host;
}

/** Hosts on one bridge that reaches nothing else, each with its address on `eth0`. */
export async function createNetwork(addresses) {
  const hub = await createHost();
  await hub.ip('link', 'add', 'name', 'lan', 'up', 'type', 'bridge');
  const hosts = [];
  for (const [index, address] of addresses.entries()) {
    const host = await createHost();
    const port = `port${index}`;
    await hub.ip(
      'link',
      'add',
      port,
      'up',
      'master',
      'lan',
      'type',
      'veth',
      'peer',
      'name',
      'eth0',
      'netns',
      host.name,
    );
    await host.ip('address', 'add', address, 'dev', 'eth0');
    await host.ip('link', 'set', 'eth0', 'up');
    hosts.push(Object.assign(host, { unplug: () => hub.ip('link', 'set', port, 'nomaster') }));
  }
  return hosts;
}
