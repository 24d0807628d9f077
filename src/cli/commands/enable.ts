import { type SwitchOptions, switchServer } from '../servers.ts';

export function run([target]: string[], options: SwitchOptions): Promise<void> {
  return switchServer('enable', target, options);
}
