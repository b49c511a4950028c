import {
  forEachOutcome,
  MAX_SUBTASK_DEPTH,
  type Carried,
  type Fault,
  type FromClient,
  type SerializedValue,
} from "@tsworker/protocol";
import { serializeErrorInfo } from "@tsworker/serialization/values";
import { addTask, CANCELLED, connect, dropUser, settle, UNKNOWN_FUTURE } from "./graph.ts";
import { choosePool } from "./pools.ts";
import { Call, isSettled, Session, Task, Vertex, type PeerId, type State } from "./state.ts";
import { statusOf } from "./status.ts";
import { noteMiss } from "./transfers.ts";
import { giveKey, holdValue, Value } from "./values.ts";

export function openSession(state: State, peer: PeerId, parent?: Task): Session {
  const session = new Session(peer, parent);
  state.sessions.add(session);
  state.outbox.toSession(session, { type: "threads", count: state.threads });
  return session;
}

/** Cancels a client's tasks and frees its data. */
export function closeSession(state: State, session: Session): void {
  if (!state.sessions.delete(session)) return;
  session.listening = false;
  failUnfinished(state, session, CANCELLED);
  for (const vertex of session.vertices.values()) release(state, session, vertex.localId);
  if (session.root !== session) return;
  for (const other of state.sessions) if (other.root === session) state.closing.push(other);
  for (const worker of state.workers.values())
    state.outbox.toWorker(worker, { type: "forget-client", client: session.peer });
}

export function onClientMessage(state: State, session: Session, message: FromClient): void {
  switch (message.type) {
    case "submit":
      return submit(state, session, message.tasks);
    case "call":
      return defineCall(state, session, message);
    case "context":
      return void (session.context ??= message.context);
    case "put":
      return forEachOutcome(message.outcomes, (id, failed, value) => put(state, session, id, failed, value));
    case "forward":
      return forward(state, session, message.id, session.vertices.get(message.source));
    case "locate":
      return locate(state, session, message.id, message.missed);
    case "expect":
      return void register(state, session, new Vertex(state.nextId++, message.id));
    case "release":
      for (const id of message.ids) release(state, session, id);
      return;
    case "upcoming": {
      const call = session.vertices.get(message.call);
      if (call instanceof Call) call.upcoming = message.count;
      return;
    }
    case "code":
      return void session.code.set(message.key, message.bytes);
    case "fetch-code":
      return state.outbox.toSession(session, { type: "code", key: message.key, bytes: session.code.get(message.key) });
    case "ask": {
      // The shell answers scripts, so this comes from inside a task.
      const fault = { code: "INVALID_OPTION", message: `Only a script can ${message.service}, not a task.` } as const;
      return state.outbox.toSession(session, { type: "answer", id: message.id, fault });
    }
    case "status":
      return state.outbox.toSession(session, { type: "status", status: statusOf(state) });
  }
}

/** A large value counts as there at once. Tasks that take it are parked until its bytes have followed. */
function put(state: State, session: Session, id: number, failed: boolean, payload: Carried): void {
  const vertex = expected(session, id) ?? register(state, session, new Vertex(state.nextId++, id));
  if (Array.isArray(payload)) {
    if (failed) return void state.closing.push(session);
    const value = new Value(payload[0]);
    holdValue(state, vertex, value);
    giveKey(state, value, vertex.id);
    value.uploader = "client";
    state.journal.transfer("started", value, "client", "scheduler");
    state.outbox.toSession(session, { type: "upload", id, key: vertex.id });
  }
  settle(state, vertex, failed, payload);
}

function forward(state: State, session: Session, id: number, source: Vertex | undefined): void {
  const vertex = expected(session, id);
  if (!vertex) return;
  if (!source || !isSettled(source)) return settle(state, vertex, true, UNKNOWN_FUTURE);
  if (source.links?.value) holdValue(state, vertex, source.links.value);
  source.links?.value?.recipe?.futures.push(id);
  settle(state, vertex, source.state === "failed", source.payload);
}

function expected(session: Session, id: number): Vertex | undefined {
  const vertex = session.vertices.get(id);
  return vertex?.constructor === Vertex && !isSettled(vertex) ? vertex : undefined;
}

function locate(state: State, session: Session, id: number, missed: string | undefined): void {
  const value = session.vertices.get(id)?.links?.value;
  if (!value) return state.outbox.toSession(session, { type: "replaced", id, failed: true, value: UNKNOWN_FUTURE });
  if (missed !== undefined) noteMiss(session, state.workersById.get(missed));
  value.askers.push({ session, id });
  state.changedValues.add(value);
}

function submit(state: State, session: Session, tasks: Extract<FromClient, { type: "submit" }>["tasks"]): void {
  const { ids, calls, args, needs } = tasks;
  let call: Vertex | undefined;
  for (let index = 0; index < ids.length; index++) {
    if (call?.localId !== calls[index]) call = session.vertices.get(calls[index]!);
    // No client of ours sends this, and there is nothing to run.
    if (!(call instanceof Call)) return void state.closing.push(session);
    const task = register(state, session, new Task(state.nextId++, ids[index]!, call, args[index]));
    addTask(state, task, needs[index]!);
    state.journal.submitted(task);
  }
}

function defineCall(state: State, session: Session, spec: Extract<FromClient, { type: "call" }>): void {
  let timing = state.timings.get(spec.functionKey);
  if (!timing)
    state.timings.set(
      spec.functionKey,
      (timing = {
        us: undefined,
        firstRunMs: Infinity,
        runs: 0,
        meanMs: 0,
        longestMs: 0,
        resultBytes: 0,
        crowdedBytes: 0,
        crowdings: 0,
        thinnedRuns: 0,
      }),
    );
  const call = register(state, session, new Call(state.nextId++, session, spec, timing));
  const fault = whyTooDeep(call) ?? choosePool(state, call);
  if (fault) settle(state, call, true, serializeErrorInfo(fault));
  else connect(state, session, call, spec.needs);
}

function whyTooDeep({ session, name }: Call): Fault | undefined {
  if (session.depth <= MAX_SUBTASK_DEPTH) return undefined;
  return {
    code: "LIMIT_EXCEEDED",
    message: `Task ${name} would be a subtask at depth ${session.depth}, and the limit is ${MAX_SUBTASK_DEPTH}. Does a task submit itself without end?`,
  };
}

/** A client puts a settled future again under its old id when it becomes an argument. */
function register<T extends Vertex>(state: State, session: Session, vertex: T): T {
  release(state, session, vertex.localId);
  session.vertices.set(vertex.localId, vertex);
  return vertex;
}

function release(state: State, session: Session, id: number): void {
  const vertex = session.vertices.take(id);
  if (!vertex) return;
  failIfUnfinished(state, vertex, CANCELLED);
  dropUser(state, vertex);
}

function failUnfinished(state: State, session: Session, error: SerializedValue): void {
  if (session.unfinished > 0) for (const vertex of session.vertices.values()) failIfUnfinished(state, vertex, error);
}

function failIfUnfinished(state: State, vertex: Vertex, error: SerializedValue): void {
  if (!(vertex instanceof Call) && !isSettled(vertex)) settle(state, vertex, true, error);
}
