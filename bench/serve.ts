/** `serve`: one contender, set up as a row sets it up, for a lab of several hosts or for a debugger. */
import type { Plan } from './harness/run.ts';
import { type Address, urlOf } from './harness/setup.ts';
import { Stage } from './harness/stage.ts';
import { Workshop } from './harness/workshop.ts';
import { UsageError } from './options.ts';

const WEEK = 7 * 86_400;

function addressOf(option: string, text: string): Address {
  const [, host, port] = /^([\w.-]+):(\d+)$/.exec(text) ?? [];
  if (Number(port) > 0 && Number(port) < 65_536) return { host, port: Number(port) };
  throw new UsageError(`--${option} takes HOST:PORT, with a name or an IPv4 address, not "${text}"`);
}

/** Throws if the contender ends. */
export async function serve(plan: Plan, { listen, to }: { listen?: string; to?: string }): Promise<never> {
  const [name, ...others] = plan.against ?? ['ballast'];
  const contender = plan.contenders.find((one) => one.name === name && !one.remote);
  if (!contender || others.length > 0) throw new UsageError('serve runs one contender: name it with --only');
  const { row } = plan.rows[0];
  const unable = contender.unable?.(row.setup);
  if (unable) throw new UsageError(`${name} cannot serve ${row.name}: ${unable}`);
  const { host, port } = listen ? addressOf('listen', listen) : { host: '127.0.0.1', port: undefined };
  const servers = to?.split(',').map((text) => addressOf('to', text));
  await contender.identify();
  const stage = new Stage(new Workshop(), contender, { ...row.setup, host }, row.setup.workers ?? plan.workers);
  await stage.start(WEEK, { port, servers });
  console.log(`${name} serves ${urlOf(stage.endpoint, stage.path(64))} from ${stage.folder}. Ctrl-C ends it.`);
  await stage.child?.ended;
  throw new Error(`${name} ended: ${stage.child?.lastWords}`);
}
