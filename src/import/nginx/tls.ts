import { oneOrMany, type Section } from '../draft.ts';
import type { Ledger } from '../ledger.ts';
import { isHostName } from '../match.ts';
import { namesOf } from './hosts.ts';
import type { Listener } from './listeners.ts';
import { type Scope, Untranslatable } from './scope.ts';
import type { Context } from './state.ts';

const VERSIONS = ['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3'];

/** `prefix` is `ssl`, `proxy_ssl` or `grpc_ssl`. */
function protocolOptions(scope: Scope, prefix: string, ledger: Ledger): Section {
  const named = scope.all(`${prefix}_protocols`).flatMap(({ args }) => args);
  const minors = VERSIONS.flatMap((name, minor) => (named.includes(name) ? minor : []));
  const [oldest = 2, newest = 3] = [minors[0], minors.at(-1)];
  const suites = scope.get(`${prefix}_ciphers`);
  const ciphers = suites?.args[0].split(/[:, ]+/).filter(Boolean) ?? [];
  const plain = ciphers.every((name) => /^[A-Z\d]+([_-][A-Z\d]+)+$/.test(name));
  if (suites && !plain)
    ledger.approximated(suites, "Ballast's own ciphers stand in for a list with classes or exclusions");
  return {
    min_version: oldest === 2 ? undefined : `1.${oldest}`,
    max_version: newest === 3 ? undefined : `1.${newest}`,
    ciphers: plain ? ciphers : undefined,
  };
}

export function listenerTls(context: Context, listener: Listener): Section {
  const { fallback } = listener;
  const servers = [fallback, ...listener.servers.filter((server) => server !== fallback)];
  const certificates = new Map(
    servers.flatMap((server) => certificatesOf(context, server)).map((each) => [each.cert, each]),
  );
  const groups = fallback
    .value('ssl_ecdh_curve')
    ?.split(':')
    .filter((name) => name !== 'auto');
  for (const server of servers.slice(1)) {
    for (const name of ['ssl_protocols', 'ssl_ciphers', 'ssl_ecdh_curve']) {
      const node = server.get(name);
      if (node && node.text !== fallback.get(name)?.text)
        context.ledger.approximated(node, "the default server's setting holds for the whole listener");
    }
  }
  return {
    certificates: [...certificates.values()],
    ...protocolOptions(fallback, 'ssl', context.ledger),
    groups,
    client_auth: [...servers.slice(1), fallback].flatMap((server) => clientAuth(context, listener, server)),
  };
}

function certificatesOf({ file, ledger }: Context, server: Scope): { cert: string; key?: string }[] {
  const keys = server.all('ssl_certificate_key');
  return server.all('ssl_certificate').flatMap((node, index) => {
    const [cert, key = cert] = [node.args[0], keys[index]?.args[0]];
    if (/\$|^(data|engine|store):/.test(cert) || /\$|^(data|engine|store):/.test(key)) {
      ledger.unsupported(node, 'list each certificate by its file');
      return [];
    }
    return { cert: file(cert), key: key === cert ? undefined : file(key) };
  });
}

/** Throws where a server asks for client certificates in a way that the listener cannot. */
export function checkClientAuth(server: Scope, isDefault: boolean): void {
  const node = server.get('ssl_verify_client');
  if (node === undefined || node.args[0] === 'off') return;
  if (!/^(on|optional)$/i.test(node.args[0]))
    throw new Untranslatable(node, 'Ballast verifies every certificate that it takes');
  if (server.get('ssl_client_certificate', 'ssl_trusted_certificate') === undefined)
    throw new Untranslatable(node, 'no authority is named');
  if (!isDefault && !namesOf(server).every(({ text }) => isHostName(text))) {
    throw new Untranslatable(node, 'a rule for client certificates needs the exact names of its server');
  }
}

function clientAuth({ file, ledger }: Context, listener: Listener, server: Scope): Section[] {
  const node = server.get('ssl_verify_client');
  if (node === undefined || !/^(on|optional)$/i.test(node.args[0])) return [];
  const ca = server.value('ssl_client_certificate') ?? server.value('ssl_trusted_certificate');
  if (ca === undefined) return [];
  const isDefault = server === listener.fallback;
  const hosts = namesOf(server)
    .map(({ text }) => text)
    .filter(isHostName);
  if (!isDefault && hosts.length === 0) return [];
  ledger.approximated(node, 'a client without a valid certificate fails the handshake, where nginx answers 400');
  if (isDefault && listener.servers.length > 1)
    ledger.approximated(node, "as the default server's, it also covers the listener's other names");
  return [
    {
      ca: file(ca),
      mode: /^on$/i.test(node.args[0]) ? undefined : 'optional',
      hosts: isDefault ? undefined : oneOrMany(hosts),
    },
  ];
}

/** nginx neither verifies a server nor names it, unless it is told to. */
export function serverTls(
  scope: Scope,
  module: string,
  host: string,
  file: (path: string) => string,
  ledger: Ledger,
): Section {
  const path = (name: string) => {
    const node = scope.get(`${module}_ssl_${name}`);
    if (node?.args[0].includes('$')) throw new Untranslatable(node, 'the file depends on the request');
    return node && file(node.args[0]);
  };
  const verify = scope.isOn(`${module}_ssl_verify`);
  const named = scope.isOn(`${module}_ssl_server_name`) || verify;
  const node = scope.get(`${module}_ssl_name`);
  const name = node === undefined || node.args[0] === '$proxy_host' ? host : node.args[0].toLowerCase();
  if (node && named && name.includes('$')) throw new Untranslatable(node, 'a pool has one name for TLS');
  return {
    verify,
    ca: verify ? path('trusted_certificate') : undefined,
    sni: named && isHostName(name) && !/^[\d.]+$|:/.test(name) ? name : undefined,
    cert: path('certificate'),
    key: path('certificate_key'),
    ...protocolOptions(scope, `${module}_ssl`, ledger),
  };
}
