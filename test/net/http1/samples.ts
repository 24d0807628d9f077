/** Faulty HTTP/1 messages, for the tests and as the fuzzers' seeds. */

const POST = 'POST / HTTP/1.1\r\nHost: a\r\n';
const CHUNKED_POST = `${POST}Transfer-Encoding: chunked\r\n\r\n`;

export const badRequests = [
  ['two different lengths', 400, `${POST}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab`],
  ['a list of different lengths', 400, `${POST}Content-Length: 1, 2\r\n\r\nab`],
  ['a signed length', 400, `${POST}Content-Length: +2\r\n\r\nab`],
  ['an empty length', 400, `${POST}Content-Length:\r\n\r\n`],
  ['a length beyond any integer', 400, `${POST}Content-Length: 18446744073709551617\r\n\r\na`],
  ['a length with chunked', 400, `${POST}Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n`],
  ['chunked before another coding', 400, `${POST}Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n`],
  ['chunked twice', 400, `${POST}Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n`],
  ['chunked with a no-break space', 400, `${POST}Transfer-Encoding: \xa0chunked\r\n\r\n0\r\n\r\n`],
  ['chunked on HTTP/1.0', 400, 'POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n'],
  ['a space before a colon', 400, `${POST}Content-Length : 0\r\n\r\n`],
  ['a folded line', 400, `${POST}X-A: 1\r\n 2\r\n\r\n`],
  ['a bare LF', 400, 'GET / HTTP/1.1\nHost: a\n\n'],
  ['a bare LF for the blank line', 400, `${POST}\n`],
  ['a bare CR', 400, `${POST}X-A: 1\rX-B: 2\r\n\r\n`],
  ['a NUL in a value', 400, `${POST}X-A: 1\x002\r\n\r\n`],
  ['two Host fields', 400, `${POST}Host: b\r\n\r\n`],
  ['no Host field', 400, 'GET / HTTP/1.1\r\n\r\n'],
  ['a Host that is no host', 400, 'GET / HTTP/1.1\r\nHost: a/b\r\n\r\n'],
  ['a space in the target', 400, 'GET /a b HTTP/1.1\r\nHost: a\r\n\r\n'],
  ['a user in the target', 400, 'GET http://a@b/ HTTP/1.1\r\nHost: a\r\n\r\n'],
  ['a star without OPTIONS', 400, 'GET * HTTP/1.1\r\nHost: a\r\n\r\n'],
  ['HTTP/0.9', 400, 'GET /\r\n'],
  ['a TLS hello', 400, '\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03'],
  ['a bad chunk size', 400, `${CHUNKED_POST}zz\r\nab\r\n0\r\n\r\n`],
  ['a chunk size that overflows', 400, `${CHUNKED_POST}10000000000000002\r\nab\r\n0\r\n\r\n`],
  ['a bare LF in a chunk extension', 400, `${CHUNKED_POST}2;a\nab\r\n0\r\n\r\n`],
  ['a padded chunk size', 400, `${CHUNKED_POST}2 \r\nab\r\n0\r\n\r\n`],
  ['a bare LF after a chunk', 400, `${CHUNKED_POST}2\r\nab\n0\r\n\r\n`],
  ['a bare LF in the trailers', 400, `${CHUNKED_POST}0\r\nX-A: 1\n\n`],
  ['a chunk longer than its size', 400, `${CHUNKED_POST}1\r\nab\r\n0\r\n\r\n`],
  ['a long target', 414, `GET /${'a'.repeat(40_000)} HTTP/1.1\r\nHost: a\r\n\r\n`],
  ['a large head', 431, `${POST}X-A: ${'a'.repeat(400_000)}\r\n\r\n`],
  ['too many fields', 431, `${POST}${'X-A: 1\r\n'.repeat(200)}\r\n`],
  ['another transfer coding', 501, `${POST}Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n`],
  ['CONNECT', 501, 'CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n'],
  ['HTTP/3.0', 505, 'GET / HTTP/3.0\r\nHost: a\r\n\r\n'],
];

