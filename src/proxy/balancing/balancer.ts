import { formatAddress } from '../../base/address.ts';
import { lessStalls } from '../../base/stalls.ts';
import { type Blocks, requireBlock, type ThreadPlace } from '../../base/state/blocks.ts';
import { PoolCells } from '../../base/state/pool-cells.ts';
import { ServerCells } from '../../base/state/server-cells.ts';
import { poolKey, serverKey } from '../../base/state/servers.ts';
import type { Tally } from '../../base/state/tally.ts';
import type { Membership, PoolConfig } from '../../config/model.ts';
import type { Cause } from '../../net/message/causes.ts';
import type { Claim } from './claim.ts';
import { blame, type Ejection, holdsAgainst, isEjected, strike } from './ejection.ts';
import { afterRest, FULL_SEARCH, lastResort } from './last-resort.ts';
import { Lineup, rankOf, type Tier } from './lineup.ts';
import { OtherQueues } from './other-queues.ts';
import { NONE_AVOIDED, Picker } from './picker.ts';
import { Queue, type QueueHost } from './queue.ts';
import { RetryBudget } from './retry-budget.ts';
import { Server } from './server.ts';

export { Claim, type ClaimOwner } from './claim.ts';
export type { Ejection } from './ejection.ts';
export { Server } from './server.ts';

/** How often least-connections picks again because another thread took the same server at the same moment. */
const RACE_LIMIT = 4;
/** Requests that may wait for a pool's first probe or first DNS answer, however small its queue. */
const STARTUP_QUEUE_SIZE = 65_536;
/** How much longer than the first probe's timeout they wait for its result. */
const STARTUP_MARGIN_MS = 2000;
/** A server that fails fast must not look like a fast server. */
const FAILURE_LATENCY_MS = 1000;
const NO_CEILING = 0x3fffffff;

/** One pool on one thread: gives each attempt a server, and keeps the counts. It outlives reloads. */
export class Balancer implements QueueHost {
  readonly name: string;
  servers: readonly Server[] = [];
  /** Hears of each request that `load_factor` sends away from its key's server. */
  onSpill: (owner: Server) => void = () => {};
  private readonly thread: number;
  private readonly tally: Tally | undefined;
  private readonly onEjection: (event: Ejection) => void;
  private readonly budget: RetryBudget;
  private config!: PoolConfig;
  private cells!: PoolCells;
  private queue!: Queue;
  /** Requests that only one server may take wait apart, so that they hold up no others. */
  private readonly lanes = new Map<Server, Queue>();
  private picker!: Picker;
  private lineup = new Lineup([]);
  private byAddress = new Map<string, Server>();
  private byToken = new Map<string, Server>();
  private resolution: Membership['resolution'] = 'done';
  /** Some server has a `max_requests`. */
  private limited = false;
  private retired = false;
  private surveyedEpoch = 0;

  constructor(name: string, place: ThreadPlace, onEjection: (event: Ejection) => void) {
    this.name = name;
    this.thread = place.index;
    this.tally = place.tally;
    this.onEjection = onEjection;
    this.budget = new RetryBudget(place.count);
  }

  /** Must be called before anything else. A server whose address stays keeps its object, counts and status. */
  configure(config: PoolConfig, membership: Membership, blocks: Blocks): void {
    this.cells ??= new PoolCells(requireBlock(blocks, poolKey(this.name)));
    this.queue ??= new Queue(this, this.cells, this.thread);
    this.servers = this.serversOf(membership, blocks);
    for (const server of this.servers) server.setStickySecret(this.name, config.sticky?.secret ?? null);
    this.byToken = new Map(config.sticky === null ? [] : this.servers.map((server) => [server.stickyToken, server]));
    this.config = config;
    this.resolution = membership.resolution;
    this.limited = this.servers.some((server) => server.member.max_requests > 0);
    if (this.limited) this.queue.others ??= OtherQueues.of(this.tally, this.name);
    this.budget.share = config.retry.budget;
    this.picker = new Picker(config, this.cells);
    this.lineup = new Lineup(this.servers, this.lineup);
    for (const [server, lane] of this.lanes) if (lane.length === 0) this.lanes.delete(server);
    this.survey();
    this.queue.wake();
  }

  /** A server's status has changed. Picks notice that by themselves; requests that wait have to be told. */
  refresh(): void {
    this.queue.wake();
  }

  get hasWaiting(): boolean {
    return this.cells.queued() > 0;
  }

  /** The pool has left the config. Its requests go on, but no probe or DNS answer will come for them to wait for. */
  retire(): void {
    if (this.retired) return;
    this.retired = true;
    if (this.resolution === 'pending') this.resolution = 'done';
    this.survey();
    this.refresh();
  }

