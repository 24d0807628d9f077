/**
 * For whatever may be a socket or a pipe. If the thread's last plain stat met one, Node 20's `realpathSync` stops
 * following symlinks, and a package that is loaded through one then misses its dependencies or its exports.
 * A stat with `bigint` fills another buffer, which `realpathSync` does not read.
 */
import { type BigIntStats, fstatSync, lstatSync, statSync } from 'node:fs';

const OPTIONS = { bigint: true, throwIfNoEntry: false } as const;

export function statOfPath(path: string): BigIntStats | undefined {
  return statSync(path, OPTIONS);
}

/** Of a symlink itself, not of its target. */
export function statOfEntry(path: string): BigIntStats | undefined {
  return lstatSync(path, OPTIONS);
}

export function statOfDescriptor(fd: number): BigIntStats {
  return fstatSync(fd, { bigint: true });
}
