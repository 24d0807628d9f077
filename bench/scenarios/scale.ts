import { BALLASTS } from '../contenders/index.ts';
import { commonGoals, onlyBallast, type Row, type Scenario } from '../harness/row.ts';
import type { Stage } from '../harness/stage.ts';
import { timed } from '../harness/time.ts';
import { KEEP_ALIVE, merge, saturation } from './rows.ts';

/** Takes one server out of the config, or puts it back, and times `ballast reload`. */
function reloadOneServer(stage: Stage): Promise<number> {
  stage.servers[0].out = !stage.servers[0].out;
  stage.writeConfigs();
  return timed(async () => stage.contender.control?.(stage, 'reload'));
}

function sized(name: string, servers: number, poolSize: number): Row {
  const count = (value: number) => value.toLocaleString('en');
  const row = saturation({
    name,
    title: `${count(servers)} servers in pools of ${count(poolSize)}, ${count(2 * servers)} routes`,
    setup: { scale: { servers, poolSize } },
    load: KEEP_ALIVE,
    unable: onlyBallast,
    goals: [
      ...commonGoals('start', 3000),
      ...commonGoals('reload', 3000),
      // One wide pool also has a connection to each server, and so measures the kernel's caches as much as the config.
      ...(servers > poolSize ? commonGoals('cpu', 1.15, { row: 'servers-10' }) : []),
    ],
  });
  return {
    ...row,
    async measure(trial) {
      const { stage } = trial;
      const sample = await row.measure(trial);
      return merge(sample, { figures: { start: stage.startMs, reload: await reloadOneServer(stage) } });
    },
  };
}

export const scale: Scenario = {
  name: 'scale',
  summary: 'Start, reload and CPU for each request with 500 and 5,000 servers',
  seconds: 2,
  rounds: 3,
  contenders: BALLASTS,
  rows: [
    sized('servers-10', 10, 10),
    sized('servers-500', 500, 10),
    sized('servers-5000', 5000, 10),
    sized('one-pool-5000', 5000, 5000),
  ],
};
