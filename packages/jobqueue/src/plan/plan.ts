import { converge } from "./converge.ts";
import { applyListing } from "./listing.ts";
import { forgive, liveJobs, queuedJobs, type Command, type Event, type Job, type Plan } from "./state.ts";
import { isSearching, onListed, onSubmitFailed, onSubmitted } from "./submits.ts";

export const ENDED_JOBS_KEPT = 100;

/** Enough to see past one odd wait, and few enough to follow a queue that changes. */
const WAITS_KEPT = 32;

/** A cancel may meet a passing fault this often before those who wait for it are told. It is tried again regardless. */
const CANCEL_FAULTS_ALLOWED = 7;

/** Applies one event, and returns what brings the jobs nearer to the target. It reads no clock and does no I/O. */
export function handle(plan: Plan, event: Event, demand: Plan["demand"], nowMs: number): Command[] {
  const hasWork = demand.work.jobs > 0;
  // Where jobs follow the work, new work is how to ask for another try.
  if (plan.bounds.min < plan.bounds.max && hasWork && plan.demand.work.jobs === 0) forgive(plan);
  for (const [id, { load }] of plan.demand.jobs) {
    const job = demand.jobs.has(id) ? undefined : plan.jobs.get(id);
    if (job) job.wasBusy = hasWork && load > 0;
  }
  plan.demand = demand;
  const commands = apply(plan, event, nowMs) ?? [];
  for (const [id, { timeLeftMs }] of demand.jobs) markConnected(plan, plan.jobs.get(id), timeLeftMs <= 0, nowMs);
  return [...commands, ...converge(plan, nowMs)];
}

/** Whether the batch system has accepted all that can be asked of it for now. */
export function isAccepted(plan: Plan): boolean {
  return (
    !plan.isSubmitting &&
    plan.pause?.kind !== "passing" &&
    liveJobs(plan).every(({ leaving }) => !leaving || leaving === "draining")
  );
}

/** Whether the batch system knows something that the plan does not. Of a connected job, its workers say enough. */
export function needsListing(plan: Plan, nowMs: number): boolean {
  return (
    plan.pause !== undefined ||
    isSearching(plan, nowMs) ||
    queuedJobs(plan).some(({ id, leaving }) => !plan.demand.jobs.has(id) || leaving === "cancel-failed")
  );
}

function apply(plan: Plan, event: Event, nowMs: number): Command[] | void {
  const named = "ids" in event ? event.ids.flatMap((id) => plan.jobs.get(id) ?? []) : [];
  switch (event.type) {
    case "bounds":
      plan.bounds = event.bounds;
      plan.needs.length = 0;
      return forgive(plan);
    case "tick":
      return;
    case "submitted":
      return onSubmitted(plan, event.ids, nowMs);
    case "submit-failed":
      return onSubmitFailed(plan, event, nowMs);
    case "listed": {
      for (const job of liveJobs(plan)) if (job.leaving === "cancel-failed") job.leaving = "draining";
      if (!event.reports) return;
      onListed(plan, event.askedMs);
      // Before the listing counts, so that a job's end is there to be logged before the job is forgotten.
      for (const { id } of [...plan.jobs.values()].filter(({ isInQueue }) => !isInQueue).slice(0, -ENDED_JOBS_KEPT))
        plan.jobs.delete(id);
      return applyListing(plan, event.reports, event.askedMs);
    }
    case "cancelled":
      for (const job of named)
        Object.assign(job, { cancelledMs: nowMs }, job.state !== "ended" && { state: "ended", reason: "cancelled" });
      return;
    case "cancel-failed":
      for (const job of named) Object.assign(job, { leaving: "cancel-failed", cancelledMs: nowMs });
      if (event.kind !== "passing" || ++plan.faultsInRow > CANCEL_FAULTS_ALLOWED) {
        plan.failure ??= { code: "SUBMIT_REJECTED", message: `Could not cancel jobs. ${event.message}` };
      }
      return [{ type: "warn", text: `Could not cancel jobs, and will try again. ${event.message}` }];
  }
}

function markConnected(plan: Plan, job: Job | undefined, isOver: boolean, nowMs: number): void {
  if (!job || (job.state === "ended" && job.leaving)) return;
  if (!job.hasConnected) {
    plan.failedStarts = 0;
    if (plan.waitsMs.push(nowMs - job.submittedMs) > WAITS_KEPT) plan.waitsMs.shift();
    if (plan.failure?.code === "WORKERS_NOT_STARTING") forgive(plan);
  }
  job.startedMs ??= nowMs;
  Object.assign(job, { state: "running", reason: "", hasConnected: true, isInQueue: true, misses: 0, isOver });
}
