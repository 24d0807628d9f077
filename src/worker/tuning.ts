/** How V8 is set up where traffic is served. */
import type { ResourceLimits } from 'node:worker_threads';

/** Node's and V8's flags for a serving process, which hold for its threads too. */
export const SERVING_FLAGS: readonly string[] = [];

/** The heap of each worker thread. The old generation keeps V8's default, which follows the memory at hand. */
export const THREAD_LIMITS: ResourceLimits = { maxYoungGenerationSizeMb: 24 };
