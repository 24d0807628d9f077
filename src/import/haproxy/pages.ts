/** Error files, which hold a whole HTTP response, and the answers that rules give. */

import type { Section } from '../draft.ts';
import { plain } from '../draft.ts';
import { attempt, type Block, findBlock, type Line, readNamedFile, type Source, Untranslatable } from './model.ts';

/** The statuses of Ballast's own errors. A rule's answer carries its page itself. */
const OWN_ERRORS = /^(400|401|403|408|413|429|50[0234])$/;
const LARGEST_PAGE = 2 ** 20;

export function pageIn(file: string, line: Line): Section {
  const text = file === '/dev/null' ? '' : readNamedFile(file, line);
  if (Buffer.byteLength(text) > LARGEST_PAGE) throw new Untranslatable(`${file} is larger than 1 MiB`);
  const gap = text.indexOf('\n\n');
  const [head, body] = gap < 0 ? [text, ''] : [text.slice(0, gap), text.slice(gap + 2)];
  return { content_type: plain(/^content-type: *([ -~]+)/im.exec(head)?.[1] ?? 'text/html'), body: plain(body) };
}

function errorFiles(proxy: Block, source: Source): Map<string, Line> {
  const lines = proxy.like(/^errorfiles?$/).flatMap((line) => {
    const [keyword, name, ...statuses] = line.words;
    if (keyword === 'errorfile') return line;
    const section = findBlock(source, 'http-errors', name);
    if (section === undefined) source.ledger.unsupported(line, `there is no http-errors section named "${name}"`);
    source.ledger.translated(line);
    return section?.all('errorfile').filter(({ words }) => statuses.length === 0 || statuses.includes(words[1])) ?? [];
  });
  return new Map(lines.map((line) => [line.words[1], line]));
}

const pages = new WeakMap<Line, Section | Untranslatable>();

function pageOf(line: Line | undefined, { ledger }: Source): Section | undefined {
  if (line === undefined) return undefined;
  const page = pages.get(line) ?? attempt(() => pageIn(line.words[2] ?? '', line));
  pages.set(line, page);
  if (page instanceof Untranslatable) ledger.unsupported(line, page.message);
  else ledger.translated(line, 'its body and type are copied');
  return page instanceof Untranslatable ? undefined : page;
}

/** Leaves out what `frontend`, and so the listener, has already. */
export function errorPages(proxy: Block, source: Source, frontend?: Block): Section {
  const known = frontend && errorFiles(frontend, source);
  const own = [...errorFiles(proxy, source)].filter(
    ([status, line]) => OWN_ERRORS.test(status) && known?.get(status) !== line,
  );
  return Object.fromEntries(own.map(([status, line]) => [status, pageOf(line, source)]));
}

/** A fixed response with the section's page for that status. */
export function errorAnswer(status: number, proxy: Block, source: Source): Section {
  return { respond: { status, ...pageOf(errorFiles(proxy, source).get(String(status)), source) } };
}
