/**
 * HAProxy runs every rule on a request, and Ballast picks one route. So the rules are run here on all requests at once:
 * each condition parts them in two, and each way to an answer or a backend becomes a route.
 */

import { refusal, type Section } from '../draft.ts';
import { conditionOf } from './acl.ts';
import { type Facts, learn, simplify } from './facts.ts';
import { all, any, atomsOf, type Formula, not, substitute, unknown, widen } from './formula.ts';
import { type Guard, guarded } from './guards.ts';
import { moveToListener } from './listener-rules.ts';
import { attempt, type Block, type Line, type Source, Untranslatable } from './model.ts';
import { type Entrance, type Outcome, type Passage, type Rule, type Scope, UNTOUCHED } from './passage.ts';
import type { Pools } from './pools.ts';
import { type Branch, forwardingTo, withFields } from './routes.ts';
import { afterResponseRules, backendRules, frontendRules } from './rules.ts';
import { Obstacle } from './servers.ts';
import { switchTo } from './switching.ts';
import { obstacleIn } from './verdicts.ts';

const MOST_ROUTES = 10_000;
const MOST_CONDITIONS = 100;
const READS_PATH = /path|ur[il]|base|query|redirect|reqi?rep/;

/** The requests that have come one way. */
interface Way {
  readonly match: readonly Formula[];
  readonly facts: Facts;
  readonly passage: Passage;
}

type Finish = (way: Way) => void;

/** One rule, met on one way. */
interface Step {
  readonly rule: Rule;
  readonly scope: Scope;
  /** The requests to which it applies. */
  readonly governed: Formula;
  readonly way: Way;
  /** Runs the rules after it. */
  readonly carryOn: Finish;
}

class TooManyRoutes extends Error {}

export class Walk {
  private readonly branches: Branch[] = [];
  private readonly rulesOfBackends = new Map<Block, Rule[]>();

  constructor(
    private readonly entrance: Entrance,
    private readonly source: Source,
    private readonly pools: Pools,
  ) {}

  /** In order; the last takes every request. */
  run(): Branch[] {
    const { frontend } = this.entrance;
    const start: Way = { match: [], facts: null, passage: UNTOUCHED };
    try {
      this.refusing(start, () => {
        this.rejectObstacles(frontend);
        this.follow(frontendRules(this.entrance, this.source), 0, start, (way) => this.enter(null, way));
      });
    } catch (error) {
      if (!(error instanceof TooManyRoutes)) throw error;
      this.branches.length = 0;
      this.refuse(start, frontend.head, `its conditions combine into more than ${MOST_ROUTES} routes`);
    }
    return this.branches;
  }

  private rejectObstacles(proxy: Block): void {
    const obstacle = obstacleIn(proxy, this.source);
    if (obstacle !== undefined) throw obstacle;
    if (!proxy.http && this.entrance.frontend.http)
      throw new Obstacle(proxy.head, 'its frontend speaks HTTP, so it needs "mode http"');
    if (proxy.http && !this.entrance.http)
      throw new Obstacle(proxy.head, 'a TCP listener cannot hand a connection to HTTP rules');
  }

  private refusing(way: Way, translate: () => void): void {
    try {
      translate();
    } catch (error) {
      if (!(error instanceof Obstacle)) throw error;
      this.refuse(way, error.line, error.message);
    }
  }

  private refuse(way: Way, line: Line, why: string): void {
    this.source.ledger.blocking(line, why);
    this.emit(way, refusal({}, line, why));
  }

  private emit({ match }: Way, route: Section): void {
    if (this.branches.push({ match, route }) > MOST_ROUTES) throw new TooManyRoutes();
  }

  private follow(rules: Rule[], from: number, start: Way, finish: Finish): void {
    let way = start;
    for (let at = from; at < rules.length; at++) {
      const rule = rules[at];
      if (rule.list !== rules[at - 1]?.list) way = { ...way, passage: { ...way.passage, excused: false } };
      const scope = this.scopeOf(rules, at, way.passage);
      const carryOn = (each: Way) => this.follow(rules, at + 1, each, finish);
      const rest = this.apply(rule, scope, way, carryOn);
      if (rest === null) return;
      way = rest;
    }
    finish(way);
  }

  private scopeOf(rules: Rule[], at: number, passage: Passage): Scope {
    const { line, proxy, side } = rules[at];
    const readsPath = (rule: Rule, index: number) =>
      index > at &&
      rule.side === 'request' &&
      rule.line.words.some((word) => /^(if|unless)$/.test(word) || READS_PATH.test(word));
    const pathMatters = passage.backend === null || rules.some(readsPath);
    return { source: this.source, entrance: this.entrance, line, proxy, side, passage, pathMatters };
  }

