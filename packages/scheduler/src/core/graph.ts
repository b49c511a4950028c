import { sizeOf, type Carried, type Needs, type SerializedValue } from "@tsworker/protocol";
import { serializeErrorInfo } from "@tsworker/serialization/values";
import { endAttempt } from "./attempts.ts";
import { evictActor, unstage } from "./capacity.ts";
import { enqueue, joinActorLane, wakeActor } from "./lanes.ts";
import { Call, isSettled, linksOf, Task, type Session, type State, type Vertex } from "./state.ts";
import { dropValue, finishRemake } from "./values.ts";

export const CANCELLED = serializeErrorInfo({
  code: "CANCELLED",
  message: "The task, or one that it depends on, was cancelled.",
});
export const UNKNOWN_FUTURE = serializeErrorInfo({
  code: "CANCELLED",
  message: "A future that the task needs was released.",
});

/** From this size a result weighs more than its task does. */
const WEIGHTY_BYTES = 1024;

type Settlement = [vertex: Vertex, failed: boolean, payload: Carried];

export function addTask(state: State, task: Task, needs: Needs | null): void {
  const { call } = task;
  task.submittedMs = state.clockMs;
  if (state.counts.unfinished++ === 0 && state.workers.size === 0) state.outbox.clusterMustKnow = true;
  state.counts.waiting += 1;
  call.session.unfinished += 1;
  linksOf(call).users += 1;
  if (call.policy.actor) joinActorLane(task);
  if (call.state === "failed") return settle(state, task, true, call.payload);
  if (call.state === "waiting") waitFor(call, task, false);
  connect(state, call.session, task, needs);
}

/** Links a new task or call to the futures that it needs, and moves it on if they have all settled. */
export function connect(state: State, session: Session, vertex: Vertex, needs: Needs | null): void {
  if (needs) {
    for (const kind of ["values", "outcomes", "after"] as const) {
      for (const id of needs[kind]) {
        const need = session.vertices.get(id);
        if (!need || need === vertex) return settle(state, vertex, true, UNKNOWN_FUTURE);
        if (need.state === "failed" && kind !== "outcomes") return settle(state, vertex, true, need.payload);
        if (!isSettled(need)) waitFor(need, vertex, kind === "outcomes");
        else noteNeed(vertex, need);
        if (kind !== "after") addInput(vertex, need);
      }
    }
  }
  if (vertex.links?.unsettledNeeds) return;
  if (vertex instanceof Task) makeReady(state, vertex, vertex.history?.remakes ? "front" : "back");
  else settle(state, vertex, false, undefined);
}

export function addInput(vertex: Vertex, input: Vertex): void {
  linksOf(vertex).inputs.push(input);
  linksOf(input).users += 1;
}

/** Gives a vertex its one outcome, and passes it on. A loop, since a chain may be millions long. */
export function settle(state: State, vertex: Vertex, failed: boolean, payload: Carried): void {
  record(state, vertex, failed, payload);
  if (!vertex.links?.dependents.length) return;
  for (const settled = [vertex]; settled.length > 0;) {
    for (const next of notifyDependents(state, settled.pop()!)) {
      if (isSettled(next[0])) continue;
      record(state, ...next);
      settled.push(next[0]);
    }
  }
}

/** One user of a vertex has let go of it. */
export function dropUser(state: State, vertex: Vertex): void {
  const { links } = vertex;
  if (!links || --links.users > 0) return;
  for (const worker of links.holders ?? []) {
    worker.copies.delete(vertex);
    state.outbox.idToWorker(worker, "forget", vertex.id);
  }
  links.holders = undefined;
  dropValue(state, vertex);
  if (vertex instanceof Call) {
    evictActor(state, vertex);
    dropInputs(state, vertex);
  }
}

/** Ends the client inside a task. Its subtasks outlive an attempt only if that succeeded. */
export function endSubtasks(state: State, task: Task, succeeded: boolean): void {
  const session = task.history?.subtasks;
  if (!session) return;
  task.history!.subtasks = undefined;
  session.listening = false;
  if (!succeeded || session.unfinished === 0) state.closing.push(session);
}

