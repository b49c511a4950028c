import { ABSENT, Field, Kind } from "@tsworker/scheduler";
import type { RunLog } from "./run-log.ts";
import type { FunctionRow, TaskRow } from "./tables.ts";

const OUTCOMES: Record<number, TaskRow["outcome"]> = {
  [Kind.submitted]: "unfinished",
  [Kind.running]: "unfinished",
  [Kind.done]: "done",
  [Kind.failed]: "failed",
  [Kind.cancelled]: "cancelled",
  [Kind.retried]: "retried",
  [Kind.interrupted]: "interrupted",
  [Kind.remade]: "remade",
};

export function taskRow({ runId, attempts, functions, causes, workers }: RunLog, index: number): TaskRow {
  const get = (field: number): number => attempts.get(index, field);
  const between = (from: number, to: number): number => toMicroseconds(get(to) - get(from));
  const hasRun = attempts.hasRun(index);
  const cause = get(Field.cause) === ABSENT ? undefined : causes[get(Field.cause)];
  const submittedMs = attempts.firstSubmittedMs(index);
  return {
    runId,
    id: get(Field.id),
    name: functions[get(Field.function)] ?? "",
    attempt: get(Field.attempt),
    outcome: OUTCOMES[get(Field.kind)]!,
    cause: cause && [cause.title, ...cause.frames.slice(0, 1)].join(" at "),
    worker: workers.get(get(Field.worker))?.id,
    thread: hasRun ? get(Field.thread) : undefined,
    cores: get(Field.cores),
    after: get(Field.after) === ABSENT ? undefined : get(Field.after),
    submittedMs,
    startedMs: hasRun ? get(Field.started) : undefined,
    endedMs: toMicroseconds(get(Field.delivered)),
    earlierAttemptsMs: toMicroseconds(get(Field.submitted) - submittedMs),
    waitingMs: between(Field.submitted, Field.ready),
    queuedMs: between(Field.ready, Field.fetching),
    fetchingMs: between(Field.fetching, Field.assigned),
    assignedMs: between(Field.assigned, Field.started),
    runningMs: between(Field.started, Field.finished),
    deliveringMs: between(Field.finished, Field.delivered),
  };
}

/** By index, with holes for functions whose tasks are no longer in the log. */
export function functionRows({ runId, attempts, functions }: RunLog): FunctionRow[] {
  const tallies: { tasks: number; failed: number; timesMs: number[] }[] = [];
  for (let index = 0; index < attempts.length; index++) {
    if (!attempts.isLast(index)) continue;
    const tally = (tallies[attempts.get(index, Field.function)] ??= { tasks: 0, failed: 0, timesMs: [] });
    const kind = attempts.get(index, Field.kind);
    tally.tasks += 1;
    if (kind === Kind.done) tally.timesMs.push(attempts.runningMs(index));
    else if (kind === Kind.failed) tally.failed += 1;
  }
  return tallies.map(({ tasks, failed, timesMs }, index) => {
    const sorted = new Float64Array(timesMs).sort();
    const totalMs = toMicroseconds(sorted.reduce((sum, ms) => sum + ms, 0));
    const percentile = (rank: number): number =>
      toMicroseconds(sorted[Math.ceil((rank * sorted.length) / 100) - 1] ?? 0);
    return {
      runId,
      name: functions[index] ?? "",
      tasks,
      done: sorted.length,
      failed,
      totalMs,
      meanMs: totalMs / Math.max(1, sorted.length),
      p50Ms: percentile(50),
      p90Ms: percentile(90),
      p99Ms: percentile(99),
      maxMs: percentile(100),
    };
  });
}

/** Rounds to the log's own precision. */
export function toMicroseconds(ms: number): number {
  return Math.round(ms * 1000) / 1000;
}
