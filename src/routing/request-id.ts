import { randomBytes } from 'node:crypto';
import { copyBytes } from '../base/bytes.ts';
import { Field, FieldName } from '../message/fields.ts';
import type { Head } from '../message/head.ts';

const X_REQUEST_ID = new FieldName('X-Request-Id');
const HEX_DIGITS = Buffer.from('0123456789abcdef');
const PREFIX_DIGITS = 18;
const SERIAL_DIGITS = 6;
const SERIALS = 16 ** SERIAL_DIGITS;
const SANE_ID = /^[\w.:;=+/@|-]{1,200}$/;

/** An id is a random prefix of 72 bits, which a thread renews when its serials run out, and then a serial. */
let prefix = randomPrefix();
let nextSerial = 0;
const digits = Buffer.alloc(PREFIX_DIGITS + SERIAL_DIGITS);

function randomPrefix(): Buffer {
  return Buffer.from(randomBytes(PREFIX_DIGITS / 2).toString('hex'));
}

/** One request's id. It becomes text only if the log or a rule asks. */
export class RequestId {
  private prefix = prefix;
  private serial = 0;
  private kept = '';

  renew(): void {
    if (nextSerial === SERIALS) {
      prefix = randomPrefix();
      nextSerial = 0;
    }
    this.prefix = prefix;
    this.serial = nextSerial++;
    this.kept = '';
  }

  /** Takes the id that a trusted peer sent, if it is fit for a log. */
  keepFrom(head: Head): void {
    const sent = head.get(X_REQUEST_ID);
    if (sent !== null && SANE_ID.test(sent)) this.kept = sent;
  }

  text(): string {
    return this.kept !== '' ? this.kept : this.spell().toString('latin1');
  }

  setOn(head: Head): void {
    head.remove(Field.XRequestId);
    if (this.kept !== '') head.add(X_REQUEST_ID, this.kept);
    else head.addBytes(X_REQUEST_ID, this.spell(), 0, digits.length);
  }

  private spell(): Buffer {
    copyBytes(this.prefix, 0, PREFIX_DIGITS, digits, 0);
    for (let at = digits.length - 1, rest = this.serial; at >= PREFIX_DIGITS; at--, rest >>= 4) {
      digits[at] = HEX_DIGITS[rest & 15];
    }
    return digits;
  }
}
