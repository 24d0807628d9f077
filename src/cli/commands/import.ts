import { printable, printableLines } from '../../base/printable.ts';
import { type Imported, importConfig, SOURCES } from '../../import/index.ts';
import type { Verdict } from '../../import/ledger.ts';
import { formatPlace, SyntaxFault } from '../../import/source.ts';
import { type CommonOptions, Exit, UsageError } from '../command.ts';
import { count } from '../output.ts';

const VERDICTS: Verdict[] = ['translated', 'approximated', 'not-needed', 'unsupported'];

/** Stdout carries the config alone, so that it can be redirected. */
export async function run([kind, ...files]: string[], { json }: CommonOptions): Promise<number> {
  if (!Object.hasOwn(SOURCES, kind)) throw new UsageError(`the source is one of ${Object.keys(SOURCES).join(', ')}`);
  try {
    const imported = await importConfig(kind, files);
    const { yaml, ...report } = imported;
    process.stdout.write(yaml);
    writeReport(json ? JSON.stringify(report, null, 2) : describe(imported).map(printable).join('\n'));
    return imported.blocked || imported.todo.length > 0 ? Exit.Failure : Exit.Success;
  } catch (error) {
    if (!(error instanceof SyntaxFault)) throw error;
    writeReport(json ? JSON.stringify({ error: error.message, ...error.place }) : printable(error.message));
    return Exit.Usage;
  }
}

function writeReport(text: string): void {
  process.stderr.write(`${printableLines(text)}\n`);
}

function describe({ directives, mistakes, todo }: Imported): string[] {
  const words = (verdict: Verdict) => verdict.replace('-', ' ');
  const totals = VERDICTS.map(
    (each) => `${directives.filter(({ verdict }) => verdict === each).length} ${words(each)}`,
  );
  const blocking = directives.filter((entry) => entry.blocking);
  return [
    ...directives.map(
      (entry) =>
        `${formatPlace(entry)}: ${words(entry.verdict)}: ${entry.directive}${entry.note && ` (${entry.note})`}`,
    ),
    ...mistakes.map((remark) => `${formatPlace(remark)}: mistake in the source: ${remark.message}`),
    '',
    `${count(directives.length, 'directive')}: ${totals.join(', ')}.`,
    ...blocking.map(
      (entry) => `Refuses requests until you write it by hand: ${formatPlace(entry)}: ${entry.directive}`,
    ),
    ...todo.map((problem) => `To mend by hand: ${problem}`),
  ];
}
