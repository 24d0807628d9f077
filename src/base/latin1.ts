/** Text from a config as a head would hold it: one character for each of its UTF-8 bytes. */
export function utf8AsLatin1(text: string): string {
  return Buffer.byteLength(text) === text.length ? text : Buffer.from(text).toString('latin1');
}
