/** The only module that knows prom-client. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Metric, Registry } from 'prom-client';
import { families, type Scrape } from './families.ts';
import { keyOf, rowOf } from './rows.ts';

/** `rate` misses the first count of a series that did not exist before it, so what can be foreseen begins at 0. */
function addZeros({ rows, facts }: Scrape): void {
  for (const { pool, server } of facts.servers) {
    rowOf(rows, 'server', keyOf(pool, server));
    rowOf(rows, 'ejection', keyOf(pool, server));
  }
  for (const { name } of facts.config.listeners) rowOf(rows, 'listener', keyOf(name));
  for (const result of ['success', 'failure']) {
    rowOf(rows, 'reload', keyOf(result));
    rowOf(rows, 'upgrade', keyOf(result));
  }
  rowOf(rows, 'restart', keyOf());
}

/** The text of a scrape. It yields between metrics, so that probes keep their time beside a large one. */
export async function expose(scrape: Scrape): Promise<string> {
  addZeros(scrape);
  const registry = new Registry();
  const parts: string[] = [];
  for (const { name, help, type, samples } of families) {
    const values = samples(scrape).map(({ labels, sharedLabels, value, suffix = '' }) => ({
      labels,
      sharedLabels,
      value,
      metricName: name + suffix,
    }));
    // prom-client's own classes cannot be given finished buckets; its registry takes anything with `get`.
    registry.registerMetric({ name, get: () => ({ name, help, type, values }) } as unknown as Metric);
    parts.push(await registry.getSingleMetricAsString(name));
    if (values.length > 1000) await nextTurn();
  }
  return `${parts.join('\n\n')}\n`;
}
