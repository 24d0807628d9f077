import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { Backoff } from '../../base/backoff.ts';
import { messageOf } from '../../base/errors.ts';
import { familyOf, patiently } from '../../base/patience.ts';
import { isBlank } from '../../base/state/servers.ts';
import { within } from '../../base/timeout.ts';
import type { Certificate, Config, PoolConfig } from '../../config/model.ts';
import type { Purge } from '../../features/cache/purge.ts';
import type { Ejection } from '../../proxy/balancing/balancer.ts';
import type { Logger } from '../../telemetry/log.ts';
import type { TailFilter } from '../../telemetry/tail-filter.ts';
import type { Challenges, Identity, Plan, ServingCalls, StatusUpdate, TransportInUse } from '../worker/protocol.ts';
import { type ServingMember, STALLED_MS } from './member.ts';
import { answersDiffer, Retirees } from './retirees.ts';
import { Roll } from './roll.ts';
import { Serial } from './serial.ts';
import type { ListenerSocket } from './sockets.ts';

const LOST_IN_COMMIT = 'the config is in force, but a worker died as it took it on, and its connections were lost';
const PREPARE_MS = 60_000;

/** What is to be served at this moment, and who hears of the fleet's news. */
export interface FleetOwner {
  readonly log: Logger;
  plan(): Plan;
  sockets(): ListenerSocket[];
  statuses(pool: string): StatusUpdate[];
  ticketKeys(): Uint8Array[];
  challenges(): Challenges;
  instances(): number;
  onEjection(event: Ejection): void;
  /** A process is being replaced. */
  onRestart(): void;
  onJoined(): void;
  onEnded(member: ServingMember): void;
}

/** Keeps `processes` serving processes alive, and all of them on the same plan. */
export class Fleet {
  transport: TransportInUse = { name: 'portable', fallback: null };
  /** Whether the processes of earlier primaries were left with a config that answers differently. */
  predecessorDiffers = (): boolean => true;
  private readonly roll: Roll;
  private readonly retirees = new Retirees(() => this.allStatuses());
  /** Held from a prepare to its commit, and by every other change that must not fall between the two. */
  private readonly lock = new Serial();
  private readonly backoffs: Backoff[] = [];
  private readonly changedPools = new Set<string>();
  private changedStatuses: StatusUpdate[] = [];
  private tailFilters: TailFilter[] = [];
  private onTail: ((lines: string[], skipped: number) => void) | null = null;
  private farewell: 'retire' | 'stop' | 'close' = 'retire';
  private replacing = true;
  private onEmpty = () => {};

  /** `config` is the first one; the keys that are read from it change only with an upgrade. */
  constructor(
    private readonly owner: FleetOwner,
    private config: Config,
  ) {
    this.roll = new Roll({
      callsOf: (member) => ({
        ejection: (event) => owner.onEjection(event),
        outdated: (urls) => this.outdate(urls, member),
        tail: ({ lines, skipped }) => this.onTail?.(lines, skipped),
        workerDied: ({ worker, how, stack }) => this.workerDied(member, { worker, reason: how, stack }),
        limitsUnshared: (reason) => owner.log.warn({ reason }, 'limits cannot be shared: this process counts alone'),
        cutShort: (limit) => owner.log.warn({ process: member.identity.pid }, `${limit} is over: closing what is left`),
      }),
      onAdopted: (member) => this.adopted(member),
      onEnded: (member, how) => this.ended(member, how),
      patience: () => this.config.worker_timeout,
    });
  }

  get members(): ServingMember[] {
    return [...this.roll.members];
  }

  /** Whether some worker is taking connections. */
  get working(): boolean {
    return this.withRole('serving').some((member) => member.threads.some((one) => member.stateOf(one) === 'serving'));
  }

  /** Starts every process with its threads. They serve nothing until the first `apply`. */
  async start(): Promise<ServingMember[]> {
    const members = Array.from({ length: this.config.processes }, (_, slot) => this.roll.fork(slot));
    await Promise.all(members.map((member) => this.startThreads(member)));
    return members;
  }

