import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { capture } from '../harness/children.ts';
import { ROOT } from '../harness/programs.ts';
import type { Stage } from '../harness/stage.ts';
import type { Contender } from './contender.ts';

const MAIN = join(ROOT, 'dist/cli/main.js');
const PERF_FLAGS = '--perf-basic-prof';

export async function identifyNode(node: string): Promise<{ version: string; tlsLibrary: string }> {
  const [version, openssl] = (await capture([node, '-p', 'process.version + " " + process.versions.openssl'])).split(
    /\s/,
  );
  return { version: `Node ${version}`, tlsLibrary: `OpenSSL ${openssl}` };
}

export function ballast(transport: 'native' | 'portable', options: { node: string; profile?: boolean }): Contender {
  const command = (stage: Stage, ...args: string[]) => [
    options.node,
    MAIN,
    ...args,
    '-c',
    join(stage.folder, 'ballast.yaml'),
  ];
  const control = (stage: Stage, ...args: string[]) => capture(command(stage, ...args), { deadline: 90 });
  return {
    name: transport === 'native' ? 'ballast' : 'ballast-portable',
    role: 'ballast',
    hasJit: true,
    view: { transport },
    async identify() {
      const node = await identifyNode(options.node);
      // The addon is built for one major version of Node at a time.
      if (transport === 'native' && options.node !== process.execPath) {
        await capture([options.node, join(ROOT, 'scripts/build-native.mjs')], { deadline: 300 });
      }
      const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
      return { ...node, version: `${version} on ${node.version}` };
    },
    templates: () => ({ 'ballast.yaml': 'ballast.yaml' }),
    launch: (stage) => ({
      command: command(stage, 'run'),
      env: options.profile ? { NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} ${PERF_FLAGS}` } : undefined,
    }),
    control,
    reload: (stage) => stage.child?.signal('SIGHUP'),
    upgrade: (stage) => control(stage, 'upgrade'),
    setServer: (stage, server, state) => control(stage, state, `app/${server}`, '--wait'),
  };
}
