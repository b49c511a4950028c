import { BACKLOG_US } from "./capacity.ts";
import { historyOf, type Call, type State, type Task, type Timing, type Worker } from "./state.ts";

/** How often the shell tells the core the time. */
export const TICK_MS = 250;

/** Below this, the ticks are too coarse, and the worker's own measurement counts. */
const TIMED_HERE_MS = 4 * TICK_MS;

/** The mean follows about this many runs, and the longest run is forgotten as slowly. */
const RUNS_REMEMBERED = 100;

/** For a task's way to its thread and its result's way back. */
const TRANSIT_MS = 1500;

/** A new job takes any task during this part of its life, since no job could offer much more. */
const FRESH_PART = 0.1;

/** Notes how long a task that had a thread to itself took, or at least would have taken. */
export function recordRun(timing: Timing, ms: number): void {
  timing.runs = Math.min(RUNS_REMEMBERED, timing.runs + 1);
  timing.meanMs += (ms - timing.meanMs) / timing.runs;
  timing.longestMs = Math.max(ms, timing.longestMs * (1 - 1 / RUNS_REMEMBERED));
}

/** The usual running time of a call's tasks, if anything is known of it. */
export function expectedMs({ policy, timing }: Call): number | undefined {
  const isLong = timing.meanMs > TIMED_HERE_MS && (timing.us ?? Infinity) >= BACKLOG_US;
  const measuredMs = isLong ? timing.meanMs : timing.us && timing.us / 1000;
  // One function may be called for work of any size, and the hint is for these calls.
  return policy.expectedMs ?? measuredMs;
}

/** The time that a worker must have left for a task. One odd run must not make every job stop working early. */
export function timeToFit(meanMs: number, longestMs: number): number {
  return 1.1 * Math.max(meanMs, Math.min(longestMs, 3 * meanMs)) + TRANSIT_MS;
}

/** Whether the task should be over before the worker has to leave. */
export function hasTimeFor(
  { nowMs }: State,
  { leavesMs, freshLifeMs, info }: Worker,
  { call, history }: Task,
): boolean {
  // A subtask's parent may be holding the only job that there can be.
  if (leavesMs === Infinity || call.session.depth > 0) return true;
  const meanMs = expectedMs(call);
  const neededMs = Math.max(
    meanMs === undefined
      ? FRESH_PART * (freshLifeMs ?? info.timeLeftMs!)
      : timeToFit(meanMs, call.policy.expectedMs ?? call.timing.longestMs),
    2 * (history?.outlastedMs ?? 0),
  );
  return leavesMs - nowMs > Math.min(neededMs, (1 - FRESH_PART) * (freshLifeMs ?? Infinity));
}

/** Whether it was its walltime that ended a worker. Its clock and ours may differ by a tick and a trip. */
export function hasExpired({ nowMs }: State, { leavesMs }: Worker): boolean {
  return nowMs >= leavesMs - TRANSIT_MS;
}

/** For a task whose worker had to leave. Returns how long it ran, if no job could give it much longer. */
export function noteOutlasting({ leavesMs, freshLifeMs = Infinity }: Worker, task: Task): number | undefined {
  const history = historyOf(task);
  const ranMs = leavesMs - task.assignedMs;
  history.outlastedMs = Math.max(history.outlastedMs, ranMs);
  recordRun(task.call.timing, ranMs);
  return ranMs >= (1 - FRESH_PART) * freshLifeMs ? ranMs : undefined;
}
