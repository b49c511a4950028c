import { firstOf, formatSize, type TaskPolicy } from "@tsworker/protocol";
import { serializeErrorInfo } from "@tsworker/serialization/values";
import { nextAttempt } from "./attempts.ts";
import { evictActor } from "./capacity.ts";
import { waitAgain } from "./chains.ts";
import { endSubtasks, settle } from "./graph.ts";
import { enqueue, enqueueIsolated, wakeActor } from "./lanes.ts";
import { historyOf, isSettled, type Call, type State, type Task } from "./state.ts";

/** One or two crashes may be the machine's fault, such as another job's memory use. */
const CRASHES_ALLOWED = 3;

/** No run of bad luck is this long. The task itself is ending its job, or outlasts every one. */
const INTERRUPTIONS_ALLOWED = 100;

/** Queues tasks that never started, ahead of newer ones. */
export function requeue(state: State, returned: Task[]): void {
  const tasks = returned.filter((task) => !waitAgain(state, task));
  enqueueIsolated(
    state,
    tasks.filter((task) => task.history?.suspect),
  );
  for (const task of tasks.toReversed()) if (!task.history?.suspect) enqueue(state, task, "front");
}

/**
 * Runs tasks again that may have started. After a `crash` they are suspects: a dead process cannot
 * say which of them killed it, so they rerun in halves, and only a crash with one task counts against it.
 */
export function rerun(
  state: State,
  tasks: Task[],
  crash: string | undefined,
  cause: string,
  lost: "thread" | "process",
): void {
  const doomed = new Set(tasks.map((task) => task.history?.subtasks));
  // Subtasks are about to be cancelled with their parent, which answers for them.
  const interrupted = tasks.filter(({ call }) => !doomed.has(call.session));
  const subtasks = tasks.filter(({ call }) => doomed.has(call.session));
  requeue(state, subtasks);
  for (const task of tasks) endSubtasks(state, task, false);

  const alone = crash !== undefined && interrupted.length === 1;
  for (const task of interrupted) {
    const { name, policy } = task.call;
    if (!policy.rerun) fail(state, task, `Task ${name} was interrupted, and rerun is false: ${crash ?? cause}.`);
    else if (++historyOf(task).interruptions === INTERRUPTIONS_ALLOWED) {
      fail(
        state,
        task,
        `Task ${name} was interrupted ${INTERRUPTIONS_ALLOWED} times. The last time, ${crash ?? cause}.`,
      );
    } else if (alone && ++historyOf(task).crashes === CRASHES_ALLOWED) {
      fail(
        state,
        task,
        `Task ${name} crashed its worker ${CRASHES_ALLOWED} times. The last time, ${crash}.${noteOn(policy, subtasks)}`,
      );
    }
  }
  const survivors = interrupted.filter((task) => !isSettled(task));
  const reason = crash === undefined ? "Its worker or thread was stopped" : "Its worker or thread crashed";
  for (const task of survivors) nextAttempt(state, task, "interrupted", { reason });
  // A worker gives each of them a thread of its own next time, if it has one, so no other work need wait.
  const needsNoIsolation = lost === "thread" && (alone || survivors.every(({ attempt }) => attempt <= CRASHES_ALLOWED));
  if (crash === undefined || needsNoIsolation) return requeue(state, survivors);
  const suspects = survivors.filter((task) => !waitAgain(state, task));
  for (const task of suspects) historyOf(task).suspect = true;
  const half = Math.ceil(suspects.length / 2);
  enqueueIsolated(state, suspects.slice(0, half));
  enqueueIsolated(state, suspects.slice(half));
}

/** An input that ends each worker that fetches it would otherwise be fetched for ever. */
export function blameFetch(state: State, tasks: Task[], crash: string): void {
  for (const task of tasks) {
    if (isSettled(task) || ++historyOf(task).crashes < CRASHES_ALLOWED) continue;
    fail(
      state,
      task,
      `Task ${task.call.name} crashed its worker ${CRASHES_ALLOWED} times. The last time, while its inputs were being fetched, ${crash}.`,
    );
  }
}

/** Fails the calls that were `sent` to a lost actor. Later ones fail too, unless it may be rebuilt. */
export function loseActor(state: State, actor: Call, sent: Task[], cause: string): void {
  const restart = actor.policy.actor?.restart;
  const outlook = restart ? "It is rebuilt for later calls" : "To have it rebuilt, create it with { restart: true }";
  const error = serializeErrorInfo({
    code: "WORKER_CRASHED",
    message: `Actor ${actor.name} lost its state: ${cause}. ${outlook}.`,
  });
  evictActor(state, actor);
  if (!restart) {
    actor.state = "failed";
    actor.payload = error;
  }
  for (const task of restart ? sent : [...sent, ...(actor.lane?.tasks.toArray() ?? [])]) {
    if (!isSettled(task)) settle(state, task, true, error);
  }
  wakeActor(state, actor);
}

function noteOn({ reserves: { memoryBytes } }: TaskPolicy, subtasks: Task[]): string {
  const names = new Set(subtasks.map(({ call }) => call.name));
  if (names.size > 0) return ` The cause may be a subtask that ran there too: ${firstOf([...names])}.`;
  return memoryBytes > 0 ? ` The task had reserved ${formatSize(memoryBytes)} of memory.` : "";
}

function fail(state: State, task: Task, message: string): void {
  settle(state, task, true, serializeErrorInfo({ code: "WORKER_CRASHED", message }));
}
