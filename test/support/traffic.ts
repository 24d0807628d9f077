/** Clients that never retry, and backends that notice a request that ran twice. */
import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { onTestFinished } from 'vitest';

/** One request, on a connection of its own unless an agent is given. Rejects if the connection fails. */
export function send(target: number | string, path = '/', { body = undefined, agent = false } = {}) {
  const place = typeof target === 'number' ? { host: '127.0.0.1', port: target } : { socketPath: target };
  return new Promise<{ status: number; text: string; headers; reused: boolean }>((resolve, reject) => {
    const call = request({ ...place, path, agent, method: body === undefined ? 'GET' : 'POST' }, (response) => {
      const { statusCode: status, headers } = response;
      response
        .toArray()
        .then((chunks) => resolve({ status, headers, text: chunks.join(''), reused: call.reusedSocket }), reject);
    });
    call.on('error', reject).end(body);
  });
}

/** An agent with one connection, which it keeps. */
export function oneConnection(): Agent {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  return agent;
}

/** A backend that answers with its name and the body it got. It keeps `/hold` waiting until `release`. */
export async function startApp(name: string) {
  const app = { name, address: '', healthy: true, requests: 0, posts: [], held: [], release, stop, start, entry: {} };
  const server = createServer({ keepAliveTimeout: 60_000 }, async (incoming, response) => {
    if (incoming.url === '/healthz') return response.writeHead(app.healthy ? 200 : 503).end();
    app.requests++;
    const body = (await incoming.toArray().catch(() => [])).join('');
    if (incoming.method === 'POST') app.posts.push(body);
    if (incoming.url === '/hold') app.held.push(response);
    else response.end(name + body);
  });
  let port = 0;
  function release() {
    for (const response of app.held.splice(0)) response.end(name);
  }
  /** Cuts every connection, as a restart does. */
  async function stop() {
    const closed = new Promise((resolve) => server.close(resolve));
    server.closeAllConnections();
    await closed;
  }
  async function start() {
    await once(server.listen(port, '127.0.0.1'), 'listening');
    port = server.address().port;
  }
  await start();
  app.address = `127.0.0.1:${port}`;
  app.entry = { name, address: app.address };
  onTestFinished(stop);
  return app;
}

/** Keep-alive clients that POST numbered bodies without a pause, check each answer, and never retry. */
export function startPosting(port: number, clients = 4, pauseMs = 2) {
  const traffic = { answered: 0, errors: [], finish };
  let sent = 0;
  let running = true;
  async function client() {
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    while (running) {
      const body = `#${sent++}`;
      try {
        const { status, text } = await send(port, '/', { body, agent });
        if (status !== 200 || !text.endsWith(body)) throw new Error(`${body} got ${status} ${text}`);
        traffic.answered++;
      } catch (error) {
        traffic.errors.push(error.message);
      }
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
    }
    agent.destroy();
  }
  const loops = Promise.all(Array.from({ length: clients }, client));
  /** Returns what went wrong, at the clients and at these backends. */
  async function finish(...apps) {
    running = false;
    await loops;
    const posts = apps.flatMap((app) => app.posts);
    return { errors: traffic.errors, ranTwice: posts.length - new Set(posts).size };
  }
  onTestFinished(() => {
    running = false;
  });
  return traffic;
}
