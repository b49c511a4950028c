import { Ledger } from "@tsworker/protocol";
import { BACKLOG_US, hasIdleThread, isOpen } from "./capacity.ts";
import { outranks } from "./lanes.ts";
import { ancestorsIn } from "./lineage.ts";
import { hasInputs } from "./staging.ts";
import { Call, isSettled, largeInputsOf, Task, type State, type Vertex, type Worker } from "./state.ts";
import { exists, type Value } from "./values.ts";

/** Recomputes everything that the state caches. It visits every task, so only tests call it, after a flush. */
export function checkInvariants(state: State): void {
  const held: Vertex[] = [];
  for (const session of state.sessions) for (const vertex of session.vertices.values()) held.push(vertex);
  const tasks = held.filter((vertex): vertex is Task => vertex instanceof Task && !isSettled(vertex));
  const unfinished = [...tasks, ...state.remakes];
  const waiting = unfinished.filter(({ state }) => state === "waiting" || state === "parked");
  check(state.counts.unfinished === unfinished.length, "the count of unfinished tasks is off");
  check(state.counts.waiting === waiting.length, "the count of waiting tasks is off");
  for (const session of state.sessions) {
    const own = unfinished.filter(({ call }) => call.session === session);
    check(session.unfinished === own.length, "a session's count is off");
  }
  checkWhereabouts(state, unfinished);
  checkValues(state, checkUsers(state, held, unfinished));
  let threads = 0;
  for (const worker of state.workersById.values()) {
    checkAccount(state, worker);
    if (worker.connected) threads += worker.info.offer.cores;
  }
  check(state.threads === threads, "the count of threads is off");
  state.lanes.forEach((lane, index) => {
    check(lane.listed && (index === 0 || !outranks(state.lanes[index - 1]!, lane)), "the lanes are out of order");
  });
}

function check(holds: boolean, problem: string, about?: Vertex | Value): void {
  if (!holds) throw new Error(about ? `${problem}: ${"id" in about ? about.id : about.key}` : problem);
}

function tally<T>(counts: Map<T, number>, item: T): void {
  counts.set(item, (counts.get(item) ?? 0) + 1);
}

/** Every unfinished task is in the one place from which it will move on. */
function checkWhereabouts(state: State, unfinished: Task[]): void {
  const lanes = new Set(state.lanes);
  for (const { call } of unfinished) if (call.policy.actor) lanes.add(call.lane!);
  const places = new Map<Task, number>();
  for (const lane of lanes) for (const task of lane.tasks.toArray()) tally(places, task);
  for (const task of unfinished) {
    const { id, call, worker, state: is, links } = task;
    const belongsInLane = is === "queued" || (is === "waiting" && call.policy.actor !== undefined);
    check((places.get(task) ?? 0) === Number(belongsInLane), "a task disagrees with the lanes", task);
    check(state.delayed.has(id) === (is === "delayed"), "a task disagrees with the delayed tasks", task);
    check((worker?.tasks.get(id) === task) === (is === "assigned"), "a task disagrees with its worker", task);
    check((worker?.staged.has(task) === true) === (is === "staged"), "a task disagrees with its stage", task);
    check((links?.value?.maker === task) === (is === "securing"), "a task disagrees with its result", task);
    const isWaiting = is === "waiting" || is === "parked";
    const needs = links?.unsettledNeeds ?? 0;
    check(is === "assigned" ? needs <= 1 : needs > 0 === isWaiting, "a task disagrees with its needs", task);
    if (worker) check(state.workersById.get(worker.info.workerId) === worker, "a task is on a buried worker", task);
    if (is === "assigned" && worker!.connected) check(hasInputs(worker!, task), "a task lacks its inputs", task);
    if (is !== "parked") continue;
    const awaited = largeInputsOf(task)!.filter(({ parked }) => parked.includes(task));
    check(awaited.length === links!.unsettledNeeds, "a parked task miscounts what it lacks", task);
    for (const { remake, uploader } of awaited) check(Boolean(remake ?? uploader), "a task is parked for ever", task);
  }
}

/** Workers keep copies only of what someone still uses. Returns the vertices in use. */
function checkUsers(state: State, held: Vertex[], unfinished: Task[]): Iterable<Vertex> {
  const users = new Map<Vertex, number>();
  for (const vertex of held) tally(users, vertex);
  for (const { call } of unfinished) tally(users, call);
  const calls = [...users.keys()].filter((vertex) => vertex instanceof Call);
  for (const { links } of [...unfinished, ...calls]) for (const input of links?.inputs ?? []) tally(users, input);
  for (const [vertex, count] of users) check((vertex.links?.users ?? 1) === count, "its users are off", vertex);
  for (const worker of state.workersById.values())
    for (const vertex of worker.copies) check(users.has(vertex), "a worker keeps an unused vertex", vertex);
  return users.keys();
}

/** Whatever may be asked for exists or can be made, and nothing else is kept. */
function checkValues(state: State, inUse: Iterable<Vertex>): void {
  const [users, heirs] = [new Map<Value, number>(), new Map<Value, number>()];
  for (const { links } of inUse) if (links?.value) tally(users, links.value);
  const needed = new Set(users.keys());
  for (const value of needed) {
    for (const ancestor of value.recipe ? ancestorsIn(value.recipe) : []) {
      tally(heirs, ancestor);
      needed.add(ancestor);
    }
  }
  for (const value of needed) {
    const { holders, recipe, isStored, uploader } = value;
    check(value.users === (users.get(value) ?? 0), "a value miscounts its users", value);
    check(value.heirs === (heirs.get(value) ?? 0), "a value miscounts its heirs", value);
    if (value.users > 0) check(exists(value) || Boolean(recipe ?? uploader), "a value is lost in silence", value);
    else check(holders.size === 0 || !(recipe ?? isStored), "a worker keeps a value that nothing uses", value);
    const hasSafeCopy = isStored || [...holders].some(({ draining }) => !draining);
    for (const holder of holders) {
      check(holder.connected && holder.values.has(value), "a value disagrees with its holder", value);
      check(holder.atRisk.has(value) === (holder.draining ? !hasSafeCopy : !isStored), "its risk is off", value);
    }
  }
  for (const value of state.values.values()) check(needed.has(value), "a value is kept for nobody", value);
}

function checkAccount(state: State, worker: Worker): void {
  const free = new Ledger(worker.info.offer);
  let [loadUs, valueBytes] = [0, 0];
  for (const task of worker.tasks.values()) {
    loadUs += task.loadUs;
    if (task.booked) free.take(task.call.policy.reserves);
  }
  for (const { policy } of worker.actors) {
    loadUs += BACKLOG_US * policy.reserves.cores;
    free.take(policy.reserves);
  }
  for (const values of [worker.values, worker.wanted]) for (const { bytes } of values) valueBytes += bytes;
  check(worker.loadUs === loadUs, "a worker's load is off");
  check(worker.valueBytes === valueBytes, "the size of a worker's values is off");
  check(worker.free.cores === free.cores && worker.free.memoryBytes === free.memoryBytes, "a worker's ledger is off");
  check(state.open.has(worker) === isOpen(worker), "the set of open workers is off");
  check(state.idle.has(worker) === (isOpen(worker) && hasIdleThread(worker)), "the set of idle workers is off");
}
