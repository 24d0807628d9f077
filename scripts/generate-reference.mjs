// Writes config/ballast.schema.json and the tables of docs/configuration.md from the schema. Run it after a build.
import { readFileSync, writeFileSync } from 'node:fs';
import { jsonSchema } from '../dist/config/schema/describe.js';
import { referenceTables } from '../dist/config/schema/reference.js';

const MARK = '<!-- What follows is written by `npm run reference`, from src/config/schema. -->';
const page = new URL('../docs/configuration.md', import.meta.url);

const [introduction] = readFileSync(page, 'utf8').split(MARK);
writeFileSync(page, `${introduction}${MARK}\n\n${referenceTables()}\n`);
writeFileSync(new URL('../config/ballast.schema.json', import.meta.url), `${JSON.stringify(jsonSchema(), null, 2)}\n`);
