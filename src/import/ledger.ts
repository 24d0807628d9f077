import type { Place } from './source.ts';

export type Verdict = 'translated' | 'approximated' | 'not-needed' | 'unsupported';

/** Something that the source says. `text` is how the report quotes it, and holds no secret. */
export interface Directive extends Place {
  readonly text: string;
}

export interface Entry extends Place {
  readonly directive: string;
  readonly verdict: Verdict;
  readonly note: string;
  /** It guards access or decides routing and could not be translated, so what it governs refuses requests. */
  readonly blocking: boolean;
}

export interface Remark extends Place {
  readonly message: string;
}

const GRAVITY: Record<Verdict, number> = { 'not-needed': 0, translated: 1, approximated: 2, unsupported: 3 };

/** What became of each directive. One that several sections inherit is judged several times, and the gravest stands. */
export class Ledger {
  private readonly remarks = new Map<string, Remark>();
  private readonly verdicts = new Map<Directive, Entry | null>();

  /** Every directive is announced when it is parsed, so that one which nothing judges is reported and not lost. */
  expect(directive: Directive): void {
    if (!this.verdicts.has(directive)) this.verdicts.set(directive, null);
  }

  isJudged(directive: Directive): boolean {
    return Boolean(this.verdicts.get(directive));
  }

  translated(directive: Directive, note = ''): void {
    this.judge(directive, 'translated', note, false);
  }

  approximated(directive: Directive, how: string): void {
    this.judge(directive, 'approximated', how, false);
  }

  notNeeded(directive: Directive, why: string): void {
    this.judge(directive, 'not-needed', why, false);
  }

  /** Left out, with no effect on who gets in or where a request goes. */
  unsupported(directive: Directive, why: string): void {
    this.judge(directive, 'unsupported', why, false);
  }

  /** The caller must also write a `refusal` for what the directive governs. */
  blocking(directive: Directive, why: string): void {
    this.judge(directive, 'unsupported', why, true);
  }

  isBlocking(directive: Directive): boolean {
    return this.verdicts.get(directive)?.blocking ?? false;
  }

  /** A mistake in the source itself. */
  mistake({ file, line }: Place, message: string): void {
    this.remarks.set(`${file}:${line}: ${message}`, { file, line, message });
  }

  get mistakes(): Remark[] {
    return [...this.remarks.values()];
  }

  /** In the order in which they were announced. */
  entries(): Entry[] {
    return [...this.verdicts].map(
      ([directive, entry]) => entry ?? entryOf(directive, 'unsupported', 'not translated', false),
    );
  }

  private judge(directive: Directive, verdict: Verdict, note: string, blocking: boolean): void {
    const earlier = this.verdicts.get(directive);
    const rank = GRAVITY[verdict] + Number(blocking);
    const earlierRank = earlier ? GRAVITY[earlier.verdict] + Number(earlier.blocking) : -1;
    if (rank < earlierRank) return;
    const notes =
      earlier && rank === earlierRank ? new Set([...earlier.note.split('; '), ...note.split('; ')]) : [note];
    this.verdicts.set(directive, entryOf(directive, verdict, [...notes].filter(Boolean).join('; '), blocking));
  }
}

function entryOf({ file, line, text }: Directive, verdict: Verdict, note: string, blocking: boolean): Entry {
  return { file, line, directive: text, verdict, note, blocking };
}
