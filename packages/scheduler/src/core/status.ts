import type { Status } from "@tsworker/protocol";

import { isSettled, type State, type Worker } from "./state.ts";

export function statusOf(state: State): Status {
  const { jobs, workers, decisions } = state;
  return {
    jobs,
    workers: Array.from(workers.values(), ({ info: { workerId, jobId, host, pid, offer } }) => ({
      id: workerId,
      jobId,
      host,
      pid,
      threads: offer.cores,
      memoryBytes: offer.memoryBytes,
    })),
    tasks: countTasks(state),
    ...decisions,
  };
}

export function countTasks({ workers, counts }: State): Status["tasks"] {
  const { unfinished, waiting, done, failed } = counts;
  const running = workers.values().reduce((sum, worker) => sum + runningOn(worker), 0);
  return { waiting, queued: unfinished - waiting - running, running, done, failed };
}

/** Most starts are not reported, but a worker runs its tasks in order, as many at once as it has cores for. */
export function runningOn({ tasks, lending, info }: Worker): number {
  let [running, cores] = [0, 0];
  for (const task of tasks.values()) {
    if (!lending.has(task) && (cores += task.call.policy.reserves.cores) > info.offer.cores) break;
    if (!isSettled(task)) running += 1;
  }
  return running;
}
