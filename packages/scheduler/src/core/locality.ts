import { isAvailable } from "./capacity.ts";
import { hasInputs, isAtHand } from "./staging.ts";
import { largeInputsOf, type Lane, type State, type Task, type Worker } from "./state.ts";

/** A fair network's pace, by which bytes to fetch are weighed against work to wait for. */
const BYTES_PER_US = 500;

/** How far down a lane a free worker looks for a task whose inputs it has. */
const LOOKAHEAD = 256;

/**
 * A worker that `suits`, and the place in the lane of its next task. That is the first, whose inputs then have to move,
 * unless a later one needs no transfer and the first can count on a worker that has its own.
 */
export function nearestPair(
  state: State,
  { tasks }: Lane,
  suits: (worker: Worker) => boolean,
): { worker: Worker; index: number } | undefined {
  const head = tasks.peekFront()!;
  let [nearest, leastUs] = [undefined as Worker | undefined, Infinity];
  for (const worker of state.open) {
    const us = suits(worker)
      ? bytesToFetch(worker, head) / BYTES_PER_US + worker.loadUs / worker.info.offer.cores
      : Infinity;
    if (us < leastUs) [nearest, leastUs] = [worker, us];
  }
  if (!nearest) return undefined;
  const isStaying = (worker: Worker): boolean => isAvailable(worker) && !worker.draining && hasInputs(worker, head);
  if (!hasInputs(nearest, head) && [...largeInputsOf(head)![0]!.holders].some(isStaying)) {
    for (let index = 1; index < Math.min(LOOKAHEAD, tasks.length); index++) {
      const task = tasks.peekAt(index)!;
      if (task.state === "queued" && task.links?.largeInputs && hasInputs(nearest, task))
        return { worker: nearest, index };
    }
  }
  return { worker: nearest, index: 0 };
}

function bytesToFetch(worker: Worker, task: Task): number {
  let bytes = 0;
  for (const value of largeInputsOf(task)!)
    if (!isAtHand(worker, value) && !worker.wanted.has(value)) bytes += value.bytes;
  return bytes;
}
