import { isFull, keyOfAmounts, Ledger, sizeOf, type Amounts, type AssignedCall } from "@tsworker/protocol";
import type Denque from "denque";
import type { Command, Slot, State, Task } from "./state.ts";
import { acquireSlot, removeObsoleteThreads } from "./thread-selection.ts";

/** Long enough that the trip to the thread costs a percent or two, and short enough that threads end together. */
export const BATCH_MS = 5;

/** Starts a batch in each free thread that has something to do. Tasks start in order, so a wide one is not overtaken. */
export function dispatch(state: State, nowMs: number): Command[] {
  const commands = state.obsoleteSlots.size > 0 ? removeObsoleteThreads(state) : [];
  if (state.backlog.isEmpty() && state.actors.size === 0) return commands;
  const start = (slot: Slot, queue: Denque<Task>, reserves: Amounts, most: number): void => {
    const tasks = takeBatch(state, queue, most);
    for (const task of tasks) task.slot = slot;
    slot.batch = { tasks, reserves, startedMs: nowMs, isOpen: true };
    commands.push({ type: "run", slot: slot.index, tasks });
  };
  const free = unreserved(state);
  const reserve = (call: AssignedCall, reserves: Amounts, mayShare: boolean): Slot | undefined => {
    const slot = free.covers(reserves) ? acquireSlot(state, { call, reserves, mayShare, nowMs }, commands) : undefined;
    if (slot) free.take(reserves);
    return slot;
  };

  for (const actor of state.actors.values()) {
    const reserves = reservedBy(state, actor.call);
    const slot = (actor.slot ??= reserve(actor.call, reserves, false));
    if (!slot) return commands;
    slot.actor = actor;
    if (!slot.batch && !actor.queue.isEmpty()) start(slot, actor.queue, reserves, Infinity);
  }
  const share = Math.ceil(state.backlog.length / state.offer.cores);
  for (let head; (head = nextToStart(state, commands));) {
    const reserves = reservedBy(state, head.call);
    const slot = reserve(head.call, reserves, !isWary(head));
    if (!slot) break;
    start(slot, state.backlog, reserves, share);
  }
  return commands;
}

/** Tasks that have lost their leader go back to the scheduler, which has its result or will have. */
function nextToStart({ backlog, tasks }: State, commands: Command[]): Task | undefined {
  const ids: number[] = [];
  while (backlog.peekFront()?.leader !== undefined) ids.push(backlog.shift()!.id);
  for (const id of ids) tasks.delete(id);
  if (ids.length > 0) commands.push({ type: "report", message: { type: "returned", ids } });
  return backlog.peekFront();
}

/**
 * Stopping a task ends its thread, and with it the tasks that wait there. One that has been through that once is kept
 * apart, or it could submit the same subtask for ever. So is one with a timeout, which a neighbour would use up.
 */
export function isWary({ attempt, call }: Task): boolean {
  return attempt > 1 || call.policy.timeoutMs !== undefined || !call.policy.rerun;
}

function takeBatch(state: State, queue: Denque<Task>, most: number): Task[] {
  const tasks: Task[] = [];
  let [ms, bytes, msEach] = [0, 0, 0];
  let call: AssignedCall | undefined;
  for (let next; (next = queue.peekFront());) {
    const hasRoom = tasks.length < most && ms < BATCH_MS && !isFull(tasks.length, bytes);
    if (next.leader === undefined ? !hasRoom : next.leader !== tasks.at(-1)!.id) break;
    if (next.call !== call) {
      if (call && call !== next.call && !canShareBatch(state, call, next.call)) break;
      call = next.call;
      msEach = state.msPerTask.get(call.functionKey) ?? BATCH_MS;
    }
    tasks.push(queue.shift()!);
    ms += msEach;
    bytes += sizeOf(next.args);
  }
  return tasks;
}

function canShareBatch(state: State, first: AssignedCall, second: AssignedCall): boolean {
  const [firstRequirements, secondRequirements] = [state.getRequirements(first), state.getRequirements(second)];
  return (
    first.client === second.client &&
    firstRequirements.directory === secondRequirements.directory &&
    firstRequirements.profile.key === secondRequirements.profile.key &&
    (first.policy.timeoutMs === undefined) === (second.policy.timeoutMs === undefined) &&
    keyOfAmounts(first.policy.reserves) === keyOfAmounts(second.policy.reserves)
  );
}

/** A thread serves one GPU, so a task that wants several is given all of them. */
function reservedBy({ offer }: State, { policy: { reserves } }: AssignedCall): Amounts {
  return reserves.gpus > 1 ? { ...reserves, gpus: offer.gpus } : reserves;
}

function unreserved(state: State): Ledger {
  const free = new Ledger(state.offer);
  for (const { actor, batch } of state.slots) {
    const reserves = actor ? reservedBy(state, actor.call) : batch?.reserves;
    if (reserves) free.take(reserves);
  }
  for (const { call } of state.resumed) free.take(reservedBy(state, call));
  return free;
}
