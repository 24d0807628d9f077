/** What the primary knows now, put together for the metrics and for `status`. */
import { formatAddress } from '../base/address.ts';
import { VERSION } from '../base/version.ts';
import type { Facts } from '../telemetry/facts.ts';
import { keyOf, layouts } from '../telemetry/rows.ts';
import type { Deployment } from './deployment.ts';
import type { ServingMember } from './member.ts';
import type { Primary } from './primary.ts';
import type { PoolReport, ServerReport, StatusReport, WorkerReport } from './reports.ts';

export function factsOf(deployment: Deployment): Facts {
  return {
    version: VERSION,
    transport: deployment.fleet.transport.name,
    config: deployment.layout.config,
    servers: [],
    queued: {},
    certificates: {},
  };
}

export async function describeStatus(primary: Primary): Promise<StatusReport> {
  const rows = primary.metrics.totals(await primary.gather());
  const { greeting, config, serving, deployment } = primary;
  return {
    version: VERSION,
    node: process.versions.node,
    transport: serving.transport,
    state: primary.state,
    pid: greeting.pid,
    primary_pid: process.pid,
    started_at: new Date(greeting.startedAt).toISOString(),
    config: config.file,
    last_reload: primary.lastReload,
    listeners: config.listeners.map(({ name, mode, tls }) => {
      const connections = rows.listener[keyOf(name)]?.[layouts.listener.at.open] ?? 0;
      return { name, mode, tls: tls !== null, bind: serving.listeners[name], connections };
    }),
    metrics: serving.metrics,
    admin: serving.admin,
    pools: [],
    workers: deployment.fleet.members.flatMap(describeWorkers),
  };
}

function describeWorkers(member: ServingMember): WorkerReport[] {
  const { pid, version } = member.identity;
  return member.threads.map((thread) => {
    const requests = member.report?.telemetry.rows.worker?.[keyOf(thread.name)]?.[layouts.worker.at.requests] ?? 0;
    return { name: thread.name, pid, version, state: member.stateOf(thread), requests };
  });
}
