import { Pool } from 'undici';

const PATHS = ['/', '/products', '/products/42', '/cart', '/search?q=anchor'];
const MEAN_PAUSE_MS = 125;
const MAX_WAITING = 50;
const SWELL_MS = 15_000;

/** Sends a few requests a second, rising and falling, so that the dashboard has something to show. */
export function startTraffic(origin: string): void {
  const pool = new Pool(origin);
  const send = () => {
    const path = PATHS[Math.floor(Math.random() * PATHS.length)];
    if (pool.stats.size < MAX_WAITING) {
      // A failure is Ballast's to report.
      pool
        .request({ method: 'GET', path, headers: { 'user-agent': 'ballast-demo' } })
        .then(({ body }) => body.dump())
        .catch(() => {});
    }
    const swell = 1 + Math.sin(performance.now() / SWELL_MS) / 3;
    setTimeout(send, MEAN_PAUSE_MS * swell * (0.5 + Math.random())).unref();
  };
  send();
}
