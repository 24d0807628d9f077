import type { Duplex } from 'node:stream';
import { deserialize, serialize } from 'node:v8';
import { Channel, type Methods } from './channel.ts';

const LENGTH_BYTES = 4;
const MAX_PACKET_BYTES = 256 * 1024 * 1024;

/** A channel over a stream socket. Each packet is its length, then V8's serialisation. `head` was read already. */
export function socketChannel<Remote extends Methods<Remote>>(
  socket: Duplex,
  local: object,
  head?: Buffer,
): Channel<Remote> {
  const channel = new Channel<Remote>((packet) => {
    const body = serialize(packet);
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32BE(body.length);
    socket.write(Buffer.concat([length, body]));
  }, local);

  let chunks: Buffer[] = [];
  let held = 0;
  let bodyBytes = -1;
  const take = (count: number): Buffer => {
    const all = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
    chunks = [all.subarray(count)];
    held -= count;
    return all.subarray(0, count);
  };
  const read = (): void => {
    while (held >= (bodyBytes < 0 ? LENGTH_BYTES : bodyBytes)) {
      if (bodyBytes >= 0) channel.receive(deserialize(take(bodyBytes)));
      bodyBytes = bodyBytes < 0 ? take(LENGTH_BYTES).readUInt32BE() : -1;
      if (bodyBytes > MAX_PACKET_BYTES) throw new Error('the packet is too large');
    }
  };

  if (head?.length) socket.unshift(head);
  socket.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    held += chunk.length;
    try {
      read();
    } catch {
      socket.destroy();
    }
  });
  socket.on('error', () => {});
  socket.once('end', () => socket.destroy());
  socket.once('close', () => channel.close());
  return channel;
}
