import { BATCH_BYTES, BATCH_TASKS, LARGE_VALUE_BYTES } from "./limits.ts";
import type { Outcomes } from "./messages.ts";
import { sizeOf, type Carried } from "./payload.ts";

/** Collects outcomes into batches of bounded size. */
export class OutcomeBatches {
  private batches: Outcomes[] = [];
  private last: Outcomes | undefined;
  private lastBytes = 0;

  add(id: number, failed: boolean, value: Carried): void {
    let batch = this.last;
    if (!batch || isFull(batch.ids.length, this.lastBytes)) {
      batch = this.last = { ids: [], failed: [], values: [] };
      this.batches.push(batch);
      this.lastBytes = 0;
    }
    batch.ids.push(id);
    batch.failed.push(failed);
    batch.values.push(value);
    this.lastBytes += sizeOf(value);
  }

  take(): Outcomes[] {
    const { batches } = this;
    this.batches = [];
    this.last = undefined;
    return batches;
  }
}

export function isFull(tasks: number, bytes: number): boolean {
  return tasks >= BATCH_TASKS || bytes >= BATCH_BYTES;
}

export function forEachOutcome(
  { ids, failed, values }: Outcomes,
  visit: (id: number, failed: boolean, value: Carried) => void,
): void {
  for (let index = 0; index < ids.length; index++) visit(ids[index]!, failed[index]!, values[index]);
}

/** Whether a value is to travel apart from messages. */
export function isLarge(value: Carried): boolean {
  return value instanceof Uint8Array && value.length >= LARGE_VALUE_BYTES;
}
