/**
 * What was really negotiated. The row's own client runs briefly through a relay that reads each ServerHello, so the
 * evidence is the server's, and the same for every contender.
 */
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { Endpoint, Suite } from '../harness/setup.ts';

const HANDSHAKE_RECORD = 22;
const [SERVER_HELLO, CERTIFICATE, SERVER_KEY_EXCHANGE] = [2, 11, 12];
const [PRE_SHARED_KEY, SUPPORTED_VERSIONS, KEY_SHARE] = [41, 43, 51];
const X25519 = 29;
/** How the random of a HelloRetryRequest begins (RFC 8446, 4.1.3). */
const RETRY_RANDOM = 0xcf21ad74;

interface Hello {
  version: string;
  cipher: number;
  group: number | null;
  isResumed: boolean;
  isRetry: boolean;
}

/** The handshake messages that a server sent in the clear, by type. */
function clearMessages(stream: Buffer): Map<number, Buffer> {
  const records: Buffer[] = [];
  for (let at = 0; at + 5 <= stream.length && stream[at] === HANDSHAKE_RECORD; at += 5 + stream.readUInt16BE(at + 3)) {
    records.push(stream.subarray(at + 5, at + 5 + stream.readUInt16BE(at + 3)));
  }
  const bytes = Buffer.concat(records);
  const messages = new Map<number, Buffer>();
  for (let at = 0; at + 4 <= bytes.length; at += 4 + bytes.readUIntBE(at + 1, 3)) {
    messages.set(bytes[at], bytes.subarray(at + 4, at + 4 + bytes.readUIntBE(at + 1, 3)));
  }
  return messages;
}

function readHello(stream: Buffer): Hello | null {
  const messages = clearMessages(stream);
  const hello = messages.get(SERVER_HELLO);
  if (!hello) return null;
  const cipherAt = 35 + hello[34];
  const extensions = new Map<number, Buffer>();
  for (let at = cipherAt + 5; at + 4 <= hello.length; at += 4 + hello.readUInt16BE(at + 2)) {
    extensions.set(hello.readUInt16BE(at), hello.subarray(at + 4));
  }
  const minor = (extensions.get(SUPPORTED_VERSIONS) ?? hello)[1] - 1;
  return {
    version: `1.${minor}`,
    cipher: hello.readUInt16BE(cipherAt),
    group: extensions.get(KEY_SHARE)?.readUInt16BE(0) ?? messages.get(SERVER_KEY_EXCHANGE)?.readUInt16BE(1) ?? null,
    isResumed: minor === 3 ? extensions.has(PRE_SHARED_KEY) : !messages.has(CERTIFICATE),
    isRetry: hello.readUInt32BE(2) === RETRY_RANDOM,
  };
}

/** Gets the relay's endpoint, and a promise that the relay has seen enough. */
type Client = (relay: Endpoint, enough: Promise<void>) => Promise<unknown>;

async function overhear(endpoint: Endpoint, wanted: number, client: Client): Promise<Hello[]> {
  const streams: Buffer[][] = [];
  const sockets: Socket[] = [];
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: endpoint.host, port: endpoint.port, noDelay: true });
    const parts: Buffer[] = [];
    far.on('data', (bytes) => {
      if (parts.length === 0 && streams.push(parts) === wanted) server.emit('enough');
      if (parts.length < 4) parts.push(bytes);
    });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ])
      from.on('error', () => to.destroy()).pipe(to);
    sockets.push(near, far);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  try {
    const enough = once(server, 'enough', { signal: AbortSignal.timeout(15_000) }).then(ignore, ignore);
    await client({ ...endpoint, host: '127.0.0.1', port: (server.address() as AddressInfo).port }, enough);
  } finally {
    server.close();
    for (const socket of sockets) socket.destroy();
  }
  return streams.flatMap((parts) => readHello(Buffer.concat(parts)) ?? []);
}

function ignore(): void {}

function assertSuite(hello: Hello, suite: Suite): void {
  if (hello.isRetry) throw new Error('the server asked for another key share, which doubles the work of a handshake');
  const isRight = hello.version === suite.version && hello.cipher === suite.id;
  if (isRight && hello.group === (suite.group ? X25519 : null)) return;
  const got = `TLS ${hello.version}, suite 0x${hello.cipher.toString(16)}, group ${hello.group}`;
  throw new Error(`negotiated ${got} in place of TLS ${suite.version}, ${suite.cipher}, ${suite.group}`);
}

/** `kept` connections make no claim about resumption. Returns a description; throws if a claim is false. */
export async function checkHandshakes(endpoint: Endpoint, claim: 'kept' | 'full' | 'resumed', client: Client) {
  const suite = endpoint.tls;
  const hellos = await overhear(endpoint, claim === 'kept' ? 1 : 20, client);
  if (!suite || hellos.length === 0) throw new Error('no TLS handshake succeeded');
  for (const hello of hellos) assertSuite(hello, suite);
  const resumed = hellos.filter(({ isResumed }) => isResumed).length;
  if (claim === 'full' ? resumed > 0 : claim === 'resumed' && resumed < 0.8 * hellos.length) {
    throw new Error(`${resumed} of ${hellos.length} handshakes were resumed, in a row of ${claim} handshakes`);
  }
  const handshakes = claim === 'kept' ? '' : `, ${claim} handshakes`;
  return `TLS ${suite.version}, ${suite.cipher}, ${suite.group ?? 'RSA key exchange'}${handshakes}`;
}
