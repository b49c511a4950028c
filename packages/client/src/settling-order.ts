import type { SerializedValue } from "@tsworker/protocol";
import type { Future } from "./future.ts";

type Outcome = [failed: boolean, payload: SerializedValue, isStored: boolean];

/**
 * Holds outcomes back while an earlier one is still being fetched. A checkpoint needs that: it must have
 * saved a task's large input before it can save the task, however small that one's result is.
 */
export class SettlingOrder {
  private readonly line = new Map<Future<unknown>, Outcome | undefined>();
  private readonly deliver: (future: Future<unknown>, ...outcome: Outcome) => void;

  constructor(deliver: SettlingOrder["deliver"]) {
    this.deliver = deliver;
  }

  get isEmpty(): boolean {
    return this.line.size === 0;
  }

  /** Keeps a place for a future whose result has to be fetched. */
  reserve(future: Future<unknown>): void {
    if (future.keepsOrder) this.line.set(future, undefined);
  }

  offer(future: Future<unknown>, failed: boolean, payload: SerializedValue, isStored: boolean): void {
    if (!future.keepsOrder || this.line.size === 0) return this.deliver(future, failed, payload, isStored);
    this.line.set(future, [failed, payload, isStored]);
    this.advance();
  }

  /** For a future that has settled in some other way. */
  remove(future: Future<unknown>): void {
    if (this.line.delete(future)) this.advance();
  }

  private advance(): void {
    for (const [future, outcome] of this.line) {
      if (!outcome) return;
      this.line.delete(future);
      this.deliver(future, ...outcome);
    }
  }
}
