import type { CommandEntry } from './command.ts';

/** Every command, in the order of `--help`. Each is loaded only when it runs. */
export const commands: CommandEntry[] = [];
