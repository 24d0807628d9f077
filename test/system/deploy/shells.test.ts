import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { tempFolder } from '../../support/folder.ts';
import { BALLAST } from '../../support/instance.ts';
import { output } from '../../support/programs.ts';
import { hasTool } from '../../support/tools.ts';

/** For each shell: a script that loads the completions in `file`, and prints what it offers after `line`. */
const ASK = {
  bash: (file, line) =>
    `. ${file}; COMP_WORDS=(${line}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _ballast; echo "\${COMPREPLY[@]}"`,
  zsh: (file, line) =>
    `compdef() {}; compadd() { print -- $@ }; . ${file}; words=(${line}); CURRENT=$#words; PREFIX=$words[-1]; _ballast`,
  fish: (file, line) => `source ${file}; complete -C '${line}'`,
};

describe.runIf(hasTool('bash', 'zsh', 'fish'))('shell completions', () => {
  it.each(Object.keys(ASK))('offer commands, subcommands and flags in %s', async (shell) => {
    const home = tempFolder();
    const file = join(home, 'completions');
    writeFileSync(file, await output([process.execPath, BALLAST, 'completions', shell]));
    const offers = (line) =>
      output([shell, '-c', ASK[shell](file, line)], { env: { PATH: process.env.PATH, HOME: home } });
    expect(await offers('ballast dr')).toContain('drain');
    expect(await offers('ballast certs gen')).toContain('generate');
    expect(await offers('ballast drain --w')).toContain('--wait');
    expect(await offers('ballast status --w')).not.toContain('--wait');
  });
});
