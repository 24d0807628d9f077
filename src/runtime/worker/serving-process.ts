import { Abridger, Restorer } from '../../base/abridge.ts';
import { forgiveClosed } from '../../base/channel.ts';
import type { SocketHandle } from '../../base/socket-handle.ts';
import { within } from '../../base/timeout.ts';
import { VERSION } from '../../base/version.ts';
import type { Certificate } from '../../config/model.ts';
import { type CertificatePack, CertificatePacker } from '../../proxy/frontend/gate/certificate-pack.ts';
import { ProcessTelemetry } from '../../telemetry/process.ts';
import { abridgeBlocks, abridgePlan, restoreCertificates, restorePlan } from './abridged-plan.ts';
import { WORKER_BUILD } from './build.ts';
import { CacheKeeper } from './cache-keeper.ts';
import { InstanceLimits } from './instance-limits.ts';
import { PrimaryLink } from './primary-link.ts';
import type {
  Assignment,
  Binding,
  Plan,
  Report,
  ServingCalls,
  StatusUpdate,
  ThreadPulse,
  TransportInUse,
} from './protocol.ts';
import { INSTANCE_VARIABLE, socketName } from './protocol.ts';
import { SharedMemory } from './shared-memory.ts';
import { CHECK_MS, ThreadHandle } from './thread-handle.ts';
import type { ThreadCalls } from './thread-protocol.ts';

const CLOSE_MS = 1_000;
const GOODBYE_MS = 5_000;

/** A serving process's main thread. It passes the primary's calls on to the threads, and never touches traffic. */
export class ServingProcess {
  private readonly telemetry = new ProcessTelemetry();
  private readonly threads: ThreadHandle[] = [];
  private readonly identity = { pid: process.pid, slot: 0, version: VERSION, build: WORKER_BUILD };
  private memory = new SharedMemory(0);
  private limits: InstanceLimits | null = null;
  private readonly cache = new CacheKeeper((urls) => this.link.channel.tell('outdated', urls));
  private readonly link: PrimaryLink;
  /** Descriptors for the next commit, one for each thread, by address. */
  private readonly arriving = new Map<string, { binding: Binding; fds: number[] }>();
  /** By listener. */
  private readonly packers = new Map<string, CertificatePacker>();
  private readonly fromPrimary = new Restorer();
  private readonly toThreads = new Abridger();
  private state: 'serving' | 'retired' | 'stopping' | 'closed' = 'serving';

  constructor() {
    this.link = new PrimaryLink(this.identity, this.calls(), {
      onForsaken: (forGood) => void (forGood ? this.stop() : this.retire()),
    });
  }

  private calls(): ServingCalls {
    return {
      preload: (threads) => this.loadThreads(threads),
      start: (assignment) => this.start(assignment),
      socket: (binding, handle) => this.takeSocket(binding, handle),
      prepare: ({ plan, certificates }) =>
        this.prepare({
          ...restorePlan(this.fromPrimary, plan),
          certificates: restoreCertificates(this.fromPrimary, certificates),
        }),
      commit: (statuses) => this.commit(statuses),
      abandon: () => {
        this.memory.abandon();
        this.tellAll('abandon');
      },
      membership: ({ pool, membership, statuses }) => {
        const change = this.memory.setMembership(pool, membership);
        if (change === null) return;
        this.memory.write(statuses);
        this.tellAll('membership', { pool, ...change });
        this.tellAll('statusChanged', [pool]);
      },
      statuses: (updates) => this.tellAll('statusChanged', this.memory.write(updates)),
      certificates: ({ listener, certificates }) => {
        const own = restoreCertificates(this.fromPrimary, certificates)[listener];
        return this.askAll('certificates', { listener, certificates: this.pack(listener, own) });
      },
      ticketKeys: (keys) => this.tellAll('ticketKeys', keys),
      challenges: (challenges) => this.askAll('challenges', challenges),
      purge: (order) => this.cache.purge(order),
      instances: (count) => this.memory.setInstances(count),
      outdated: (urls) => this.cache.outdate(urls),
      reopen: () => this.telemetry.reopen(),
      tail: (filters) =>
        this.telemetry.setTail(filters, (lines, skipped) => this.link.channel.tell('tail', { lines, skipped })),
      pulse: () => this.pulse(),
      report: () => this.report(),
      inFlight: async ({ pool, addresses }) => {
        if (this.memory.inFlight(pool, addresses) === 0) await this.askAll('ping');
        return this.memory.inFlight(pool, addresses);
      },
      retire: () => this.retire(),
      stop: () => this.stop(),
      close: () => this.close(),
      dismiss: () => this.askAll('stop'),
      home: (path) => {
        this.link.home = path;
      },
    };
  }

