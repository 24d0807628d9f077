import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { LINK_PROTOCOL } from '../worker/protocol.ts';
import { dispatch } from './admin/dispatch.ts';
import { Endpoint } from './endpoint.ts';
import { answerMonitor } from './monitor.ts';
import type { Primary } from './primary.ts';
import type { Layout } from './sockets.ts';
import type { SupervisorLink } from './supervisor-link.ts';

/** The primary's three HTTP servers. */
export class Endpoints {
  private readonly adminSocket: Endpoint;
  private readonly adminPort: Endpoint;
  private readonly monitor: Endpoint;

  constructor(supervisor: SupervisorLink, primary: Primary) {
    const adopt = (request: IncomingMessage, socket: Duplex, head: Buffer) => {
      if (request.headers.upgrade === LINK_PROTOCOL) primary.deployment.fleet.adopt(socket, head);
      else socket.on('error', () => {}).end('HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n');
    };
    this.adminSocket = new Endpoint(supervisor, (...call) => void dispatch(primary, 'socket', ...call), adopt);
    this.adminPort = new Endpoint(supervisor, (...call) => void dispatch(primary, 'tcp', ...call));
    this.monitor = new Endpoint(supervisor, (...call) => void answerMonitor(primary, ...call));
  }

  async serveOn(layout: Layout): Promise<void> {
    await this.adminSocket.serveOn(layout.adminSocket);
    await this.adminPort.serveOn(layout.adminPort);
    await this.monitor.serveOn(layout.metrics);
  }

  /** Stops accepting. Resolves when the requests under way have been answered. */
  close(): Promise<unknown> {
    return Promise.all([this.adminSocket, this.adminPort, this.monitor].map((endpoint) => endpoint.close()));
  }
}
