import { decide } from "./policy.ts";
import { liveJobs, type Command, type Job, type Plan } from "./state.ts";
import { submitMissing } from "./submits.ts";

/** The submits and cancels that bring the jobs nearer to what the policy wants. */
export function converge(plan: Plan, nowMs: number): Command[] {
  const { demand } = plan;
  const live = liveJobs(plan);
  const timeLeft = ({ id, isOver }: Job): number => (isOver ? 0 : (demand.jobs.get(id)?.timeLeftMs ?? Infinity));
  const isBusy = ({ id }: Job): boolean => demand.jobs.get(id)?.busy === true;
  const candidates = live.filter(({ leaving }) => !leaving || leaving === "draining");
  const decision = decide(plan, candidates, nowMs);
  // Where jobs only die, those still in the queue would do the same, perhaps hours from now.
  if (plan.failure?.code === "WORKERS_NOT_STARTING" && live.every(({ state }) => state === "pending"))
    Object.assign(decision, { wanted: 0, kept: 0, reason: "jobs end before they connect" });
  const { wanted, kept, leadMs } = decision;

  // The most valuable first: by load, then connected, then starting, then pending, and among equals the oldest.
  const worth = (job: Job): number => (job.state === "pending" ? -2 : (demand.jobs.get(job.id)?.load ?? -1));
  const ranked = candidates.length > kept ? candidates.toSorted((a, b) => worth(b) - worth(a) || 0) : candidates;
  // One that is too near its end for any task only finishes what it has.
  const usable = ranked.filter(({ id, isOver }) => !isOver && !demand.jobs.get(id)?.isSpent);
  const lasts = (job: Job): boolean => timeLeft(job) > leadMs;
  // One that expires works on until its successor runs.
  const running = [true, false]
    .flatMap((lasting) => usable.filter((job) => job.state === "running" && lasts(job) === lasting))
    .slice(0, kept);
  const pending = usable.filter(({ state }) => state === "pending").slice(0, kept - running.filter(lasts).length);
  const staying = new Set([...running, ...pending]);
  for (const job of candidates) job.leaving = staying.has(job) ? undefined : "draining";

  const commands: Command[] = [];
  if (wanted !== plan.decision?.wanted || kept !== plan.decision.kept) commands.push({ type: "record", decision });
  plan.decision = decision;
  const drained = live.filter((job) => job.leaving === "draining" && !isBusy(job));
  for (const job of drained) job.leaving = "cancelling";
  if (drained.length > 0) commands.push({ type: "cancel", ids: drained.map(({ id }) => id) });

  // A job that has yet to finish its tasks holds its place under `max`, unless it will be gone before a new one can start.
  const finishing = live.filter((job) => job.leaving === "draining" && lasts(job)).length;
  const have = [...staying].filter(lasts).length;
  const missing = Math.min(
    wanted - have,
    plan.bounds.max - have - finishing,
    plan.settings.maxPending - pending.length,
  );
  return [...commands, ...submitMissing(plan, missing)];
}
