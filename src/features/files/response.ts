/** A file's response head and the parts of its body: RFC 9110 §13 on conditions, and §14 on ranges. */
import { randomUUID } from 'node:crypto';
import { parseDate } from '../../net/message/date.ts';
import { FieldName } from '../../net/message/fields.ts';
import type { Head } from '../../net/message/head.ts';
import { listItems } from '../../net/message/lists.ts';
import {
  CACHE_CONTROL,
  CONTENT_ENCODING,
  CONTENT_RANGE,
  CONTENT_TYPE,
  ETAG,
  IF_MATCH,
  IF_MODIFIED_SINCE,
  IF_NONE_MATCH,
  IF_RANGE,
  IF_UNMODIFIED_SINCE,
  LAST_MODIFIED,
  RANGE,
  VARY,
} from '../../net/message/names.ts';
import { contentRange, parseRanges, type Range } from '../../net/message/ranges.ts';
import { FixedHead } from './fixed-head.ts';
import type { Found, Version } from './version.ts';

export type Part = Range | Buffer;

const LOWER_I = 0x69;
const LOWER_R = 0x72;
const DASH = 0x2d;

const ACCEPT_RANGES = new FieldName('Accept-Ranges');

/** Fills in `response`. The parts are those of a GET's body. */
export function describeFile(request: Head, found: Found, varies: boolean, response: Head): Part[] {
  const isPlain = !hasConditions(request);
  const { version, head } = found;
  if (isPlain && head !== null) {
    head.copyTo(response);
    return wholeOf(version);
  }
  const isPast = version.isPast;
  const parts = describeAnew(request, found, varies, response);
  if (isPlain && isPast) found.head = new FixedHead(response);
  return parts;
}

function wholeOf({ size }: Version): Part[] {
  return size === 0 ? [] : [{ start: 0, end: size }];
}

function describeAnew(request: Head, found: Found, varies: boolean, response: Head): Part[] {
  const { version, type, coding } = found;
  const { size } = version;
  const tag = coding === '' ? `"${version.etag}"` : `"${version.etag}-${coding}"`;
  response.status = statusByConditions(request, version, tag);
  response.add(ETAG, tag);
  response.add(LAST_MODIFIED, version.lastModified);
  if (varies) response.add(VARY, 'Accept-Encoding');
  // Its URL may come to name a real file, and the app's page must follow each deploy.
  if (found.isFallback) response.add(CACHE_CONTROL, 'no-cache');
  if (response.status !== 200) return [];
  const ranges = wantedRanges(request, version, tag);
  if (ranges !== null) return describeRanges(ranges, type, size, response);
  describeBody(response, type, size);
  response.add(ACCEPT_RANGES, 'bytes');
  if (coding !== '') response.add(CONTENT_ENCODING, coding);
  return wholeOf(version);
}

export function describeBody(response: Head, type: string, size: number): void {
  response.add(CONTENT_TYPE, type);
  response.setContentLength(size);
}

/** One pass, in place of a search for each of six names. */
function hasConditions(request: Head): boolean {
  const { bytes } = request;
  for (let line = 0; line < request.count; line++) {
    const start = request.nameStart(line);
    const first = bytes[start] | 0x20;
    if (first === LOWER_I ? bytes[start + 2] === DASH : first === LOWER_R && request.isNamed(line, RANGE.lower))
      return true;
  }
  return false;
}

/** Without a valid date there is NaN, which fails every comparison. */
function statusByConditions(request: Head, version: Version, tag: string): number {
  const required = listItems(request, IF_MATCH);
  const fails =
    required.length > 0
      ? !required.includes('*') && !required.includes(tag)
      : version.modifiedMs > parseDate(request.get(IF_UNMODIFIED_SINCE));
  if (fails) return 412;
  const held = listItems(request, IF_NONE_MATCH);
  const isHeld =
    held.length > 0
      ? held.includes('*') || held.includes(tag) || held.includes(`w/${tag}`)
      : version.modifiedMs <= parseDate(request.get(IF_MODIFIED_SINCE));
  return isHeld ? 304 : 200;
}

function wantedRanges(request: Head, version: Version, tag: string): Range[] | null {
  const text = request.method === 'GET' ? request.get(RANGE) : null;
  if (text === null) return null;
  const condition = request.get(IF_RANGE);
  if (condition !== null && condition !== tag && parseDate(condition) !== version.modifiedMs) return null;
  return parseRanges(text, version.size);
}

function describeRanges(ranges: Range[], type: string, size: number, response: Head): Part[] {
  response.status = ranges.length === 0 ? 416 : 206;
  if (ranges.length < 2) {
    response.add(CONTENT_RANGE, contentRange(ranges.at(0), size));
    for (const { start, end } of ranges) describeBody(response, type, end - start);
    return ranges;
  }
  const boundary = randomUUID();
  const parts = ranges.flatMap((range): Part[] => [
    Buffer.from(`\r\n--${boundary}\r\nContent-Type: ${type}\r\nContent-Range: ${contentRange(range, size)}\r\n\r\n`),
    range,
  ]);
  parts.push(Buffer.from(`\r\n--${boundary}--\r\n`));
  const length = parts.reduce((sum, part) => sum + ('end' in part ? part.end - part.start : part.length), 0);
  describeBody(response, `multipart/byteranges; boundary=${boundary}`, length);
  return parts;
}
