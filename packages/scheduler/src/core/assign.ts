import { isFull, sizeOf, type AwaitedInput, type Input, type SerializedValue } from "@tsworker/protocol";
import { noteSending } from "./attempts.ts";
import { charge } from "./capacity.ts";
import { isSettled, linksOf, type Session, type State, type Task, type Vertex, type Worker } from "./state.ts";

/** From this size a value is worth the bookkeeping of sending it only once to each worker. */
const SHARED_BYTES = 16 * 1024;

/** Keeps a task with millions of small inputs within one message. */
const IN_PLACE_BYTES = 64 * 2 ** 20;

/** Gives a task to a worker, after whatever the worker lacks in order to run it. `sendBatch` ends the round. */
export function assign(state: State, worker: Worker, task: Task): void {
  task.state = "assigned";
  task.worker = worker;
  task.assignedMs = worker.usedMs = state.nowMs;
  noteSending(state, worker, task);
  worker.tasks.set(task.id, task);
  if (task.history?.suspect) worker.suspects.add(task);
  charge(worker, task, false);

  const { call } = task;
  if (addCopy(worker, call)) {
    const { id, name, functionKey, body, policy, contextChanges } = call;
    sendBaseContext(state, worker, call.session.root);
    call.timing.firstRunMs = Math.min(call.timing.firstRunMs, state.nowMs);
    const inputs = inputsFor(state, worker, call) as Input[];
    state.outbox.toWorker(worker, {
      type: "call",
      call: { id, client: call.session.root.peer, name, functionKey, body, policy, contextChanges, inputs },
    });
  }
  const inputs = task.links?.inputs.length ? inputsFor(state, worker, task) : null;
  const batch = (worker.batch ??= { tasks: { ids: [], calls: [], args: [], attempts: [], inputs: [] }, bytes: 0 });
  batch.tasks.ids.push(task.id);
  batch.tasks.calls.push(call.id);
  batch.tasks.args.push(task.payload);
  batch.tasks.attempts.push(task.attempt);
  batch.tasks.inputs.push(inputs);
  batch.bytes += sizeOf(task.payload);
  if (inputs) for (const [, , value] of inputs) batch.bytes += Array.isArray(value) ? 0 : sizeOf(value);
  if (isFull(batch.tasks.ids.length, batch.bytes)) sendBatch(state, worker);
}

export function sendBatch(state: State, worker: Worker): void {
  if (worker.batch) state.outbox.toWorker(worker, { type: "assign", tasks: worker.batch.tasks });
  worker.batch = undefined;
}

function sendBaseContext(state: State, worker: Worker, client: Session): void {
  if (!client.context || worker.clientsWithContext.has(client)) return;
  worker.clientsWithContext.add(client);
  state.outbox.toWorker(worker, { type: "context", client: client.peer, context: client.context });
}

/** The worker has the large ones by now. Those of middle size go ahead in messages of their own, and stay for its next task. */
function inputsFor(state: State, worker: Worker, vertex: Vertex): (Input | AwaitedInput)[] {
  let bytesInPlace = 0;
  return linksOf(vertex).inputs.map((input) => {
    if (!isSettled(input)) return [input.localId, null, input.id];
    const value = input.links?.value;
    if (value?.outcome) return [input.localId, value.outcome.failed, value.outcome.payload];
    if (value) return [input.localId, false, [value.key!]];
    const bytes = sizeOf(input.payload);
    const failed = input.state === "failed";
    if (bytes < SHARED_BYTES && (bytesInPlace += bytes) < IN_PLACE_BYTES) return [input.localId, failed, input.payload];
    if (addCopy(worker, input))
      state.outbox.toWorker(worker, { type: "share", id: input.id, value: input.payload as SerializedValue });
    return [input.localId, failed, [input.id]];
  });
}

/** False if the worker has it already. */
function addCopy(worker: Worker, vertex: Vertex): boolean {
  if (worker.copies.has(vertex)) return false;
  worker.copies.add(vertex);
  (linksOf(vertex).holders ??= new Set()).add(worker);
  return true;
}
