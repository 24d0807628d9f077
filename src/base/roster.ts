export interface Seated {
  /** Its index in the one roster that holds it. Only that roster writes it. */
  seat: number;
}

/** A set for the hot path: joining and leaving hash nothing and allocate nothing. */
export class Roster<T extends Seated> {
  private readonly members: T[] = [];

  get size(): number {
    return this.members.length;
  }

  /** Any index will do: it wraps around. The order changes as members leave. */
  at(index: number): T | undefined {
    return this.members[index % this.members.length];
  }

  add(member: T): void {
    member.seat = this.members.length;
    this.members.push(member);
  }

  /** The member must be present. */
  remove(member: T): void {
    const last = this.members.pop();
    if (last === undefined || last === member) return;
    last.seat = member.seat;
    this.members[last.seat] = last;
  }

  /** `act` may make any member leave; one that has left is skipped. */
  each(act: (member: T) => void): void {
    for (const member of [...this.members]) {
      if (this.members[member.seat] === member) act(member);
    }
  }
}
