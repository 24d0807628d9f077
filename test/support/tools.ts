import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

export function findTool(name) {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', '/sbin'];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path)) ?? null;
}

/** For `describe.runIf`. Something that is missing fails in CI, and elsewhere skips with a message. */
export function available(present, what) {
  if (present) return true;
  if (process.env.CI) throw new Error(`${what} is missing, and CI may skip nothing`);
  console.warn(`Skipping the tests that need ${what}, which is missing.`);
  return false;
}

export function hasTool(...names) {
  return names.every((name) => available(findTool(name) !== null, name));
}
