import { Client } from 'undici';
import { openSocket } from './connect.ts';
import { authorityOf, fieldsOf, type ProbeTarget } from './target.ts';

/** How much of a body is searched for `expect_body`. */
const BODY_LIMIT = 1024 * 1024;

/** On a connection of its own, since a server that accepts no new one is not healthy. Throws the reason. */
export async function probeHttp(target: ProbeTarget, signal: AbortSignal): Promise<void> {
  const { health, pool, member } = target;
  const ownPort = health.port === null || ('port' in member.address && member.address.port === health.port);
  const http2 = pool.protocol === 'http2' && ownPort;
  const socket = await openSocket(target, http2 ? 'h2' : 'http/1.1', signal);
  // undici picks its protocol by this property, which a socket without TLS lacks.
  if (http2 && target.tls === null) Object.assign(socket, { alpnProtocol: 'h2' });
  const client = new Client(`${target.tls === null ? 'http' : 'https'}://probe`, {
    allowH2: http2,
    headersTimeout: 0,
    bodyTimeout: 0,
    connect: (_, connected) => queueMicrotask(() => connected(null, socket)),
  });
  signal.addEventListener('abort', () => void client.destroy());

  const { statusCode, body } = await client.request({
    path: health.path ?? '/',
    method: health.method,
    headers: { ...fieldsOf(target), host: authorityOf(target) },
    reset: !http2,
  });
  body.on('error', () => {});
  if (!health.expect_status.some(([lowest, highest]) => statusCode >= lowest && statusCode <= highest)) {
    throw new Error(`status ${statusCode}`);
  }
  if (health.expect_body && !(await contains(body, health.expect_body))) {
    throw new Error(`the body lacks ${JSON.stringify(health.expect_body)}`);
  }
}

async function contains(body: AsyncIterable<Buffer>, text: string): Promise<boolean> {
  const wanted = Buffer.from(text);
  let window = Buffer.alloc(0);
  let seen = 0;
  for await (const chunk of body) {
    window = Buffer.concat([window.subarray(-wanted.length), chunk]);
    if (window.includes(wanted)) return true;
    seen += chunk.length;
    if (seen > BODY_LIMIT) break;
  }
  return false;
}
