import type { Amounts } from "@tsworker/protocol";
import Denque from "denque";
import { isAllowedByAffinity } from "./affinity.ts";
import { assign, sendBatch } from "./assign.ts";
import {
  BACKLOG_US,
  hasRoom,
  hasUnclaimedRoom,
  hostActor,
  isAvailable,
  isEmpty,
  reconsider,
  roomBesideActors,
  suspectsAdmit,
} from "./capacity.ts";
import { sendChainAfter } from "./chains.ts";
import { footprintOf, hasMemoryFor } from "./crowding.ts";
import { headOf, list, orderByRank, shareFairly, unlist } from "./lanes.ts";
import { nearestPair } from "./locality.ts";
import { advanceStaged, fetchInputs, hasInputs, parkIfLacking, sendOrStage } from "./staging.ts";
import { BRIEF_US, largeInputsOf, type Call, type Lane, type State, type Task, type Worker } from "./state.ts";
import { hasTimeFor } from "./timing.ts";

/** What one round of placement has done so far. */
interface Round {
  given: Set<Worker>;
  /** Room held back for lanes that did not fit, so that narrow tasks cannot starve a wide one. */
  heldBack: [Worker, Amounts, workingBytes: number][];
}

/** Hands queued tasks to workers with room, best lane first. Lanes of one rank take turns from round to round. */
export function place(state: State): void {
  const { busyActors, changedWorkers, lanes, open } = state;
  if (busyActors.size === 0 && changedWorkers.size === 0 && (lanes.length === 0 || open.size === 0)) return;
  const round: Round = { given: new Set(changedWorkers), heldBack: [] };
  for (const worker of round.given) advanceStaged(state, worker);
  changedWorkers.clear();
  const isShared = state.clients.size > 1 && lanes.length > 1;
  if (isShared) shareFairly(state);
  const served: Lane[] = [];
  for (let index = state.lanes.length - 1; index >= 0 && state.open.size > 0; index--) {
    const lane = state.lanes[index]!;
    const head = headOf(lane);
    if (head && !serve(state, round, lane, head)) continue;
    if (head) head.call.session.root.lastTurn = ++state.turns;
    unlist(state, index);
    if (headOf(lane) && !head?.call.host) served.push(lane);
  }
  if (isShared) orderByRank(state);
  for (const lane of served) list(state, lane);
  for (const actor of state.busyActors) feedActor(state, round, actor);
  state.busyActors.clear();
  for (const [worker, amounts, bytes] of round.heldBack) {
    worker.free.give(amounts);
    worker.workingBytes -= bytes;
  }
  for (const worker of round.given) sendBatch(state, worker);
}

/** False if the lane got nothing, and so keeps its turn. */
function serve(state: State, round: Round, lane: Lane, head: Task): boolean {
  if (lane.isolated) return isolate(state, round, lane);
  const { reserves, actor } = head.call.policy;
  const served = actor ? placeActor(state, head) : spread(state, round, lane, reserves);
  if (headOf(lane) && !head.call.host) holdBack(state, round, head, () => reserves);
  return served;
}

/** Deals even shares to the workers with an idle thread, then to the others, for as long as any of them takes one. */
function spread(state: State, round: Round, lane: Lane, reserves: Amounts): boolean {
  const before = lane.tasks.length;
  const { lastToFinish } = state;
  // A brief task runs faster on the worker whose caches are warm than on one that has been idle.
  if (lastToFinish && before === 1 && state.idle.has(lastToFinish) && isBrief(headOf(lane))) {
    deal(state, round, [lastToFinish], lane, reserves, 1);
  }
  if (shouldPack(state, headOf(lane))) deal(state, round, busiestFirst(state.idle), lane, reserves, Infinity);
  for (let left = Infinity; lane.tasks.length < left && headOf(lane);) {
    left = lane.tasks.length;
    const share = Math.ceil(left / state.open.size);
    deal(state, round, state.idle, lane, reserves, share);
    deal(state, round, state.open, lane, reserves, share);
    if (lane.tasks.length === left) placeNearInputs(state, round, lane, reserves);
  }
  return lane.tasks.length < before;
}

function isBrief(task: Task | undefined): boolean {
  return (task?.call.timing.us ?? Infinity) < BRIEF_US;
}

function shouldPack({ pools, idle }: State, task: Task | undefined): boolean {
  if (!task || idle.size < 2 || (task.call.timing.us ?? Infinity) < BACKLOG_US) return false;
  return pools.some(({ name, packs }) => packs && name === task.call.pool);
}

/** Among equals the oldest, which keeps the workers of one job together. */
function busiestFirst(workers: Set<Worker>): Worker[] {
  return [...workers].sort((a, b) => b.loadUs - a.loadUs || a.peer - b.peer);
}

