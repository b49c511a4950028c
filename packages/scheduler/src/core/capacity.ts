import { Ledger, sizeOf } from "@tsworker/protocol";
import { footprintOf } from "./crowding.ts";
import type { Call, State, Task, Worker } from "./state.ts";

/**
 * The work that a worker may hold for each thread. It hides the trip to the scheduler and back, and
 * is also the most that urgent work waits behind. A task that fills it alone gets no backlog at all.
 */
export const BACKLOG_US = 20_000;

/** What a task costs in transit, however short it is. This also bounds the backlog in tasks and in bytes. */
const OVERHEAD_US = 2;
const BYTES_PER_US = 100;

/**
 * Puts a task on a worker's account. A short one only adds to its load, since it will soon be gone.
 * A long or unmeasured one also books its reservation, so that nothing is promised that room.
 */
export function charge(worker: Worker, task: Task, knownToBeLong: boolean): void {
  const { policy, timing } = task.call;
  // An actor's room is booked once, for all its calls.
  if (policy.actor) return;
  // After a fault nobody knows which tasks in a backlog had started, and one that must not repeat would be lost.
  const runningUs =
    knownToBeLong || !policy.rerun ? BACKLOG_US : Math.max(timing.us ?? BACKLOG_US, (policy.expectedMs ?? 0) * 1000);
  const us = Math.min(BACKLOG_US, Math.ceil(runningUs + OVERHEAD_US + sizeOf(task.payload) / BYTES_PER_US));
  task.loadUs = us * policy.reserves.cores;
  task.booked = us === BACKLOG_US;
  worker.loadUs += task.loadUs;
  worker.workingBytes += task.workingBytes = footprintOf(task);
  task.call.session.root.loadUs += task.loadUs;
  if (task.booked) worker.free.take(policy.reserves);
}

export function discharge(worker: Worker, task: Task): void {
  worker.loadUs -= task.loadUs;
  worker.workingBytes -= task.workingBytes;
  task.call.session.root.loadUs -= task.loadUs;
  if (task.booked) worker.free.give(task.call.policy.reserves);
  task.loadUs = task.workingBytes = 0;
  task.booked = false;
}

export function hostActor(worker: Worker, call: Call): void {
  call.host = worker;
  worker.actors.add(call);
  worker.free.take(call.policy.reserves);
  worker.loadUs += BACKLOG_US * call.policy.reserves.cores;
}

export function evictActor(state: State, call: Call): void {
  const worker = call.host;
  if (!worker) return;
  call.host = undefined;
  state.busyActors.delete(call);
  worker.actors.delete(call);
  worker.free.give(call.policy.reserves);
  worker.loadUs -= BACKLOG_US * call.policy.reserves.cores;
  reconsider(state, worker);
}

/** Actors may never leave, so their room is not worth waiting for. */
export function roomBesideActors({ info, actors }: Worker): Ledger {
  const room = new Ledger(info.offer);
  for (const actor of actors) room.take(actor.policy.reserves);
  return room;
}

export function activeTasks(worker: Worker): number {
  return worker.tasks.size - worker.lending.size;
}

export function stage(worker: Worker, task: Task): void {
  task.state = "staged";
  task.worker = worker;
  worker.staged.add(task);
}

export function unstage(state: State, task: Task): void {
  const worker = task.worker!;
  task.worker = undefined;
  worker.staged.delete(task);
  state.changedWorkers.add(worker);
}

/** Whether anything would be lost or repeated if it were to go now. */
export function isBusy(worker: Worker): boolean {
  return worker.tasks.size > 0 || worker.actors.size > 0 || worker.staged.size > 0 || worker.atRisk.size > 0;
}

export function hasRoom(worker: Worker): boolean {
  return worker.loadUs < BACKLOG_US * worker.info.offer.cores;
}

/** Staged tasks have a claim on threads, though brief tasks may use those meanwhile. */
export function hasUnclaimedRoom({ loadUs, staged, info }: Worker): boolean {
  return loadUs < BACKLOG_US * (info.offer.cores - staged.size);
}

/** Whether a task sent now would arrive and run. */
export function isAvailable({ connected, cutOff, leaving, orphaned }: Worker): boolean {
  return connected && !cutOff && !leaving && !orphaned;
}

/** An actor's calls do not count, since one may be waiting for the very task that needs the worker empty. */
export function isEmpty(worker: Worker): boolean {
  const { tasks, lending, staged } = worker;
  if (staged.size > 0) return false;
  return activeTasks(worker) === 0 || tasks.values().every((task) => task.call.policy.actor || lending.has(task));
}

/** A suspect that waits for its subtasks still has its worker to itself, or a crash there could be blamed on nobody. */
export function suspectsAdmit({ suspects }: Worker, { call }: Task): boolean {
  return suspects.size === 0 || suspects.values().every((suspect) => suspect.call.session.depth < call.session.depth);
}

export function isOpen(worker: Worker): boolean {
  // Its tasks cannot finish without their subtasks, and there may be no other worker for those.
  const isClosing = worker.draining && worker.lending.size === 0 && worker.actors.size === 0;
  return isAvailable(worker) && !isClosing && !(worker.isolating && !isEmpty(worker)) && hasRoom(worker);
}

export function hasIdleThread(worker: Worker): boolean {
  return activeTasks(worker) + worker.actors.size < worker.info.offer.cores;
}

/** Brings `state.open` and `state.idle` up to date after a worker's account has changed. */
export function reconsider(state: State, worker: Worker): void {
  if (worker.isolating && isEmpty(worker)) worker.isolating = false;
  const open = isOpen(worker);
  if (open) state.open.add(worker);
  else state.open.delete(worker);
  if (open && hasIdleThread(worker)) state.idle.add(worker);
  else state.idle.delete(worker);
  if (worker.draining && !isBusy(worker)) state.outbox.clusterMustKnow = true;
}
