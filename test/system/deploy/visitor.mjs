// A client of the shared address. It prints one line for each new connection, and carries its TLS session and cookie on.
import { get } from 'node:https';
import { connect } from 'node:tls';

const PATIENCE_MS = 300;
let session;
let cookie;

function visit() {
  const socket = connect({ host: process.argv[2], port: 443, rejectUnauthorized: false, session });
  socket.on('session', (ticket) => (session = ticket));
  const startedAt = Date.now();
  const options = {
    createConnection: () => socket,
    headers: cookie ? { cookie } : {},
    signal: AbortSignal.timeout(PATIENCE_MS * 5),
  };
  get(options, async (response) => {
    const resumed = socket.isSessionReused();
    const fresh = response.headers['set-cookie']?.[0].split(';')[0];
    cookie = fresh ?? cookie;
    const server = (await response.toArray().catch(() => [])).join('');
    console.log(
      JSON.stringify({ startedAt, status: response.statusCode, server, resumed, newCookie: fresh !== undefined }),
    );
    socket.destroy();
  }).on('error', () => console.log(JSON.stringify({ startedAt, status: 0 })));
}

setInterval(visit, PATIENCE_MS / 3);
setTimeout(() => process.exit(), 90_000);