  close(): void {
    this.retire();
    for (const queue of [this.queue, ...this.lanes.values()]) queue.refuseAll('no_server');
  }

  /** A server, counted in flight; or why there is none; or null if the claim waits, and its owner will be told. */
  acquire(claim: Claim): Server | Cause | null {
    if (claim.tried.length === 0) this.budget.countRequest();
    const queue = this.limited && (this.picker.keepsKeys || claim.pinned !== '') ? this.laneOf(claim) : this.queue;
    const mustWait = this.limited && queue.isOccupied();
    return (mustWait ? null : this.assign(claim)) ?? this.enqueue(claim, queue);
  }

  /** Ends a claim's wait, if it waits. */
  cancel(claim: Claim): void {
    claim.room?.leave(claim);
  }

  /** Exactly once for each server that was given. */
  release(_claim: Claim, server: Server): void {
    this.cells.count(this.thread, -1);
    if (this.limited) {
      server.cells.publish(this.thread, -1);
      this.queue.wake();
    } else {
      server.cells.count(this.thread, -1);
    }
  }

  /** The server has answered, with whatever status. */
  succeeded(server: Server, firstByteMs: number): void {
    if (server.cells.failing) this.setFailing(server, false);
    if (server.cells.failures !== 0 && !isEjected(server)) server.cells.clearFailures();
    if (this.config.balance !== 'latency') return;
    const now = performance.now();
    server.latency.observe(lessStalls(firstByteMs, now), now);
  }

  /** An attempt has failed. A cause that says nothing of the server's health is ignored. */
  failed(server: Server, cause: Cause, claim: Claim): void {
    const kind = blame[cause];
    claim.lost = true;
    if (kind === 'certain') {
      server.unreachedAt = performance.now();
      if (claim.misses++ === 0) claim.firstMissAt = server.unreachedAt;
    }
    if (kind === undefined || (kind === 'doubtful' && !holdsAgainst(server, claim))) return;
    if (this.config.balance === 'latency') server.latency.observe(FAILURE_LATENCY_MS, performance.now());
    const { ejection } = this.config;
    if (ejection === null || server.down) return;
    const atLimit = server.cells.failures + 1 >= ejection.failures;
    if (!strike(server, this.servers, ejection, kind === 'certain')) {
      if (atLimit && !server.cells.failing && !isEjected(server)) this.setFailing(server, true);
      return;
    }
    server.cells.setFailing(false);
    this.cells.statusChanged();
    const { ejectedUntil, ejections } = server.cells;
    if (this.retired) return;
    this.onEjection({ pool: this.name, address: server.address, until: ejectedUntil, ejections, cause });
  }

  knows(stickyToken: string): boolean {
    return this.byToken.has(stickyToken);
  }

  /** For a request that has nothing to lose, a server that is out of service or not yet probed will do. */
  hasUntried(claim: Claim): boolean {
    const { tried, lost } = claim;
    this.keepCurrent();
    if (!lost) return this.lineup.tiers.some((tier) => tier.hasOtherThan(tried));
    return this.expectsServers() || lastResort(this.lineup, tried) !== null || this.mayWait(claim);
  }

  /**
   * Whether the budget allows one more retry. Call it after `failed`: a move off a server that is out is free,
   * so that all it had in flight when it died can go elsewhere.
   */
  spendRetry(from: Server | null = null): boolean {
    if (from !== null && (from.down || isEjected(from))) {
      this.keepCurrent();
      if (!from.available) return true;
    }
    return this.budget.spend();
  }

  assign(claim: Claim): Server | Cause | null {
    this.keepCurrent();
    for (let races = 0; ; races++) {
      const choice = this.chooseWithRoom(claim);
      if (choice === null || typeof choice === 'string') return choice;
      if (this.take(choice, races < RACE_LIMIT ? this.picker.seenActive : -1)) {
        claim.noteServer(choice);
        if (this.picker.spilledFrom !== null) this.onSpill(this.picker.spilledFrom);
        return choice;
      }
    }
  }

  couldAssign(claim: Claim): boolean {
    this.keepCurrent();
    return this.chooseWithRoom(claim) !== null;
  }

  causeOfTimeout(): Cause {
    this.keepCurrent();
    if (this.tierInService() !== null) return 'queue_timeout';
    return this.resolution === 'done' ? 'no_server' : 'dns_failed';
  }

  private serversOf(membership: Membership, blocks: Blocks): Server[] {
    const known = this.byAddress;
    const servers = new Map<string, Server>();
    for (const member of membership.members) {
      const address = formatAddress(member.address);
      if (servers.has(address)) continue;
      const server =
        known.get(address) ??
        new Server(member, address, new ServerCells(requireBlock(blocks, serverKey(this.name, address))));
      server.member = member;
      const counter = member.max_requests > 0 ? this.tally?.counter(serverKey(this.name, address)) : null;
      server.cells.shareThrough(this.thread, counter ?? null);
      servers.set(address, server);
    }
    this.byAddress = servers;
    return [...servers.values()];
  }

