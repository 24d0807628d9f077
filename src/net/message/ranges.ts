/** The `Range` and `Content-Range` fields: RFC 9110 §14. */

/** Bytes of a body, without `end`. */
export interface Range {
  start: number;
  end: number;
}

/** More ranges than this, or ranges that add up to more than the body, get the whole of it. */
const MOST_RANGES = 64;

/** Null to ignore the field; empty if no range can be met. */
export function parseRanges(text: string, size: number): Range[] | null {
  const specs = /^bytes=/i.test(text)
    ? text
        .slice(6)
        .split(',')
        .map((spec) => spec.trim())
        .filter(Boolean)
    : [];
  if (specs.length === 0 || specs.length > MOST_RANGES) return null;
  const ranges: Range[] = [];
  for (const spec of specs) {
    const [, first = '', last = ''] = /^(\d*)-(\d*)$/.exec(spec) ?? [];
    if (first === '' ? last === '' : last !== '' && Number(last) < Number(first)) return null;
    // An empty body has a suffix, but no Content-Range could name it.
    if (first === '' && size === 0) return null;
    const start = first === '' ? Math.max(0, size - Number(last)) : Number(first);
    const end = first === '' || last === '' ? size : Math.min(size, Number(last) + 1);
    if (start < end) ranges.push({ start, end });
  }
  return ranges.reduce((sum, { start, end }) => sum + end - start, 0) > size ? null : ranges;
}

/** Without a range, it is that of a 416. */
export function contentRange(range: Range | undefined, size: number): string {
  return `bytes ${range === undefined ? '*' : `${range.start}-${range.end - 1}`}/${size}`;
}
