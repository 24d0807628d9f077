import { utf8AsLatin1 } from '../base/latin1.ts';
import { parseTemplate } from '../base/template.ts';
import type { HeaderRules, MatchConfig } from '../config/model.ts';
import { FieldName } from '../message/fields.ts';
import type { Head } from '../message/head.ts';
import { FixedLine } from './fixed-line.ts';
import { removeLookalikes } from './forwarding.ts';
import type { Request } from './request.ts';
import { compileGroups, compileReader } from './variables.ts';

interface Addition {
  addTo(head: Head, request: Request): void;
}

/** `request_headers` or `response_headers`, compiled. */
export class HeaderEdits {
  private readonly removals: FieldName[];
  private readonly additions: Addition[];

  constructor(
    rules: HeaderRules,
    match: MatchConfig,
    private readonly ofRequest: boolean,
  ) {
    this.removals = [...rules.remove, ...rules.set.map(([name]) => name)].map((name) => new FieldName(name));
    this.additions = [...rules.set, ...rules.add].map(([name, value]) => compileAddition(name, value, match));
  }

  /** Old lines are removed last, so that a value may be made of the very field that it replaces. */
  apply(head: Head, request: Request): void {
    const oldLines = head.count;
    const { additions, removals } = this;
    for (let i = 0; i < additions.length; i++) additions[i].addTo(head, request);
    for (let i = 0; i < removals.length; i++) {
      if (this.ofRequest) removeLookalikes(head, removals[i], oldLines);
      else removeBefore(head, removals[i], oldLines);
    }
  }
}

function removeBefore(head: Head, name: FieldName, count: number): void {
  for (let line = head.findNamed(name); line >= 0 && line < count; line = head.findNamed(name, line + 1)) {
    head.removeLine(line);
  }
}

function compileAddition(text: string, template: string, match: MatchConfig): Addition {
  const name = new FieldName(text);
  const parts = parseTemplate(template);
  if (parts.every((part) => part.kind === 'text')) {
    return new FixedLine(
      name,
      utf8AsLatin1(
        parts
          .map((part) => part.text)
          .join('')
          .trim(),
      ),
    );
  }
  const readers = parts.map((part) => compileReader(part, match));
  const readGroups = compileGroups(parts, match);
  return {
    addTo(head, request) {
      const groups = readGroups(request);
      let value = '';
      for (let i = 0; i < readers.length; i++) value += readers[i](request, groups);
      // HTTP/2 forbids blanks around a value. `trim` would also take the last byte of a UTF-8 `à`.
      if (value.startsWith(' ') || value.endsWith(' ')) value = value.replace(/^ +|(?<! ) +$/g, '');
      if (value !== '') head.add(name, value);
    },
  };
}
