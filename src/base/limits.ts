import { readFileSync } from 'node:fs';

let known: number | undefined;

/** How many descriptors this process may hold; Infinity if there is no limit, or no way to tell. */
export function descriptorLimit(): number {
  known ??= readDescriptorLimit();
  return known;
}

function readDescriptorLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'))?.[1] ?? Infinity);
  } catch {
    // There is no /proc outside Linux. The report knows too, but takes tens of milliseconds.
    const report = process.report.getReport() as { userLimits?: { open_files?: { soft: number | string } } };
    return Number(report.userLimits?.open_files?.soft) || Infinity;
  }
}