/** Whether the worker may run the task at all, now or once it has room. */
function mayRun(state: State, worker: Worker, task: Task): boolean {
  const { pool, session } = task.call;
  return (
    worker.pool === pool &&
    (!worker.draining || session.depth > 0) &&
    hasTimeFor(state, worker, task) &&
    suspectsAdmit(worker, task) &&
    isAllowedByAffinity(state, worker, task)
  );
}

function takes(state: State, worker: Worker, task: Task, reserves: Amounts): boolean {
  return hasRoom(worker) && worker.free.covers(reserves) && mayRun(state, worker, task) && hasMemoryFor(worker, task);
}

/** A task that is unmeasured may be brief, and must not wait for someone else's transfer. */
function canStart(worker: Worker, task: Task): boolean {
  if (!hasInputs(worker, task)) return false;
  return worker.staged.size === 0 || hasUnclaimedRoom(worker) || (task.call.timing.us ?? 0) < BRIEF_US;
}

/** For a lane whose first task has large inputs, and no worker with room has them all. */
function placeNearInputs(state: State, round: Round, lane: Lane, reserves: Amounts): void {
  let head: Task | undefined;
  while ((head = headOf(lane)) && parkIfLacking(state, head)) lane.tasks.shift();
  if (!head || !largeInputsOf(head)) return;
  const pair = nearestPair(state, lane, (worker) => takes(state, worker, head, reserves) && hasUnclaimedRoom(worker));
  if (!pair) return;
  sendOrStage(state, pair.worker, lane.tasks.removeOne(pair.index)!);
  round.given.add(pair.worker);
  reconsider(state, pair.worker);
}

function deal(
  state: State,
  round: Round,
  workers: Iterable<Worker>,
  lane: Lane,
  reserves: Amounts,
  share: number,
): void {
  const dealt: Worker[] = [];
  for (const worker of workers) {
    if (!headOf(lane)) break;
    let count = 0;
    for (let head; count < share && (head = headOf(lane)); count++) {
      if (!takes(state, worker, head, reserves) || !canStart(worker, head)) break;
      assign(state, worker, lane.tasks.shift()!);
      if (head.links) sendChainAfter(state, worker, head);
    }
    if (count > 0) dealt.push(worker);
  }
  for (const worker of dealt) {
    round.given.add(worker);
    // To the back of the line.
    state.open.delete(worker);
    state.idle.delete(worker);
    reconsider(state, worker);
  }
}

function placeActor(state: State, first: Task): boolean {
  const { call } = first;
  const worker = leastLoaded(
    state.open,
    (worker) => worker.free.covers(call.policy.reserves) && mayRun(state, worker, first),
  );
  if (!worker) return false;
  hostActor(worker, call);
  reconsider(state, worker);
  state.busyActors.add(call);
  return true;
}

function feedActor(state: State, round: Round, { host, lane }: Call): void {
  if (!host || !isAvailable(host) || !lane) return;
  let head;
  while ((head = headOf(lane)) && hasInputs(host, head)) assign(state, host, lane.tasks.shift()!);
  // The call keeps its place in the lane, since none may overtake it.
  if (head) fetchInputs(state, host, head);
  round.given.add(host);
  reconsider(state, host);
}

function isolate(state: State, round: Round, lane: Lane): boolean {
  const tasks = lane.tasks.toArray().filter((task) => task.state === "queued" && !parkIfLacking(state, task));
  lane.tasks = new Denque(tasks);
  if (tasks.length === 0) return true;
  const suits = (worker: Worker): boolean =>
    isEmpty(worker) &&
    tasks.every((task) => worker.free.covers(task.call.policy.reserves) && mayRun(state, worker, task));
  const worker = leastLoaded(state.open, suits);
  if (!worker) {
    holdBack(state, round, tasks[0]!, ({ info }) => info.offer);
    return false;
  }
  lane.tasks.clear();
  for (const task of tasks) sendOrStage(state, worker, task);
  worker.isolating = true;
  round.given.add(worker);
  reconsider(state, worker);
  return true;
}

/** Keeps later lanes from taking room on the worker that is nearest to having room for the task. */
function holdBack(state: State, round: Round, task: Task, amountsOn: (worker: Worker) => Amounts): void {
  // One that only waits for a transfer has threads to spare for brief tasks.
  const suits = (candidate: Worker): boolean =>
    candidate.staged.size === 0 &&
    mayRun(state, candidate, task) &&
    roomBesideActors(candidate).covers(task.call.policy.reserves);
  const worker = leastLoaded(state.open, suits);
  if (!worker) return;
  worker.free.take(amountsOn(worker));
  worker.workingBytes += footprintOf(task);
  round.heldBack.push([worker, amountsOn(worker), footprintOf(task)]);
}

function leastLoaded(workers: Iterable<Worker>, suits: (worker: Worker) => boolean): Worker | undefined {
  let best: Worker | undefined;
  for (const worker of workers) if ((!best || worker.loadUs < best.loadUs) && suits(worker)) best = worker;
  return best;
}
