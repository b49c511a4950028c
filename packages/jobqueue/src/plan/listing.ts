import { nameJobs } from "@tsworker/protocol";
import type { JobReport } from "../adapters/adapter.ts";
import { CANCEL_AGAIN_MS } from "../systems/cancel-all.ts";
import { addJob, forgive, queuedJobs, type Command, type Job, type Plan } from "./state.ts";

/** Jobs in a row that may end without connecting. More would only repeat the cause. */
const FAILED_STARTS_ALLOWED = 3;

/** One listing can miss a job that is there. */
const MISSES_BEFORE_GONE = 2;

const UNCONNECTED = "it runs, but no worker has connected";

/** Brings the jobs in line with what the batch system said when it was asked at `askedMs`. */
export function applyListing(plan: Plan, reports: JobReport[], askedMs: number): Command[] {
  const reportsById = new Map(reports.map((report) => [report.id, report]));
  for (const { id, state } of reports) {
    const job = plan.jobs.get(id);
    // A submit that timed out went through after all, or a job that had ended was requeued.
    const isNew = !job || (job.state === "ended" && !job.leaving);
    if (isNew && state !== "ended" && state !== "ending") addJob(plan, id, askedMs);
  }
  const notes = new Map<string, string[]>();
  const note = (text: string, { id }: Job): void => void notes.getOrInsert(text, []).push(id);
  const [toCancel, unconnected]: [string[], string[]] = [[], []];

  for (const job of queuedJobs(plan)) {
    if (job.submittedMs > askedMs || plan.demand.jobs.has(job.id)) continue;
    const { state = "missing", reason = "", isStuck } = reportsById.get(job.id) ?? {};
    job.misses = state === "missing" ? job.misses + 1 : 0;
    job.isInQueue = state !== "ended" && job.misses < (job.state === "ended" ? 1 : MISSES_BEFORE_GONE);
    if (job.state === "ended") {
      const isIgnored =
        job.isInQueue && state !== "ending" && askedMs - (job.cancelledMs ?? Infinity) > CANCEL_AGAIN_MS;
      if (isIgnored) toCancel.push(job.id);
    } else if (state === "pending") {
      if (isStuck && reason !== job.reason) note(`cannot start as things are: ${reason}`, job);
      // Not every system says that a job can never start. Where work waits, it is told why in any case.
      const isUnexplained = !isStuck && !job.isReported && plan.demand.jobs.size + plan.demand.work.jobs === 0;
      if (isUnexplained && reason && askedMs - job.submittedMs >= plan.settings.connectWithinMs) {
        note(`cannot start yet: ${reason}`, job);
        job.isReported = true;
      }
      Object.assign(job, { state, reason, startedMs: undefined });
    } else if (state === "running") {
      job.startedMs ??= askedMs;
      const isOverdue = !job.hasConnected && !job.leaving && askedMs - job.startedMs >= plan.settings.connectWithinMs;
      if (isOverdue && job.reason !== UNCONNECTED) unconnected.push(job.id);
      Object.assign(job, { state, reason: isOverdue ? UNCONNECTED : reason });
    } else if (state !== "missing" || !job.isInQueue) {
      end(plan, job, reason || (state === "missing" ? "no longer in the queue" : "ended"));
      // Should the listings have been wrong, it must not run on unknown to anyone.
      if (state === "missing" && !job.hasConnected) toCancel.push(job.id);
      if (state === "failed") {
        toCancel.push(job.id);
        note(`will be removed, after a fault: ${reason}`, job);
      } else if (job.wasBusy && !job.leaving) note(`ended (${job.reason}), so any tasks from there run again`, job);
    }
  }
  for (const id of toCancel) Object.assign(plan.jobs.get(id)!, { leaving: "cancelling", cancelledMs: undefined });
  const commands = Array.from(notes, ([text, ids]): Command => ({ type: "warn", text: `${nameJobs(ids)} ${text}.` }));
  if (unconnected.length > 0) commands.push({ type: "report-unconnected", ids: unconnected });
  if (toCancel.length > 0) commands.push({ type: "cancel", ids: toCancel });
  return commands;
}

function end(plan: Plan, job: Job, reason: string): void {
  Object.assign(job, { state: "ended", reason });
  // What stood in the way may have been the site's limit on jobs, or a node that is mended by now.
  if (plan.pause?.kind === "limit") plan.pause = undefined;
  if (job.hasConnected) forgive(plan);
  if (job.hasConnected || job.leaving || ++plan.failedStarts < FAILED_STARTS_ALLOWED) return;
  plan.failure ??= { code: "WORKERS_NOT_STARTING", lastJob: job, count: plan.failedStarts };
}
