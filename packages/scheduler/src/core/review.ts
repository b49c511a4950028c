import { requeue } from "./faults.ts";
import { CANCELLED, settle } from "./graph.ts";
import { dropRecipe, remake } from "./lineage.ts";
import { isSettled, type State } from "./state.ts";
import { arrangeTransfers } from "./transfers.ts";
import { exists, failValue, removeHolder, unwant, type Value } from "./values.ts";

/** Does whatever follows from a large value's present users and whereabouts. It may be called at any time. */
export function review(state: State, value: Value): void {
  if (value.isStored || value.outcome || value.users + value.heirs === 0) dropRecipe(state, value);
  if (value.users === 0) free(state, value);
  else if (!exists(value) && value.uploader !== "client") recover(state, value);
  settleMaker(state, value);
  if (!exists(value)) return;
  wakeParked(state, value);
  if (value.outcome) announceOutcome(state, value, value.outcome);
  else arrangeTransfers(state, value);
}

/** What has no recipe is kept for as long as another value's recipe needs it. */
function free(state: State, value: Value): void {
  const { remake: needless } = value;
  value.remake = undefined;
  if (needless) settle(state, needless, true, CANCELLED);
  value.parked = [];
  for (const { session, id } of value.askers.splice(0))
    state.outbox.toSession(session, { type: "replaced", id, failed: true, value: CANCELLED });
  if (value.heirs === 0 || value.recipe || !exists(value)) forgetEverywhere(state, value);
  else if (value.isStored) forgetOnWorkers(state, value);
}

function recover(state: State, value: Value): void {
  const { storeFault } = value;
  if (value.key !== undefined) forgetEverywhere(state, value);
  if (!value.recipe) {
    const message =
      `A result was lost with its worker. It came from an actor or a task with rerun: false, so it cannot be made again. ${storeFault?.message ?? ""}`.trim();
    return failValue(value, { code: "WORKER_CRASHED", message });
  }
  const isAwaited = value.askers.length > 0 || value.wanters.size > 0 || value.parked.some((task) => !isSettled(task));
  if (isAwaited && !value.remake) remake(state, value, value.recipe);
}

function forgetOnWorkers(state: State, value: Value): void {
  for (const worker of value.holders) {
    state.outbox.idToWorker(worker, "forget", value.key!);
    removeHolder(state, value, worker);
  }
  // One that is fetching it will be told when it has it, since a second pull must not overlap with the first.
  for (const worker of value.wanters) if (!value.pulls.has(worker)) unwant(state, value, worker);
}

function forgetEverywhere(state: State, value: Value): void {
  forgetOnWorkers(state, value);
  for (const worker of value.wanters) unwant(state, value, worker);
  const { key } = value;
  if (key === undefined) return;
  if (value.isStored) state.outbox.toShell({ type: "discard", key });
  state.values.delete(key);
  state.unstorable.delete(value);
  value.key = value.uploader = value.storeFault = undefined;
  value.isStored = false;
}

/** If the scheduler has no room for a copy, the result is still better delivered than not. */
function settleMaker(state: State, value: Value): void {
  const { maker, outcome } = value;
  if (!maker || !(isSettled(maker) || value.isStored || value.storeFault || outcome)) return;
  value.maker = undefined;
  if (!isSettled(maker)) settle(state, maker, outcome !== undefined, outcome ? outcome.payload : [value.bytes]);
}

function wakeParked(state: State, value: Value): void {
  const ready = value.parked.splice(0).filter((task) => !isSettled(task) && --task.links!.unsettledNeeds === 0);
  state.counts.waiting -= ready.length;
  requeue(state, ready);
}

function announceOutcome(state: State, value: Value, { failed, payload }: NonNullable<Value["outcome"]>): void {
  forgetEverywhere(state, value);
  for (const { session, id } of value.askers.splice(0))
    state.outbox.toSession(session, { type: "replaced", id, failed, value: payload });
}
