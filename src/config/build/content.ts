import { extname } from 'node:path';
import { decodeText } from '../../base/text-file.ts';
import type { ErrorPages } from '../model.ts';
import type { ConfigPath } from '../problems.ts';
import type { Context } from './context.ts';

type ContentEntry = Record<'body' | 'file' | 'content_type', string | null>;

const PLAIN_TEXT = 'text/plain; charset=utf-8';
const HTML = 'text/html; charset=utf-8';
const TYPES: Record<string, string> = {
  '.html': HTML,
  '.htm': HTML,
  '.txt': PLAIN_TEXT,
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.json': 'application/json',
  '.xml': 'application/xml',
  '.svg': 'image/svg+xml',
  '.png': 'image/png',
  '.ico': 'image/x-icon',
};

export function buildContent(entry: ContentEntry, path: ConfigPath, context: Context): ErrorPages[number] {
  const { body, file, content_type } = entry;
  if (file === null) return { content_type: content_type ?? PLAIN_TEXT, body: new TextEncoder().encode(body ?? '') };
  if (body !== null) context.error(path, 'give "body" or "file", not both');
  const type = content_type ?? TYPES[extname(file).toLowerCase()] ?? PLAIN_TEXT;
  const bytes = context.read(file, [...path, 'file'], 1) ?? Buffer.alloc(0);
  const utf16 = bytes[0] + bytes[1] === 0xff + 0xfe && /utf-8|json/.test(type);
  // A copy, since a small Buffer is a view of a pool that would travel to the workers with it.
  return { content_type: type, body: utf16 ? new TextEncoder().encode(decodeText(bytes)) : new Uint8Array(bytes) };
}

export function buildErrorPages(entries: Record<string, ContentEntry>, path: ConfigPath, context: Context): ErrorPages {
  const pages: ErrorPages = {};
  for (const [status, entry] of Object.entries(entries)) {
    if (entry.body === null && entry.file === null) context.error([...path, status], '"file" or "body" is missing');
    pages[Number(status)] = buildContent(entry, [...path, status], context);
  }
  return pages;
}