function waitFor(need: Vertex, vertex: Vertex, toleratesFailure: boolean): void {
  linksOf(need).dependents.push({ vertex, toleratesFailure });
  linksOf(vertex).unsettledNeeds += 1;
}

function noteNeed(vertex: Vertex, need: Vertex): void {
  const id = need instanceof Task ? need.id : need.links?.lastNeed;
  if (id !== undefined) linksOf(vertex).lastNeed = id;
}

/** Tasks that take a weighty result run before older ones, so that a graph runs depth first and its results are soon freed. */
function notifyDependents(state: State, settled: Vertex): Settlement[] {
  const settlements: Settlement[] = [];
  const dependents = settled.links?.dependents.splice(0) ?? [];
  const place = settled.links?.value || sizeOf(settled.payload) >= WEIGHTY_BYTES ? "front" : "back";
  for (const { vertex, toleratesFailure } of place === "front" ? dependents.reverse() : dependents) {
    if (isSettled(vertex)) continue;
    noteNeed(vertex, settled);
    if (settled.state === "failed" && !toleratesFailure) settlements.push([vertex, true, settled.payload]);
    else if (--linksOf(vertex).unsettledNeeds > 0) continue;
    else if (vertex instanceof Task) makeReady(state, vertex, place);
    else settlements.push([vertex, false, undefined]);
  }
  return settlements;
}

function makeReady(state: State, task: Task, place: "front" | "back"): void {
  // It was sent ahead, as part of a chain.
  if (task.state === "assigned") return;
  state.counts.waiting -= 1;
  if (task.links) findLargeInputs(task, task.call);
  enqueue(state, task, place);
}

export function findLargeInputs(vertex: Vertex, call?: Call): void {
  const links = linksOf(vertex);
  if (!links.inputs.some((input) => input.links?.value)) return;
  const own = links.inputs.flatMap((input) => input.links?.value ?? []);
  links.largeInputs = [...new Set(own.concat(call?.links?.largeInputs ?? []))];
}

function record(state: State, vertex: Vertex, failed: boolean, payload: Carried): void {
  if (vertex instanceof Task) retire(state, vertex, failed, payload);
  else if (vertex instanceof Call && !failed) findLargeInputs(vertex);
  // It was cancelled while its result was being secured.
  if (failed) dropValue(state, vertex);
  vertex.state = failed ? "failed" : "done";
  vertex.payload = payload;
}

/** Reports a task's outcome to its client, and lets go of all that it needed in order to run. */
function retire(state: State, task: Task, failed: boolean, payload: Carried): void {
  const { counts, outbox } = state;
  const { call } = task;
  const { session } = call;
  const remade = task.history?.remakes;
  if (payload === CANCELLED) endAttempt(state, task, "cancelled");
  else if (failed) endAttempt(state, task, "failed", { error: payload as SerializedValue });
  else endAttempt(state, task, "done");
  if (task.state === "waiting" || task.state === "parked") counts.waiting -= 1;
  else if (task.state === "delayed") state.delayed.delete(task.id);
  if (task.state === "staged") unstage(state, task);
  else if (task.worker) outbox.idToWorker(task.worker, "cancel", task.id);
  // The calls behind this one may have been waiting only for their turn.
  else if (call.policy.actor) wakeActor(state, call);
  counts.unfinished -= 1;
  session.unfinished -= 1;
  if (remade) finishRemake(state, task, remade, failed, payload);
  else report(state, task, failed, payload);
  if (!session.listening && session.unfinished === 0) state.closing.push(session);
  endSubtasks(state, task, !failed);
  dropInputs(state, task);
  dropUser(state, call);
}

function report({ counts, outbox, sessions }: State, { call, localId }: Task, failed: boolean, payload: Carried): void {
  const { session, name } = call;
  if (failed) counts.failed += 1;
  else counts.done += 1;
  if (session.listening) {
    session.settled.add(localId, failed, payload);
    outbox.sessionsWithResults.add(session);
  } else if (failed && sessions.has(session))
    outbox.toSession(session.root, { type: "unseen-failure", name, error: payload as SerializedValue });
}

function dropInputs(state: State, { links }: Vertex): void {
  if (!links) return;
  links.largeInputs = undefined;
  for (const input of links.inputs.splice(0)) dropUser(state, input);
}
