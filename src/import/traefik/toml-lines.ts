/** Where each key of a TOML file stands, which the TOML library does not say. The text is known to be valid. */
import { parse } from 'smol-toml';

const TOKEN = /#.*|"""(?:\\[\s\S]|[^\\])*?"{3,5}|'''[\s\S]*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|[^\s#"'=.,[\]{}]+|\S|\n/g;

export class Lines {
  readonly inner = new Map<string, Lines>();
  /** Of an array of tables, the one that later headers extend. */
  latest: Lines | null = null;

  constructor(readonly line: number) {}

  enter(key: string, line: number): Lines {
    const found = this.inner.get(key) ?? new Lines(line);
    this.inner.set(key, found);
    return found;
  }
}

export function tomlLines(text: string): Lines {
  return new Scanner(text).document();
}

class Scanner {
  private readonly tokens: { text: string; line: number }[] = [];
  private at = 0;

  constructor(source: string) {
    let line = 1;
    for (const [text] of source.matchAll(TOKEN)) {
      if (text[0] !== '#') this.tokens.push({ text, line });
      line += text.split('\n').length - 1;
    }
  }

  document(): Lines {
    const root = new Lines(1);
    let table = root;
    while (this.next !== '') {
      if (this.take('[')) table = this.header(root);
      else if (!this.take('\n')) this.value(this.key(table));
    }
    return root;
  }

  private get next(): string {
    return this.tokens[this.at]?.text ?? '';
  }

  private get line(): number {
    return this.tokens[this.at]?.line ?? 0;
  }

  private take(text: string): boolean {
    if (this.next !== text) return false;
    this.at++;
    return true;
  }

  private header(root: Lines): Lines {
    const { line } = this;
    const repeated = this.take('[');
    const table = this.key(root);
    if (!repeated) return table;
    this.take(']');
    table.latest = table.enter(String(table.inner.size), line);
    return table.latest;
  }

  /** Reads a dotted key and the `=` or `]` after it. */
  private key(table: Lines): Lines {
    let found = table;
    do {
      const name = /^["']/.test(this.next) ? String(parse(`k=${this.next}`).k) : this.next;
      found = (found.latest ?? found).enter(name, this.line);
      this.at++;
    } while (this.take('.'));
    this.at++;
    return found;
  }

  private value(owner: Lines): void {
    if (this.take('[')) this.items(']', () => owner.enter(String(owner.inner.size), this.line));
    else if (this.take('{')) this.items('}', () => this.key(owner));
    else {
      do this.at++;
      while (!['', '\n', ',', ']', '}'].includes(this.next));
    }
  }

  private items(closing: string, begin: () => Lines): void {
    while (this.next !== '' && !this.take(closing)) {
      if (!this.take(',') && !this.take('\n')) this.value(begin());
    }
  }
}
