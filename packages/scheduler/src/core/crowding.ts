import { countOf, OUT_OF_MEMORY } from "@tsworker/protocol";
import { BRIEF_US, largeInputsOf, type State, type Task, type Timing, type Worker } from "./state.ts";

// Few users reserve memory. So tasks that are known to need much of it run fewer at a time than there are threads.

/** The rest of a worker's memory is for the results that it keeps. */
const WORKING_SHARE = 0.75;

/** Each input and result exists both packed and unpacked. */
const COPIES = 2;

/** A task may only have run beside the one that was at fault. So thinning ends, though each time much later. */
const THINNED_RUNS_PER_THREAD = 4;
const LATER_EACH_TIME = 16;

/** The memory that a task is thought to need while it runs. */
export function footprintOf(task: Task): number {
  const { us = Infinity, resultBytes, crowdedBytes } = task.call.timing;
  if (us < BRIEF_US) return 0;
  const inputBytes = largeInputsOf(task)?.reduce((sum, { bytes }) => sum + bytes, 0) ?? 0;
  return Math.max(crowdedBytes, COPIES * (inputBytes + resultBytes));
}

export function hasMemoryFor({ workingBytes, info }: Worker, task: Task): boolean {
  if (workingBytes === 0) return true;
  const bytes = footprintOf(task);
  return bytes === 0 || workingBytes + bytes <= WORKING_SHARE * (info.offer.memoryBytes || Infinity);
}

/** After a worker has run out of memory with several tasks at once, at most half as many of their kind go together. */
export function thinOut(state: State, { tasks, info }: Worker, crash: string): void {
  const running = [...tasks.values()].filter(({ call }) => !((call.timing.us ?? Infinity) < BRIEF_US));
  const count = Math.min(running.length, info.offer.cores);
  if (!crash.includes(OUT_OF_MEMORY) || count < 2) return;
  const bytes = Math.floor((WORKING_SHARE * info.offer.memoryBytes) / Math.floor(count / 2));
  const threads = state.threads + info.offer.cores;
  for (const timing of new Set(running.map(({ call }) => call.timing))) {
    if (timing.crowdedBytes === 0) timing.crowdings += 1;
    timing.crowdedBytes = Math.max(timing.crowdedBytes, bytes);
    timing.thinnedRuns = THINNED_RUNS_PER_THREAD * threads * LATER_EACH_TIME ** (timing.crowdings - 1);
  }
  const { session } = running[0]!.call;
  const names = [...new Set(running.map(({ call }) => call.name))].slice(0, 3).join(", ");
  const text = `tsworker: ${crash}. It had ${countOf(count, "task")} running (${names}), so for a while fewer run at once.\n`;
  state.outbox.toSession(session.root, { type: "output", stream: "stderr", text });
}

export function noteSuccess(timing: Timing, resultBytes: number): void {
  timing.resultBytes = resultBytes;
  if (timing.crowdedBytes > 0 && --timing.thinnedRuns <= 0) timing.crowdedBytes = 0;
}
