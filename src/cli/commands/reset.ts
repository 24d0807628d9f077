import { callAdmin } from '../admin-client.ts';
import type { CommonOptions } from '../command.ts';
import { print, printJson } from '../output.ts';
import { targetPath } from '../servers.ts';

export async function run([target]: string[], options: CommonOptions): Promise<void> {
  const report = await callAdmin(options, { method: 'POST', path: `${targetPath(target)}/reset` });
  if (options.json) printJson(report);
  else print(`${target} is as the config has it`);
}
