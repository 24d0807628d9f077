import type { Reply } from '../message/reply.ts';
import { refusal } from './replies.ts';
import type { Request } from './request.ts';

/** Null lets the request go on. Only authentication gives a promise, and that never rejects. */
export type Verdict = Reply | null | Promise<Reply | null>;

/** For a request whose object has gone on to serve another. Nobody hears it. */
export const ABANDONED = refusal(499, 'client_aborted');

/** Asks `next` once `verdict` has let the request go on. */
export function andThen(verdict: Verdict, request: Request, next: () => Verdict): Verdict {
  if (!(verdict instanceof Promise)) return verdict ?? next();
  const { generation } = request;
  return verdict.then((reply) => reply ?? (request.generation === generation ? next() : ABANDONED));
}
