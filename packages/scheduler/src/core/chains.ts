import { keyOfAmounts } from "@tsworker/protocol";
import { assign } from "./assign.ts";
import { forgetWorker } from "./attempts.ts";
import { hasRoom } from "./capacity.ts";
import { findLargeInputs } from "./graph.ts";
import { BRIEF_US, largeInputsOf, Task, type Call, type State, type Worker } from "./state.ts";

// A chain of brief tasks would spend its time on trips to the scheduler. So a task that lacks only the result of the
// one just assigned is sent ahead, and the thread hands that result on. If it cannot, the worker returns the task.

/** As much as a thread takes in one batch. */
const CHAIN_US = 5000;

/** A result with many dependents is no chain. */
const DEPENDENTS_TRIED = 4;

export function sendChainAfter(state: State, worker: Worker, first: Task): void {
  const limitUs = worker.loadUs + CHAIN_US;
  for (
    let leader = first, next;
    worker.loadUs < limitUs && hasRoom(worker) && (next = followerOf(leader));
    leader = next
  ) {
    state.counts.waiting -= 1;
    next.readyMs = state.clockMs;
    assign(state, worker, next);
  }
}

/** For a task that has come back from a worker. False unless it was sent ahead, and its input is still not made. */
export function waitAgain(state: State, task: Task): boolean {
  if (!task.links?.unsettledNeeds) {
    // That input may have turned out large.
    if (task.links) findLargeInputs(task, task.call);
    return false;
  }
  task.state = "waiting";
  task.readyMs = undefined;
  forgetWorker(task);
  state.counts.waiting += 1;
  return true;
}

function followerOf(leader: Task): Task | undefined {
  const { links, call } = leader;
  if (!links?.dependents.length || leader.booked || leader.history?.suspect || call.timing.resultBytes > 0)
    return undefined;
  // The worker could turn the leader's success into a timeout, and the scheduler into a cancel, after it was handed on.
  if (!isPlainAndBrief(call)) return undefined;
  for (const { vertex, toleratesFailure } of links.dependents.slice(0, DEPENDENTS_TRIED))
    if (!toleratesFailure && vertex instanceof Task && canFollow(vertex, leader)) return vertex;
  return undefined;
}

function canFollow(task: Task, leader: Task): boolean {
  const { state, links, call } = task;
  if (state !== "waiting" || links!.unsettledNeeds > 1 || call.state !== "done" || largeInputsOf(task)) return false;
  // A crash loses the results that were handed on just before it, so the same chain would meet it again and again.
  if (task.attempt > 1) return false;
  if (!links!.inputs.includes(leader) || links!.inputs.some((input) => input.links?.value)) return false;
  return call === leader.call || (isPlainAndBrief(call) && isPlacedAlike(call, leader.call));
}

function isPlainAndBrief({ policy, timing }: Call): boolean {
  const us = Math.max(timing.us ?? Infinity, 1000 * (policy.expectedMs ?? 0));
  return us < BRIEF_US && policy.rerun && policy.timeoutMs === undefined && !policy.actor;
}

function isPlacedAlike(call: Call, other: Call): boolean {
  return (
    call.pool === other.pool &&
    call.policy.priority === other.policy.priority &&
    keyOfAmounts(call.policy.reserves) === keyOfAmounts(other.policy.reserves)
  );
}
