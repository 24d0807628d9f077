import { once } from 'node:events';
import { connect } from 'node:tls';
import { onTestFinished } from 'vitest';
import { watch } from './raw.ts';

/** As `connectRaw`, over TLS. `session` is the newest that the server has issued. */
export async function connectTls(port, options = {}) {
  const socket = connect({ port, host: '127.0.0.1', ...options });
  onTestFinished(() => void socket.destroy());
  const peer = Object.assign(watch(socket), { session: undefined });
  socket.on('session', (session) => (peer.session = session));
  await once(socket, 'secureConnect');
  return peer;
}
