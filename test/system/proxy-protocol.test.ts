import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { echo, startBackend } from '../support/backends.ts';
import { proxyTo, transports } from '../support/proxy.ts';
import { connectRaw, send } from '../support/raw.ts';
import { findTool, hasTool } from '../support/tools.ts';
import { freePort, until } from '../support/wait.ts';

const CLIENT = '127.0.1.9';

/** Runs a peer on a free port until the test ends. */
async function startPeer(tool, argumentsFor, configFor) {
  const folder = mkdtempSync(join(tmpdir(), 'ballast-peer-'));
  const file = join(folder, 'peer.conf');
  const port = await freePort();
  writeFileSync(file, configFor(port));
  const child = spawn(findTool(tool), argumentsFor(file, folder), { stdio: ['ignore', 'ignore', 'inherit'] });
  const exited = once(child, 'exit');
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
    rmSync(folder, { recursive: true });
  });
  await until(async () => (await connectRaw(port)).socket.destroy());
  return port;
}

function startHaproxy(section) {
  const defaults = 'defaults\n timeout connect 5s\n timeout client 5s\n timeout server 5s\n';
  return startPeer(
    'haproxy',
    (file) => ['-db', '-f', file],
    (port) => `${defaults}listen peer\n${section(port)}\n`,
  );
}

function startNginx(block) {
  const basics = 'user root; daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {}';
  return startPeer(
    'nginx',
    (file, folder) => ['-p', folder, '-e', 'stderr', '-c', file],
    (port) => `${basics}\n${block(port)}\n`,
  );
}

describe.each(transports)('the PROXY protocol with other proxies, on the %s transport', (transport) => {
  async function behindPeer() {
    return proxyTo(transport, await startBackend(echo), { listener: { proxy_protocol: { from: ['127.0.0.1'] } } });
  }

  async function addressSeenBy(peerPort, version) {
    const proxy = await proxyTo(transport, `127.0.0.1:${peerPort}`, { pool: { proxy_protocol: version } });
    return (await send(proxy.port, { localAddress: CLIENT })).text;
  }

  describe.runIf(hasTool('haproxy'))('HAProxy', () => {
    it.each(['send-proxy', 'send-proxy-v2 proxy-v2-options crc32c'])(
      'names its client to Ballast with %s',
      async (option) => {
        const proxy = await behindPeer();
        const port = await startHaproxy(
          (port) => ` bind 127.0.0.1:${port}\n server ballast 127.0.0.1:${proxy.port} ${option}`,
        );
        expect((await send(port, { localAddress: CLIENT })).json().headers['x-real-ip']).toBe(CLIENT);
      },
    );

    it.each(['v1', 'v2'])("reads Ballast's %s header", async (version) => {
      const answer = 'http-request return status 200 content-type text/plain lf-string %[src]';
      const port = await startHaproxy((port) => ` mode http\n bind 127.0.0.1:${port} accept-proxy\n ${answer}`);
      expect(await addressSeenBy(port, version)).toBe(CLIENT);
    });
  });

  describe.runIf(hasTool('nginx'))('nginx', () => {
    it.each(['v1', 'v2'])("reads Ballast's %s header", async (version) => {
      const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi']
        .map((name) => `${name}_temp_path ${name};`)
        .join(' ');
      const server = (port) => `server { listen 127.0.0.1:${port} proxy_protocol; return 200 $proxy_protocol_addr; }`;
      const port = await startNginx((port) => `http { access_log off; ${paths} ${server(port)} }`);
      expect(await addressSeenBy(port, version)).toBe(CLIENT);
    });
  });
});
