import { connect, createSecureServer, createServer } from 'node:http2';
import { onTestFinished } from 'vitest';
import { serve } from './backends.ts';

/** A `node:http2` client: by prior knowledge, or over TLS where `options` has a `ca`. */
export function connectHttp2(port, options = {}) {
  const session = connect(`${options.ca ? 'https' : 'http'}://127.0.0.1:${port}`, options);
  session.on('error', () => {});
  onTestFinished(() => session.destroy());
  return session;
}

/** Resolves once the stream has closed. A cut body can look like a clean end here, so look at `rstCode`. */
export function outcomeOf(stream) {
  const pieces = [];
  const outcome = { status: 0, headers: {}, trailers: {}, interim: [], flags: 0 };
  stream.on('headers', (headers) => outcome.interim.push(headers[':status']));
  stream.on('response', (headers, flags) => Object.assign(outcome, { status: headers[':status'], headers, flags }));
  stream.on('trailers', (trailers) => (outcome.trailers = trailers));
  stream.on('data', (piece) => pieces.push(piece));
  stream.on('error', () => {});
  return new Promise((resolve) => {
    stream.on('close', () => {
      const bytes = Buffer.concat(pieces);
      resolve({ ...outcome, rstCode: stream.rstCode, bytes, text: bytes.toString(), json: () => JSON.parse(bytes) });
    });
  });
}

export function sendHttp2(session, { method = 'GET', path = '/', headers = {}, body = undefined } = {}) {
  const stream = session.request({ ':method': method, ':path': path, ...headers }, { endStream: body === undefined });
  if (body !== undefined) stream.end(body);
  return outcomeOf(stream);
}

/** A `node:http2` server, with TLS where `options` has a `key`. `requests` holds every request that it got. */
export async function startHttp2Backend(handler = (_request, response) => response.end('ok'), options = {}) {
  const requests = [];
  const server = (options.key ? createSecureServer : createServer)(options, (request, response) => {
    requests.push(request);
    request.on('error', () => {});
    handler(request, response);
  });
  return Object.assign(await serve(server), { requests });
}
