import { EVERYONE } from '../../contenders/index.ts';
import type { Row, Scenario } from '../../harness/row.ts';
import { formatNumber } from '../../report/judge.ts';

export function publishedTest(name: string, summary: string, rows: Row[]): Scenario {
  return { name, summary, rows, seconds: 5, rounds: 1, contenders: EVERYONE };
}

/** A note that says by how much a published size was scaled down, if it was. */
export function scaledDown(actual: number, published: number, unit: string): string[] {
  if (actual >= published) return [];
  const share = formatNumber((100 * actual) / published);
  return [`scaled down to ${formatNumber(actual)} ${unit}, ${share}% of the published ${formatNumber(published)}`];
}
