import { assign } from "./assign.ts";
import { isAvailable, reconsider, stage, unstage } from "./capacity.ts";
import { hasMemoryFor } from "./crowding.ts";
import { requeue } from "./faults.ts";
import { historyOf, largeInputsOf, linksOf, type State, type Task, type Worker } from "./state.ts";
import { exists, want, type Value } from "./values.ts";

// A task is sent only to a worker that has its large inputs. So a worker never holds a task that cannot start,
// and a transfer that fails is the scheduler's business alone.

export function sendOrStage(state: State, worker: Worker, task: Task): void {
  if (hasInputs(worker, task)) return assign(state, worker, task);
  stage(worker, task);
  historyOf(task).fetchingMs = state.clockMs;
  fetchInputs(state, worker, task);
}

export function hasInputs(worker: Worker, task: Task): boolean {
  const inputs = largeInputsOf(task);
  return !inputs || inputs.every((value) => isAtHand(worker, value));
}

export function isAtHand(worker: Worker, value: Value): boolean {
  return value.holders.has(worker) || value.outcome !== undefined;
}

export function fetchInputs(state: State, worker: Worker, task: Task): void {
  for (const value of largeInputsOf(task)!) if (!value.outcome) want(state, value, worker);
}

/** Sets a queued task aside if any of its inputs exists nowhere. The caller then takes it out of its lane. */
export function parkIfLacking(state: State, task: Task): boolean {
  const lacking = largeInputsOf(task)?.filter((value) => !exists(value));
  if (!lacking?.length) return false;
  task.state = "parked";
  task.readyMs = undefined;
  linksOf(task).unsettledNeeds = lacking.length;
  state.counts.waiting += 1;
  // Remakes go to the front of the queue, so this has the first input made first.
  for (const value of lacking.reverse()) {
    value.parked.push(task);
    state.changedValues.add(value);
  }
  return true;
}

/** Sends the staged tasks whose inputs have come, and queues again those that would now wait in vain. */
export function advanceStaged(state: State, worker: Worker): void {
  const displaced: Task[] = [];
  for (const task of worker.staged) {
    const missing = largeInputsOf(task)!.filter((value) => !isAtHand(worker, value));
    if (isAvailable(worker) && missing.length > 0 && missing.every((value) => worker.wanted.has(value))) continue;
    unstage(state, task);
    const hasThread = worker.isolating || (worker.free.covers(task.call.policy.reserves) && hasMemoryFor(worker, task));
    if (isAvailable(worker) && missing.length === 0 && hasThread) assign(state, worker, task);
    else displaced.push(task);
  }
  requeue(state, displaced);
  for (const actor of worker.actors) state.busyActors.add(actor);
  reconsider(state, worker);
}
