import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

const NAMES = ['a', 'b', 'c'];
const FIRST_PORT = 9001;
const SLOW_MS = 1_500;

const FAULTS = {
  break: 'drops every connection',
  slow: `takes ${SLOW_MS} ms to answer`,
  fail: 'answers 500, though its health check passes',
  mend: 'is well',
};

type Fault = keyof typeof FAULTS;

/**
 * Starts three sample servers in this process, and puts their ports in the variables that the demo's config reads.
 * `/demo/FAULT/NAME`, asked of any of them, changes how one behaves.
 */
export async function startBackends(): Promise<void> {
  const faults = new Map<string, Fault>(NAMES.map((name) => [name, 'mend']));
  for (const [index, name] of NAMES.entries()) {
    const variable = `BALLAST_DEMO_${name.toUpperCase()}`;
    const server = createServer((request, response) => answer(name, faults, request, response));
    // Otherwise a demo that failed to start would never exit.
    server.unref();
    const listen = (port: number) => once(server.listen(port, '127.0.0.1'), 'listening');
    await listen(Number(process.env[variable] || FIRST_PORT + index)).catch(() => listen(0));
    process.env[variable] = String((server.address() as AddressInfo).port);
  }
}

function answer(name: string, faults: Map<string, Fault>, request: IncomingMessage, response: ServerResponse): void {
  const reply = (status: number, text: string) => {
    response.writeHead(status, { 'content-type': 'text/plain', 'x-backend': name }).end(`${text}\n`);
  };
  request.resume();
  const [, order, target] = /^\/demo\/(\w+)\/(\w+)$/.exec(request.url ?? '') ?? [];
  const fault = faults.get(name);
  if (Object.hasOwn(FAULTS, order) && faults.has(target)) {
    faults.set(target, order as Fault);
    reply(200, `Backend ${target} now ${FAULTS[order as Fault]}.`);
  } else if (fault === 'break') request.socket.resetAndDestroy();
  else if (request.url === '/healthz') reply(200, 'ok');
  else if (fault === 'fail') reply(500, `Backend ${name} is failing`);
  else if (fault === 'slow') setTimeout(reply, SLOW_MS, 200, `Hello from backend ${name}, at last`);
  else reply(200, `Hello from backend ${name}`);
}
