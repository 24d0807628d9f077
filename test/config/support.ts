import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadConfig } from '../../src/config/load.ts';
import { ConfigError } from '../../src/config/problems.ts';
import { tempFolder } from '../support/folder.ts';

export const SMALLEST = `listeners:
  web: { bind: ":8080" }
pools:
  app:
    servers: [127.0.0.1:9001, 127.0.0.1:9002]
`;

/** A folder with these files, and a function that saves a config there and loads it. */
export function loader(files = {}) {
  const folder = tempFolder();
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  const file = join(folder, 'ballast.yaml');
  const load = (content) => {
    writeFileSync(file, content);
    return loadConfig(file);
  };
  return { folder, file, load };
}

/** The errors of a config, as `line:column: path: cause`. */
export function errorsOf(content, files = {}) {
  const { file, load } = loader(files);
  try {
    load(content);
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    return error.message.split('\n').map((line) => line.replace(`${file}:`, ''));
  }
  return [];
}
