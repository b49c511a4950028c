import Denque from "denque";
import { awaitedIn, formatDuration, type Assignments, type FromWorker, type SerializedValue } from "@tsworker/protocol";
import { serializeErrorInfo } from "@tsworker/serialization/values";
import { BATCH_MS, isWary } from "./dispatch.ts";
import type { Command, Event, Slot, State, Task } from "./state.ts";
import { claimThread, evictExtraThreads } from "./thread-selection.ts";

/** A batch that takes this long holds a long task, and the rest of it is better off in another thread. */
const OVERDUE_MS = 3 * BATCH_MS;

/** Three times the backlog that the scheduler aims for. A task that has waited this long should run elsewhere. */
const GIVE_BACK_MS = 60;

const BRIEF_MS = 0.05;

/** Time for a task to heed its signal before its thread is ended. */
const SIGNAL_GRACE_MS = 600;

/** Applies one event. It reads no clock and does no I/O. `dispatch` then starts what can start. */
export function handle(state: State, event: Event): Command[] {
  switch (event.type) {
    case "call":
      state.calls.set(event.call.id, event.call);
      if (event.requirements) state.requirements.set(event.call, event.requirements);
      return [];
    case "claimed":
      return claimThread(state, state.slots[event.slot]!, event.client);
    case "forget-client":
      for (const slot of state.slots) if (slot.owner === event.client) state.obsoleteSlots.add(slot);
      return [];
    case "memory-pressure":
      return evictExtraThreads(state, event.nowMs);
    case "assign":
      return accept(state, event.tasks, event.nowMs);
    case "forget":
      for (const id of event.ids) forget(state, id);
      return [];
    case "cancel":
      return cancel(state, event.ids);
    case "thread-ready":
      state.slots[event.slot]!.isStarting = false;
      return [];
    case "started": {
      const task = state.tasks.get(event.id);
      return task && !task.stopping ? [remind(task, "deadline", task.call.policy.timeoutMs!)] : [];
    }
    case "finished":
      return finish(state, event);
    case "lending": {
      const task = state.tasks.get(event.id);
      if (task) setWaiting(state, task, event.lending ? "lending" : "resumed");
      return [report(event)];
    }
    case "reclaimed":
      return reclaim(state, state.slots[event.slot]!, event.started);
    case "batch-ended": {
      const slot = state.slots[event.slot]!;
      const commands = reclaim(state, slot, event.started);
      slot.batch = undefined;
      return [...commands, ...event.timings.flatMap(([functionKey, ms]) => learn(state, functionKey, ms))];
    }
    case "thread-ended":
      return loseThread(state, state.slots[event.slot]!, event.started, event.crash);
    case "deadline":
    case "grace-over": {
      const task = state.tasks.get(event.id);
      if (!task?.slot || task.attempt !== event.attempt) return [];
      if (event.type === "grace-over") return [{ type: "replace-thread", slot: task.slot.index }];
      task.stopping = "timed-out";
      return signal(task);
    }
    case "tick":
      return tick(state, event.nowMs);
  }
}

/** Whether a long task could now be hiding results, or holding up other tasks. */
export function needsTicks({ backlog, slots, tasks }: State): boolean {
  return (
    !backlog.isEmpty() ||
    slots.some(({ batch }) => batch && batch.tasks.length > 1 && (batch.isOpen || tasks.has(batch.tasks.at(-2)!.id)))
  );
}

/** Whether the worker has just one task, and that a brief one. Its script is then most likely waiting for it. */
export function isAboutToFinish({ tasks, msPerTask }: State): boolean {
  const [task] = tasks.size === 1 ? tasks.values() : [];
  return task !== undefined && (msPerTask.get(task.call.functionKey) ?? Infinity) < BRIEF_MS;
}

/** The memory that the tasks which are running, or are next, have reserved. */
export function reservedMemory({ tasks, offer }: State): number {
  let [bytes, count] = [0, 0];
  for (const { call } of tasks.values()) {
    if (count++ === offer.cores) break;
    bytes += call.policy.reserves.memoryBytes;
  }
  return bytes;
}

function accept(state: State, { ids, calls, args, attempts, inputs }: Assignments, arrivedMs: number): Command[] {
  for (let index = 0; index < ids.length; index++) {
    const call = state.calls.get(calls[index]!);
    // It was on its way to an actor that has been lost since, and the scheduler fails it.
    if (!call) continue;
    const task: Task = {
      id: ids[index]!,
      call,
      args: args[index],
      attempt: attempts[index]!,
      inputs: inputs[index]!,
      leader: awaitedIn(inputs[index])?.[2],
      arrivedMs,
      slot: undefined,
      stopping: undefined,
    };
    state.tasks.set(task.id, task);
    if (call.policy.actor && !state.actors.has(call.id))
      state.actors.set(call.id, { call, queue: new Denque(), slot: undefined });
    queueOf(state, task).push(task);
  }
  return [];
}

function queueOf({ actors, backlog }: State, { call }: Task): Denque<Task> {
  return call.policy.actor ? actors.get(call.id)!.queue : backlog;
}

function forget(state: State, id: number): void {
  const slot = state.actors.get(id)?.slot;
  if (slot) slot.actor = undefined;
  state.actors.delete(id);
  state.calls.delete(id);
}

function finish(state: State, event: Extract<Event, { type: "finished" }>): Command[] {
  const { outcomes } = event;
  outcomes.ids.forEach((id, index) => {
    const task = state.tasks.get(id);
    if (task?.stopping === "timed-out") [outcomes.failed[index], outcomes.values[index]] = [true, timeoutError(task)];
    if (task) drop(state, task);
  });
  return [report(event)];
}

