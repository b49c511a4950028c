import { lengthOf, type Source } from "./feed.ts";
import type { Session } from "./session.ts";

/** Scaling decides about once a second. */
const TELL_EVERY_MS = 250;

/** Tells the scheduler how many tasks a stream or a reduction has yet to submit, so that the cluster can grow for them. */
export class Forecast {
  private readonly session: Session;
  private readonly call: number;
  private readonly length: number | undefined;
  private toldMs = -Infinity;

  constructor(session: Session, call: number, items: Source<unknown>) {
    this.session = session;
    this.call = call;
    this.length = lengthOf(items);
  }

  /** For when the workers are what holds it up. A source of unknown length is taken to be half done. */
  expect(pulled: number, itemsPerTask = 1): void {
    if (performance.now() - this.toldMs < TELL_EVERY_MS) return;
    this.toldMs = performance.now();
    this.tell(Math.ceil(Math.max(0, (this.length ?? 2 * pulled) - pulled) / itemsPerTask));
  }

  /** For when more workers would not help: the source has ended, or the consumer is behind. */
  withdraw(): void {
    if (this.toldMs === -Infinity) return;
    this.toldMs = -Infinity;
    this.tell(0);
  }

  private tell(count: number): void {
    this.session.send({ type: "upcoming", call: this.call, count });
  }
}
