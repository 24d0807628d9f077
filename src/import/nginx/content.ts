/** What a location does with a request that has passed its steps. */
import { join } from 'node:path';
import { checkTemplate } from '../../base/template.ts';
import { duration, literal, type Section, size } from '../draft.ts';
import { SyntaxFault } from '../source.ts';
import { ANY_GROUPS, statusRoute } from './answers.ts';
import { matchOf } from './branches.ts';
import { isPlainPath } from './conditions.ts';
import { OTHER_HANDLERS } from './directives.ts';
import { guarded } from './guards.ts';
import { requestHeaders, responseHeaders } from './headers.ts';
import { isPrefix, locate } from './locations.ts';
import { escapeRegex } from './matches.ts';
import type { Node } from './parse.ts';
import { targetOf } from './pools.ts';
import { type Scope, Untranslatable } from './scope.ts';
import type { Position } from './script.ts';
import { type State, withVariables } from './state.ts';

export const BODY_SIZE = 2 ** 20;

export function contentRoutes(at: Position, state: State): Section[] {
  return guarded(at, state, (inner, each) => {
    const blocks = [inner.scope, (at.location ?? at.root).scope];
    const other = blocks.flatMap(({ nodes }) => nodes).find(({ name }) => Object.hasOwn(OTHER_HANDLERS, name));
    if (other !== undefined) throw new Untranslatable(other, OTHER_HANDLERS[other.name]);
    const [pass] = blocks.flatMap(passesIn);
    return pass === undefined ? fileRoute(at, each) : proxyRoute(at, pass, each);
  });
}

export function passesIn(scope: Scope): Node[] {
  return [...scope.own('proxy_pass'), ...scope.own('grpc_pass')];
}

function proxyRoute(at: Position, pass: Node, state: State): Section {
  const { scope, context } = at;
  const module = pass.name === 'grpc_pass' ? 'grpc' : 'proxy';
  const bodiless = scope.get('proxy_pass_request_body');
  if (bodiless?.args[0] === 'off') throw new Untranslatable(bodiless, "Ballast always sends a request's body");
  const target = targetOf(pass, state);
  const rewrite = rewriteOf(at, pass, target.uri, state);
  const known = withVariables(state, [
    ['proxy_host', target.host],
    ['proxy_port', target.port],
  ]);
  const request_headers = requestHeaders(at, known, module);
  const response_headers = responseHeaders(at, known, null);
  const wait = scope.time(`${module}_read_timeout`);
  const timeout = wait === undefined || wait === 60_000 ? undefined : duration(wait);
  const bodySize = scope.bytes('client_max_body_size') ?? BODY_SIZE;
  context.ledger.translated(pass);
  return {
    match: matchOf(state),
    pool: context.pools.nameFor(pass, target, scope, module, state),
    rewrite,
    request_headers,
    response_headers,
    timeouts: {
      response: timeout,
      progress: timeout,
      tunnel: wait !== undefined && wait > 3_600_000 ? timeout : undefined,
    },
    limits: { body_size: bodySize === BODY_SIZE ? undefined : size(bodySize) },
    compress: compression(scope),
    error_pages: errorPages(at),
  };
}

/** `uri` is what follows the host in `proxy_pass`. */
function rewriteOf(at: Position, pass: Node, uri: string, { rewritten }: State): Section | undefined {
  const { location, broken } = at;
  const to = (target: string) => {
    const problem = checkTemplate(target, 'rewrite', ANY_GROUPS);
    if (problem !== null) throw new Untranslatable(pass, problem);
    return { to: target };
  };
  // With a variable in it, the URI is the whole target, and the client's query is dropped.
  if (uri !== '' && pass.args[0].includes('$')) {
    if (uri === '{uri}' || uri === '{path}{query_suffix}') return undefined;
    return to(/\{(uri|query|query_suffix)\}/.test(uri) ? uri : `${uri}?`);
  }
  if (uri === '' || broken || location === null) return rewritten === null ? undefined : to(rewritten);
  const { path, modifier } = location;
  if (modifier !== '=' && !isPrefix(location))
    throw new SyntaxFault(pass, 'in a location with a pattern, "proxy_pass" takes no path');
  if (rewritten !== null) return to(uri + rewritten.slice(path.length));
  if (uri === literal(path)) return undefined;
  if (modifier === '=') return to(uri);
  if (path.endsWith('/') && uri.endsWith('/') && isPlainPath(path) && isPlainPath(uri)) {
    return { strip_prefix: path.slice(0, -1) || undefined, add_prefix: uri.slice(0, -1) || undefined };
  }
  if (uri === '/') at.context.ledger.approximated(pass, `nginx sends ${path}/x as //x, and Ballast as /x`);
  return { regex: `^${escapeRegex(path)}(.*)`, ...to(`${uri}{1}`) };
}

function compression(scope: Scope): Section | undefined {
  if (!scope.isOn('gzip')) return undefined;
  const types = scope.all('gzip_types').flatMap(({ args }) => args);
  const listed = ['text/html', ...types.filter((type) => /^[\w.+-]+\/[\w.+-]+$/.test(type))];
  const shortest = Math.max(1, scope.bytes('gzip_min_length') ?? 20);
  return { encodings: 'gzip', types: types.includes('*') ? '*/*' : [...new Set(listed)], min_size: size(shortest) };
}

/** The file that an `error_page` names, if it is a plain one. */
function pageFile({ root, context }: Position, node: Node): string | null {
  const uri = node.args[node.args.length - 1];
  if (!isPlainPath(uri) || node.args.some((arg) => /^=|\$/.test(arg))) return null;
  const scope = locate(root, uri, true)?.scope;
  if (scope === undefined || scope.nodes.some(({ name }) => /_pass$|^(return|rewrite|alias|try_files)$/.test(name)))
    return null;
  const folder = scope.value('root');
  return folder?.startsWith('/') && !folder.includes('$') ? context.file(join(folder, uri)) : null;
}

function errorPages(at: Position): Section {
  const pages: Section = {};
  for (const node of at.scope.all('error_page')) {
    const file = pageFile(at, node);
    if (file === null)
      at.context.ledger.unsupported(node, 'only a file under an absolute root is translated; the error itself is sent');
    else for (const status of node.args.filter((arg) => /^[45]\d\d$/.test(arg))) pages[status] ??= file;
  }
  return pages;
}

function fileRoute(at: Position, state: State): Section {
  const { scope, location, root, context } = at;
  const page = root.scope
    .all('error_page')
    .find(({ args }) => location?.modifier === '=' && args.at(-1) === location.path);
  if (page !== undefined) {
    const file = pageFile(at, page);
    return file === null ? statusRoute(at, state, 404) : statusRoute(at, state, 200, { file });
  }
  const folder = scope.get('root', 'alias');
  if (folder === undefined) return statusRoute(at, state, 404);
  if (location?.path.includes('acme-challenge')) {
    context.ledger.approximated(
      folder,
      "certbot can no longer renew through this folder: list the domains in the listener's tls.acme",
    );
    return statusRoute(at, state, 404);
  }
  throw new Untranslatable(folder, 'Ballast does not serve files');
}
