import type { Scenario } from '../harness/row.ts';
import { chaos } from './chaos.ts';
import { cpu } from './cpu.ts';
import { quick } from './quick.ts';
import { scale } from './scale.ts';

/** The tests of the four publications: what `all` runs. */
export const PUBLISHED: Scenario[] = [];

export const SCENARIOS: Scenario[] = [quick, cpu, chaos, scale, ...PUBLISHED];
