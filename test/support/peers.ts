/** HAProxy and nginx, each with a config of a few lines. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { connectRaw } from './raw.ts';
import { findTool } from './tools.ts';
import { freePort, until } from './wait.ts';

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

export function startHaproxy(section) {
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

export function startNginxServer(directives) {
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${name};`);
  return startNginx((port) => `http { access_log off; ${paths.join(' ')} server { ${directives(port)} } }`);
}
