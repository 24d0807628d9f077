/** What all rows of one run share: cores, a scratch folder, certificates and the files that backends serve. */
import { chmodSync, existsSync, mkdirSync, readFileSync, renameSync, truncateSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import Mustache from 'mustache';
import { capture, scratchFolder } from './children.ts';
import { allowedCores } from './meter.ts';
import { ROOT } from './programs.ts';
import { FILE_SIZES, type KeyType, SITE_NAME } from './setup.ts';

const KEY_OPTIONS: Record<KeyType, string[]> = {
  rsa: ['rsa:2048'],
  'rsa-4096': ['rsa:4096'],
  ecdsa: ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256'],
};

export class Workshop {
  readonly folder = scratchFolder();
  readonly files = join(this.folder, 'files');
  private count = 0;

  constructor(readonly cores = allowedCores()) {
    // nginx's workers give up root, and must still reach the files.
    chmodSync(this.folder, 0o755);
    mkdirSync(join(this.files, 'bytes'), { recursive: true });
    for (const size of FILE_SIZES) {
      const path = join(this.files, 'bytes', String(size));
      writeFileSync(path, '');
      truncateSync(path, size);
    }
  }

  /** The contender gets the first cores; the load and the backends get the others, or share if there are none. */
  split(workers: number): { contender: number[]; load: number[] } {
    const load = this.cores.slice(workers);
    return { contender: this.cores.slice(0, workers), load: load.length > 0 ? load : this.cores };
  }

  newFolder(): string {
    const folder = join(this.folder, String(++this.count));
    mkdirSync(folder);
    return folder;
  }

  /** One PEM text with a key and its self-signed certificate. Each `edition` is another pair. */
  async certificate(type: KeyType, edition = 0): Promise<string> {
    const [key, cert] = ['key', 'crt'].map((suffix) => join(this.folder, `${type}-${edition}.${suffix}`));
    if (!existsSync(cert)) {
      const names = ['-subj', `/CN=${SITE_NAME}`, '-addext', `subjectAltName=DNS:${SITE_NAME}`];
      const request = ['req', '-x509', '-nodes', '-days', '90', '-newkey', ...KEY_OPTIONS[type], ...names];
      await capture(['openssl', ...request, '-keyout', key, '-out', cert], { deadline: 120 });
    }
    return readFileSync(cert, 'utf8') + readFileSync(key, 'utf8');
  }
}

/** Renders a template of bench/configs. */
export function render(template: string, view: object): string {
  const text = readFileSync(join(ROOT, 'bench/configs', `${template}.mustache`), 'utf8');
  return Mustache.render(text, view, {}, { escape: String });
}

/** By rename, so that a program that watches the file never sees half of it. */
export function replaceFile(path: string, text: string): void {
  writeFileSync(`${path}.new`, text, { mode: 0o600 });
  renameSync(`${path}.new`, path);
}

let nextPort = Math.floor(Math.random() * 20_000);

/** Below the ephemeral range, where the load's own connections cannot take it before it is bound. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = 10_000 + (nextPort++ % 20_000);
    const isFree = await new Promise((resolve) => {
      const server = createServer().on('error', () => resolve(false));
      server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
    });
    if (isFree) return port;
  }
}