  private keepCurrent(): void {
    const { expires } = this.lineup;
    if (this.cells.epoch !== this.surveyedEpoch || (expires !== 0 && Date.now() >= expires)) this.survey();
  }

  private survey(): void {
    this.surveyedEpoch = this.cells.epoch;
    this.lineup.survey(this.config, Date.now(), !this.retired);
  }

  private setFailing(server: Server, failing: boolean): void {
    server.cells.setFailing(failing);
    this.cells.statusChanged();
  }

  private expectsServers(): boolean {
    return this.lineup.pending || this.resolution === 'pending';
  }

  /** Whether a request that no server takes is still within `retry.wait`. */
  private mayWait(claim: Claim): boolean {
    const { wait } = this.config.retry;
    // No server will join a pool that has left the config, but one of its own may return.
    if (wait === 0 || (this.retired && this.servers.length === 0)) return false;
    const now = performance.now();
    claim.strandedAt ||= now;
    return lessStalls(now - claim.strandedAt, now) < wait;
  }

  /** Backups wait until it is known that no other server can serve, so that a start sends them nothing. */
  private tierInService(): Tier | null {
    const { serving } = this.lineup;
    return serving !== null && serving.rank > 0 && this.resolution === 'pending' ? null : serving;
  }

  private laneOf(claim: Claim): Queue {
    this.keepCurrent();
    const server = this.choose(claim);
    if (server === null || typeof server === 'string') return this.queue;
    const lane = this.lanes.get(server) ?? new Queue(this, this.cells, this.thread, server.cells);
    this.lanes.set(server, lane);
    return lane;
  }

  private chooseWithRoom(claim: Claim): Server | Cause | null {
    const choice = this.choose(claim);
    return this.limited && choice instanceof Server && !choice.hasRoom() ? null : choice;
  }

  private choose(claim: Claim): Server | Cause | null {
    this.picker.spilledFrom = null;
    const tier = this.tierInService();
    if (claim.pinned !== '') {
      const server = this.byAddress.get(claim.pinned);
      this.picker.seenActive = -1;
      if (server?.available && !claim.tried.includes(server)) return server;
    }
    if (claim.stickyToken !== '') {
      const server = this.byToken.get(claim.stickyToken);
      const inService = server?.available && rankOf(server.member) <= (tier?.rank ?? 0);
      this.picker.seenActive = -1;
      if (inService && server.hasRoom() && !claim.tried.includes(server)) return server;
    }
    const { tried, hash } = claim;
    if (tier === null) {
      if (this.expectsServers()) return null;
    } else if (tried.length === 0) {
      return this.picker.pick(tier, tried, hash);
    } else if (tried.length < FULL_SEARCH) {
      const next = this.lineup.tiers.find((each) => each.hasOtherThan(tried));
      if (next !== undefined) return this.picker.pick(next, tried, hash);
    }
    this.picker.seenActive = -1;
    const spare = lastResort(this.lineup, tried);
    if (spare !== null) return spare;
    if (this.mayWait(claim)) return afterRest(this.lineup);
    if (tier === null) return this.resolution === 'failed' ? 'dns_failed' : 'no_server';
    return this.expectsServers() ? null : this.picker.pick(tier, NONE_AVOIDED, hash);
  }

  /** False if another thread got there first. */
  private take(server: Server, seenActive: number): boolean {
    const limit = server.member.max_requests;
    if (limit === 0 && seenActive === -1) {
      server.cells.count(this.thread, 1);
    } else {
      const ceiling = seenActive === -1 ? NO_CEILING : seenActive + 1;
      if (!server.cells.countUpTo(this.thread, ceiling, limit === 0 ? NO_CEILING : limit)) {
        // For a moment the count was one too high, which may have turned a waiting request away.
        if (this.limited) this.queue.wake();
        return false;
      }
    }
    this.cells.count(this.thread, 1);
    return true;
  }

  private enqueue(claim: Claim, queue: Queue): Cause | null {
    this.keepCurrent();
    let { size, timeout } = this.config.queue;
    if (this.tierInService() === null) {
      size = Math.max(size, STARTUP_QUEUE_SIZE);
      if (timeout !== 0) timeout = Math.max(timeout, (this.config.health?.timeout ?? 0) + STARTUP_MARGIN_MS);
    }
    if (claim.strandedAt !== 0 && timeout !== 0) timeout = Math.max(timeout, this.config.retry.wait);
    return queue.join(claim, size, timeout) ? null : 'queue_full';
  }
}
