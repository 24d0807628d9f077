import { onTestFinished } from 'vitest';
import { configFromObject } from '../../src/config/load.ts';
import { PoolRegistry } from '../../src/control/pools/registry.ts';
import { tempFolder } from './folder.ts';
import { until } from './wait.ts';

/** The primary's probes and discovery for one pool, `app`, inside the test's own process. */
export function startRegistry(pool, settings = {}) {
  const [logs, probes, statuses] = [[], [], []];
  const note = (fields, msg) => logs.push({ ...fields, msg, probes: probes.length });
  const registry = new PoolRegistry({
    log: { debug() {}, info: note, warn: note, error: note },
    onProbe: (_, server, passed) => probes.push({ server, passed }),
    onStatus: (_, address) => statuses.push(address),
    onMembership() {},
  });
  onTestFinished(() => registry.close());
  const folder = tempFolder();
  function configure(app, clientCertificates = {}) {
    const source = { listeners: { web: { bind: '127.0.0.1:0' } }, pools: { app }, state_dir: folder, ...settings };
    registry.prepare(configFromObject(source, folder).config, clientCertificates).commit();
  }
  configure(pool);
  return {
    registry,
    logs,
    probes,
    statuses,
    configure,
    servers: () => registry.describe('app'),
    states: () => Object.fromEntries(registry.describe('app').map(({ name, state }) => [name, state])),
    logged: (pattern) => until(() => logs.find(({ msg, reason }) => pattern.test(`${msg}: ${reason}`))),
  };
}
