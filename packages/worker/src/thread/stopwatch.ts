/** No task costs less than this, and an estimate of zero would never grow again. */
const LEAST_MS = 0.0001;

/** Times the tasks of one batch by function. It reads the clock only when the function changes. */
export class Stopwatch {
  private readonly totals = new Map<string, { tasks: number; ms: number }>();
  private current: { tasks: number; ms: number } | undefined;
  private currentKey: string | undefined;
  private sinceMs = 0;

  startTask(functionKey: string): void {
    if (functionKey !== this.currentKey) {
      this.lap();
      this.currentKey = functionKey;
      this.current = this.totals.getOrInsert(functionKey, { tasks: 0, ms: 0 });
    }
    this.current!.tasks += 1;
  }

  leaveOut(ms: number): void {
    this.sinceMs += ms;
  }

  stop(): [functionKey: string, msPerTask: number][] {
    this.lap();
    return Array.from(this.totals, ([functionKey, { tasks, ms }]) => [functionKey, Math.max(LEAST_MS, ms / tasks)]);
  }

  private lap(): void {
    const nowMs = performance.now();
    if (this.current) this.current.ms += nowMs - this.sinceMs;
    this.sinceMs = nowMs;
  }
}
