/** Rules that change the path or the query. */

import { checkRegex, countGroups } from '../../base/regex.ts';
import { checkTemplate } from '../../base/template.ts';
import { literal, plain, type Section } from '../draft.ts';
import { escapeRegex } from '../match.ts';
import { Untranslatable } from './model.ts';
import { type Action, lacking, next, noting, type Passage, type PathRewrite, type Scope } from './passage.ts';
import { testPath } from './patterns.ts';
import { templateOf } from './samples.ts';
import { splitCalls } from './words.ts';

const PLAIN_PATH = /^(\/[\w/.~-]*)?$/;

function rewritten({ passage }: Scope, rewrite: PathRewrite) {
  const earlier = passage.rewrite;
  if (rewrite.kind === 'prefix' && earlier?.to.startsWith(rewrite.from)) {
    return next(passage, { rewrite: { ...earlier, to: rewrite.to + earlier.to.slice(rewrite.from.length) } });
  }
  if (rewrite.kind === 'prefix' && earlier?.kind === 'prefix' && rewrite.from.startsWith(earlier.to)) {
    return next(passage, { rewrite: { ...rewrite, from: earlier.from + rewrite.from.slice(earlier.to.length) } });
  }
  if (passage.query !== null || (passage.rewrite !== null && rewrite.kind !== 'fixed')) {
    throw new Untranslatable('a route has one rewrite, and an earlier rule has made it');
  }
  if (rewrite.kind !== 'prefix') {
    const problem = checkTemplate(rewrite.to, 'rewrite', {
      path: rewrite.kind === 'template' && rewrite.regex ? countGroups([rewrite.regex]) : 0,
      host: 0,
    });
    if (problem !== null) throw new Untranslatable(problem);
  }
  return next(passage, { rewrite });
}

/** The rewrite happens only where the path passes the test, and later rules must know whether it did. */
function where(how: 'beg' | 'reg', value: string, rewrite: (scope: Scope) => PathRewrite): Action {
  const test = { subject: 'path', name: '', how, values: [value], ignoreCase: false, items: false } as const;
  return {
    only: (scope) =>
      (scope.passage.rewrite === null && !scope.pathMatters) || testPath(test, scope.passage.rewrite, scope),
    act: (scope) => rewritten(scope, rewrite(scope)),
  };
}

function replacePrefix(from: string, to: string): Action {
  return where('beg', from, () => ({ kind: 'prefix', from, to }));
}

/** Where `regex` matches, `format` replaces the whole path. */
export function replacePath(regex: string, format: string): Action {
  const problem = checkRegex(regex);
  if (problem !== null) return lacking(problem);
  const from = /^\^(\/[\w/~-]*)\(\.\*\)\$?$/.exec(regex)?.[1];
  const to = /^(.*)\\1$/.exec(format)?.[1];
  if (from !== undefined && to !== undefined && PLAIN_PATH.test(to)) return replacePrefix(from, to);
  return where('reg', regex, (scope) => {
    const pieces = format
      .split(/\\(\d)/)
      .map((piece, index) => (index % 2 === 1 ? `{${piece}}` : templateOf(piece, scope)));
    return { kind: 'template', regex, to: pieces.join('') };
  });
}

/** A regex over the path and the query, which is one over the path if it looks at no query. */
export function replaceTarget(regex: string, format: string): Action {
  const action = replacePath(regex, format);
  if (/\\\?|\[\?|[=&]|:\/\//.test(regex)) return lacking('Ballast rewrites by the path alone');
  const keepsTail = /\(\.[*+]\)\$?$/.test(regex) && /\\\d$/.test(format);
  return keepsTail ? action : noting(action, 'the pattern sees the path alone, and the query is kept');
}

export function setPath(format: string): Action {
  const before = /^(.*)%\[path\]$/.exec(format)?.[1];
  if (before !== undefined && PLAIN_PATH.test(before))
    return { act: (scope) => rewritten(scope, { kind: 'prefix', from: '', to: before }) };
  const [, expression] = /^%\[(path,regsub\(.*\))\]$/.exec(format) ?? [];
  const calls = splitCalls(expression ?? '');
  if (calls.length === 2) return substitute(calls[1].args);
  return {
    act(scope) {
      const to = templateOf(format, scope);
      return rewritten(scope, { kind: to.includes('{') ? 'template' : 'fixed', to });
    },
  };
}

/** `regsub` replaces only what it matches, so the rest of the path is caught in a group of its own. */
function substitute([regex, to = '', flags = '']: string[]): Action {
  if (checkRegex(regex) !== null || /\||%/.test(regex + to) || (flags.includes('g') && regex[0] !== '^')) {
    return lacking('this regsub is not translated');
  }
  const [flag, anchored] = [flags.includes('i') ? '(?i)' : '', regex[0] === '^'];
  const shifted = anchored ? to : `\\1${to.replace(/\\(\d)/g, (_, group) => `\\${Number(group) + 1}`)}`;
  const last = countGroups([regex]) + (anchored ? 1 : 2);
  if (last > 9) return lacking('this regsub has too many groups');
  return replacePath(`${flag}${anchored ? '' : '^(.*?)'}${regex}(.*)`, `${shifted}\\${last}`);
}

export function setQuery(format: string): Action {
  return {
    act(scope) {
      const [query, { rewrite }] = [templateOf(format, scope), scope.passage];
      if (query.includes('{') || (rewrite !== null && rewrite.kind !== 'fixed')) {
        throw new Untranslatable('only a fixed query is translated, with a fixed or unchanged path');
      }
      return next(scope.passage, { query });
    },
  };
}

export function setTarget(format: string): Action {
  const tail = /^(.*)%\[(pathq|url)\]$/.exec(format)?.[1] ?? /^(.*)%\[path\]\?%\[query\]$/.exec(format)?.[1];
  if (tail !== undefined) return setPath(`${tail}%[path]`);
  const [path, ...query] = format.split('?');
  if (format.includes('%[')) return lacking('only a fixed target, or a prefix before the old one, is translated');
  return {
    act(scope) {
      const outcome = setPath(path).act(scope);
      return outcome.kind === 'next' ? setQuery(query.join('?')).act({ ...scope, passage: outcome.passage }) : outcome;
    },
  };
}

export function rewriteOf({ rewrite, query }: Passage): Section | undefined {
  // A `to` that ends in "?" drops the client's query.
  if (query !== null) return { to: `${rewrite?.to ?? '{path}'}${query && `?${query}`}?` };
  if (rewrite === null) return undefined;
  if (rewrite.kind !== 'prefix')
    return { regex: rewrite.kind === 'template' && rewrite.regex ? plain(rewrite.regex) : undefined, to: rewrite.to };
  const { from, to } = rewrite;
  if (from === '') return to.endsWith('/') ? { to: `${to}{path}` } : { add_prefix: to || undefined };
  return { regex: `^${escapeRegex(from)}${to === '' ? '/?' : ''}(.*)`, to: `${literal(to) || '/'}{1}` };
}