  private loadThreads(count: number): void {
    while (this.threads.length < count) {
      this.threads.push(
        new ThreadHandle({
          ejection: (event) => this.link.channel.tell('ejection', event),
          limitsUnshared: (reason) => this.link.channel.tell('limitsUnshared', reason),
        }),
      );
    }
  }

  private async start({ slot, threads: count, transport }: Assignment): Promise<TransportInUse> {
    this.identity.slot = slot;
    this.memory = new SharedMemory(count);
    this.limits = new InstanceLimits(process.env[INSTANCE_VARIABLE] ?? String(process.pid), count, {
      onCompany: (paths) => this.tellAll('company', paths),
      onTrouble: (reason) => this.link.channel.tell('limitsUnshared', reason),
    });
    this.loadThreads(count);
    for (const surplus of this.threads.splice(count)) surplus.discard();
    const starts = this.threads.map((thread, index) => {
      const name = `${slot}.${index}`;
      return thread.start({ name, place: { index, count }, transport, telemetryPort: this.telemetry.addThread(name) });
    });
    const [inUse] = await Promise.all(starts);
    for (const [index, thread] of this.threads.entries()) {
      void thread.died.then((death) => {
        this.limits?.releaseThread(index);
        this.cache.releaseThread(thread.id);
        this.tellAll('statusChanged', this.memory.releaseThread(index));
        this.link.channel.tell('workerDied', { worker: thread.name, ...death });
      });
    }
    setInterval(() => {
      // A closed thread beats no more.
      if (this.state === 'closed') return;
      const config = this.memory.plan?.config;
      for (const thread of this.threads) thread.check(config?.worker_timeout ?? 0, Boolean(config?.plugins.length));
    }, CHECK_MS);
    return inUse;
  }

  /**
   * A thread will own and close the descriptor, and a handle cannot let go of one. So the handle is never closed,
   * and this process ends only through `process.exit`, which closes no handles.
   */
  private takeSocket(binding: Binding, handle: SocketHandle | undefined): void {
    const entry = this.arriving.get(socketName(binding)) ?? { binding, fds: [] };
    this.arriving.set(socketName(binding), entry);
    if (handle === undefined) return;
    if (this.threads[entry.fds.length].channel.open) entry.fds.push(handle.fd);
    else {
      entry.fds.push(-1);
      handle.close();
    }
  }

  private async prepare(plan: Plan): Promise<void> {
    for (const name of this.packers.keys()) if (!Object.hasOwn(plan.certificates, name)) this.packers.delete(name);
    const packs = Object.entries(plan.certificates).map(([name, list]) => [name, this.pack(name, list)]);
    // A thread has no use for the sources, and would stand still while it copied thousands.
    const listeners = plan.config.listeners.map((each) => ({
      ...each,
      tls: each.tls && { ...each.tls, certificates: [] },
    }));
    const ofThreads = { ...plan, config: { ...plan.config, listeners }, certificates: Object.fromEntries(packs) };
    const blocks = this.memory.prepare(plan);
    const files = this.limits?.prepare(plan, blocks) ?? null;
    await this.cache.prepare(plan.config, blocks);
    const change = {
      plan: abridgePlan<CertificatePack>(this.toThreads, ofThreads),
      blocks: abridgeBlocks(this.toThreads, blocks),
      files,
    };
    await this.losingNone(this.askAll('prepare', change));
  }

