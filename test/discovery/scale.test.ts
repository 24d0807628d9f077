import { createServer } from 'node:http';
import { expect, it } from 'vitest';
import { applyEdit, editBetween } from '../../src/balancing/membership-edit.ts';
import { serve } from '../support/backends.ts';
import { startInstance } from '../support/instance.ts';
import { startRegistry } from '../support/registry.ts';
import { send } from '../support/traffic.ts';
import { until } from '../support/wait.ts';
import { endpoint, slice, startApi } from './mock-api.ts';

const TERMINATING = { ready: false, terminating: true };

/** 5,000 pods in 50 slices. */
function manySlices(conditions) {
  const pods = (group) =>
    Array.from({ length: 100 }, (_, index) =>
      endpoint(`p${group}-${index}`, `127.1.${group}.${index + 1}`, conditions),
    );
  return Array.from({ length: 50 }, (_, group) => slice(`s${group}`, pods(group)));
}

it('tells of one server alone, and touches no other, when one of 5,000 endpoints changes', async () => {
  const api = await startApi(manySlices());
  const pool = startRegistry({ discovery: api.discovery });
  await api.watching();
  const before = new Set(pool.registry.statuses('app').map(([, , status]) => status));
  const [changed] = manySlices();
  changed.endpoints[7].conditions = TERMINATING;
  await api.emit('MODIFIED', changed);
  await until(() => pool.statuses.length > 0);
  expect(pool.statuses).toEqual(['127.1.0.8:80']);
  const kept = pool.registry.statuses('app').filter(([, , status]) => before.has(status));
  expect([before.size, kept.length, api.lists().length]).toEqual([5000, 4999, 1]);
});

it('sends a thread only the members that are new or changed, from which it gets the whole set', () => {
  const member = (port, weight = 1) => ({ name: `s${port}`, address: { host: '127.0.0.1', port }, weight });
  const before = Array.from({ length: 5000 }, (_, index) => member(index + 1));
  const members = [member(9000), ...structuredClone(before).slice(1).with(70, member(72, 5))];
  const edit = editBetween(before, { members, resolution: 'done' });
  expect(edit.fresh).toEqual([member(9000), member(72, 5)]);
  expect(applyEdit(before, structuredClone(edit))).toEqual({ members, resolution: 'done' });
});

it("keeps a server's connection and its request in flight while another of 5,000 is replaced", async () => {
  const held = [];
  const live = await serve(
    createServer((request, response) => (request.url === '/hold' ? held.push(response) : response.end())),
  );
  // The others are terminating, so that every request goes to this one.
  const slices = [...manySlices(TERMINATING), slice('live', [endpoint('live', '127.0.0.1')], [{ port: live.port }])];
  const api = await startApi(slices);
  const instance = await startInstance({ pools: { app: { discovery: api.discovery, timeouts: { idle: '1m' } } } });
  const waiting = send(instance.port, '/hold');
  await until(() => held.length === 1);
  await send(instance.port);

  slices[0].endpoints[7] = endpoint('new', '127.2.0.1', TERMINATING);
  await api.emit('MODIFIED', slices[0]);
  const change = await instance.logged('discovery changed the servers', 2);
  expect(change).toMatchObject({ servers: 5001, joined: ['new@127.2.0.1:80'], left: ['p0-7@127.1.0.8:80'] });
  const { servers } = (await instance.status()).pools[0];
  expect(servers.find(({ address }) => address === live.address)).toMatchObject({ state: 'up', active: 1 });
  await send(instance.port);
  held[0].end('done');
  expect([(await waiting).text, live.connections]).toEqual(['done', 2]);
});
