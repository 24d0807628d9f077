import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Balancer } from '../../src/proxy/balancing/balancer.ts';
import { echo, startBackend } from '../support/backends.ts';
import { proxyTo, startProxy, transports } from '../support/proxy.ts';
import { send } from '../support/raw.ts';
import { freePort, until } from '../support/wait.ts';

describe.each(transports)('retry.wait on the %s transport', (transport) => {
  it('carries a POST over a restart of the only server', async () => {
    const port = await freePort();
    const proxy = await proxyTo(transport, [{ address: `127.0.0.1:${port}` }], { pool: { retry: { wait: '50s' } } });
    const failed = vi.spyOn(Balancer.prototype, 'failed');
    onTestFinished(() => failed.mockRestore());
    const answer = send(proxy.port, { method: 'POST', body: 'once' });
    await until(() => failed.mock.calls.length > 0);
    await startBackend(echo, port);
    expect((await answer).json().body).toBe('once');
  });

  it('goes on waiting when a reload renames the pool', async () => {
    const port = await freePort();
    const pool = { servers: [`127.0.0.1:${port}`], retry: { wait: '50s' } };
    const proxy = await startProxy(transport, { pools: { before: pool } });
    const failed = vi.spyOn(Balancer.prototype, 'failed');
    onTestFinished(() => failed.mockRestore());
    const answer = send(proxy.port, { method: 'POST', body: 'once' });
    await until(() => failed.mock.calls.length > 0);
    await proxy.reload({ pools: { after: pool } });
    failed.mockClear();
    await until(() => failed.mock.calls.length > 1 || proxy.stories.length > 0);
    await startBackend(echo, port);
    expect((await answer).status).toBe(200);
  });

  it('ends with the failure that the server gave', async () => {
    const dead = { address: `127.0.0.1:${await freePort()}` };
    const proxy = await proxyTo(transport, [dead], { pool: { retry: { wait: '1ms' } } });
    expect((await send(proxy.port)).status).toBe(502);
    expect((await proxy.story()).cause).toBe('connect_refused');
  });
});
