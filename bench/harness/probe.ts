/** Single requests, for readiness and for checks. */
import { type IncomingHttpHeaders, request as plainRequest } from 'node:http';
import { request as secureRequest } from 'node:https';
import { type ConnectionOptions, TLSSocket } from 'node:tls';
import { cipherList, type Endpoint, SITE_NAME, type Suite } from './setup.ts';

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
  /** Of the server's certificate; '' without TLS. */
  fingerprint: string;
}

export function clientTlsOptions(suite: Suite): ConnectionOptions {
  const version = suite.version === '1.0' ? 'TLSv1' : (`TLSv${suite.version}` as const);
  return {
    minVersion: version,
    maxVersion: version,
    ciphers: cipherList(suite),
    // TLS 1.2 also needs the curve of an ECDSA certificate to be listed.
    ecdhCurve: 'X25519:P-256',
    servername: SITE_NAME,
    rejectUnauthorized: false,
  };
}

export function probe(
  { host, port, tls }: Endpoint,
  path: string,
  options: { headers?: Record<string, string>; localAddress?: string } = {},
): Promise<Answer> {
  const common = { ...options, host, port, path, agent: false, signal: AbortSignal.timeout(10_000) };
  return new Promise((resolve, reject) => {
    const request = tls ? secureRequest({ ...clientTlsOptions(tls), ...common }) : plainRequest(common);
    request.on('error', reject).end();
    request.on('response', (response) => {
      const { socket, statusCode: status = 0, headers } = response;
      const fingerprint = socket instanceof TLSSocket ? socket.getPeerCertificate().fingerprint256 : '';
      response.toArray().then((parts) => resolve({ status, headers, body: Buffer.concat(parts), fingerprint }), reject);
    });
  });
}

/** Whether a request is answered with 200 and passes `test`. */
export function answers(attempt: Promise<Answer>, test: (answer: Answer) => boolean = () => true): Promise<boolean> {
  return attempt.then(
    (answer) => answer.status === 200 && test(answer),
    () => false,
  );
}
