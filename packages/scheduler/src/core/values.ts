import type { Carried, Fault, SerializedValue } from "@tsworker/protocol";
import { serializeErrorInfo } from "@tsworker/serialization/values";
import { linksOf, type Call, type Session, type State, type Task, type Vertex, type Worker } from "./state.ts";

/** A large value. The scheduler knows its size and whereabouts, and how to make it again. */
export class Value {
  bytes: number;
  /** What its holders call it, while it exists. A remade value may differ, so it gets a new key. */
  key: number | undefined = undefined;
  /** The vertices whose result it is, and the recipes that would need it. */
  users = 0;
  heirs = 0;
  readonly holders = new Set<Worker>();
  /** The scheduler has a copy. */
  isStored = false;
  /** Nothing is to be made again in order to get it back, so the scheduler must have a copy. */
  mustStore = false;
  uploader: Worker | "client" | undefined = undefined;
  storeFault: Fault | undefined = undefined;
  recipe: Recipe | undefined = undefined;
  remake: Task | undefined = undefined;
  /** The task that made it, while that is "securing". */
  maker: Task | undefined = undefined;
  /** What stands in for it once it is lost for good, or has been remade as something that fits in a message. */
  outcome: { failed: boolean; payload: SerializedValue } | undefined = undefined;
  /** Who waits for it: tasks that it exist, clients to be told where it is, and workers to get a copy. */
  parked: Task[] = [];
  askers: { session: Session; id: number }[] = [];
  readonly wanters = new Set<Worker>();
  /** Workers that are fetching it, each with its source. */
  readonly pulls = new Map<Worker, Worker | "scheduler">();

  constructor(bytes: number) {
    this.bytes = bytes;
  }
}

/** All that it takes to run a finished task again. It holds no vertex that has links, so it keeps no graph alive. */
export interface Recipe {
  call: Pick<Call, "session" | "name" | "functionKey" | "body" | "policy" | "timing">;
  shared: Ingredient[];
  args: Carried;
  own: Ingredient[];
  attempt: number;
  /** The client's numbers for it. */
  futures: number[];
  /** The longest line of recipes behind it, and what it would free, in bytes, to store the value instead. */
  depth: number;
  weight: number;
}

export interface Ingredient extends Pick<Vertex, "localId" | "state" | "payload"> {
  value: Value | undefined;
}

export function exists({ isStored, holders, outcome }: Value): boolean {
  return isStored || holders.size > 0 || outcome !== undefined;
}

export function holdValue(state: State, vertex: Vertex, value: Value): void {
  linksOf(vertex).value = value;
  value.users += 1;
  state.changedValues.add(value);
}

export function dropValue(state: State, { links }: Vertex): void {
  if (!links?.value) return;
  links.value.users -= 1;
  state.changedValues.add(links.value);
  links.value = undefined;
}

export function giveKey(state: State, value: Value, key: number): void {
  value.key = key;
  state.values.set(key, value);
}

export function addHolder(state: State, value: Value, worker: Worker): void {
  value.holders.add(worker);
  worker.values.add(value);
  worker.valueBytes += value.bytes;
  state.changedValues.add(value);
}

export function removeHolder(state: State, value: Value, worker: Worker): void {
  value.holders.delete(worker);
  worker.values.delete(value);
  worker.atRisk.delete(value);
  worker.valueBytes -= value.bytes;
  state.changedWorkers.add(worker);
}

export function want(state: State, value: Value, worker: Worker): void {
  if (value.holders.has(worker) || worker.wanted.has(value)) return;
  value.wanters.add(worker);
  worker.wanted.add(value);
  worker.valueBytes += value.bytes;
  state.changedValues.add(value);
}

export function unwant(state: State, value: Value, worker: Worker): void {
  if (!worker.wanted.delete(value)) return;
  value.wanters.delete(worker);
  value.pulls.delete(worker);
  worker.valueBytes -= value.bytes;
  state.changedWorkers.add(worker);
}

/** A large result has its key and holder by now. */
export function finishRemake(state: State, task: Task, value: Value, failed: boolean, payload: Carried): void {
  state.remakes.delete(task);
  state.changedValues.add(value);
  // Otherwise it was called off, and the value can still be made another time.
  if (value.remake === task && !Array.isArray(payload)) value.outcome = { failed, payload };
  value.remake = undefined;
}

export function failValue(value: Value, fault: Fault): void {
  value.outcome = { failed: true, payload: serializeErrorInfo(fault) };
}
