// Runs inside a network namespace of its own, where every port is free: three servers, and clients that keep asking.
import { Agent, createServer, get } from 'node:http';

for (const port of [9001, 9002, 9003]) createServer((_, response) => response.end('ok')).listen(port, '127.0.0.1');

const agent = new Agent({ keepAlive: true });
function ask() {
  get('http://127.0.0.1:8080/', { agent }, (response) => response.resume())
    .on('error', () => {})
    .on('close', () => setTimeout(ask, 40));
}
for (let i = 0; i < 8; i++) ask();

process.stdin.resume().on('end', () => process.exit());
console.log('ready');
