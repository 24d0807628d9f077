/** What every command shares: its entry in the table, its input and its ways to fail. */

type Option = [flags: string, help: string, repeated?: 'repeated'];

export interface CommandEntry {
  /** The name, then the arguments as commander spells them: `drain <pool/server>`, `import <kind> <files...>`. */
  usage: string;
  summary: string;
  /** Flags as commander spells them, with their help. A flag that is `repeated` gives a list. */
  options?: Option[];
  /** 'config' adds `-c`; 'instance' adds `-c` and `--socket`. */
  needs?: 'config' | 'instance';
  /** Adds `--json`. */
  reports?: boolean;
  subcommands?: CommandEntry[];
  /** `run` may return an exit status; 0 otherwise. */
  load(): Promise<{ run(args: string[], options: never): unknown }>;
}

const CONFIG: Option = [
  '-c, --config <file>',
  'The config file (default: $BALLAST_CONFIG, ./ballast.yaml, /etc/ballast)',
];
const SOCKET: Option = ['--socket <path>', "The admin socket (default: $BALLAST_SOCKET, or the config's)"];
const JSON_OUTPUT: Option = ['--json', 'Print JSON'];

export function optionsOf({ needs, options = [], reports }: CommandEntry): Option[] {
  return [
    ...(needs ? [CONFIG] : []),
    ...(needs === 'instance' ? [SOCKET] : []),
    ...options,
    ...(reports ? [JSON_OUTPUT] : []),
  ];
}

/** A command's own options extend these. Names are camel case: `--slower-than` is `slowerThan`. */
export interface CommonOptions {
  config?: string;
  socket?: string;
  json?: boolean;
}

export const enum Exit {
  Success = 0,
  Failure = 1,
  Usage = 2,
}

/** Ends the command with this message and no stack. So does any other error, with status 1; a ConfigError, with 2. */
export class CommandError extends Error {
  constructor(
    message: string,
    readonly status: number = Exit.Failure,
  ) {
    super(message);
  }
}

export class UsageError extends CommandError {
  constructor(message: string) {
    super(message, Exit.Usage);
  }
}
