import { dirname, resolve } from 'node:path';
import { describeFileError, readTextFile } from '../base/text-file.ts';
import { buildConfig } from './build/config.ts';
import { Context } from './build/context.ts';
import type { Config } from './model.ts';
import { ConfigError, type ConfigPath, type Position, type Problem } from './problems.ts';
import { YamlSource } from './source.ts';
import { type Fault, validate } from './validate.ts';

export interface Loaded {
  config: Config;
  warnings: Problem[];
  /** Where the file has the value at `path`, such as `['listeners', 'web', 'bind']`. */
  locate(path: ConfigPath): Position;
}

const NO_KEYS = 'this is no Ballast config, since it has no keys; `ballast import` converts that of another proxy';

interface LoadOptions {
  /** When off, no other file is opened, and the result is good only for finding faults. */
  readFiles?: boolean;
  /** Called with the sound part of a faulty config. Its problems join the rest, so that one pass shows them all. */
  furtherFaults?(partial: Loaded): Problem[];
}

/** Reads a config and the files that it names, but not its certificates. All three loaders throw a ConfigError. */
export function loadConfig(file: string, options: LoadOptions = {}): Loaded {
  let text: string;
  try {
    text = readTextFile(file);
  } catch (error) {
    throw new ConfigError([{ file: null, line: 0, column: 0, path: [], message: describeFileError(file, error) }]);
  }
  return configFromText(text, file, options);
}

export function configFromText(text: string, file: string, options: LoadOptions = {}): Loaded {
  const absolute = resolve(file);
  const source = new YamlSource(text, absolute);
  if (source.value === null || typeof source.value === 'string') {
    // The text is not quoted back, since the wrong file may be a private key.
    const message = source.value ? NO_KEYS : 'the config is empty';
    throw new ConfigError([{ file: absolute, line: 1, column: 1, path: [], message }]);
  }
  return load(source.value, dirname(absolute), absolute, source, options);
}

/** `value` is what the file would hold. Its paths are relative to `baseDir`. */
export function configFromObject(value: unknown, baseDir: string): Loaded {
  return load(value, resolve(baseDir), null, null);
}

function load(
  value: unknown,
  baseDir: string,
  file: string | null,
  source: YamlSource | null,
  { readFiles = true, furtherFaults }: LoadOptions = {},
): Loaded {
  const locate = (path: ConfigPath, part?: 'key') => source?.locate(path, part) ?? { line: 0, column: 0 };
  const toProblem = ({ path, message, part }: Fault): Problem => ({ file, ...locate(path, part), path, message });
  const validated = validate(value);
  const context = new Context(validated, baseDir, file, locate, readFiles);
  const config = validated.file && buildConfig(validated.file, context);
  const isFaulty = (source?.problems.length ?? 0) + validated.faults.length + context.errors.length > 0;
  if (config !== null && isFaulty) context.addErrors(furtherFaults?.({ config, warnings: [], locate }) ?? []);
  const errors = [...(source?.problems ?? []), ...[...validated.faults, ...context.errors].map(toProblem)];
  if (config === null || errors.length > 0) throw new ConfigError(errors);
  return { config, warnings: context.warnings.map(toProblem), locate };
}
