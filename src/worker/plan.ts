import type { Certificate, Config, Membership } from '../config/model.ts';
import { gateBlocks } from '../frontend/gate-blocks.ts';
import { ruleBlocks } from '../routing/rule-blocks.ts';
import type { BlockRequest } from '../state/blocks.ts';
import { poolBlocks } from '../state/servers.ts';
import type { KeyPair } from '../transport/transport.ts';

/** All that a worker needs to serve one config, as plain data. */
export interface Plan {
  config: Config;
  /** By listener. */
  certificates: Record<string, Certificate[]>;
  /** These two by pool. */
  clientCertificates: Record<string, Certificate>;
  memberships: Record<string, Membership>;
}

/** What a CA is about to ask for. */
export interface Challenges {
  /** Key authorizations by token. */
  http: Record<string, string>;
  /** Certificates by domain. */
  alpn: Record<string, KeyPair>;
}

export function planBlocks({ config, memberships }: Plan, threads: number): BlockRequest[] {
  return [
    ...gateBlocks(config, threads),
    ...ruleBlocks(config),
    ...config.pools.flatMap((pool) => poolBlocks(pool, memberships[pool.name].members, threads)),
  ];
}
