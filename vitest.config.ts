import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // Tests of outside programs (browsers, peers, Kubernetes) take minutes; `npm run test:system` runs them.
    exclude: ['test/system/**'],
    pool: 'forks',
    // Most of a test's time is spent waiting on sockets, so more workers than cores finish sooner.
    maxWorkers: 3,
    // These only end a test that hangs. Some start a dozen processes, which on a busy machine takes over 30 s.
    testTimeout: 90_000,
    hookTimeout: 90_000,
    // No test needs this machine's extra roots, and parsing them takes a process longer than the rest of its boot.
    env: { BALLAST_POISON_SLAB: '1', NODE_EXTRA_CA_CERTS: '' },
  },
});
