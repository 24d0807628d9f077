/** The tables of docs/configuration.md. */
import { type Part, partOf } from './describe.ts';
import { configFile } from './file.ts';
import { isMap } from './parts.ts';

/** These hold many keys of their own, so each gets a table apart. */
const CHAPTERS: Record<string, string> = {
  listeners: 'Listeners',
  routes: 'Routes',
  pools: 'Pools',
  providers: 'Providers',
};
const TOP = '## Top level';
const SUBCHAPTERS = new Set(['tls', 'match', 'health']);
/** Their long form is told in their description. */
const OPAQUE = new Set(['header', 'cookie', 'query']);
const SAME_AS_LISTENERS = 'admin.tls';

export function referenceTables(): string {
  return chapter(TOP, partOf(configFile)).join('\n\n');
}

function chapter(heading: string, part: Part): string[] {
  const rows = ['| key | value | default | meaning |', '| --- | --- | --- | --- |'];
  const later: string[] = [];
  const visit = (section: Part, prefix: string): void => {
    for (const [key, child] of Object.entries(innermost(section).keys ?? {})) {
      const path = prefix + key;
      rows.push(`| \`${path}\` | ${typeOf(child, key)} | ${defaultOf(child)} | ${meaningOf(child)} |`);
      if (heading === TOP && path in CHAPTERS) later.push(...chapter(`## ${CHAPTERS[path]}`, child));
      else if (SUBCHAPTERS.has(path) && child.keys) later.push(...chapter(`#${heading}: \`${path}\``, child));
      else if (!OPAQUE.has(key) && path !== SAME_AS_LISTENERS) visit(child, `${path}${child.value ? '.*' : ''}.`);
    }
  };
  visit(part, '');
  return [heading, rows.join('\n'), ...later];
}

function innermost(part: Part): Part {
  const inner = part.item ?? part.value;
  return inner ? innermost(inner) : part;
}

function typeOf({ notes, keys, item, value }: Part, key: string): string {
  if (item) return `list of ${item.keys ? 'sections' : typeOf(item, key)}`;
  if (value) return value.keys ? 'map' : `map to ${typeOf(value, key)}`;
  const needsKeys =
    !keys ||
    key === 'basic_auth' ||
    Object.values(keys).some((each) => each.notes.needed || each === keys.certificates);
  const switches = notes.switchable ? [...(needsKeys ? [] : ['`true`']), '`off`'] : [];
  return [keys ? 'section' : notes.label, ...switches].join(', ');
}

function defaultOf({ notes: { fallback, needed } }: Part): string {
  if (needed) return 'required';
  const text = fallback === undefined || isMap(fallback) ? '' : [fallback].flat().join(', ');
  if (text === '') return '';
  return text.includes('`') ? `\`\`${text}\`\`` : `\`${text}\``;
}

function meaningOf(part: Part): string {
  const { shortKey } = innermost(part).notes;
  return `${part.notes.description}${shortKey ? ` A lone value is its \`${shortKey}\`.` : ''}`;
}
