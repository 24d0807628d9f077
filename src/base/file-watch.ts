import { statSync } from 'node:fs';

const POLL_MS = 250;

/**
 * Calls `onChange` once any of the files has changed and then stood still for one look. It polls, since editors, symlink flips
 * and Kubernetes mounts each replace a file in a way that some inotify watch misses.
 */
export class FileWatch {
  private applied: string;
  private lastSeen: string;
  private timer: NodeJS.Timeout | undefined;

  /** Made before the files are first read, so that no edit falls in between. */
  constructor(
    private readonly files: string[],
    private readonly pollMs = POLL_MS,
  ) {
    this.applied = this.look();
    this.lastSeen = this.applied;
  }

  start(onChange: () => void): void {
    this.timer = setInterval(() => {
      const seen = this.look();
      const settled = seen === this.lastSeen && seen !== '';
      this.lastSeen = seen;
      if (!settled || seen === this.applied) return;
      this.applied = seen;
      onChange();
    }, this.pollMs);
  }

  stop(): void {
    clearInterval(this.timer);
  }

  private look(): string {
    try {
      const stats = this.files.map((file) => statSync(file));
      return stats.map(({ dev, ino, size, mtimeMs, ctimeMs }) => [dev, ino, size, mtimeMs, ctimeMs]).join();
    } catch {
      return '';
    }
  }
}
