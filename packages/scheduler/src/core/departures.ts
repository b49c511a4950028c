import { formatDuration, type FromSupervisor, type Status } from "@tsworker/protocol";
import { serializeErrorInfo } from "@tsworker/serialization/values";
import { reconsider } from "./capacity.ts";
import { thinOut } from "./crowding.ts";
import { blameFetch, rerun } from "./faults.ts";
import { settle } from "./graph.ts";
import { tooLong } from "./pools.ts";
import { isSettled, type PeerId, type State, type Worker } from "./state.ts";
import { hasExpired, noteOutlasting } from "./timing.ts";
import { removeHolder, unwant } from "./values.ts";
import { countThreads, evacuateActor, takeAllBack } from "./workers.ts";

// The ways in which a worker goes: it drains, its job is ended, its link is cut, or it dies.

/** A supervisor reports an exit within milliseconds. Past this, it is only the link that was lost. */
const EXIT_REPORT_MS = 5000;

export function onJobs(state: State, jobs: Status["jobs"]): void {
  state.jobs = jobs;
  const draining = new Set(jobs.filter((job) => job.state === "draining").map(({ id }) => id));
  for (const worker of state.workers.values()) {
    dropIfHopeless(state, worker);
    if (worker.leaving || worker.draining === draining.has(worker.info.jobId)) continue;
    worker.draining = !worker.draining;
    state.journal.workerChanged(worker, worker.draining ? "draining" : "working");
    reassess(state, worker);
  }
}

export function onLink(state: State, peer: PeerId, isUp: boolean): void {
  const worker = state.workers.get(peer);
  if (!worker) return;
  worker.cutOff = !isUp;
  state.journal.workerChanged(worker, isUp ? "reconnected" : "cut off");
  reassess(state, worker);
  dropIfHopeless(state, worker);
}

export function onSupervisorMessage(state: State, message: FromSupervisor): void {
  if (message.type === "leaving") return beginLeaving(state, message.supervisorId);
  const worker = state.workersById.get(message.workerId);
  if (!worker) return;
  worker.exit = { crash: message.crash };
  // While it is connected, its last results may still be on their way.
  if (worker.connected) dropIfHopeless(state, worker);
  else buryWorker(state, worker);
}

/** Lets each leaving job go once its workers hold nothing that would be lost. */
export function dismissLeavers(state: State): void {
  for (const [supervisorId, phase] of state.leaving) {
    if (phase === "dismissed") continue;
    if (workersOf(state, supervisorId).some(({ connected, atRisk }) => connected && atRisk.size > 0)) continue;
    state.leaving.set(supervisorId, "dismissed");
    state.outbox.toPeer(state.supervisors.get(supervisorId)!, { type: "shut-down" });
  }
}

/** A worker's tasks are rerun once it is known whether one of them may have killed it. */
export function disconnectWorker(state: State, worker: Worker, reason: string, silent: boolean): void {
  const { workerId, supervisorId, offer } = worker.info;
  worker.connected = false;
  if (worker.tasks.size === 0) worker.lastStaged = [...worker.staged];
  state.workers.delete(worker.peer);
  state.journal.workerChanged(worker, "left");
  countThreads(state, -offer.cores);
  reassess(state, worker);
  for (const value of worker.wanted) unwant(state, value, worker);
  for (const value of worker.values) {
    removeHolder(state, value, worker);
    if (value.uploader === worker) value.uploader = undefined;
  }
  const supervisor = state.supervisors.get(supervisorId);
  if (supervisor !== undefined && silent) state.outbox.toPeer(supervisor, { type: "kill-worker", workerId, reason });
  if (supervisor === undefined || silent || worker.exit) buryWorker(state, worker);
  else state.outbox.remind(EXIT_REPORT_MS, { type: "exit-unexplained", workerId });
}

/** Over a slow link, its workers may have got here first. */
export function addSupervisor(state: State, peer: PeerId, supervisorId: string): void {
  state.supervisors.set(supervisorId, peer);
  for (const worker of workersOf(state, supervisorId)) {
    worker.orphaned = false;
    reassess(state, worker);
  }
}

/** The whole job is going, which is no task's fault. */
export function loseSupervisor(state: State, peer: PeerId): void {
  const [supervisorId] = [...state.supervisors].find(([, other]) => other === peer) ?? [];
  if (supervisorId === undefined) return;
  state.supervisors.delete(supervisorId);
  state.leaving.delete(supervisorId);
  for (const worker of workersOf(state, supervisorId)) {
    worker.orphaned = true;
    if (!worker.connected) buryWorker(state, worker);
    reassess(state, worker);
    dropIfHopeless(state, worker);
  }
}

export function buryWorker(state: State, worker: Worker): void {
  const { workerId, host } = worker.info;
  const crash = worker.exit?.crash && `worker ${workerId} on ${host} ${worker.exit.crash}`;
  const cause = crash ?? `worker ${workerId} on ${host} was lost`;
  state.workersById.delete(workerId);
  if (crash) state.journal.workerChanged(worker, "crashed");
  for (const vertex of worker.copies) vertex.links?.holders?.delete(worker);
  worker.copies.clear();
  for (const actor of worker.actors) evacuateActor(state, worker, actor, cause);
  if (crash) thinOut(state, worker, crash);
  if (!crash && hasExpired(state, worker)) failEndlessTasks(state, worker);
  rerun(state, takeAllBack(worker, [...worker.tasks.keys()]), crash, cause, "process");
  if (crash) blameFetch(state, worker.lastStaged, crash);
}

function failEndlessTasks(state: State, worker: Worker): void {
  for (const task of worker.tasks.values()) {
    const ranMs = task.booked && !isSettled(task) && noteOutlasting(worker, task);
    if (!ranMs) continue;
    const fault = tooLong(task.call, `had not finished after ${formatDuration(ranMs)}`, worker.freshLifeMs!);
    settle(state, task, true, serializeErrorInfo(fault));
  }
}

function beginLeaving(state: State, supervisorId: string): void {
  const supervisor = state.supervisors.get(supervisorId);
  if (supervisor === undefined) return;
  state.leaving.set(supervisorId, "handing-over");
  state.outbox.toPeer(supervisor, { type: "stay" });
  for (const worker of workersOf(state, supervisorId)) {
    worker.leaving = worker.draining = true;
    state.journal.workerChanged(worker, "leaving");
    reassess(state, worker);
  }
}

/** A link is not worth waiting for once its other end is known to be gone. */
function dropIfHopeless(state: State, { connected, cutOff, exit, orphaned, peer, info }: Worker): void {
  if (!connected || !cutOff) return;
  if (exit || orphaned || state.jobs.some((job) => job.id === info.jobId && job.state === "ended"))
    state.outbox.toShell({ type: "drop", peer, reason: "its process has ended" });
}

/** What the worker can be relied on for has changed, and with it the plans for its values and its staged tasks. */
function reassess(state: State, worker: Worker): void {
  for (const value of [...worker.values, ...worker.wanted]) state.changedValues.add(value);
  state.changedWorkers.add(worker);
  reconsider(state, worker);
}

function workersOf({ workersById }: State, supervisorId: string): Worker[] {
  return [...workersById.values()].filter(({ info }) => info.supervisorId === supervisorId);
}
