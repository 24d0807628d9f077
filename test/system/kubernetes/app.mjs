// A pod of the application. It takes a moment over each answer, so that requests are always in flight.
import { createServer } from 'node:http';

const [name, host] = process.argv.slice(2);
createServer({ keepAliveTimeout: 60_000 }, async (request, response) => {
  const body = (await request.toArray()).join('');
  setTimeout(() => response.end(name + body), 20);
}).listen(3000, host, () => console.log('ready'));