function cancel(state: State, ids: number[]): Command[] {
  const tasks = ids.flatMap((id) => state.tasks.get(id) ?? []).filter(({ stopping }) => !stopping);
  for (const task of tasks) task.stopping = "cancelled";
  const unsent = tasks.filter(({ slot }) => !slot);
  for (const queue of new Set(unsent.map((task) => queueOf(state, task)))) {
    const kept = queue.toArray().filter(({ stopping }) => !stopping);
    queue.clear();
    for (const task of kept) queue.push(task);
  }
  // Whether one in an open batch has started is known only once that batch is closed.
  const open = state.slots.filter(({ batch }) => batch?.isOpen && batch.tasks.some(({ stopping }) => stopping));
  const undecided = new Set(open.flatMap(({ batch }) => batch!.tasks));
  const running = tasks.filter((task) => task.slot && !undecided.has(task));
  return [...giveBack(state, unsent), ...running.flatMap(signal), ...open.map(reclaimFrom)];
}

function reclaim(state: State, slot: Slot, started: number): Command[] {
  const { batch } = slot;
  if (!batch?.isOpen) return [];
  batch.isOpen = false;
  const unstarted = batch.tasks.splice(started);
  for (const task of unstarted.toReversed()) {
    task.slot = undefined;
    if (!task.stopping) queueOf(state, task).unshift(task);
  }
  const cancelled = batch.tasks.filter((task) => task.stopping === "cancelled" && state.tasks.has(task.id));
  return [
    ...giveBack(
      state,
      unstarted.filter(({ stopping }) => stopping),
    ),
    ...cancelled.flatMap(signal),
  ];
}

function tick(state: State, nowMs: number): Command[] {
  const overdue = state.slots.filter(
    ({ batch, actor }) => batch?.isOpen && !actor && nowMs - batch.startedMs > OVERDUE_MS,
  );
  if (overdue.length > 0) return overdue.map(reclaimFrom);
  const oldest = state.backlog.peekFront();
  if (!oldest || nowMs - oldest.arrivedMs <= GIVE_BACK_MS) return [];
  const waiting = state.backlog.toArray();
  state.backlog.clear();
  return giveBack(state, waiting);
}

function loseThread(state: State, slot: Slot, started: number, crash: string | undefined): Command[] {
  const commands = reclaim(state, slot, started).filter(({ type }) => type === "report");
  const { actor } = slot;
  const lost = [...state.tasks.values()].filter((task) => task.slot === slot || (actor && task.call === actor.call));
  for (const task of lost) drop(state, task);
  Object.assign(slot, { batch: undefined, actor: undefined, owner: undefined, isStarting: true });
  state.obsoleteSlots.delete(slot);

  const late = lost.filter(({ stopping }) => stopping === "timed-out");
  if (late.length > 0) {
    const outcomes = { ids: late.map(({ id }) => id), failed: late.map(() => true), values: late.map(timeoutError) };
    commands.push(report({ type: "finished", outcomes }));
  }
  if (actor) {
    forget(state, actor.call.id);
    commands.push(
      report({
        type: "actor-lost",
        call: actor.call.id,
        cause: crash ?? "its thread was stopped in order to end a call",
      }),
    );
  }
  const ids = lost.filter(({ stopping }) => stopping !== "timed-out").map(({ id }) => id);
  return [...commands, report({ type: "interrupted", ids, crash })];
}

/** A geometric mean forgets one odd batch within a few more, however odd it was. */
function learn(state: State, functionKey: string, ms: number): Command[] {
  const before = state.msPerTask.get(functionKey);
  const estimate = before === undefined ? ms : Math.sqrt(before * ms);
  state.msPerTask.set(functionKey, estimate);
  return [report({ type: "timed", functionKey, ms: estimate })];
}

function reclaimFrom({ index }: Slot): Command {
  return { type: "reclaim", slot: index };
}

function signal(task: Task): Command[] {
  return [
    { type: "abort", slot: task.slot!.index, id: task.id, timedOut: task.stopping === "timed-out" },
    remind(task, "grace-over", SIGNAL_GRACE_MS),
  ];
}

function giveBack(state: State, tasks: Task[]): Command[] {
  for (const task of tasks) drop(state, task);
  return tasks.length > 0 ? [report({ type: "returned", ids: tasks.map(({ id }) => id) })] : [];
}

function drop(state: State, task: Task): void {
  state.tasks.delete(task.id);
  if (state.resumed.size > 0 || task.slot?.lenders.size) setWaiting(state, task, "over");
}

function setWaiting({ resumed }: State, task: Task, phase: "lending" | "resumed" | "over"): void {
  const { slot } = task;
  if (slot?.lenders.delete(task) && isWary(task)) slot.waryLenders -= 1;
  if (phase === "lending" && slot?.lenders.add(task) && isWary(task)) slot.waryLenders += 1;
  if (phase === "resumed") resumed.add(task);
  else resumed.delete(task);
}

function timeoutError({ call }: Task): SerializedValue {
  return serializeErrorInfo({
    code: "TIMEOUT",
    message: `Task ${call.name} ran for longer than its timeout of ${formatDuration(call.policy.timeoutMs!)}.`,
  });
}

function remind({ id, attempt }: Task, type: "deadline" | "grace-over", afterMs: number): Command {
  return { type: "remind", afterMs, event: { type, id, attempt } };
}

function report(message: FromWorker): Command {
  return { type: "report", message };
}
