import { AcmeStore } from '../../certs/acme/store.ts';
import { loadCertificates, validityWarning } from '../../certs/load.ts';
import { loadConfig } from '../../config/load.ts';
import type { Certificate } from '../../config/model.ts';
import { findConfigFile } from '../../config/paths.ts';
import type { CommonOptions } from '../command.ts';
import { type Cell, formatSpan, paint, print, printJson, printTable } from '../output.ts';

interface Use {
  listener: string | null;
  pool: string | null;
  acme: boolean;
  names: string[];
  /** Null where ACME has not obtained it yet. */
  certificate: Certificate | null;
}

export function run(_: string[], options: CommonOptions): void {
  const uses = usesIn(findConfigFile(options.config));
  if (options.json) printJson({ certificates: uses.map(toJson) });
  else if (uses.length === 0) print('The config has no certificates. `ballast certs generate localhost` makes one.');
  else printTable(['USED BY', 'NAMES', 'KEY', 'EXPIRES', 'FILE'], uses.map(toRow));
}

function usesIn(file: string): Use[] {
  const loaded = loadConfig(file);
  const { listeners, acme, state_dir } = loaded.config;
  const { certificates, clientCertificates } = loadCertificates(loaded);
  const store = acme && new AcmeStore(state_dir, acme.directory);
  const use = (certificate: Certificate | null, owner: Partial<Use>): Use => ({
    listener: null,
    pool: null,
    acme: false,
    names: certificate?.names ?? [],
    certificate,
    ...owner,
  });
  return [
    ...listeners.flatMap(({ name: listener, tls }) => [
      ...(tls ? certificates[listener] : []).map((certificate) => use(certificate, { listener })),
      ...(tls?.acme ?? []).map((domain) => use(store?.read(domain) ?? null, { listener, acme: true, names: [domain] })),
    ]),
    ...Object.entries(clientCertificates).map(([pool, certificate]) => use(certificate, { pool })),
  ];
}

function toJson({ certificate, ...use }: Use): object {
  return {
    ...use,
    key_type: certificate?.keyType ?? null,
    not_before: certificate && new Date(certificate.notBefore),
    not_after: certificate && new Date(certificate.notAfter),
    fingerprint: certificate?.fingerprint ?? null,
    file: certificate?.source ?? null,
  };
}

function toRow({ listener, pool, names, certificate }: Use): Cell[] {
  const owner = listener ?? `pool ${pool}`;
  if (certificate === null) return [owner, names.join(', '), '', paint('not yet obtained by ACME', 'yellow'), ''];
  const left = certificate.notAfter - Date.now();
  const text = `${new Date(certificate.notAfter).toISOString().slice(0, 10)} (${left < 0 ? 'expired' : `in ${formatSpan(left)}`})`;
  const expiry = validityWarning(certificate) === null ? text : paint(text, left < 0 ? 'red' : 'yellow');
  return [owner, names.join(', '), certificate.keyType, expiry, certificate.source];
}
