import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

let collect: (() => void) | undefined;

/**
 * Has the engine collect garbage once enough has gathered that it knows nothing of: memory that threads share,
 * and results on workers that a dropped future still holds.
 */
export class Garbage {
  private readonly thresholdBytes: number;
  private readonly mostShareOfTime: number;
  private bytes = 0;
  private notBeforeMs = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(thresholdBytes: number, mostShareOfTime = 1) {
    this.thresholdBytes = thresholdBytes;
    this.mostShareOfTime = mostShareOfTime;
  }

  /** The collection comes in a later turn, when the caller's own variables have let go. */
  add(bytes: number): void {
    if ((this.bytes += bytes) < this.thresholdBytes) return;
    this.timer ??= setTimeout(() => this.collectIfDue(), Math.max(0, this.notBeforeMs - performance.now())).unref();
  }

  collectIfDue(): void {
    if (this.bytes < this.thresholdBytes) return;
    clearTimeout(this.timer);
    [this.bytes, this.timer] = [0, undefined];
    if (!collect) {
      setFlagsFromString("--expose-gc");
      collect = runInNewContext("gc") as () => void;
    }
    const startMs = performance.now();
    collect();
    this.notBeforeMs = startMs + (performance.now() - startMs) / this.mostShareOfTime;
  }
}
