/** Node's own object for a bound socket. Unlike a `net.Server`, it does not accept until it is told to. */
export interface SocketHandle {
  readonly fd: number;
  /** These two return 0, or a negative errno. A Unix socket has no `getsockname`. */
  getsockname?(out: { port?: number }): number;
  listen(backlog: number): number;
  close(): void;
}
