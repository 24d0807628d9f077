/** Typed calls between two processes or threads, over any link that carries messages in order. */
import type { ChildProcess, SendHandle } from 'node:child_process';
import { codeOf, messageOf } from './errors.ts';

/** A call has a `method`, and an `id` if it wants an answer. The supervisor's protocol depends on this shape. */
export type Packet =
  | { id?: number; method: string; argument: unknown }
  | { id: number; result?: unknown; error?: { message: string; code: string } };

export type Methods<T> = { [K in keyof T]: (argument: never, handle: never) => unknown };
type Argument<F> = F extends (...args: infer A) => unknown ? A[0] : never;
type Result<F> = F extends (...args: never[]) => infer R ? Awaited<R> : never;
type Handler = (argument: unknown, handle: unknown) => unknown;

/** The other side went away before it answered. */
export class ChannelClosed extends Error {}

/** For `catch`, where the other side's end is reported on its own and must not fail the caller. */
export function forgiveClosed(error: unknown): undefined {
  if (!(error instanceof ChannelClosed)) throw error;
  return undefined;
}

/** `Remote` is what the other side offers; `local` is what this side does. */
export class Channel<Remote extends Methods<Remote>> {
  private readonly waiting = new Map<number, { resolve(result: never): void; reject(error: Error): void }>();
  private lastId = 0;
  private closed = false;

  constructor(
    private readonly send: (packet: Packet, handle?: unknown) => void,
    private readonly local: object,
  ) {}

  get open(): boolean {
    return !this.closed;
  }

  /** Rejects with what the other side threw (its message and `code`), or with ChannelClosed. */
  call<K extends keyof Remote & string>(method: K, argument?: Argument<Remote[K]>): Promise<Result<Remote[K]>> {
    if (this.closed) return Promise.reject(new ChannelClosed('it has ended'));
    return new Promise((resolve, reject) => {
      const id = ++this.lastId;
      this.send({ id, method, argument });
      this.waiting.set(id, { resolve, reject });
    });
  }

  /** A call with no answer. A side that does not know the method ignores it. The receiver gets a duplicate of `handle`. */
  tell<K extends keyof Remote & string>(method: K, argument?: Argument<Remote[K]>, handle?: unknown): void {
    if (!this.closed) this.send({ method, argument }, handle);
  }

  receive(packet: Packet, handle?: unknown): void {
    if (!('method' in packet)) {
      const waiter = this.waiting.get(packet.id);
      this.waiting.delete(packet.id);
      if (packet.error) waiter?.reject(Object.assign(new Error(packet.error.message), { code: packet.error.code }));
      else waiter?.resolve(packet.result as never);
    } else if (packet.id === undefined) {
      this.handlerOf(packet.method)?.call(this.local, packet.argument, handle);
    } else {
      void this.answer(packet.id, packet.method, packet.argument);
    }
  }

  close(): void {
    this.closed = true;
    for (const { reject } of this.waiting.values()) reject(new ChannelClosed('it ended before it answered'));
    this.waiting.clear();
  }

  private handlerOf(method: string): Handler | undefined {
    return (this.local as Record<string, Handler | undefined>)[method];
  }

  private async answer(id: number, method: string, argument: unknown): Promise<void> {
    let packet: Packet;
    try {
      const handler = this.handlerOf(method);
      if (handler === undefined) throw new Error(`this version of Ballast does not know the call ${method}`);
      packet = { id, result: await handler.call(this.local, argument, undefined) };
    } catch (error) {
      packet = { id, error: { message: messageOf(error), code: codeOf(error) } };
    }
    if (!this.closed) this.send(packet);
  }
}

/** A channel over the IPC link to a child process, or (given `process`) to the parent. */
export function processChannel<Remote extends Methods<Remote>>(
  peer: ChildProcess | NodeJS.Process,
  local: object,
): Channel<Remote> {
  const link = peer as ChildProcess;
  // A send fails only when the peer has gone, which `disconnect` or `exit` reports.
  const channel = new Channel<Remote>((packet, handle) => link.send(packet, handle as SendHandle, () => {}), local);
  link.on('message', (packet, handle) => channel.receive(packet as Packet, handle));
  link.once('disconnect', () => channel.close());
  link.once('exit', () => channel.close());
  return channel;
}
