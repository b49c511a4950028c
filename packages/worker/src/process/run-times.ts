import type { Runs } from "@tsworker/protocol";

/** When one thread's tasks ran. Those that are taken together must have run back to back, so one number each is enough. */
export class RunTimes {
  /** When the last task ended. */
  lastEndUs = 0;
  private startUs = 0;
  private readonly runningUs: number[] = [];

  add(pauseUs: number, runningUs: number, isReported: boolean): void {
    if (this.runningUs.length === 0) this.startUs = this.lastEndUs + pauseUs;
    this.lastEndUs += pauseUs + runningUs;
    if (isReported) this.runningUs.push(runningUs);
  }

  take(thread: number, tasks: number): Runs {
    const runs = { thread, startUs: this.startUs, runningUs: this.runningUs.splice(0, tasks) };
    if (this.runningUs.length > 0) for (const us of runs.runningUs) this.startUs += us;
    return runs;
  }
}
