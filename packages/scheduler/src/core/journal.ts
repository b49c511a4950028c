import type { SerializedValue } from "@tsworker/protocol";
import type { Run, Task, Worker } from "./state.ts";
import type { Value } from "./values.ts";

/** After "retried" and "interrupted" comes another attempt. */
export type Ending = "done" | "failed" | "cancelled" | "retried" | "interrupted";

/** What a task threw, or our own words. */
export type Trouble = { error: SerializedValue } | { reason: string };

export type WorkerChange = "draining" | "working" | "cut off" | "reconnected" | "leaving" | "left" | "crashed";

export type Place = Worker | "scheduler" | "client";

/** Hears of what happens, as of `state.clockMs`. It changes nothing, so the core decides the same without it. */
export interface Journal {
  submitted(task: Task): void;
  /** Only for a task that turns out to be slow. */
  started(task: Task): void;
  ended(task: Task, run: Run | undefined, ending: Ending, trouble?: Trouble): void;
  workerJoined(worker: Worker): void;
  workerChanged(worker: Worker, change: WorkerChange): void;
  spilled(worker: Worker, bytes: number): void;
  transfer(phase: "started" | "arrived" | "failed", value: Value, from: Place, to: Place): void;
}

export const NO_JOURNAL: Journal = {
  submitted() {},
  started() {},
  ended() {},
  workerJoined() {},
  workerChanged() {},
  spilled() {},
  transfer() {},
};