  private pack(listener: string, certificates: Certificate[]): CertificatePack {
    const packer = this.packers.get(listener) ?? new CertificatePacker();
    this.packers.set(listener, packer);
    return packer.pack(certificates);
  }

  /** A thread that dies over a config may have died of it. */
  private async losingNone(work: Promise<unknown>): Promise<void> {
    const living = this.threads.filter(({ channel }) => channel.open);
    await work;
    const lost = living.find(({ channel }) => !channel.open);
    if (lost !== undefined) throw new Error(`worker ${lost.name} died: ${(await lost.died).how}`);
  }

  private async commit(statuses: StatusUpdate[]): Promise<void> {
    const sockets = [...this.arriving.values()];
    this.arriving.clear();
    const lacking = sockets.find(({ fds }) => fds.length < this.threads.length);
    if (lacking) throw new Error(`no descriptor was left for ${lacking.binding.address}`);
    this.telemetry.configure(this.memory.commit().config);
    this.cache.commit();
    this.limits?.commit(this.state === 'serving');
    const pools = this.memory.write(statuses);
    const commits = this.threads.map((thread, index) => {
      const lane = this.identity.slot * this.threads.length + index;
      const own = sockets.map(({ binding, fds }) => ({ ...binding, fd: fds[index], lane }));
      return thread.channel.call('commit', own).catch(forgiveClosed);
    });
    this.tellAll('statusChanged', pools);
    await this.losingNone(Promise.all(commits));
  }

  private pulse(): ThreadPulse[] {
    return this.threads.map((thread) => thread.pulse());
  }

  private report(): Report {
    return {
      telemetry: this.cache.addUsageTo(this.telemetry.snapshot()),
      failures: this.telemetry.failures.take(),
      threads: this.pulse(),
      load: this.memory.load(),
    };
  }

  private async retire(): Promise<void> {
    if (this.state !== 'serving') return;
    this.state = 'retired';
    this.limits?.census();
    await this.windDown('retire', 'upgrade_grace');
  }

  private async stop(): Promise<void> {
    if (this.state === 'stopping' || this.state === 'closed') return;
    this.state = 'stopping';
    await this.windDown('stop', 'shutdown_grace');
  }

  private async windDown(how: 'retire' | 'stop', limit: 'upgrade_grace' | 'shutdown_grace'): Promise<void> {
    const config = this.memory.plan?.config;
    if (config === undefined) process.exit(0);
    const stoppedAccepting = this.askAll(how);
    const emptied = this.askAll('emptied');
    void within(config[limit], emptied, 'late').then((outcome) => {
      if (outcome === 'late' && this.state !== 'closed') this.link.channel.tell('cutShort', limit);
      return this.close();
    });
    await stoppedAccepting;
  }

  private async close(): Promise<void> {
    if (this.state === 'closed') return;
    const forGood = this.state !== 'retired';
    this.state = 'closed';
    await within(CLOSE_MS, this.askAll('close'), null);
    this.limits?.leave(forGood);
    await this.telemetry.close();
    void within(GOODBYE_MS, this.link.sayGoodbye(this.report()), null).then(() => process.exit(0));
  }

  private tellAll<K extends keyof ThreadCalls>(method: K, argument?: Parameters<ThreadCalls[K]>[0]): void {
    if (this.state === 'closed') return;
    for (const thread of this.threads) thread.channel.tell(method, argument as never);
  }

  private async askAll<K extends keyof ThreadCalls>(
    method: K,
    argument?: Parameters<ThreadCalls[K]>[0],
  ): Promise<void> {
    await Promise.all(
      this.threads.map((thread) => thread.channel.call(method, argument as never).catch(forgiveClosed)),
    );
  }
}
