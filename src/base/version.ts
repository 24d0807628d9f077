import { readFileSync } from 'node:fs';

/** The version of the code that this process runs. Read at load, since an install may replace the file later. */
export const VERSION: string = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')).version;
