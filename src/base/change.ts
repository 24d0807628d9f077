/** Something that is ready to be applied. Exactly one of the two is called, and neither fails. */
export interface Change {
  commit(): void;
  abandon(): void;
}
