import { Field } from "@tsworker/scheduler";
import type { RunLog } from "./run-log.ts";
import type { JobRow, RunRow, ScalingRow } from "./tables.ts";

/** The jobs that the cluster submitted, and those that are known only by their workers. */
export function jobRows(log: RunLog): JobRow[] {
  const jobs = new Map<string, JobRow>();
  const [closed] = log.eventsOf("closed");
  for (const { id, timeMs, pool, cores, state, reason } of log.eventsOf("job")) {
    const job = jobs.getOrInsertComputed(id, () => ({ ...newJob(log, id, timeMs), pool, cores }));
    job.state = state;
    if (state === "pending") job.pendingReason = reason || job.pendingReason;
    else if (state === "running") job.startedMs ??= timeMs;
    else if (state === "ended") [job.endedMs, job.endReason] = [timeMs, reason];
  }
  const submitted = new Set(jobs.keys());
  const byHand = new Map<JobRow, number>();
  for (const { worker, jobId, timeMs, threads, isReplacement } of new Map(
    log.eventsOf("worker").map((event) => [event.worker, event]),
  ).values()) {
    const job = jobs.getOrInsertComputed(jobId, () => newJob(log, jobId, timeMs));
    job.connectedMs ??= timeMs;
    job.startedMs = Math.min(job.startedMs ?? timeMs, timeMs);
    job.submittedMs = Math.min(job.submittedMs, timeMs);
    if (submitted.has(jobId)) continue;
    if (!isReplacement) job.cores += threads;
    byHand.set(job, Math.max(byHand.get(job) ?? 0, log.workers.get(worker)!.leftMs ?? Infinity));
  }
  for (const [job, leftMs] of byHand) if (leftMs < Infinity) [job.state, job.endedMs] = ["ended", leftMs];
  for (const [worker, ms] of busyByWorker(log)) {
    const job = jobs.get(log.workers.get(worker)?.jobId ?? "");
    if (job) job.busyCoreMs += ms;
  }
  for (const job of jobs.values()) {
    if (closed && job.endedMs === undefined)
      Object.assign(job, { state: "ended", endedMs: closed.timeMs, endReason: "the run ended" });
    const endMs = job.endedMs ?? log.toMs;
    const startMs = job.startedMs ?? endMs;
    job.pendingMs = startMs - job.submittedMs;
    job.runningMs = endMs - startMs;
    // Only the time for which the log has the tasks too.
    job.heldCoreMs = job.cores * Math.max(0, endMs - Math.max(startMs, log.fromMs));
  }
  return [...jobs.values()];
}

export function runRow(log: RunLog, jobs: JobRow[]): RunRow {
  const { runId, host, startedAt, toMs, isComplete, counts } = log;
  return {
    runId,
    host,
    startedAt,
    durationMs: toMs,
    closed: log.eventsOf("closed").length > 0,
    complete: isComplete,
    done: counts.done,
    failed: counts.failed,
    unfinished: counts.waiting + counts.queued + counts.running,
    busyCoreMs: jobs.reduce((sum, { busyCoreMs }) => sum + busyCoreMs, 0),
    heldCoreMs: jobs.reduce((sum, { heldCoreMs }) => sum + heldCoreMs, 0),
  };
}

export function scalingRows(log: RunLog): ScalingRow[] {
  const { runId } = log;
  return log.eventsOf("scaling").map(({ timeMs, pool, jobs, reason }) => ({ runId, timeMs, pool, jobs, reason }));
}

function newJob({ runId }: RunLog, id: string, submittedMs: number): JobRow {
  return {
    runId,
    id,
    pool: "",
    cores: 0,
    state: "running",
    pendingReason: "",
    endReason: "",
    submittedMs,
    startedMs: undefined,
    connectedMs: undefined,
    endedMs: undefined,
    pendingMs: 0,
    runningMs: 0,
    busyCoreMs: 0,
    heldCoreMs: 0,
  };
}

function busyByWorker({ attempts }: RunLog): Map<number, number> {
  const busy = new Map<number, number>();
  for (let index = 0; index < attempts.length; index++) {
    const worker = attempts.get(index, Field.worker);
    busy.set(worker, (busy.get(worker) ?? 0) + attempts.busyCoreMs(index));
  }
  return busy;
}
