import { describe, expect, it } from 'vitest';
import { allowTime, Timeout } from '../../../src/base/timeout.ts';
import { block } from '../../support/clock.ts';
import { startRig, transports } from './rig.ts';

const deadline = () => allowTime(1, new AbortController().signal);

describe.each(transports)('a deadline on the %s transport', (name) => {
  it('comes only after what had arrived is read', async () => {
    const { client, server } = await startRig(name).pair();
    // Or the sockets may just have been read for a ring that is still to come.
    await deadline();
    const atDeadline = new Promise((resolve) => new Timeout(1, () => resolve(server.text)));
    client.send('in time');
    block(70);
    expect(await atDeadline).toBe('in time');
  });

  it('comes while no socket stirs, and after the transport has closed', async () => {
    const { transport, listen } = startRig(name);
    await listen();
    await deadline();
    const across = deadline();
    transport.close();
    await expect(across.then(deadline)).resolves.toBeUndefined();
  });
});
