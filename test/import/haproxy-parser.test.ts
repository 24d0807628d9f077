import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { splitWords } from '../../src/import/haproxy/words.ts';
import { SyntaxFault } from '../../src/import/source.ts';
import { tempFolder } from '../support/folder.ts';
import { imported, site } from './haproxy-support.ts';

const FIXTURES = new URL('../system/import/haproxy/', import.meta.url);
const SAMPLES = readdirSync(FIXTURES, { recursive: true })
  .filter((name) => name.endsWith('.cfg'))
  .map((name) => readFileSync(new URL(name, FIXTURES), 'utf8').replace(/insecure-password \w+/, ''));

describe("HAProxy's language", () => {
  it.each([
    ['a\\ b "c d"e # f', ['a b', 'c de']],
    ['\'$A\' "$A" $A "${B-none}"', ['$A', 'x y', '$A', 'none']],
    ['"${A[*]}" \\#1 ^a\\.b\\1', ['x', 'y', '#1', '^a\\.b\\1']],
  ])('cuts %s into words', (line, words) => {
    expect(splitWords(line, { file: 'f', line: 1 }, new Map([['A', 'x y']])).words).toEqual(words);
  });

  it.each([
    ['bind :80', 1, 'outside any section'],
    ['listen a\n bind "x', 2, 'never closed'],
    ['listen a\n bind 80', 2, 'no address with a port'],
    ['listen a\n bind :80\n timeout client 5x', 3, 'no time'],
    ['listen a\n bind :80\n tcp-request content reject if { src ::1', 3, 'never closed'],
    ['global\n.if 1\n', 2, 'no .endif'],
    ['backend a\nbackend a', 2, 'two backends'],
    ['listen a from b', 1, 'no defaults section'],
  ])('names the line of the fault in %j', async (text, line, cause) => {
    await expect(imported(text)).rejects.toMatchObject({ place: { line }, message: expect.stringContaining(cause) });
  });

  it('begins afresh at each defaults section, unless it names another', async () => {
    const listen = (name) => `listen ${name}\n bind :8${name.length}\n server s 10.0.0.1:80\n`;
    const { config } = await imported(
      `defaults one\n retries 9\n${listen('a')}defaults\n${listen('bb')}defaults two from one\n${listen('ccc')}`,
    );
    expect(Object.values(config.pools).map(({ retry }) => retry)).toEqual([10, 4, 10]);
  });

  it('reads a file with CRLF, a BOM or UTF-16 like a clean one', async () => {
    const [text, dir] = [site({ front: 'http-request set-header X-A é' }), tempFolder()];
    const windows = `\ufeff${text.replaceAll('\n', '\r\n')}`;
    const { yaml, directives } = await imported(text, { dir });
    for (const bytes of [Buffer.from(windows), Buffer.from(windows, 'utf16le')]) {
      expect(await imported(bytes, { dir })).toMatchObject({ yaml, directives });
    }
  });

  it('gives every line a verdict of its own', async () => {
    for (const text of SAMPLES) {
      const { directives } = await imported(text);
      const lines = text.split('\n').flatMap((line, index) => (/^\s*[^\s#]/.test(line) ? index + 1 : []));
      expect([...new Set(directives.map(({ line }) => line))]).toEqual(lines);
      expect(directives.filter(({ note }) => note === 'not translated')).toEqual([]);
    }
  });

  it('ends with a result or a syntax fault, however a config is damaged', async () => {
    const dir = tempFolder();
    const words = [
      ...new Set(SAMPLES.join(' ').split(/\s+/)),
      '',
      '\n',
      '__proto__',
      'constructor',
      '%[',
      '(',
      '-1',
      '""',
    ];
    const edit = fc.tuple(
      fc.nat(),
      fc.oneof({ arbitrary: fc.constantFrom(...words), weight: 5 }, fc.string({ unit: 'binary' })),
    );
    const damaged = fc
      .tuple(fc.constantFrom(...SAMPLES), fc.array(edit, { minLength: 1, maxLength: 4 }))
      .map(([text, edits]) => {
        const pieces = text.split(/(\s+)/);
        for (const [at, word] of edits) pieces[(at * 2) % (pieces.length + 1)] = word;
        return pieces.join('');
      });
    const property = fc.asyncProperty(damaged, async (text) => {
      const result = await imported(text, { dir }).catch((error) => error);
      if (result instanceof Error && !(result instanceof SyntaxFault)) throw result;
    });
    await fc.assert(property, { seed: 9, numRuns: 120 });
  });
});
