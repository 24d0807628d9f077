import { ballast } from './ballast.ts';
import type { Contender } from './contender.ts';
import { haproxy, nginx, traefik } from './peers.ts';
import { direct, nodeProxy } from './references.ts';

export const BALLASTS = ['ballast', 'ballast-portable'];
export const BALANCERS = [...BALLASTS, 'haproxy', 'nginx', 'traefik'];
export const EVERYONE = [...BALANCERS, 'node-undici', 'direct'];

export function allContenders(options: { node: string; profile?: boolean }): Contender[] {
  return [
    ballast('native', options),
    ballast('portable', options),
    haproxy,
    nginx(),
    traefik,
    nodeProxy(options.node),
    direct,
  ];
}
