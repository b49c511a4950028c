import type { ValueStore, Vitals } from "@tsworker/protocol";
import { clockUs } from "../clock.ts";
import { memoryOf } from "../memory-watch.ts";
import type { State, Task } from "./state.ts";
import type { Thread } from "./thread.ts";

export const VITALS_MS = 1000;

/** The scheduler learns when a briefer task started only with its outcome. */
const SLOW_MS = 250;

/** Reads what a worker regularly tells the scheduler about itself. */
export class VitalsReader {
  private readonly told = new WeakSet<Task>();

  read({ slots, tasks }: State, threads: (Thread | undefined)[], { spilledBytes }: ValueStore): Vitals {
    const [nowMs, processMs] = [clockUs() / 1000, performance.now()];
    const slow: Vitals["slow"] = [];
    for (const { index, batch } of slots) {
      // A thread runs its batch in order, so this one started with the batch or at the last outcome.
      const task = batch?.tasks.find(({ id }) => tasks.has(id));
      if (!batch || !task || this.told.has(task)) continue;
      const lastEndMs = (threads[index]?.runTimes.lastEndUs ?? 0) / 1000;
      const startMs = Math.max(nowMs - (processMs - batch.startedMs), lastEndMs);
      if (nowMs - startMs < SLOW_MS) continue;
      this.told.add(task);
      slow.push({ id: task.id, thread: index, startMs });
    }
    const { user, system } = process.cpuUsage();
    const cpuMs = (user + system) / 1000;
    return { type: "vitals", clockMs: nowMs, cpuMs, memoryBytes: memoryOf(process.pid), spilledBytes, slow };
  }
}
