import { ABSENT, Field, FIELD_COUNT, forEachRecord, Kind, type Frame } from "@tsworker/scheduler";

/** The states of an attempt in order, each with the time at which it begins. The last ends at "delivered". */
export const STATES = ["waiting", "queued", "fetching", "assigned", "running", "delivering"] as const;
export const TIMES = (["submitted", "ready", "fetching", "assigned", "started", "finished", "delivered"] as const).map(
  (name) => Field[name],
);

export function endedBadly(kind: number): boolean {
  return kind === Kind.failed || kind === Kind.retried || kind === Kind.interrupted;
}

/**
 * A run's attempts, in one array since there may be millions. Times are in milliseconds, and none is absent: a state
 * that was skipped takes no time. One that has not ended has the kind "submitted" or "running", and lasts to the log's end.
 */
export class Attempts {
  length = 0;
  /** For each task that had more than one attempt. */
  private readonly earlier = new Map<number, { firstSubmittedMs: number; attempt: number; endedUs: number }>();
  private rows: Float64Array;

  /** With `hasGaps`, a task without an end may have lost it, and is left out. */
  constructor(frames: Frame[], hasGaps: boolean) {
    this.rows = new Float64Array(FIELD_COUNT * frames.reduce((sum, { recordCount }) => sum + recordCount, 1));
    const { timeMs, tasks } = frames.at(-1)!;
    const wantsUnfinished = !hasGaps && tasks.waiting + tasks.queued + tasks.running > 0;
    const groups: number[][] = [];
    const running = new Map<number, Float64Array>();
    const visit = (row: Readonly<Float64Array>): void => {
      const kind = row[Field.kind];
      if (kind === Kind.running) running.set(row[Field.id]!, row.slice());
      else if (kind !== Kind.submitted) {
        if (running.size > 0) running.delete(row[Field.id]!);
        this.add(row, timeMs);
      } else if (wantsUnfinished) groups.push(GROUP_FIELDS.map((field) => row[field]!));
    };
    for (const { records } of frames) forEachRecord(records, visit);
    if (!wantsUnfinished) return;
    for (const row of running.values()) this.add(row, timeMs);
    this.addUnstarted(groups, timeMs);
  }

  get(index: number, field: number): number {
    return this.rows[index * FIELD_COUNT + field]!;
  }

  /** Whether this is the attempt that stands for its task. */
  isLast(index: number): boolean {
    const kind = this.get(index, Field.kind);
    return kind !== Kind.retried && kind !== Kind.interrupted && kind !== Kind.remade;
  }

  hasRun(index: number): boolean {
    return this.get(index, Field.thread) !== ABSENT;
  }

  runningMs(index: number): number {
    return this.get(index, Field.finished) - this.get(index, Field.started);
  }

  /** A task that waits for a future lends its cores out. */
  busyCoreMs(index: number): number {
    return Math.max(0, this.runningMs(index) - this.get(index, Field.lent)) * this.get(index, Field.cores);
  }

  firstSubmittedMs(index: number): number {
    const earlier = this.earlier.size > 0 ? this.earlier.get(this.get(index, Field.id)) : undefined;
    return earlier?.firstSubmittedMs ?? this.get(index, Field.submitted);
  }

  private add(row: Readonly<Float64Array>, endMs: number): void {
    const index = this.length++;
    if (this.length * FIELD_COUNT > this.rows.length) this.grow();
    const [rows, at] = [this.rows, index * FIELD_COUNT];
    rows.set(row, at);
    rows[at + Field.lent]! /= 1000;
    for (let step = TIMES.length - 1, nextMs = endMs; step >= 0; step--) {
      const us = row[TIMES[step]!]!;
      rows[at + TIMES[step]!] = nextMs = us === ABSENT ? nextMs : Math.min(nextMs, us / 1000);
    }
    if (this.isLast(index)) return;
    const firstSubmittedMs = this.firstSubmittedMs(index);
    this.earlier.set(row[Field.id]!, {
      firstSubmittedMs,
      attempt: row[Field.attempt]!,
      endedUs: row[Field.delivered]!,
    });
  }

  private addUnstarted(groups: number[][], endMs: number): void {
    const known = new Set<number>();
    for (let index = 0; index < this.length; index++) if (this.isLast(index)) known.add(this.get(index, Field.id));
    const row = new Float64Array(FIELD_COUNT).fill(ABSENT);
    row[Field.kind] = Kind.submitted;
    row[Field.lent] = row[Field.cores] = 0;
    for (const [firstId = 0, count = 0, functionIndex = 0, submittedUs = 0, readyUs = 0] of groups) {
      for (let id = firstId; id < firstId + count; id++) {
        if (known.has(id)) continue;
        const earlier = this.earlier.get(id);
        row[Field.id] = id;
        row[Field.function] = functionIndex;
        row[Field.attempt] = (earlier?.attempt ?? 0) + 1;
        row[Field.submitted] = earlier?.endedUs ?? submittedUs;
        row[Field.ready] = earlier?.endedUs ?? readyUs;
        this.add(row, endMs);
      }
    }
  }

  private grow(): void {
    const rows = new Float64Array(2 * this.rows.length);
    rows.set(this.rows);
    this.rows = rows;
  }
}

const GROUP_FIELDS = [Field.id, Field.attempt, Field.function, Field.submitted, Field.ready];
