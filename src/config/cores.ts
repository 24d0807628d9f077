import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';

/** The cores that this process may use: its affinity, capped by the quota of its cgroup and of each above it. */
export function usableCores(root = '/', affinity = availableParallelism()): number {
  let cores = affinity;
  for (const line of read(join(root, 'proc/self/cgroup')).split('\n')) {
    const [, controllers, group] = /^\d+:([^:]*):(\/.*)$/.exec(line) ?? [];
    if (group === undefined || (controllers !== '' && !controllers.split(',').includes('cpu'))) continue;
    for (let folder = group; ; folder = dirname(folder)) {
      cores = Math.min(cores, quotaOf(join(root, 'sys/fs/cgroup', controllers, folder)));
      if (folder === '/') break;
    }
  }
  return Math.max(1, Math.ceil(cores));
}

function quotaOf(folder: string): number {
  const v2 = read(join(folder, 'cpu.max'));
  const [quota, period] = v2
    ? v2.split(' ')
    : ['quota', 'period'].map((name) => read(join(folder, `cpu.cfs_${name}_us`)));
  const cores = Number(quota) / Number(period);
  return cores > 0 ? cores : Infinity;
}

function read(path: string): string {
  try {
    return readFileSync(path, 'latin1').trim();
  } catch {
    return '';
  }
}
