/** A bare HTTP/1.1 client connection: cheap enough to pace requests with, and it never retries. */
import { connect, type Socket } from 'node:net';
import { connect as connectTls, createSecureContext, type SecureContext } from 'node:tls';
import { clientTlsOptions } from '../harness/probe.ts';
import { type Endpoint, SITE_NAME } from '../harness/setup.ts';

/** Bodies up to this size are kept, to be checked; longer ones are only counted. */
const KEPT_BODY = 16 * 1024;
const readBuffer = Buffer.allocUnsafe(256 * 1024);

export interface Response {
  /** 0 if there was no whole response; `error` then says why. */
  status: number;
  error: string;
  size: number;
  body: string;
}

export function requestText(method: string, path: string, headers: Record<string, string> = {}, body = ''): string {
  const fields = Object.entries({ Host: SITE_NAME, ...headers, ...(body && { 'Content-Length': body.length }) });
  return `${method} ${path} HTTP/1.1\r\n${fields.map(([name, value]) => `${name}: ${value}\r\n`).join('')}\r\n${body}`;
}

/** Opens sockets to one endpoint, sharing what TLS lets them share. */
export class Dialer {
  private readonly secureContext: SecureContext | undefined;
  private session: Buffer | undefined;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly resume = true,
  ) {
    this.secureContext = endpoint.tls && createSecureContext(clientTlsOptions(endpoint.tls));
  }

  /** `onData` may return false to stop reading until the socket's `resume`. */
  dial(onData: (bytes: Buffer) => boolean): Socket {
    const { host, port, tls } = this.endpoint;
    const onread = { buffer: readBuffer, callback: (size: number) => onData(readBuffer.subarray(0, size)) };
    const options = { host, port, onread };
    if (!tls) return connect(options).setNoDelay();
    const { secureContext, session } = this;
    const socket = connectTls({ ...clientTlsOptions(tls), ...options, secureContext, session });
    if (this.resume) socket.once('session', (ticket) => (this.session = ticket));
    return socket.setNoDelay();
  }
}

export class Connection {
  isOpen = true;
  requests = 0;
  private readonly socket: Socket;
  private done: ((response: Response) => void) | null = null;
  private response!: Response;
  /** The head so far, or the end of a chunked body so far. */
  private text = '';
  private expected: number | 'head' | 'chunks' = 'head';
  private willClose = false;

  constructor(dialer: Dialer) {
    this.socket = dialer.dial((bytes) => {
      this.onData(bytes);
      return true;
    });
    this.socket.on('error', (error: NodeJS.ErrnoException) => this.close(error.code ?? error.message));
    this.socket.on('end', () => this.close('closed'));
  }

  send(request: string, done: (response: Response) => void): void {
    this.requests++;
    this.done = done;
    this.response = { status: 0, error: '', size: 0, body: '' };
    this.expected = 'head';
    this.text = '';
    this.socket.write(request, 'latin1');
  }

  close(error = 'cancelled'): void {
    this.isOpen = false;
    this.socket.destroy();
    if (this.done) this.finish({ ...this.response, status: 0, error });
  }

  private onData(bytes: Buffer): void {
    if (!this.done) {
      this.close();
      return;
    }
    const body = this.expected === 'head' ? this.readHead(bytes) : bytes;
    if (!body) return;
    const { response } = this;
    response.size += body.length;
    if (response.size <= KEPT_BODY) response.body += body.toString('latin1');
    if (this.expected === 'chunks') this.text = (this.text + body.subarray(-5).toString('latin1')).slice(-5);
    if (this.expected === 'chunks' ? this.text !== '0\r\n\r\n' : response.size < Number(this.expected)) return;
    if (this.willClose) {
      this.isOpen = false;
      this.socket.destroy();
    }
    this.finish(response);
  }

  /** Returns the bytes after the head, once it is whole. */
  private readHead(bytes: Buffer): Buffer | null {
    const seen = this.text.length;
    this.text += bytes.toString('latin1', 0, KEPT_BODY);
    const end = this.text.indexOf('\r\n\r\n');
    if (end < 0) return null;
    const head = this.text.slice(0, end);
    const length = /\ncontent-length: *(\d+)/i.exec(head);
    this.response.status = Number(head.slice(9, 12));
    this.expected = length ? Number(length[1]) : 'chunks';
    this.willClose = /\nconnection: *close/i.test(head);
    this.text = '';
    return bytes.subarray(end + 4 - seen);
  }

  private finish(response: Response): void {
    const { done } = this;
    this.done = null;
    done?.(response);
  }
}