export const OK = 'HTTP/1.1 200 OK\r\n';
export const badResponses = [
  ['no HTTP at all', 'SSH-2.0-OpenSSH\r\n'],
  ['a status of two digits', 'HTTP/1.1 20 OK\r\n\r\n'],
  ['two different lengths', `${OK}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab`],
  ['a length with chunked', `${OK}Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n`],
  ['a status of four digits', 'HTTP/1.1 2000 OK\r\n\r\n'],
  ['a folded length', `${OK}Content-Length:\r\n 2\r\n\r\nab`],
  ['a length that looks folded', `${OK}X-A: 1\r\n Content-Length: 2\r\n\r\nab`],
  ['a length with no colon', `${OK}Content-Length 2\r\n\r\nab`],
  ['a control character in a coding', `${OK}Transfer-Encoding: \x0bchunked\r\n\r\n0\r\n\r\n`],
  ['a control character in the name of a length', `${OK}Content-Length\x01: 2\r\n\r\nab`],
  ['a bare CR', `${OK}X-A: 1\rContent-Length: 2\r\n\r\nab`],
  ['a bare LF in a chunk extension', `${OK}Transfer-Encoding: chunked\r\n\r\n2;a\nab\r\n0\r\n\r\n`],
  ['a space inside a chunk size', `${OK}Transfer-Encoding: chunked\r\n\r\n0 2\r\nab\r\n0\r\n\r\n`],
  ['endless empty lines', '\r\n'.repeat(100)],
  ['a bad first chunk size', `${OK}Transfer-Encoding: chunked\r\n\r\nzz\r\nab\r\n0\r\n\r\n`],
  ['a coding that was not offered', `${OK}Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n`],
  ['a 101 that was not asked for', 'HTTP/1.1 101 Switching\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n'],
  ['an endless head', `${OK}X-A: ${'a'.repeat(200_000)}`],
];

export const BODY = 'Content-Length: 2\r\n\r\nab';
export const CHUNKED = 'Transfer-Encoding: chunked\r\n\r\n';

/** Each is a 200 with the body `ab`, of a kind that HAProxy 2.6 or nginx 1.31 serves. The third item is the client's `X-A`. */
export const flawed = [
  ['bare LFs', 'HTTP/1.1 200 OK\nX-A: 1\nContent-Length: 2\n\nab', '1'],
  ['a bare LF for the empty line', `${OK}Content-Length: 2\r\n\nab`],
  ['two CRs', `${OK}X-A: 1\r\r\n${BODY}`, '1'],
  ['three CRs after the status', `HTTP/1.1 200 OK\r\r\r\nX-A: 1\r\n${BODY}`, '1'],
  ['control characters', `${OK}X-A: \x011\x012\x003\x7f\r\n${BODY}`, '1 2 3'],
  ['a folded line', `${OK}X-A: 1\r\n\t 2\r\n${BODY}`, '1 2'],
  ['lines that are no fields', `${OK}${OK}junk\r\nX/Y: 1\r\n 2\r\nX\xe9: 1\r\nX-A: 1\r\n${BODY}`, '1'],
  ['a control character in the reason', `HTTP/1.1 200 O\x01K\r\n${BODY}`],
  ['a padded status', `HTTP/1.1  200\tOK\r\n${BODY}`],
  ['a substatus', `HTTP/1.1 200.1 OK\r\n${BODY}`],
  ['another version', `HTTP/2.0 200 OK\r\n${BODY}`],
  ['a padded length', `${OK}Content-Length: ${'0'.repeat(20)}2\r\n\r\nab`],
  ['a tab after chunked', `${OK}Transfer-Encoding: chunked\t\r\n\r\n2\r\nab\r\n0\r\n\r\n`],
  ['padded chunk sizes', `${OK}${CHUNKED}2  \r\nab\r\n0\t\r\n\r\n`],
  ['chunks with bare LFs', `${OK}${CHUNKED}1\na\n1 \nb\r\n0\n\n`],
  ['flawed extensions', `${OK}${CHUNKED}1;a="b\r\na\r\n1;\x01\r\nb\r\n0\r\n\r\n`],
  ['flawed trailers', `${OK}${CHUNKED}2\r\nab\r\n0\r\nX-B : \x01\njunk\n\n`],
  ['chunks in HTTP/1.0', `HTTP/1.0 200 OK\r\n${CHUNKED}2\r\nab\r\n0\r\n\r\n`],
];
