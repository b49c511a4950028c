import { writeSync } from "node:fs";
import type { SerializedValue } from "@tsworker/protocol";
import { summarizeError } from "@tsworker/serialization";

/** Time for a script that awaits its futures one by one to get to the one that failed. */
const GRACE_MS = 5000;

/** Thousands of tasks often fail in a few ways, and the rest would only bury those. */
const KINDS_SHOWN = 5;

/** Reports the failures that nobody looked at: after a while, or when the client or the script ends. */
export class UnseenFailures {
  private readonly failures = new Map<number, SerializedValue>();
  private readonly print: (text: string) => void;
  private timer: NodeJS.Timeout | undefined;
  // A stream would not be flushed any more.
  private readonly onExit = (): void => this.report((text) => writeSync(2, text));

  constructor(print: (text: string) => void) {
    this.print = print;
  }

  add(id: number, error: SerializedValue): void {
    this.failures.set(id, error);
    if (this.timer) return;
    this.timer = setTimeout(() => this.report(), GRACE_MS).unref();
    process.once("exit", this.onExit);
  }

  remove(id: number): void {
    this.failures.delete(id);
  }

  report(print = this.print): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    process.off("exit", this.onExit);
    const counts = new Map<string, number>();
    for (const error of this.failures.values()) {
      const { text, code } = summarizeError(error);
      if (code !== "CANCELLED") counts.set(text, (counts.get(text) ?? 0) + 1);
    }
    this.failures.clear();
    const lines = [...counts].slice(0, KINDS_SHOWN).map(([text, count]) => {
      return `tsworker: ${count === 1 ? "a task" : `${count} tasks`} failed, and nothing has awaited the result: ${text}\n`;
    });
    if (counts.size > KINDS_SHOWN)
      lines.push(`tsworker: tasks failed with ${counts.size - KINDS_SHOWN} other errors too.\n`);
    if (lines.length > 0) print(lines.join(""));
  }
}
