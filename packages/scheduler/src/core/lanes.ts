import { keyOfAmounts } from "@tsworker/protocol";
import Denque from "denque";
import { forgetWorker } from "./attempts.ts";
import { isSettled, type Call, type Lane, type State, type Task } from "./state.ts";

/** Queues a task whose inputs are ready. One that is being run again goes to the front. */
export function enqueue(state: State, task: Task, place: "front" | "back"): void {
  markQueued(state, task);
  const { call } = task;
  if (call.policy.actor) return wakeActor(state, call);
  const lane = call.lane?.listed ? call.lane : (call.lane = sharedLane(state, call));
  if (place === "back") lane.tasks.push(task);
  else lane.tasks.unshift(task);
}

/** Queues tasks to run together on a worker that does nothing else meanwhile. */
export function enqueueIsolated(state: State, tasks: Task[]): void {
  for (const task of tasks) markQueued(state, task);
  // A worker on which a suspect waits takes only deeper tasks, so a mixed lane might hold up the one that it waits for.
  for (const group of Map.groupBy(tasks, ({ call }) => call.session.depth).values())
    list(state, {
      key: undefined,
      priority: Infinity,
      depth: 0,
      isolated: true,
      listed: false,
      tasks: new Denque(group),
    });
}

/** An actor's calls join its lane when they are submitted, ready or not, since they run in that order. */
export function joinActorLane(task: Task): void {
  (task.call.lane ??= newLane(task.call, undefined)).tasks.push(task);
}

export function wakeActor(state: State, call: Call): void {
  if (call.host) state.busyActors.add(call);
  else if (call.lane && !call.lane.listed) list(state, call.lane);
}

/** The task that a lane would run next, if that one is ready. */
export function headOf({ tasks }: Lane): Task | undefined {
  let head;
  while ((head = tasks.peekFront()) && isSettled(head)) tasks.shift();
  return head?.state === "queued" ? head : undefined;
}

/** Puts a lane behind all others of its rank. */
export function list(state: State, lane: Lane): void {
  const { lanes } = state;
  let [low, high] = [0, lanes.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (outranks(lane, lanes[middle]!)) low = middle + 1;
    else high = middle;
  }
  lanes.splice(low, 0, lane);
  lane.listed = true;
  if (lane.key !== undefined) state.lanesByKey.set(lane.key, lane);
}

export function unlist(state: State, index: number): void {
  const lane = state.lanes.splice(index, 1)[0]!;
  lane.listed = false;
  if (lane.key !== undefined) state.lanesByKey.delete(lane.key);
}

/** Subtasks go first, so that few parents are left waiting at once. */
export function outranks(lane: Lane, other: Lane): boolean {
  return lane.priority === other.priority ? lane.depth > other.depth : lane.priority > other.priority;
}

/** Orders the lanes of the top priority for one round: first the client that holds the least, or has waited longest. */
export function shareFairly({ lanes }: State): void {
  const clientOf = ({ tasks }: Lane) => tasks.peekFront()?.call.session.root ?? { loadUs: 0, lastTurn: 0 };
  sortTopPriority(lanes, (a, b) => {
    const [first, second] = [clientOf(a), clientOf(b)];
    return second.loadUs - first.loadUs || second.lastTurn - first.lastTurn || a.depth - b.depth;
  });
}

/** Undoes `shareFairly`. */
export function orderByRank({ lanes }: State): void {
  sortTopPriority(lanes, (a, b) => a.depth - b.depth);
}

function sortTopPriority(lanes: Lane[], compare: (a: Lane, b: Lane) => number): void {
  const first = lanes.findLastIndex(({ priority }) => priority < lanes.at(-1)!.priority) + 1;
  for (const lane of lanes.splice(first).sort(compare)) lanes.push(lane);
}

/** The time that a task spent with a worker that gave it back counts as time in the queue. */
function markQueued({ clockMs }: State, task: Task): void {
  task.state = "queued";
  task.readyMs ??= clockMs;
  forgetWorker(task);
}

function sharedLane(state: State, call: Call): Lane {
  const { session, policy } = call;
  const key = `${session.root.peer} ${policy.priority} ${session.depth} ${keyOfAmounts(policy.reserves)} ${call.pool}`;
  let lane = state.lanesByKey.get(key);
  if (!lane) list(state, (lane = newLane(call, key)));
  return lane;
}

function newLane({ policy, session }: Call, key: string | undefined): Lane {
  return { key, priority: policy.priority, depth: session.depth, isolated: false, listed: false, tasks: new Denque() };
}
