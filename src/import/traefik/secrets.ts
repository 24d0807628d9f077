/** How the report quotes a setting. */
const LONGEST_QUOTE = 200;
const KNOWN_TABLES =
  /^(http|tcp|udp|tls|entryPoints|frontends|backends|providers|file|log|accessLog|api|ping|metrics|global|core|acme|certificatesResolvers|serversTransport)\.|^[^.]*$/i;
const SECRET_KEY = /secret|token|passw|(?<!allow)credential|hmac|authoriz|key$|\.users$|\.plugins?\.|\.eab\./i;
/** Tables of header fields, whose values are often keys. */
const FIELD_VALUE = /\.(customRequestHeaders|customResponseHeaders|healthCheck\.headers|(otlp|grpc)\..*headers)\./i;
const SECRET_IN_RULE =
  /((?:Headers?|Query)(?:Regexp)?\s*[(:]\s*[`"]?[\w-]{1,99}[`"]?\s*[,=])\s*(`[^`]*`|"[^"]*"|[^;)]*)/gi;

export function quote(path: string, value: string | string[] | null): string {
  if (value === null) return path;
  const text = Array.isArray(value) ? `[${value.join(', ')}]` : value;
  const hidden = SECRET_KEY.test(path) || FIELD_VALUE.test(path) || !KNOWN_TABLES.test(path) || text.includes('-----');
  if (hidden) return `${path} = …`;
  const shown = text
    .slice(0, 10 * LONGEST_QUOTE)
    .replace(/\s+/g, ' ')
    .replace(/\/\/[^/ ]*@/g, '//…@')
    .replace(/^(https?:\/\/[^?]*\?)\w+=.*/, '$1…')
    .replace(SECRET_IN_RULE, '$1 …');
  return `${path} = ${shown.length > LONGEST_QUOTE ? `${shown.slice(0, LONGEST_QUOTE)}…` : shown}`;
}
