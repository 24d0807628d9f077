import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { connect } from 'node:net';
import { onTestFinished } from 'vitest';
import { until } from './wait.ts';

/** Gathers what a socket receives, as latin1. `ending` becomes 'fin' or 'reset'. */
export function watch(socket) {
  const peer = {
    socket,
    text: '',
    ending: null,
    send: (text) => socket.write(text, 'latin1'),
    /** Waits until the text holds `expected`, a string or a pattern. */
    async read(expected) {
      const found = () => (typeof expected === 'string' ? peer.text.includes(expected) : expected.test(peer.text));
      await until(() => found() || peer.ending, { what: `${expected}` });
      if (!found()) throw new Error(`the connection ended without ${expected}: ${JSON.stringify(peer.text)}`);
      return peer.text;
    },
    async readToEnd() {
      await until(() => peer.ending, { what: 'the end of the connection' });
      return peer.text;
    },
  };
  socket.on('data', (piece) => (peer.text += piece.toString('latin1')));
  socket.on('end', () => (peer.ending ??= 'fin'));
  socket.on('error', () => (peer.ending ??= 'reset'));
  return peer;
}

export async function connectRaw(port, options = {}) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true, ...options });
  onTestFinished(() => void socket.destroy());
  const peer = watch(socket);
  await once(socket, 'connect');
  return peer;
}

/** Sends the text on a new connection, and gives all that comes back before it closes. */
export async function exchangeRaw(port, text) {
  const client = await connectRaw(port);
  client.send(text);
  return client.readToEnd();
}

/** One request with `node:http`, on a connection of its own unless there is an `agent`. It rejects on a cut body. */
export function send(port, { body = undefined, ...options } = {}) {
  return new Promise((resolve, reject) => {
    const request = httpRequest({ host: '127.0.0.1', port, agent: false, ...options }, (response) => {
      const pieces = [];
      response.on('data', (piece) => pieces.push(piece));
      response.on('error', reject);
      response.on('end', () => {
        const { statusCode: status, headers, rawHeaders, trailers } = response;
        const bytes = Buffer.concat(pieces);
        resolve({
          status,
          headers,
          rawHeaders,
          trailers,
          bytes,
          text: bytes.toString(),
          json: () => JSON.parse(bytes),
        });
      });
    });
    request.on('error', reject);
    request.end(body);
  });
}
