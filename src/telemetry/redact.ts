import { Byte } from '../base/bytes.ts';
import { Span } from '../base/span.ts';

const SECRET_WORDS = 'token|secret|passw|pwd|key|auth|sig|sess|sid|cred|jwt|code|otp|ticket|saml|assertion|pass|hmac';
const SUSPECT = new RegExp(`${SECRET_WORDS}|%|@|eyJ`, 'i');
/** Short words count only as a whole part of a name, so that `keyword`, `author` and `design` stay readable. */
const SECRET_NAME = new RegExp(
  [
    'token|secret|passw|passphrase|credential|signature|session|sessid|apikey|accesskey|authoriz|assertion|saml',
    '(^|[^a-z])(key|auth|sig|sid|jwt|otp|pwd|pass|hmac|ticket)($|[^a-z])',
    '^(auth_?)?code$|^code_verifier$',
  ].join('|'),
);
/** A parameter of the query, or of a path's segment (`;name=value`). */
const PARAMETER = /[?&#][^=?&#]*=[^&#]*|;[^=?;#/]*=[^?;#/]*/g;
const USER_INFO = /^([a-z][a-z0-9+.-]*:\/\/)[^/?#]*@/i;
const HIDDEN = 'REDACTED';
const MAX_NESTING = 3;
/** More than a line shows, and little enough that no target makes this slow. */
const LONGEST = 2048;

const redacted = new Span();

function decode(text: string): string {
  return text.replace(/%([0-9a-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
}

function isSecret(name: string, value: string, depth: number): boolean {
  const words = decode(name).replace(/([a-z])([A-Z])/g, '$1_$2');
  if (SECRET_NAME.test(words.toLowerCase()) || value.startsWith('eyJ')) return true;
  const nested = decode(value);
  return depth < MAX_NESTING && redact(nested, depth + 1) !== nested;
}

/** A target or a URL without the values of parameters that look like credentials, and without `user:password@`. */
export function redact(url: string, depth = 0): string {
  const shown = url.length > LONGEST ? url.slice(0, LONGEST) : url;
  const bare = shown.startsWith('/') ? shown : shown.replace(USER_INFO, `$1${HIDDEN}@`);
  if (!bare.includes('=') || !SUSPECT.test(bare)) return bare;
  return bare.replace(PARAMETER, (whole) => {
    const value = whole.slice(whole.indexOf('=') + 1);
    const name = whole.slice(1, -value.length - 1);
    return value !== '' && isSecret(name, value, depth) ? `${whole[0]}${name}=${HIDDEN}` : whole;
  });
}

/** As `redact`, valid until the next call. A path with no parameter is returned as it is. */
export function redactSpan(url: Span): Span {
  const { bytes, start, end } = url;
  let at = start;
  while (at < end && bytes[at] !== Byte.Equals) at++;
  return at === end && bytes[start] === Byte.Slash ? url : redacted.hold(redact(url.text()));
}
