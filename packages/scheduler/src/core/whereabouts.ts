import { countOf, formatDuration } from "@tsworker/protocol";
import { headOf } from "./lanes.ts";
import { isSettled, largeInputsOf, Task, type State, type Worker } from "./state.ts";
import { runningOn } from "./status.ts";
import { whyStuck } from "./waits.ts";

/** What an unfinished task is doing, or why it waits. */
export interface Whereabouts {
  id: number;
  name: string;
  /** For how long this attempt has been unfinished. */
  ageMs: number;
  why: string;
  /** A task that it waits for. */
  blocker: number | undefined;
}

/** The unfinished task with this id, or else the first few with this in their name. It may look at every task. */
export function findTasks(state: State, query: string, most: number, nowMs: number): Whereabouts[] {
  const id = /^\d+$/.test(query) ? Number(query) : undefined;
  const found: Task[] = [];
  for (const { vertices, unfinished } of state.sessions) {
    for (const task of unfinished > 0 ? vertices.values() : []) {
      if (found.length === (id === undefined ? most : 1)) break;
      if (!(task instanceof Task) || isSettled(task)) continue;
      if (id === undefined ? task.call.name.includes(query) : task.id === id) found.push(task);
    }
  }
  return found.map((task) => whereaboutsOf(state, task, nowMs));
}

/** The next task of each queue, best first. */
export function nextInQueues(state: State, most: number, nowMs: number): Whereabouts[] {
  const heads = state.lanes.slice(-most).flatMap((lane) => headOf(lane) ?? []);
  return heads.reverse().map((task) => whereaboutsOf(state, task, nowMs));
}

function whereaboutsOf(state: State, task: Task, nowMs: number): Whereabouts {
  const { id, call, submittedMs = nowMs } = task;
  const blocker = blockerOf(task);
  return {
    id,
    name: call.name,
    ageMs: nowMs - submittedMs,
    why: explain(state, task, blocker, nowMs),
    blocker: blocker?.id,
  };
}

function blockerOf(task: Task): Task | undefined {
  const { state, call, links } = task;
  const isUnfinished = (other: unknown): other is Task => other instanceof Task && !isSettled(other);
  if (state === "waiting") return links?.inputs.find(isUnfinished) ?? call.links?.inputs.find(isUnfinished);
  const first = state === "queued" && call.policy.actor ? call.lane?.tasks.peekFront() : undefined;
  return first !== task && isUnfinished(first) ? first : undefined;
}

function explain(state: State, task: Task, blocker: Task | undefined, nowMs: number): string {
  switch (task.state) {
    case "waiting": {
      const { links, call } = task;
      // Its call stands for the futures that all the call's tasks share.
      const needs = (links?.unsettledNeeds ?? 0) + (isSettled(call) ? 0 : call.links!.unsettledNeeds - 1);
      const example = blocker ? `${needs > 1 ? ", such as" : ":"} task ${blocker.id} (${blocker.call.name})` : "";
      return `It needs ${countOf(needs, "unfinished future")}${example}.`;
    }
    case "queued":
      return blocker
        ? `Its actor takes calls in order, and task ${blocker.id} comes first.`
        : explainQueued(state, task);
    case "parked":
      return "A large input is being uploaded, or is being made again since its worker was lost.";
    case "staged":
      return `Its worker is fetching its ${countOf(largeInputsOf(task)?.length ?? 0, "large input")}.`;
    case "delayed":
      return `Attempt ${task.attempt - 1} failed, and the next follows after a pause.`;
    case "assigned":
      return explainAssigned(task.worker!, task, nowMs);
    default:
      return "It has run, and its large result is being copied to the scheduler.";
  }
}

function explainQueued(state: State, task: Task): string {
  if (task.call.host) return "Its actor is busy with earlier calls.";
  const stuck = whyStuck(state, task);
  if (stuck) return `It is ready, but ${stuck}`;
  if (task.history?.suspect) return "It ran beside a crash, so it waits for a worker that it can have to itself.";
  const queue = task.call.lane?.tasks;
  let ahead = 0;
  while (queue && ahead < queue.length && queue.peekAt(ahead) !== task) ahead += 1;
  const place = ahead === 0 ? "It is next in its queue" : `It is behind ${countOf(ahead, "task")} in its queue`;
  return `${place}, and no worker has room for it yet.`;
}

function explainAssigned(worker: Worker, task: Task, nowMs: number): string {
  const name = `worker ${worker.info.workerId}`;
  if (worker.cutOff || !worker.connected) return `It is on ${name}, which is cut off.`;
  if (worker.lending.has(task)) return `It has started on ${name}, and awaits a future.`;
  const run = task.history?.run;
  if (run) return `It has been running on ${name} for ${formatDuration(Math.round(nowMs - run.startMs))}.`;
  const ahead = [...worker.tasks.keys()].indexOf(task.id);
  return ahead < runningOn(worker)
    ? `It is running on ${name}.`
    : `It is on ${name}, behind ${countOf(ahead, "task")}.`;
}
