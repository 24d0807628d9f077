import { describe, expect, it } from 'vitest';
import { echo, startBackend } from '../support/backends.ts';
import { startHaproxy, startNginxServer } from '../support/peers.ts';
import { proxyTo, transports } from '../support/proxy.ts';
import { send } from '../support/raw.ts';
import { hasTool } from '../support/tools.ts';

const CLIENT = '127.0.1.9';

describe.each(transports)('the PROXY protocol with other proxies, on the %s transport', (transport) => {
  async function behindPeer() {
    return proxyTo(transport, await startBackend(echo), { listener: { proxy_protocol: { from: ['127.0.0.1'] } } });
  }

  async function addressSeenBy(peerPort, version) {
    const proxy = await proxyTo(transport, `127.0.0.1:${peerPort}`, { pool: { proxy_protocol: version } });
    return (await send(proxy.port, { localAddress: CLIENT })).text;
  }

  describe.runIf(hasTool('haproxy'))('HAProxy', () => {
    it.each(['send-proxy', 'send-proxy-v2 proxy-v2-options crc32c'])(
      'names its client to Ballast with %s',
      async (option) => {
        const proxy = await behindPeer();
        const port = await startHaproxy(
          (port) => ` bind 127.0.0.1:${port}\n server ballast 127.0.0.1:${proxy.port} ${option}`,
        );
        expect((await send(port, { localAddress: CLIENT })).json().headers['x-real-ip']).toBe(CLIENT);
      },
    );

    it.each(['v1', 'v2'])("reads Ballast's %s header", async (version) => {
      const answer = 'http-request return status 200 content-type text/plain lf-string %[src]';
      const port = await startHaproxy((port) => ` mode http\n bind 127.0.0.1:${port} accept-proxy\n ${answer}`);
      expect(await addressSeenBy(port, version)).toBe(CLIENT);
    });
  });

  describe.runIf(hasTool('nginx'))('nginx', () => {
    it.each(['v1', 'v2'])("reads Ballast's %s header", async (version) => {
      const server = (port) => `listen 127.0.0.1:${port} proxy_protocol; return 200 $proxy_protocol_addr;`;
      const port = await startNginxServer(server);
      expect(await addressSeenBy(port, version)).toBe(CLIENT);
    });
  });
});
