import Denque from "denque";

/** A queue with one reader, who waits only when it is empty. Items never pass through a promise, which would await a future. */
export class Mailbox<T> {
  private readonly items = new Denque<T>();
  private wake: (() => void) | undefined;

  get isEmpty(): boolean {
    return this.items.isEmpty();
  }

  put(item: T): void {
    this.items.push(item);
    this.wake?.();
    this.wake = undefined;
  }

  /** Resolves at the next `put`. */
  arrival(): Promise<void> {
    return new Promise((resolve) => (this.wake = resolve));
  }

  /** Call only when it is not empty. */
  take(): T {
    return this.items.shift()!;
  }
}
