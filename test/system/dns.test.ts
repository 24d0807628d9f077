import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { tempFolder } from '../support/folder.ts';
import { startInstance } from '../support/instance.ts';
import { launch } from '../support/programs.ts';
import { startRegistry } from '../support/registry.ts';
import { findTool, hasTool } from '../support/tools.ts';
import { send, startPosting } from '../support/traffic.ts';
import { freePort, until } from '../support/wait.ts';

/** dnsmasq for the zone `test`, with no upstream server. `setHosts` changes its A and AAAA records. */
async function startDnsmasq(port, { hosts = '', ttl = 1, options = [] } = {}) {
  const file = join(tempFolder(), 'hosts');
  writeFileSync(file, hosts);
  const program = launch([
    findTool('dnsmasq'),
    ...'--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/test/ --log-queries'.split(' '),
    ...['--bind-interfaces', '--listen-address=127.0.0.1', `--port=${port}`],
    ...[`--addn-hosts=${file}`, `--local-ttl=${ttl}`, ...options],
  ]);
  await program.says(/read .*hosts/);
  return {
    queries: (name) => program.text.split(`query[A] ${name} `).length - 1,
    setHosts(text) {
      writeFileSync(file, text);
      program.signalGroup('SIGHUP');
    },
    stop() {
      program.signalGroup('SIGKILL');
      return program.exited;
    },
  };
}

/** dnsmasq cannot be told to answer SERVFAIL. */
async function answerServfail(port) {
  const socket = createSocket('udp4', (query, peer) => {
    query.writeUInt16BE(0x8182, 2);
    socket.send(query, peer.port, peer.address);
  });
  await once(socket.bind(port, '127.0.0.1'), 'listening');
  onTestFinished(() => void socket.close());
}

/** Answers with its address, and the body that it got. */
async function startServer(host, port) {
  const server = createServer({ keepAliveTimeout: 60_000 }, async (request, response) => {
    response.end(host + (await request.toArray()).join(''));
  });
  await once(server.listen(port, host), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { connections: () => new Promise((resolve) => server.getConnections((_, count) => resolve(count))) };
}

const dnsAt = (port, settings = {}) => ({ dns: { servers: [`127.0.0.1:${port}`], ...settings } });

describe.runIf(hasTool('dnsmasq'))('with dnsmasq', () => {
  it('starts on a name that does not resolve, follows it, and keeps the last answer through SERVFAIL', async () => {
    const [dnsPort, port] = [await freePort(), await freePort()];
    const [first] = await Promise.all(['127.0.0.2', '127.0.0.3'].map((host) => startServer(host, port)));
    const dns = await startDnsmasq(dnsPort);
    const app = { servers: [`app.test:${port}`], timeouts: { idle: '1h', drain: '1h' } };
    const instance = await startInstance({ workers: 2, ...dnsAt(dnsPort), pools: { app } });
    const refusal = await send(instance.port);
    expect([refusal.status, refusal.headers['proxy-status']]).toEqual([503, expect.stringContaining('dns')]);

    dns.setHosts('127.0.0.2 app.test\n');
    await until(async () => (await send(instance.port)).text === '127.0.0.2');
    const load = startPosting(instance.port);
    await until(() => load.answered > 20);
    dns.setHosts('127.0.0.3 app.test\n');
    await until(async () => (await send(instance.port)).text === '127.0.0.3');
    await until(async () => (await first.connections()) === 0);

    await dns.stop();
    await answerServfail(dnsPort);
    await instance.logged(({ msg, reason }) => /last answer stands/.test(msg) && /SERVFAIL/.test(reason));
    expect((await send(instance.port)).text).toBe('127.0.0.3');
    expect((await load.finish()).errors).toEqual([]);
  });

  it('makes a server of each A and AAAA record, and drains them all by their name', async () => {
    const [dnsPort, port] = [await freePort(), await freePort()];
    const hosts = ['127.0.0.2', '127.0.0.3', '::1'];
    await Promise.all(hosts.map((host) => startServer(host, port)));
    await startDnsmasq(dnsPort, { hosts: hosts.map((host) => `${host} app.test\n`).join('') });
    const servers = [{ name: 'app', address: `app.test:${port}` }];
    const instance = await startInstance({ ...dnsAt(dnsPort), pools: { app: { servers } } });
    const answers = await Promise.all(hosts.map(() => send(instance.port)));
    expect(answers.map(({ text }) => text).sort()).toEqual(hosts);

    expect((await instance.cli('drain', 'app/app', '--force')).status).toBe(0);
    expect((await instance.status()).pools[0].servers).toMatchObject(
      ['127.0.0.2', '127.0.0.3', '[::1]'].map((host) => ({ name: `app@${host}:${port}`, state: 'drained' })),
    );
  });

  it('asks again when a TTL ends and no sooner, unless max_ttl says so', async () => {
    const port = await freePort();
    const options = ['short.test,127.0.0.2,1', 'long.test,127.0.0.3,3600', 'capped.test,127.0.0.4,3600'];
    const dns = await startDnsmasq(port, { options: options.map((record) => `--host-record=${record}`) });
    const began = performance.now();
    startRegistry({ servers: ['short.test:80', 'long.test:80'] }, dnsAt(port, { min_ttl: '10ms' }));
    startRegistry({ servers: ['capped.test:80'] }, dnsAt(port, { max_ttl: '1s' }));
    await until(() => dns.queries('short.test') >= 3 && dns.queries('capped.test') >= 3);
    expect(dns.queries('short.test')).toBeLessThanOrEqual(1 + Math.ceil((performance.now() - began) / 1000));
    expect(dns.queries('long.test')).toBe(1);
  });

  it('takes ports, weights and backups from SRV records, and follows their targets', async () => {
    const port = await freePort();
    const records = ['a.test,81,10,3', 'b.test,82,10,0', 'c.test,83,20,1', 'missing.test,84,10,1'];
    const dns = await startDnsmasq(port, {
      hosts: '127.0.0.2 a.test\n127.0.0.3 b.test\n127.0.0.4 c.test\n',
      options: records.map((record) => `--srv-host=_http._tcp.app.test,${record}`),
    });
    const pool = startRegistry({ discovery: { kind: 'srv', name: '_http._tcp.app.test' } }, dnsAt(port));
    await pool.logged(/discovery changed/);
    expect(pool.servers()).toMatchObject([
      { name: 'a.test@127.0.0.2:81', weight: 3, backup: false },
      { name: 'b.test@127.0.0.3:82', weight: 1, backup: false },
      { name: 'c.test@127.0.0.4:83', weight: 1, backup: true },
    ]);
    dns.setHosts('127.0.0.5 a.test\n');
    await until(() => String(Object.keys(pool.states())) === 'a.test@127.0.0.5:81');
    await dns.stop();
    await pool.logged(/last answer stands: no DNS server/);
    expect(pool.servers().length).toBe(1);
  });

  it('takes an answer too large for UDP whole', async () => {
    const port = await freePort();
    const hosts = Array.from({ length: 500 }, (_, index) => `127.1.${index >> 8}.${index & 255} app.test\n`).join('');
    await startDnsmasq(port, { hosts });
    const pool = startRegistry({ servers: ['app.test:80'] }, dnsAt(port));
    expect(await pool.logged(/discovery changed/)).toMatchObject({ servers: 500 });
  });
});
