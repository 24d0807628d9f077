/** Failures quote what other programs printed, and that must stay text. */
export function plain(text: string): string {
  return text.replace(/\s+/g, ' ').replace(/[\\`*[\]<>|&]/g, '\\$&');
}

/** The first `textColumns` are aligned left, the others right. */
export function markdownTable(header: string[], lines: string[][], textColumns = 1): string {
  const line = (values: string[]) => `| ${header.map((_, column) => plain(values[column] ?? '')).join(' | ')} |`;
  const rule = header.map((_, column) => (column < textColumns ? '---' : '---:'));
  return [header, rule, ...lines].map(line).join('\n');
}
