import { type Carried, type FromWorker, type WorkerHello } from "@tsworker/protocol";
import { startAffinity } from "./affinity.ts";
import { beginRuns, endRun, nextAttempt, nextRun, noteLending, onVitals } from "./attempts.ts";
import { charge, discharge, reconsider } from "./capacity.ts";
import { onClientMessage, openSession } from "./clients.ts";
import { noteSuccess } from "./crowding.ts";
import { loseActor, requeue, rerun } from "./faults.ts";
import { endSubtasks, settle } from "./graph.ts";
import { keepResult } from "./lineage.ts";
import { historyOf, isSettled, Worker, type Call, type PeerId, type State, type Task } from "./state.ts";
import { recordRun } from "./timing.ts";
import { onPulled } from "./transfers.ts";

/** A retry waits twice as long each time, since what failed is often a service that needs a moment. */
const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 30_000;

export function addWorker(state: State, peer: PeerId, hello: WorkerHello): void {
  const worker = new Worker(peer, hello, state.nowMs);
  worker.orphaned = !state.supervisors.has(hello.supervisorId);
  worker.leaving = state.leaving.has(hello.supervisorId);
  worker.draining = worker.leaving || state.jobs.some(({ id, state }) => id === hello.jobId && state === "draining");
  state.workers.set(peer, worker);
  state.workersById.set(hello.workerId, worker);
  state.journal.workerJoined(worker);
  countThreads(state, hello.offer.cores);
  reconsider(state, worker);
}

export function onWorkerMessage(state: State, worker: Worker, message: FromWorker): void {
  switch (message.type) {
    case "finished":
      onFinished(state, worker, message);
      break;
    case "vitals":
      return onVitals(state, worker, message);
    case "thread-owners":
      return startAffinity(state, worker, message.clients);
    case "timed": {
      const timing = state.timings.get(message.functionKey);
      if (timing) timing.us = message.ms * 1000;
      return;
    }
    case "returned":
      requeue(state, takeAllBack(worker, message.ids));
      // Tasks come back when those ahead of them run long, whatever was measured before.
      for (const task of worker.tasks.values()) if (!worker.lending.has(task)) recharge(worker, task);
      break;
    case "interrupted":
      rerun(
        state,
        takeAllBack(worker, message.ids),
        message.crash,
        "its thread was stopped in order to end another task",
        "thread",
      );
      break;
    case "pulled":
      onPulled(state, worker, message);
      break;
    case "actor-lost":
      for (const actor of worker.actors)
        if (actor.id === message.call) evacuateActor(state, worker, actor, message.cause);
      break;
    case "lending":
      setLending(state, worker, message.id, message.lending);
      break;
    case "relay": {
      const parent = worker.tasks.get(message.id);
      if (parent?.attempt !== message.attempt || isSettled(parent)) return;
      const session = (historyOf(parent).subtasks ??= openSession(state, worker.peer, parent));
      return state.sessions.has(session) ? onClientMessage(state, session, message.message) : undefined;
    }
    case "output": {
      const { stream, text } = message;
      const client = state.clients.get(message.client);
      return client && state.outbox.toSession(client, { type: "output", stream, text });
    }
    case "code":
      return void state.clients.get(message.client)?.code.set(message.key, message.bytes);
    case "fetch-code": {
      const { client, key } = message;
      return state.outbox.toWorker(worker, {
        type: "code",
        client,
        key,
        bytes: state.clients.get(client)?.code.get(key),
      });
    }
  }
  reconsider(state, worker);
}

export function countThreads(state: State, change: number): void {
  state.threads += change;
  state.outbox.threadsChanged = state.outbox.clusterMustKnow = true;
}

function onFinished(state: State, worker: Worker, { outcomes, runs }: Extract<FromWorker, { type: "finished" }>): void {
  const { ids, failed, values } = outcomes;
  state.lastToFinish = worker;
  const runningUs = runs?.runningUs.length === ids.length ? runs.runningUs : undefined;
  if (runningUs) beginRuns(state, worker, runs!, worker.tasks.get(ids[0]!));
  for (let index = 0; index < ids.length; index++) {
    const task = worker.tasks.get(ids[index]!);
    if (runningUs) nextRun(state, ids[index]!, runningUs[index]!);
    finish(state, worker, ids[index]!, task, failed[index]!, values[index]);
    endRun(state, task);
  }
}

function finish(
  state: State,
  worker: Worker,
  id: number,
  task: Task | undefined,
  failed: boolean,
  value: Carried,
): void {
  // The signal that ends a job also ends its tasks' programs. Such a task runs again when the worker has gone.
  if (failed && worker.leaving) return;
  if (task && !failed) {
    const { timing } = task.call;
    noteSuccess(timing, Array.isArray(value) ? value[0] : 0);
    if (task.booked) recordRun(timing, state.nowMs - task.assignedMs);
  }
  if (task) takeBack(worker, task);
  const isWanted = task !== undefined && !isSettled(task);
  if (Array.isArray(value))
    return isWanted ? keepResult(state, worker, task, value[0]) : state.outbox.idToWorker(worker, "forget", id);
  if (!isWanted) return;
  const { retries, actor } = task.call.policy;
  if (!failed || retries === 0 || actor || historyOf(task).failures === retries)
    return settle(state, task, failed, value);
  const delayMs = Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** historyOf(task).failures++);
  endSubtasks(state, task, false);
  nextAttempt(state, task, "retried", { error: value });
  task.state = "delayed";
  state.delayed.set(task.id, task);
  state.outbox.remind(delayMs, { type: "retry-due", id: task.id });
}

export function evacuateActor(state: State, worker: Worker, actor: Call, cause: string): void {
  const sent = [...worker.tasks.values()].filter(({ call }) => call === actor).map(({ id }) => id);
  worker.copies.delete(actor);
  actor.links?.holders?.delete(worker);
  loseActor(state, actor, takeAllBack(worker, sent), cause);
}

function setLending(state: State, worker: Worker, id: number, lending: boolean): void {
  const task = worker.tasks.get(id);
  if (!task) return;
  noteLending(state, task, lending);
  if (lending) {
    worker.lending.add(task);
    discharge(worker, task);
  } else if (worker.lending.delete(task)) recharge(worker, task);
}

function recharge(worker: Worker, task: Task): void {
  discharge(worker, task);
  charge(worker, task, true);
}

function takeBack(worker: Worker, task: Task): void {
  worker.tasks.delete(task.id);
  if (worker.lending.size > 0) worker.lending.delete(task);
  if (worker.suspects.size > 0) worker.suspects.delete(task);
  discharge(worker, task);
  task.worker = undefined;
}

/** Leaves out those that were cancelled meanwhile. */
export function takeAllBack(worker: Worker, ids: number[]): Task[] {
  return ids.flatMap((id) => {
    const task = worker.tasks.get(id);
    if (task) takeBack(worker, task);
    return task && !isSettled(task) ? task : [];
  });
}
