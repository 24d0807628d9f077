/** The baseline: what a Node user would write with node:http and undici, in their fastest documented way. */
import cluster from 'node:cluster';
import { readFileSync } from 'node:fs';
import { createServer, type IncomingHttpHeaders, type RequestListener } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect, createServer as createTcpServer, type Socket } from 'node:net';
import { Pool } from 'undici';
import { clientTlsOptions } from '../harness/probe.ts';
import type { Address, Setup } from '../harness/setup.ts';

const { setup, endpoint, servers, workers } = JSON.parse(process.argv[2]) as {
  setup: Setup;
  endpoint: Address;
  servers: Address[];
  workers: number;
};
const scheme = setup.serverTls ? 'https' : 'http';
const pools = servers.map(
  ({ host, port }) => new Pool(`${scheme}://${host}:${port}`, { connect: { rejectUnauthorized: false } }),
);
let turn = 0;

function endToEnd({ connection, 'keep-alive': _, 'transfer-encoding': __, ...headers }: IncomingHttpHeaders) {
  return headers;
}

const forward: RequestListener = (request, response) => {
  const options = {
    path: request.url ?? '/',
    method: request.method ?? 'GET',
    headers: { ...endToEnd(request.headers), 'x-forwarded-for': request.socket.remoteAddress },
    body: request.method === 'GET' ? null : request,
    reset: setup.serverClose,
  };
  pools[turn++ % pools.length].stream(
    options,
    ({ statusCode, headers }) => response.writeHead(statusCode, endToEnd(headers)),
    (error) => error && (response.headersSent ? response.destroy() : response.writeHead(502).end()),
  );
};

function relay(client: Socket): void {
  const server = connect({ ...servers[turn++ % servers.length], noDelay: true });
  client.on('error', () => server.destroy()).pipe(server);
  server.on('error', () => client.destroy()).pipe(client);
}

function makeServer() {
  if (setup.tcp) return createTcpServer({ noDelay: true }, relay);
  const options = { keepAliveTimeout: 75_000 };
  if (!setup.tls) return createServer(options, forward);
  const { minVersion, maxVersion, ciphers, ecdhCurve } = clientTlsOptions(setup.tls);
  const pem = readFileSync('site.pem');
  return createSecureServer({ ...options, minVersion, maxVersion, ciphers, ecdhCurve, cert: pem, key: pem }, forward);
}

if (workers > 1 && cluster.isPrimary) {
  for (let count = 0; count < workers; count++) cluster.fork();
} else {
  makeServer().listen({ host: endpoint.host, port: endpoint.port, backlog: 4096 });
}
