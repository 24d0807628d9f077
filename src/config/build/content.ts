import { isUtf8 } from 'node:buffer';
import { extname } from 'node:path';
import { decodeText } from '../../base/text-file.ts';
import type { ErrorPages } from '../model.ts';
import type { ConfigPath } from '../problems.ts';
import type { Context } from './context.ts';

type ContentEntry = Record<'body' | 'file' | 'content_type', string | null>;

const UTF8 = '; charset=utf-8';
const PLAIN_TEXT = `text/plain${UTF8}`;
const HTML = `text/html${UTF8}`;
const TYPES: Record<string, string> = {
  '.html': HTML,
  '.htm': HTML,
  '.txt': PLAIN_TEXT,
  '.css': `text/css${UTF8}`,
  '.js': `text/javascript${UTF8}`,
  '.json': 'application/json',
  '.xml': 'application/xml',
  '.svg': 'image/svg+xml',
  '.png': 'image/png',
  '.jpg': 'image/jpeg',
  '.jpeg': 'image/jpeg',
  '.gif': 'image/gif',
  '.webp': 'image/webp',
  '.ico': 'image/x-icon',
};

export function buildContent(entry: ContentEntry, path: ConfigPath, context: Context): ErrorPages[number] {
  const { body, file, content_type } = entry;
  if (file === null) return { content_type: content_type ?? PLAIN_TEXT, body: new TextEncoder().encode(body ?? '') };
  if (body !== null) context.error(path, 'give "body" or "file", not both');
  const type = content_type ?? TYPES[extname(file).toLowerCase()] ?? PLAIN_TEXT;
  const bytes = context.read(file, [...path, 'file'], 1);
  if (bytes?.length === 0) context.warn([...path, 'file'], `${file} is empty`);
  const page = encodePage(bytes ?? Buffer.alloc(0), type);
  // Text in an older encoding goes as it is, and the browser reads the page's own <meta charset>, or guesses.
  return { content_type: content_type ?? (isUtf8(page) ? type : type.replace(UTF8, '')), body: page };
}

/** Text with a BOM becomes plain UTF-8, which is what its type promises. */
function encodePage(bytes: Buffer, type: string): Uint8Array {
  const hasBom = /^(fffe|feff|efbbbf)/.test(bytes.toString('hex', 0, 3));
  // A copy, since a small Buffer is a view of a pool that would travel to the workers with it.
  return hasBom && /utf-8|json/i.test(type) ? new TextEncoder().encode(decodeText(bytes)) : new Uint8Array(bytes);
}

export function buildErrorPages(entries: Record<string, ContentEntry>, path: ConfigPath, context: Context): ErrorPages {
  const pages: ErrorPages = {};
  for (const [status, entry] of Object.entries(entries)) {
    if (entry.body === null && entry.file === null) context.error([...path, status], '"file" or "body" is missing');
    pages[Number(status)] = buildContent(entry, [...path, status], context);
  }
  return pages;
}