  /**
   * Puts a plan on every worker or on none. `commit` is called once all have prepared it, and nothing fails after that
   * but the start of `newcomers`. Returns a warning for each retired process that cannot follow, and of a worker that died.
   */
  apply(plan: Plan, added: ListenerSocket[], commit: () => unknown, newcomers?: ServingMember[]): Promise<string[]> {
    return this.lock.run(async () => {
      const members = newcomers ?? this.withRole('serving');
      await this.prepare(members, plan);
      const before = this.config;
      this.config = plan.config;
      await commit();
      const sound = members.filter((member) => member.channel?.open && !member.ailing);
      await this.commit(members, added, newcomers ? [] : before.pools);
      const lost = sound.some((member) => !member.channel?.open || member.ailing);
      const matters = () => answersDiffer(before, plan.config);
      const warnings = await Promise.all(this.withRole('retired').map((member) => this.catchUp(member, matters)));
      return [...(lost ? [LOST_IN_COMMIT] : []), ...warnings.flat()];
    });
  }

  membershipChanged(pool: string): void {
    if (this.changedPools.has(pool)) return;
    this.changedPools.add(pool);
    void this.lock.run(() => {
      this.changedPools.delete(pool);
      for (const member of this.withRole('serving', 'retired')) this.sendPools(member, [pool]);
    });
  }

  statusChanged(update: StatusUpdate): void {
    if (this.changedStatuses.push(update) === 1) queueMicrotask(() => this.sendStatuses());
  }

  /** Resolves once every worker has seen all the changes so far, in processes that are yet to link up too. */
  async settle(): Promise<void> {
    const heard = Promise.all(this.withRole('retired').map((member) => member.reachable))
      .then(() => this.lock.run(() => {}))
      .then(() => this.inFlight('', []));
    await within(STALLED_MS, heard, null);
  }

  /** Rejects if the workers refuse them; they then keep the old ones. */
  setCertificates(listener: string, certificates: Certificate[]): Promise<unknown> {
    return this.lock.run(() => {
      const all = { ...this.owner.plan().certificates, [listener]: certificates };
      return Promise.all(this.withRole('serving').map((member) => member.setCertificates(listener, all)));
    });
  }

  setTicketKeys(keys: Uint8Array[]): void {
    this.tellAll('ticketKeys', keys);
  }

  setInstances(count: number): void {
    this.tellAll('instances', count);
  }

  setChallenges(challenges: Challenges): Promise<unknown> {
    return this.lock.run(() => this.askServing('challenges', challenges));
  }

  /** Requests that pass any of the filters go to `onTail`, from processes that come later too. */
  setTail(filters: TailFilter[], onTail: Fleet['onTail']): void {
    this.tailFilters = filters;
    this.onTail = onTail;
    this.tellAll('tail', filters);
  }

  reopenLogs(): void {
    this.tellAll('reopen');
  }

  /** Requests in flight at these servers, in retired processes too. */
  async inFlight(pool: string, addresses: string[]): Promise<number> {
    const members = this.withRole('serving', 'retired');
    const counts = await Promise.all(members.map((member) => member.ask('inFlight', { pool, addresses })));
    return counts.reduce((sum: number, count) => sum + (count ?? 0), 0);
  }

  /** Removes answers from the cache of every process, and returns how many. Every purge of this instance comes here. */
  async purge(order: Purge): Promise<number> {
    const asked = this.withRole('serving', 'retired').map((member) =>
      // One that an earlier primary left may be of a release that has no cache.
      member.own ? member.ask('purge', order) : member.ask('purge', order).catch(() => 0),
    );
    return (await Promise.all(asked)).reduce((sum: number, count) => sum + (count ?? 0), 0);
  }

  /** Tells the other processes of the URLs that requests to `writer` have changed. */
  private outdate(urls: string[], writer: ServingMember): void {
    for (const member of this.withRole('serving')) if (member !== writer) member.tell('outdated', urls);
  }

