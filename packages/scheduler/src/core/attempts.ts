import type { Runs, Vitals } from "@tsworker/protocol";
import type { Ending, Trouble } from "./journal.ts";
import { historyOf, isSettled, type State, type Task, type Worker } from "./state.ts";

// Keeps the times of a task's current attempt, and hands them to the journal when it ends.

export function endAttempt(state: State, task: Task, ending: Ending, trouble?: Trouble): void {
  if (task.history) noteLending(state, task, false);
  state.journal.ended(task, state.finishing.id === task.id ? state.finishing : task.history?.run, ending, trouble);
  task.submittedMs = task.readyMs = undefined;
  forgetWorker(task);
}

export function forgetWorker(task: Task): void {
  task.sent = undefined;
  if (task.history) Object.assign(task.history, { fetchingMs: undefined, run: undefined, lentMs: 0 });
}

export function nextAttempt(state: State, task: Task, ending: "retried" | "interrupted", trouble: Trouble): void {
  endAttempt(state, task, ending, trouble);
  task.attempt += 1;
  task.submittedMs = state.clockMs;
}

export function noteSending({ clockMs }: State, worker: Worker, task: Task): void {
  if (worker.lastSending?.ms !== clockMs) worker.lastSending = { worker: worker.peer, ms: clockMs };
  task.sent = worker.lastSending;
}

/** Sets `state.finishing` to where a batch of outcomes begins. Each is then handled between `nextRun` and `endRun`. */
export function beginRuns({ finishing, clockMs }: State, worker: Worker, runs: Runs, first: Task | undefined): void {
  let endUs = runs.startUs;
  for (const us of runs.runningUs) endUs += us;
  worker.clock.noteArrival(endUs / 1000, clockMs);
  finishing.thread = runs.thread;
  finishing.endMs = localStartMs(worker, first, runs.startUs / 1000);
}

export function nextRun({ finishing }: State, id: number, runningUs: number): void {
  finishing.id = id;
  finishing.startMs = finishing.endMs;
  finishing.endMs += runningUs / 1000;
}

/** An attempt that has not ended yet keeps a copy. */
export function endRun({ finishing }: State, task: Task | undefined): void {
  if (task?.sent && finishing.id === task.id) historyOf(task).run = { ...finishing };
  finishing.id = undefined;
}

function localStartMs({ clock }: Worker, task: Task | undefined, remoteMs: number): number {
  if (task?.sent) clock.noteEffect(remoteMs, task.sent.ms);
  return clock.toLocal(remoteMs);
}

export function noteLending({ clockMs }: State, task: Task, isLending: boolean): void {
  const history = historyOf(task);
  history.lentMs += clockMs - (history.lendingSinceMs ?? clockMs);
  history.lendingSinceMs = isLending ? clockMs : undefined;
}

export function onVitals(state: State, worker: Worker, vitals: Vitals): void {
  const { clockMs, journal } = state;
  const last = worker.vitals;
  const busyCores =
    last && vitals.clockMs > last.clockMs ? (vitals.cpuMs - last.cpuMs) / (vitals.clockMs - last.clockMs) : 0;
  worker.vitals = { ...vitals, busyCores };
  worker.clock.noteArrival(vitals.clockMs, clockMs);
  const spilledBytes = vitals.spilledBytes - (last?.spilledBytes ?? 0);
  if (spilledBytes > 0) journal.spilled(worker, spilledBytes);
  for (const { id, thread, startMs } of vitals.slow) {
    const task = worker.tasks.get(id);
    if (!task || isSettled(task)) continue;
    historyOf(task).run = { thread, startMs: localStartMs(worker, task, startMs), endMs: NaN };
    journal.started(task);
  }
}
