import { execFile, spawn } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';
import { available } from './tools.ts';
import { until } from './wait.ts';

export function isRoot() {
  return available(process.getuid?.() === 0, 'root');
}

/** Runs a program to its end, and gives its stdout. It rejects if the program fails. */
export async function output([command, ...args], options = {}) {
  return (await promisify(execFile)(command, args, { timeout: 200_000, maxBuffer: 64 << 20, ...options })).stdout;
}

/** Stops a process. On Linux its threads run on for a moment, so this waits for the last of them. */
export async function freeze(pid) {
  process.kill(pid, 'SIGSTOP');
  const isStopped = (thread) => /^State:\s+T/m.test(readFileSync(`/proc/${pid}/task/${thread}/status`, 'utf8'));
  if (process.platform === 'linux') await until(() => readdirSync(`/proc/${pid}/task`).every(isStopped));
}

/** Starts a program in a process group of its own, which is killed when the test ends. */
export function launch([command, ...args], options = {}) {
  const child = spawn(command, args, { detached: true, stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const program = {
    pid: child.pid,
    text: '',
    over: false,
    exited: new Promise((done) => child.once('close', (status, signal) => done(status ?? signal))),
    signalGroup(signal) {
      try {
        if (!program.over) process.kill(-child.pid, signal);
      } catch {
        // The last of the group has just ended.
      }
    },
    async says(pattern) {
      await until(() => pattern.test(program.text) || program.over, { timeout: 60_000 }).catch(() => {});
      return (
        pattern.exec(program.text) ?? Promise.reject(new Error(`${command} never said ${pattern}:\n${program.text}`))
      );
    },
  };
  void program.exited.then(() => (program.over = true));
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (piece) => (program.text += piece));
  onTestFinished(async () => {
    program.signalGroup('SIGKILL');
    await program.exited;
  });
  return program;
}
