import type { Fault, FromWorker } from "@tsworker/protocol";
import { serializeErrorInfo } from "@tsworker/serialization/values";
import { isAvailable } from "./capacity.ts";
import { settle } from "./graph.ts";
import { headOf } from "./lanes.ts";
import { isSettled, largeInputsOf, type Session, type State, type Worker } from "./state.ts";
import { addHolder, failValue, unwant, want, type Value } from "./values.ts";

/** A value that many want spreads as a tree, since each that has it becomes a source for others. */
const PULLS_PER_SOURCE = 4;

/** After this many misses a firewall is likely, and each further try would cost a timeout. */
const MISSES_ALLOWED = 3;

/** About five minutes of checks, since a miss may have been a passing fault. */
const CHECKS_UNTIL_FORGIVEN = 60;

type Receiver = Worker | Session;

/** Gets a value that exists to those who wait for it, and to safety if its holders are draining. */
export function arrangeTransfers(state: State, value: Value): void {
  const isStranded = markRisk(state, value);
  const hasHeir = isStranded && handOver(state, value);
  const needsRelay = [answerAskers(state, value), startPulls(state, value)].includes(false);
  if (value.isStored || value.uploader || value.storeFault) return;
  if (!value.mustStore && !needsRelay && (!isStranded || hasHeir)) return;
  value.uploader = [...value.holders].find(isInTouch);
  if (!value.uploader) return;
  state.outbox.toWorker(value.uploader, { type: "upload", key: value.key! });
  state.journal.transfer("started", value, value.uploader, "scheduler");
}

export function onPulled(
  state: State,
  worker: Worker,
  { key, arrived, fault }: Extract<FromWorker, { type: "pulled" }>,
): void {
  const value = state.values.get(key);
  const source = value?.pulls.get(worker);
  if (!value || !source) return arrived ? state.outbox.idToWorker(worker, "forget", key) : undefined;
  value.pulls.delete(worker);
  state.journal.transfer(arrived ? "arrived" : "failed", value, source, worker);
  state.changedValues.add(value);
  if (arrived) {
    unwant(state, value, worker);
    addHolder(state, value, worker);
  } else if (fault) {
    worker.isFull = true;
    giveUp(state, value, worker, fault);
  } else if (source !== "scheduler") noteMiss(worker, source);
}

export function onStored(state: State, key: number, fault: Fault | undefined): void {
  const value = state.values.get(key);
  if (!value) return fault ? undefined : state.outbox.toShell({ type: "discard", key });
  state.journal.transfer(fault ? "failed" : "arrived", value, value.uploader ?? "client", "scheduler");
  if (!fault) value.isStored = true;
  else if (value.uploader === "client") failValue(value, fault);
  else state.unstorable.add(value);
  value.storeFault = fault;
  value.uploader = undefined;
  state.changedValues.add(value);
}

export function noteMiss({ unreachable }: Receiver, source: Worker | undefined): void {
  if (source?.connected) unreachable.add(source);
}

/** A disk that was full may have room again, and a network may have mended. */
export function forgiveFailures(state: State): void {
  for (const value of state.unstorable) {
    value.storeFault = undefined;
    state.changedValues.add(value);
  }
  state.unstorable.clear();
  for (const worker of state.workers.values()) worker.isFull = false;
  if (++state.checks % CHECKS_UNTIL_FORGIVEN !== 0) return;
  for (const { unreachable } of [...state.workers.values(), ...state.sessions]) unreachable.clear();
}

/** True if only draining workers have it. Any other holder is at risk too, since it may be told to drain and go at once. */
function markRisk(state: State, value: Value): boolean {
  const isStranded = !value.isStored && [...value.holders].every(({ draining }) => draining);
  for (const holder of value.holders) {
    if (isStranded || (!value.isStored && !holder.draining)) holder.atRisk.add(value);
    else if (holder.atRisk.delete(value)) state.changedWorkers.add(holder);
  }
  return isStranded;
}

/** False if there is no worker to take it. */
function handOver(state: State, value: Value): boolean {
  const isStaying = (worker: Worker): boolean => isAvailable(worker) && !worker.draining && !worker.isFull;
  if ([...value.wanters].some(isStaying)) return true;
  if (value.uploader) return false;
  let heir: Worker | undefined;
  for (const worker of state.workers.values())
    if (isStaying(worker) && (!heir || worker.valueBytes < heir.valueBytes) && holderFor(worker, value)) heir = worker;
  if (heir) want(state, value, heir);
  return heir !== undefined;
}

/** False if any has to wait for the scheduler to get a copy. */
function answerAskers({ outbox, journal }: State, value: Value): boolean {
  value.askers = value.askers.filter(({ session, id }) => {
    const source = value.isStored ? "scheduler" : holderFor(session, value);
    if (source) journal.transfer("started", value, source, "client");
    if (source) outbox.toSession(session, { type: "located", id, ...describeSource(value, source) });
    else if (value.storeFault)
      outbox.toSession(session, { type: "replaced", id, failed: true, value: serializeErrorInfo(value.storeFault) });
    return !source && !value.storeFault;
  });
  return value.askers.length === 0;
}

/** False if any has to wait for the scheduler to get a copy. */
function startPulls(state: State, value: Value): boolean {
  let allHaveSources = true;
  for (const worker of value.wanters) {
    if (value.pulls.size >= PULLS_PER_SOURCE * (value.holders.size + Number(value.isStored))) break;
    if (value.pulls.has(worker)) continue;
    const source = holderFor(worker, value) ?? (value.isStored ? "scheduler" : undefined);
    if (source) {
      value.pulls.set(worker, source);
      state.journal.transfer("started", value, source, worker);
      state.outbox.toWorker(worker, { type: "pull", ...describeSource(value, source) });
    } else if (value.storeFault) giveUp(state, value, worker, value.storeFault);
    else allHaveSources = false;
  }
  return allHaveSources;
}

/** The least busy of the holders that a receiver may be able to reach. */
function holderFor(receiver: Receiver, { holders, pulls }: Value): Worker | undefined {
  const { unreachable } = receiver;
  for (const worker of unreachable) if (!worker.connected) unreachable.delete(worker);
  if (unreachable.size >= MISSES_ALLOWED) return undefined;
  const served = new Map<unknown, number>();
  for (const source of pulls.values()) served.set(source, (served.get(source) ?? 0) + 1);
  let best: Worker | undefined;
  for (const holder of holders) {
    if (!holder.info.route || !isInTouch(holder) || unreachable.has(holder)) continue;
    if (!served.has(holder)) return holder;
    if (!best || served.get(holder)! < served.get(best)!) best = holder;
  }
  return best;
}

function isInTouch({ connected, cutOff }: Worker): boolean {
  return connected && !cutOff;
}

function describeSource({ key, bytes }: Value, source: Worker | "scheduler") {
  const from = source === "scheduler" ? undefined : { workerId: source.info.workerId, route: source.info.route! };
  return { key: key!, bytes, from };
}

/** Fails the tasks that wait on a worker for a value that it cannot get. */
function giveUp(state: State, value: Value, worker: Worker, fault: Fault): void {
  unwant(state, value, worker);
  state.changedValues.add(value);
  const calls = [...worker.actors].flatMap(({ lane }) => (lane && headOf(lane)) ?? []);
  for (const task of [...worker.staged, ...calls])
    if (!isSettled(task) && largeInputsOf(task)?.includes(value)) settle(state, task, true, serializeErrorInfo(fault));
}