  expect(identity: Identity): ServingMember {
    return this.roll.expect(identity);
  }

  adopt(socket: Duplex, head: Buffer): void {
    this.roll.adopt(socket, head);
  }

  /** No process is started from now on. Resolves when none is being handed sockets. */
  stopReplacing(): Promise<void> {
    this.replacing = false;
    return this.lock.run(() => {});
  }

  /** Resolves when every process has stopped accepting, and knows where to find the next primary. */
  async retire(home: string): Promise<void> {
    this.tellAll('home', home);
    const members = this.withRole('serving');
    for (const member of members) member.role = 'retired';
    await within(STALLED_MS, Promise.all(members.map((member) => member.ask('retire'))), null);
  }

  release(): Promise<void> {
    return this.roll.release();
  }

  /** Resolves when no process is left. 'close' cuts their connections. */
  end(how: 'stop' | 'close'): Promise<void> {
    if (this.farewell !== 'close') this.farewell = how;
    this.replacing = false;
    for (const member of this.members) {
      if (member.role === 'starting') member.signal('SIGKILL');
      else member.tell(this.farewell);
      member.role = 'retired';
    }
    return new Promise((resolve) => {
      this.onEmpty = resolve;
      if (this.roll.members.size === 0) resolve();
    });
  }

  private withRole(...roles: ServingMember['role'][]): ServingMember[] {
    return this.members.filter((member) => roles.includes(member.role));
  }

  private tellAll<K extends keyof ServingCalls>(method: K, argument?: Parameters<ServingCalls[K]>[0]): void {
    for (const member of this.roll.members) member.tell(method, argument);
  }

  private askServing<K extends keyof ServingCalls>(method: K, argument: Parameters<ServingCalls[K]>[0]) {
    return Promise.all(this.withRole('serving').map((member) => member.ask(method, argument)));
  }

  private async startThreads(member: ServingMember): Promise<void> {
    const { workers: threads, transport: choice } = this.config;
    const transport = await member.ask('start', { slot: member.identity.slot, threads, transport: choice });
    if (transport === undefined) throw new Error(`a serving process ${member.fate ?? 'ended'} as it started`);
    this.transport = transport;
  }

  private async prepare(members: ServingMember[], plan: Plan): Promise<void> {
    const living = members.filter(({ channel }) => channel?.open);
    try {
      const prepared = Promise.all(members.map((member) => member.prepare(plan)));
      const threads = () => members.flatMap(({ identity }) => familyOf(identity.pid));
      if ((await patiently(PREPARE_MS, threads, prepared, null)) === null)
        throw new Error('the workers did not answer in time');
      const lost = living.find(({ channel }) => !channel?.open);
      if (lost !== undefined) throw new Error(`a serving process ${lost.fate ?? 'ended'} as it prepared the config`);
    } catch (error) {
      for (const member of members) member.tell('abandon');
      throw error;
    }
  }

  /** The members have followed the servers of the `known` pools all along. */
  private async commit(members: ServingMember[], sockets: ListenerSocket[], known: PoolConfig[]): Promise<void> {
    this.sendStatuses();
    const followed = new Set(known.filter(({ name }) => !this.changedPools.has(name)));
    const statuses = this.config.pools.flatMap((pool) => (followed.has(pool) ? [] : this.owner.statuses(pool.name)));
    const commits = members.map(async (member) => {
      if (member.role === 'starting') this.brief(member);
      const { workers } = this.config;
      for (const { binding, handles } of sockets) {
        for (let thread = 0; thread < workers; thread++) {
          member.tell('socket', binding, handles[(member.identity.slot * workers + thread) % handles.length]);
        }
      }
      try {
        const news = member.role === 'starting' ? statuses.filter(([, , status]) => !isBlank(status)) : statuses;
        await member.ask('commit', news);
      } catch (error) {
        if (member.role === 'starting') throw error;
        this.workerDied(member, { reason: `it could not commit the config: ${messageOf(error)}` });
      }
      if (member.role === 'starting') await this.promote(member);
    });
    await Promise.all(commits);
  }

