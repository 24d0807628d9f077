import { describe, expect, it } from 'vitest';
import { startScriptedBackend } from '../support/backends.ts';
import { driveClock } from '../support/clock.ts';
import { proxyTo, transports } from '../support/proxy.ts';
import { send } from '../support/raw.ts';
import { until } from '../support/wait.ts';

const LATENCY_MS = 60;

/**
 * A server that closes a connection after `timeoutMs` of the driven clock. Its FIN takes `LATENCY_MS` to arrive,
 * and a request that is sent meanwhile is lost.
 */
async function startImpatient(transport, timeoutMs, fields = '') {
  const clock = driveClock();
  const lastUse = new Map();
  const idleFor = (socket) => clock.now() - (lastUse.get(socket) ?? clock.now());
  const backend = await startScriptedBackend((socket) => {
    if (idleFor(socket) >= rig.timeoutMs) return socket.destroy();
    lastUse.set(socket, clock.now());
    socket.write(`HTTP/1.1 200 OK\r\n${fields}Content-Length: 0\r\n\r\n`);
  });
  const proxy = await proxyTo(transport, backend);
  // The listener, the test's own clients and the server's connections have all caught up.
  const settled = () => until(() => proxy.transport.openSockets === backend.sockets.size, { interval: 1 });
  const rig = {
    backend,
    timeoutMs,
    settled,
    post: async () => (await send(proxy.port, { method: 'POST' })).status,
    /** The server gives up its connections meanwhile, and Ballast has not yet read of that. */
    async stall(ms) {
      await clock.stall(ms);
      for (const socket of backend.sockets) lastUse.set(socket, Number.NEGATIVE_INFINITY);
    },
    async wait(ms) {
      for (let left = ms; left > 0; ) {
        await settled();
        const closes = [...backend.sockets].map((socket) => rig.timeoutMs + LATENCY_MS - idleFor(socket));
        const step = Math.min(left, ...closes);
        clock.advance(step);
        left -= step;
        const due = [...backend.sockets].filter((socket) => idleFor(socket) >= rig.timeoutMs + LATENCY_MS);
        for (const socket of due) socket.end();
        await until(() => due.every((socket) => !backend.sockets.has(socket)), { interval: 1 });
      }
      await settled();
    },
  };
  return rig;
}

describe.each(transports)("a server's idle timeout on the %s transport", (transport) => {
  it.each([
    [2000, ''],
    [500, ''],
    [1000, 'Keep-Alive: max=100, timeout=1\r\n'],
  ])('loses no POST, not even the first, to a server that closes after %i ms and says %j', async (ms, fields) => {
    const rig = await startImpatient(transport, ms, fields);
    for (const pause of [ms + 10, ms + 10, ms - 100, ms + 50, ms * 2, ms, 0]) {
      expect(await rig.post()).toBe(200);
      await rig.wait(pause);
    }
  });

  it.each([
    [200, ''],
    [2000, 'Keep-Alive: timeout=60\r\n'],
  ])('learns from one close that the timeout is %i ms, with %j, and still reuses within it', async (ms, fields) => {
    const rig = await startImpatient(transport, ms, fields);
    await rig.post();
    for (const pause of [ms * 2, ms, ms + 25]) {
      await rig.wait(pause);
      expect(await rig.post()).toBe(200);
    }
    const { connections } = rig.backend;
    await rig.wait(ms / 4);
    expect(await rig.post()).toBe(200);
    expect(rig.backend.connections).toBe(connections);
  });

  it.each([
    ['its timeout', ''],
    ['a restart', 'Keep-Alive: timeout=60\r\n'],
  ])('sends no POST on a connection that %s has closed while Ballast stalled', async (_why, fields) => {
    const rig = await startImpatient(transport, 60_000, fields);
    await rig.post();
    await rig.stall(600);
    expect(await rig.post()).toBe(200);
  });

  it('loses no POST to a server that closes after each response without saying so, once it has seen that', async () => {
    const rig = await startImpatient(transport, 0);
    rig.timeoutMs = 1;
    await rig.post();
    for (const socket of rig.backend.sockets) socket.end();
    await until(() => rig.backend.sockets.size === 0);
    for (let i = 0; i < 3; i++) {
      await rig.wait(1);
      expect(await rig.post()).toBe(200);
    }
  });

  it('comes to reuse for POSTs the connections of a patient server, also after a restart misled it', async () => {
    const rig = await startImpatient(transport, 100);
    await rig.post();
    await rig.wait(200);
    rig.timeoutMs = 60_000;
    await rig.wait(60_000);
    for (let i = 0; i < 4; i++) {
      await rig.post();
      await rig.wait(2000);
    }
    const { connections } = rig.backend;
    expect(await rig.post()).toBe(200);
    expect(rig.backend.connections).toBe(connections);
  });
});
