/** Drains on disk, so that they survive a restart. No trouble with this file stops Ballast. */
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { writeFileAtomic } from '../../base/atomic-file.ts';
import { codeOf, messageOf } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import type { Logger } from '../../telemetry/log.ts';
import type { Selector } from './members.ts';

const VERSION = 1;

export type Drains = Map<string, Selector[]>;

function parse(text: string): Drains {
  const { version, drains } = JSON.parse(text) ?? {};
  if (version > VERSION) throw new Error(`a newer Ballast wrote it (format ${version}; this one reads ${VERSION})`);
  const isList = (value: unknown) => Array.isArray(value) && value.every((each) => typeof each === 'string');
  if (version !== VERSION || typeof drains !== 'object' || drains === null || !Object.values(drains).every(isList)) {
    throw new Error('it is not a list of drains');
  }
  return new Map(Object.entries(drains));
}

function format(drains: Drains): string {
  return `${JSON.stringify({ version: VERSION, drains: Object.fromEntries(drains) }, null, 2)}\n`;
}

export class DrainFile {
  readonly path: string;
  /** What it held when it was opened. */
  readonly found: Drains = new Map();
  /** Why the file does not hold the present drains. */
  failure: string | null = null;
  private written: string;
  private unreadable = false;

  constructor(
    stateDir: string,
    private readonly log: Logger,
  ) {
    this.path = join(stateDir, 'drains.json');
    try {
      this.found = parse(readTextFile(this.path));
    } catch (error) {
      this.unreadable = !['ENOENT', 'ENOTDIR'].includes(codeOf(error));
      const fields = { file: this.path, reason: messageOf(error) };
      if (this.unreadable) log.error(fields, 'cannot read the saved drains, so none of them applies');
    }
    this.written = format(this.found);
  }

  /** Writes only what is new, or has failed before. */
  save(drains: Drains): void {
    const text = format(drains);
    const isNew = text !== this.written;
    if (!isNew && this.failure === null) return;
    this.written = text;
    try {
      if (this.unreadable) this.setAside();
      writeFileAtomic(this.path, text);
      this.failure = null;
    } catch (error) {
      this.failure = messageOf(error);
      const fields = { file: this.path, reason: this.failure };
      if (isNew) this.log.error(fields, 'cannot save the drains: this change will not survive a restart');
    }
  }

  private setAside(): void {
    const kept = `${this.path}.unreadable-${Date.now()}`;
    try {
      renameSync(this.path, kept);
      this.log.warn({ file: kept }, 'the unreadable file of drains is kept under a new name');
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error;
    }
    this.unreadable = false;
  }
}
