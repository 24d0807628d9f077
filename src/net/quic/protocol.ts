/** What the two halves of the QUIC endpoint agree on. `addon/events.h` has the same numbers. */
export const PROTOCOL_VERSION = 1;

/** An event is four 32-bit numbers (its kind, a slot, a value, a size) and then that many bytes. */
export const EVENT_HEADER = 16;

export const enum Told {
  /** Its slot is a `Count`. */
  Counted,
  Drained,
  /** From here on the slot is a connection's. */
  Secured,
  Moved,
  Hungry,
  Closed,
  /** From here on it is a stream's. */
  StreamOpened,
  Head,
  Trailers,
  Data,
  End,
  Malformed,
  Writable,
  Reset,
  StreamClosed,
}

/** What became of a datagram that no connection of this worker took. */
export const enum Count {
  Forwarded,
  Dropped,
  Retried,
  Reset,
}

export const enum Ending {
  /** By `close`, or after a final GOAWAY. */
  Ordered,
  PeerLeft,
  Silence,
  HandshakeTimeout,
  HandshakeFailed,
  Violation,
  Bug,
}

export const enum HeadFlag {
  Last = 1,
  /** Lines were left out, since it is far over the size limit. */
  Overlong = 2,
}

export const enum Mode {
  Open,
  Closing,
  Retired,
}

export const enum ClientAuth {
  None,
  Optional,
  Required,
}

/** RFC 9114 §8.1. */
export const enum Code {
  NoError = 0x100,
  InternalError = 0x102,
  ExcessiveLoad = 0x107,
  RequestCancelled = 0x10c,
  MessageError = 0x10e,
}

/** It keys an address's connection IDs and tokens, for as long as its sockets are bound. */
export const SECRET_BYTES = 48;
