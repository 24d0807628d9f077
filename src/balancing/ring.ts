import { hashText, scramble } from '../base/hash.ts';
import { firstAbove } from './schedule.ts';
import type { Server } from './server.ts';

/** With eight probes, 32 points give each server its share to within about 4%. A plain ring would need 550. */
const PROBES = 8;
const POINTS_PER_WEIGHT = 32;
/** Bounds the time that a change of members takes, whatever their number and weights. */
const POINT_LIMIT = 1 << 17;
/** Positions stay below 2^30, where V8 keeps an integer off the heap. */
const POSITION_MASK = 0x3fffffff;
const OWNER_RANGE = 1 << 20;
const SPREAD = 0x9e3779b9;

export interface ServerFilter {
  accepts(server: Server): boolean;
}

function position(seed: number, index: number): number {
  return scramble((seed + Math.imul(index, SPREAD)) | 0) & POSITION_MASK;
}

/**
 * Multi-probe consistent hashing: a key lands on several places of a ring, and the nearest point after any of them
 * wins. Skipping a server gives the same answer as a ring built without it, so health changes rebuild nothing.
 */
export class Ring {
  private readonly servers: readonly Server[];
  private readonly positions: Int32Array;
  private readonly owners: Int32Array;

  constructor(servers: readonly Server[]) {
    const totalWeight = servers.reduce((sum, server) => sum + server.member.weight, 0);
    const density = Math.min(POINTS_PER_WEIGHT, POINT_LIMIT / totalWeight);
    const points: number[] = [];
    servers.forEach(({ member }, owner) => {
      const seed = hashText(member.name);
      const count = Math.max(1, Math.round(member.weight * density));
      for (let index = 0; index < count; index++) points.push(position(seed, index) * OWNER_RANGE + owner);
    });
    const sorted = new Float64Array(points).sort();
    this.servers = servers;
    this.positions = new Int32Array(sorted.length);
    this.owners = new Int32Array(sorted.length);
    for (let at = 0; at < sorted.length; at++) {
      this.positions[at] = Math.floor(sorted[at] / OWNER_RANGE);
      this.owners[at] = sorted[at] - this.positions[at] * OWNER_RANGE;
    }
  }

  find(hash: number, filter: ServerFilter): Server | null {
    const { positions, owners, servers } = this;
    let nearest: Server | null = null;
    let shortest = POSITION_MASK;
    for (let probe = 0; probe < PROBES; probe++) {
      const start = position(hash, probe);
      const first = firstAbove(positions, start - 1);
      for (let step = 0; step < positions.length; step++) {
        const at = (first + step) % positions.length;
        const distance = (positions[at] - start) & POSITION_MASK;
        if (distance >= shortest) break;
        if (!filter.accepts(servers[owners[at]])) continue;
        nearest = servers[owners[at]];
        shortest = distance;
      }
    }
    return nearest;
  }
}
