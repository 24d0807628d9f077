import { accessSync, constants } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf, messageOf } from '../base/errors.ts';
import { statOfPath } from '../base/stat.ts';
import { isStdout } from '../telemetry/outlet.ts';

const REASONS: Record<string, string> = {
  ENOENT: 'its folder does not exist',
  EACCES: 'permission denied',
  EROFS: 'the file system is read-only',
};

/** A worker that cannot open its log only drops the lines, so a mistaken path is refused before it gets that far. */
export function requireWritableLog(destination: string): void {
  if (destination === 'off' || isStdout(destination)) return;
  try {
    const found = statOfPath(destination);
    if (found?.isDirectory()) throw new Error('it is a folder');
    accessSync(found ? destination : dirname(destination), constants.W_OK);
  } catch (error) {
    throw new Error(`cannot write the access log ${destination}: ${REASONS[codeOf(error)] ?? messageOf(error)}`);
  }
}
