import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { Client, type Dispatcher } from 'undici';
import { codeOf, messageOf } from '../base/errors.ts';
import { findConfigFile, findSocket } from '../config/paths.ts';
import { ConfigError, type Problem } from '../config/problems.ts';
import { CommandError, type CommonOptions, Exit } from './command.ts';

/** Longer than any reload or upgrade may take. A call that waits brings its own limit. */
const ANSWER_MS = 120_000;

export interface AdminRequest {
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: string;
  body?: object;
  /** The call may take as long as it likes. */
  patient?: boolean;
}

/** Calls the running instance, and returns its JSON answer. A refusal is thrown, ready to end the command. */
export async function callAdmin<Answer>(options: CommonOptions, request: AdminRequest): Promise<Answer> {
  const body = await openAdmin(options, request);
  return (await body.json()) as Answer;
}

/** As `callAdmin`, for an answer that streams. */
export async function openAdmin(
  options: CommonOptions,
  { method, path, body, patient }: AdminRequest,
): Promise<Dispatcher.ResponseData['body']> {
  const socketPath = locateSocket(options);
  const limits = { headersTimeout: patient ? 0 : ANSWER_MS, bodyTimeout: 0 };
  const client = new Client('http://ballast', { connect: { socketPath }, ...limits });
  const answer = await client
    .request({ method, path, body: body && JSON.stringify(body), reset: true })
    .catch((error) => {
      throw new CommandError(explainSilence(error, socketPath));
    });
  if (answer.statusCode === 200) return answer.body;
  const refusal = (await answer.body.json().catch(() => ({}))) as { error?: string; problems?: Problem[] };
  if (refusal.problems) throw new ConfigError(refusal.problems);
  const message = refusal.error ?? `${socketPath} answered with status ${answer.statusCode}`;
  throw new CommandError(message, [400, 422].includes(answer.statusCode) ? Exit.Usage : Exit.Failure);
}

function locateSocket({ socket, config }: CommonOptions): string {
  if (socket) return resolve(socket);
  if (process.env.BALLAST_SOCKET && !config) return resolve(process.env.BALLAST_SOCKET);
  const file = findConfigFile(config);
  const found = findSocket(file);
  if (config || process.env.BALLAST_CONFIG || existsSync(found)) return found;
  // Nothing was named, so it may be an instance that was started with --listen and --to.
  const ofFlags = findSocket(null);
  return existsSync(ofFlags) ? ofFlags : found;
}

function explainSilence(error: unknown, socket: string): string {
  switch (codeOf(error)) {
    case 'ENOENT':
    case 'ECONNREFUSED':
      return `Ballast is not running: nothing answers on ${socket}. Name its config with -c, or its socket with --socket.`;
    case 'EACCES':
      return `permission denied on ${socket}: run this as the user that runs Ballast, or as root`;
    case 'UND_ERR_HEADERS_TIMEOUT':
      return `Ballast did not answer on ${socket} within ${ANSWER_MS / 1000} s`;
    default:
      return `the connection to ${socket} ended without an answer (${messageOf(error)})`;
  }
}
