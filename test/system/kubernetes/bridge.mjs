// Runs inside the cluster's network, and lets the test in: a Unix socket that leads to one address.
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';

const [path, host, port] = process.argv.slice(2);
createServer((outside) => {
  pipeline(outside, connect({ host, port, noDelay: true }), outside, () => {});
}).listen(path, () => console.log('ready'));
