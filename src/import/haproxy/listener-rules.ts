/** Rules on a peer's address that Ballast says on the listener, before any route. */
import { EVERYONE } from '../match.ts';
import { type Formula, not } from './formula.ts';
import type { Rule, Scope } from './passage.ts';

const FORWARDED_FOR = /^(req\.)?hdr(_ip)?\(x-forwarded-for(,-1)?\)$/i;

/** The networks for which a formula holds, if it says nothing else. */
function networksOf(formula: Formula): string[] | null {
  if (typeof formula === 'boolean') return formula ? EVERYONE : null;
  if (formula.op === 'test') return formula.test.subject === 'client' ? [...formula.test.values] : null;
  const parts = formula.op === 'any' ? formula.of.map(networksOf) : [null];
  return parts.includes(null) ? null : parts.flatMap((part) => part ?? []);
}

/** For a rule that every request of the listener reaches. Returns whether the listener now says it. */
export function moveToListener({ line, refuses }: Rule, governed: Formula, scope: Scope): boolean {
  const { listener, frontend } = scope.entrance;
  const { ledger } = scope.source;
  const [keyword, second, third = ''] = line.words;
  const [inside, outside] = [networksOf(governed), networksOf(not(governed))];
  if (scope.proxy !== frontend) return false;
  const rejects = keyword === 'tcp-request' && refuses?.status === 0;
  if (rejects && inside) listener.deny = [listener.deny ?? [], inside].flat();
  else if (rejects && outside && listener.allow === undefined) listener.allow = outside;
  else if (third === 'expect-proxy' && inside && frontend.all('tcp-request', 'connection').length === 1) {
    listener.proxy_protocol ??= { from: inside };
  } else if (
    second === 'set-src' &&
    FORWARDED_FOR.test(third) &&
    inside &&
    governed !== true &&
    frontend.all('http-request')[0] === line
  ) {
    listener.trusted_proxies = inside;
    ledger.approximated(line, 'the client is the last address in the field that is not itself trusted');
  } else return false;
  ledger.translated(line);
  return true;
}
