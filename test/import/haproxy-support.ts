import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { importConfig } from '../../src/import/index.ts';
import { tempFolder } from '../support/folder.ts';

/** `config` is the result as plain values, and `about(text)` the report's entry for the line that holds the text. */
export async function imported(text, { files = {}, env = {}, dir = tempFolder() } = {}) {
  for (const [name, content] of Object.entries({ ...files, 'haproxy.cfg': text }))
    writeFileSync(join(dir, name), content);
  const result = await importConfig('haproxy', [join(dir, 'haproxy.cfg')], env);
  const about = (part) => result.directives.find(({ directive }) => directive.includes(part));
  return { ...result, dir, about, config: parse(result.yaml) };
}

/** One HTTP frontend and one backend, with further lines in each. */
export function site({ front = '', back = '', bind = '', server = '', rest = '' }) {
  return `defaults
  mode http
frontend web
  bind :80 ${bind}
  ${front}
  default_backend app
backend app
  ${back}
  server one 10.0.0.1:80 ${server}
${rest}
`;
}
