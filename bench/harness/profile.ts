import { writeFileSync } from 'node:fs';
import { Child, capture } from './children.ts';
import type { Stage } from './stage.ts';

/** Repeats `work` under perf. Leaves BASE.perf, and BASE.txt with each function's own time. */
export async function profile(stage: Stage, base: string, work: () => Promise<unknown>): Promise<void> {
  const record = ['record', '-g', '-N', '-e', 'cpu-clock', '-F', '4999', '-o', `${base}.perf`];
  const perf = new Child(['perf', ...record, '-p', stage.pids.join(',')], { deadline: 3600 });
  try {
    await work();
  } finally {
    perf.signal('SIGINT');
    await perf.ended;
  }
  const report = (sort: string) => {
    const flags = ['--stdio', '-q', '--no-children', '-g', 'none', '--percent-limit', '0.1', '--sort', sort];
    return capture(['perf', 'report', '-i', `${base}.perf`, ...flags], { deadline: 300 });
  };
  const text = `${await report('comm,dso')}\n${await report('dso,symbol')}`;
  writeFileSync(`${base}.txt`, text.replace(/ +$/gm, ''));
}
