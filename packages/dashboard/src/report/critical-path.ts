import { ABSENT, Field } from "@tsworker/scheduler";
import type { Attempts } from "../profile/attempts.ts";

/** Of the chains in which each task waited last for the one before, the one that ran longest. Its first task comes first. */
export function criticalPath(attempts: Attempts): { indexes: number[]; runningMs: number } {
  const needed = new Map<number, number | undefined>();
  for (let index = 0; index < attempts.length; index++) needed.set(attempts.get(index, Field.after), undefined);
  needed.delete(ABSENT);
  const chainMs = new Float64Array(attempts.length);
  const previous = new Int32Array(attempts.length);
  let last = -1;
  // A task's record follows those of the tasks that it waited for.
  for (let index = 0; index < attempts.length; index++) {
    if (!attempts.isLast(index) || !attempts.hasRun(index)) continue;
    const before = needed.get(attempts.get(index, Field.after));
    previous[index] = before ?? -1;
    chainMs[index] = attempts.runningMs(index) + (before === undefined ? 0 : chainMs[before]!);
    if (needed.has(attempts.get(index, Field.id))) needed.set(attempts.get(index, Field.id), index);
    if (last < 0 || chainMs[index]! >= chainMs[last]!) last = index;
  }
  const indexes = [];
  for (let index = last; index >= 0; index = previous[index]!) indexes.push(index);
  return { indexes: indexes.reverse(), runningMs: chainMs[last] ?? 0 };
}