  /** Writes the routes for the requests that the rule parts from the rest. Returns the rest, if there are any. */
  private apply(rule: Rule, scope: Scope, way: Way, carryOn: Finish): Way | null {
    const { ledger } = this.source;
    const governed = this.governedBy(rule, scope, way);
    ledger.notNeeded(rule.line, 'no request meets its condition');
    if (governed === false || (way.match.length === 0 && moveToListener(rule, governed, scope))) return way;
    const step = { rule, scope, governed, way, carryOn };
    const outcome = attempt(() => rule.act(scope));
    if (outcome instanceof Untranslatable) return this.giveUp(step, outcome.message);
    const atoms = outcome.kind === 'allow' ? [] : atomsOf(governed);
    const [obscure, guard] = [atoms.find((atom) => atom.op === 'unknown'), atoms.find((atom) => atom.op === 'guard')];
    if (obscure !== undefined) return this.giveUp(step, obscure.why);
    if (guard !== undefined) return this.protect(step, guard, outcome);
    ledger.translated(rule.line);
    if (outcome.kind !== 'allow') return this.take(outcome, governed, way, carryOn);
    return { ...way, passage: { ...way.passage, excused: any([way.passage.excused, governed]) } };
  }

  /** A rule that refuses clients without a login, or over a limit, becomes a guard on the routes after it. */
  private protect(step: Step, guard: Guard, outcome: Outcome): Way | null {
    const { rule, scope, governed, way, carryOn } = step;
    const given = (value: boolean) =>
      substitute(governed, (part, positive) => (part.key === guard.key && positive ? value : undefined));
    const [tripped, anyway] = [given(true), given(false)];
    const alone = [tripped, anyway].flatMap(atomsOf).every((atom) => atom.op === 'test');
    const keys = alone ? guarded(guard, rule, scope, way.match.length === 0 && tripped === true) : null;
    if (keys === null)
      return this.giveUp(step, 'a login or a limit is translated only where it alone refuses a request');
    const rest = this.take(outcome, anyway, way, carryOn);
    const passed = (each: Way) => ({
      ...each,
      facts: learn(each.facts, guard, false),
      passage: { ...each.passage, keys },
    });
    return rest && this.part(rest, simplify(tripped, rest.facts), passed, carryOn);
  }

  private giveUp({ rule, scope, governed, way, carryOn }: Step, why: string): Way | null {
    const { fallback, line } = rule;
    if (fallback === undefined) return this.divert(way, widen(governed), (each) => this.refuse(each, line, why));
    this.source.ledger.unsupported(line, why);
    const passage = fallback(scope);
    return passage === way.passage ? way : this.part(way, widen(governed), (each) => ({ ...each, passage }), carryOn);
  }

  private governedBy(rule: Rule, scope: Scope, { facts, passage }: Way): Formula {
    const written = simplify(all([conditionOf(rule.condition, scope), not(passage.excused)]), facts);
    const only = written !== false && attempt(() => rule.only?.(scope) ?? true);
    return simplify(all([written, only instanceof Untranslatable ? unknown(only.message) : only]), facts);
  }

  private take(outcome: Outcome, formula: Formula, way: Way, carryOn: Finish): Way | null {
    if (outcome.kind === 'next')
      return this.part(way, formula, (each) => ({ ...each, passage: outcome.passage }), carryOn);
    return this.divert(way, formula, (each) => {
      if (outcome.kind === 'backend') this.enter(outcome.backend, each);
      if (outcome.kind === 'answer')
        this.conclude({ ...each, passage: { ...each.passage, response: outcome.fields } }, outcome.route);
    });
  }

  /** The requests that meet the formula go on changed. */
  private part(way: Way, formula: Formula, change: (way: Way) => Way, carryOn: Finish): Way | null {
    return formula === true ? change(way) : this.divert(way, formula, (each) => carryOn(change(each)));
  }

  /** `finish` writes routes for all that meet the formula, so later routes need not exclude them. */
  private divert(way: Way, formula: Formula, finish: Finish): Way | null {
    if (formula === false) return way;
    if (way.match.length > MOST_CONDITIONS) throw new TooManyRoutes();
    // First, so that the long run of the remaining rules keeps to one log.
    const rest = formula === true ? null : { ...way, facts: learn(way.facts, formula, false) };
    finish(formula === true ? way : { ...way, match: [...way.match, formula], facts: learn(way.facts, formula, true) });
    return rest;
  }

  private enter(chosen: Block | null, way: Way): void {
    const { entrance, source } = this;
    const { frontend } = entrance;
    const line = chosen === null ? frontend.last('default_backend') : undefined;
    if (line !== undefined) {
      const rule: Rule = {
        ...switchTo(line.words[1] ?? '', line, source),
        line,
        proxy: frontend,
        list: '',
        side: 'request',
        condition: [],
      };
      this.follow([rule], 0, way, () => {});
      return;
    }
    const backend = chosen ?? frontend;
    source.ledger.translated(backend.head);
    this.refusing(way, () => {
      this.rejectObstacles(backend);
      const rules = this.rulesOfBackends.get(backend) ?? backendRules(backend, entrance);
      this.rulesOfBackends.set(backend, rules);
      this.follow(rules, 0, { ...way, passage: { ...way.passage, backend } }, (each) =>
        this.refusing(each, () =>
          this.conclude(each, forwardingTo(backend, each.passage, entrance, source, this.pools)),
        ),
      );
    });
  }

  private conclude(way: Way, route: Section): void {
    const rules = afterResponseRules(way.passage.backend, this.entrance.frontend);
    this.follow(rules, 0, way, (each) => this.emit(each, withFields(route, each.passage)));
  }
}
