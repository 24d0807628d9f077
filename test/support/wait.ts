import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';

/** Resolves with the first truthy value of `condition`. One that throws has not come true yet. */
export async function until(condition, { timeout = 15_000, what = String(condition) } = {}) {
  const deadline = Date.now() + timeout;
  for (let pause = 2; ; pause = Math.min(pause * 2, 25)) {
    let cause;
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${what}`, { cause });
    await delay(pause);
  }
}

/** Resolves with a growing figure once it has stopped growing, as a sender's does under back-pressure. */
export async function untilSteady(read, steadyMs = 300) {
  let last = read();
  let since = Date.now();
  await until(() => {
    if (read() !== last) [last, since] = [read(), Date.now()];
    return Date.now() - since >= steadyMs;
  });
  return last;
}

const handedOut = new Set();

/**
 * A port that nothing listens on. It lies below the range that the kernel gives to `listen(0)` and to outgoing
 * connections, so no other test can come by it in passing.
 */
export async function freePort() {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 22_000);
    if (handedOut.has(port)) continue;
    const server = createServer().listen(port);
    try {
      await once(server, 'listening');
    } catch {
      continue;
    }
    await new Promise((done) => server.close(done));
    handedOut.add(port);
    return port;
  }
}
