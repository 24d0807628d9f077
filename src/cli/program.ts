import { Command, CommanderError } from 'commander';
import { codeOf, messageOf } from '../base/errors.ts';
import { printableLines } from '../base/printable.ts';
import { VERSION } from '../base/version.ts';
import { type CommandEntry, CommandError, type CommonOptions, Exit, optionsOf } from './command.ts';
import { printJson } from './output.ts';
import { commands } from './table.ts';

const LONGEST_TERM = 20;

/** Runs one command line, and returns its exit status. */
export async function main(argv: string[]): Promise<number> {
  process.stdout.on('error', endOnClosedPipe);
  let status: number = Exit.Success;
  const program = new Command('ballast')
    .description('An L7 reverse proxy and load balancer.')
    .version(VERSION, '-v, --version', 'Print the version')
    .helpOption('-h, --help', 'Print this help')
    .helpCommand('help [command]', 'Print the help for a command')
    .showHelpAfterError('Add --help to see the usage.')
    .configureHelp({ subcommandTerm })
    .exitOverride();
  for (const entry of commands) {
    register(program, entry, (result) => {
      status = result;
    });
  }
  try {
    await program.parseAsync(argv, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return Exit.Success;
    if (argv.includes('--json')) printJson({ error: error.message.replace(/^error: /, '') });
    return Exit.Usage;
  }
  return status;
}

/** Short enough that the summaries fit beside it on a narrow terminal. */
function subcommandTerm(command: Command): string {
  const term = [command.name(), ...command.registeredArguments.map((argument) => argument.name().toUpperCase())].join(
    ' ',
  );
  return term.length > LONGEST_TERM ? `${command.name()} ...` : term;
}

function register(parent: Command, entry: CommandEntry, done: (status: number) => void): void {
  const command = parent.command(entry.usage).description(entry.summary);
  for (const [flags, help, repeated] of optionsOf(entry)) {
    if (repeated) command.option(flags, help, (value, earlier: string[] = []) => [...earlier, value]);
    else command.option(flags, help);
  }
  for (const subcommand of entry.subcommands ?? []) register(command, subcommand, done);
  command.action(async () => done(await execute(entry, command.args, command.optsWithGlobals())));
}

async function execute(entry: CommandEntry, args: string[], options: CommonOptions): Promise<number> {
  try {
    const status = await (await entry.load()).run(args, options as never);
    return typeof status === 'number' ? status : Exit.Success;
  } catch (error) {
    const isConfigError = error instanceof Error && 'problems' in error;
    if (options.json) printJson({ error: messageOf(error), ...(isConfigError && { problems: error.problems }) });
    process.stderr.write(`${isConfigError ? '' : 'ballast: '}${printableLines(messageOf(error))}\n`);
    if (error instanceof CommandError) return error.status;
    return isConfigError ? Exit.Usage : Exit.Failure;
  }
}

/** `ballast status | head` is no failure. */
function endOnClosedPipe(error: Error): void {
  if (codeOf(error) !== 'EPIPE') throw error;
  process.exit(Exit.Success);
}