  private allStatuses(): StatusUpdate[] {
    return this.config.pools.flatMap(({ name }) => this.owner.statuses(name));
  }

  /** Call it within the lock. */
  private catchUp(member: ServingMember, matters: () => boolean): Promise<string[]> {
    this.sendPools(member);
    return this.retirees.update(member, this.owner.plan(), matters);
  }

  private brief(member: ServingMember): void {
    member.tell('ticketKeys', this.owner.ticketKeys());
    member.tell('challenges', this.owner.challenges());
    member.tell('instances', this.owner.instances());
    member.tell('home', this.config.admin.socket);
    member.tell('tail', this.tailFilters);
  }

  private async promote(member: ServingMember): Promise<void> {
    await member.pulse();
    if (member.ailing || !member.channel?.open || member.role !== 'starting') {
      throw new Error('a serving process failed as it started');
    }
    member.role = 'serving';
    this.owner.onJoined();
  }

  private sendStatuses(): void {
    if (this.changedStatuses.length > 0) this.tellAll('statuses', this.changedStatuses);
    this.changedStatuses = [];
  }

  private sendPools(member: ServingMember, pools?: string[]): void {
    const { memberships } = this.owner.plan();
    for (const pool of pools ?? Object.keys(memberships)) {
      if (!Object.hasOwn(memberships, pool)) continue;
      member.tell('membership', { pool, membership: memberships[pool], statuses: this.owner.statuses(pool) });
    }
  }

  private adopted(member: ServingMember): void {
    this.sendPools(member);
    member.tell('tail', this.tailFilters);
    member.tell(this.farewell);
    this.owner.onJoined();
    void this.lock.run(async () => {
      if (!this.replacing) return;
      for (const warning of await this.catchUp(member, this.predecessorDiffers)) this.owner.log.warn(warning);
    });
  }

  /** A thread's descriptors cannot be given to another, so its whole process makes way for a new one. */
  private workerDied(member: ServingMember, fields: object): void {
    this.owner.log.error({ process: member.identity.pid, ...fields }, 'a worker died');
    if (member.role === 'serving' && !member.ailing) void this.replace(member);
    member.ailing = true;
  }

  private ended(member: ServingMember, how: string | null): void {
    if (how !== null && member.role !== 'starting' && this.farewell === 'retire') {
      this.owner.log.error({ process: member.identity.pid }, `a ${member.role} process ${how}`);
    }
    this.owner.onEnded(member);
    if (member.role === 'serving' && !member.ailing) void this.replace(member);
    if (this.roll.members.size === 0) this.onEmpty();
  }

  private async replace(old: ServingMember): Promise<void> {
    const { slot } = old.identity;
    this.backoffs[slot] ??= new Backoff();
    while (this.replacing) {
      this.owner.onRestart();
      await sleep(this.backoffs[slot].next());
      if (this.replacing && (await this.tryToStart(slot))) break;
    }
    if (old.role !== 'serving' || !this.replacing) return;
    old.role = 'retired';
    old.tell('retire');
  }

  private async tryToStart(slot: number): Promise<boolean> {
    let member: ServingMember | undefined;
    try {
      member = this.roll.fork(slot);
      const members = [member];
      await this.startThreads(member);
      await this.lock.run(async () => {
        if (!this.replacing) throw new Error('no longer wanted');
        await this.prepare(members, this.owner.plan());
        await this.commit(members, this.owner.sockets(), []);
      });
      this.owner.log.info({ process: member.identity.pid }, 'a new serving process took over');
      return true;
    } catch (error) {
      member?.signal('SIGKILL');
      if (this.replacing) this.owner.log.error({ reason: messageOf(error) }, 'a new serving process did not start');
      return false;
    }
  }
}
