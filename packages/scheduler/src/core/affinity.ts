import type { State, Task, Worker } from "./state.ts";

/** Ten times what it costs to start a thread and load a client's code. */
const AFFINITY_MS = 1000;

/**
 * For a worker that has had to evict one client's thread for another's. Serving the clients in turn would start a thread
 * for every batch, so it prefers `clients`, which have threads there, for one time slice.
 */
export function startAffinity(state: State, worker: Worker, clients: number[]): void {
  worker.affinity = { clients: new Set(clients), untilMs: state.nowMs + AFFINITY_MS };
}

/** False while the worker prefers other clients than the task's, and one of them has queued tasks. */
export function isAllowedByAffinity({ nowMs, lanes }: State, { affinity }: Worker, task: Task): boolean {
  if (!affinity || nowMs >= affinity.untilMs) return true;
  const isPreferred = (candidate: Task | undefined): boolean =>
    candidate?.state === "queued" && affinity.clients.has(candidate.call.session.root.peer);
  return (
    affinity.clients.has(task.call.session.root.peer) || !lanes.some(({ tasks }) => isPreferred(tasks.peekFront()))
  );
}
