import { countOf, formatDuration } from "@tsworker/protocol";
import type { Job, Plan } from "./state.ts";

/** A new job must get this much work, or twice the time that it takes to get one, to be worth its start. */
const LEAST_WORK_MS = 3000;
const MOST_WORK_MS = 20_000;

/** A first job usually comes this soon, and then measures the tasks. Only past this are they guessed at. */
const GUESS_AFTER_MS = 5000;

/** Jobs that are no longer needed stay for a part of the time that it would take to get them back. */
const HOLD_PER_WAIT = 1 / 30;
const LEAST_HOLD_MS = 10_000;
const MOST_HOLD_MS = 60_000;

/** Within this, a successor that is submitted early would gain little, and might run beside the job that it follows. */
const LEAST_LEAD_MS = 10_000;

export interface Decision {
  /** Jobs are submitted up to this many, not counting those that are about to expire. */
  wanted: number;
  /** Jobs are given up only past this many. */
  kept: number;
  /** A job with less time left than this needs its successor now. */
  leadMs: number;
  reason: string;
}

/** How many jobs the work calls for. `live` are the jobs that are not on their way out. */
export function decide(plan: Plan, live: Job[], nowMs: number): Decision {
  const { bounds, waitsMs } = plan;
  const { work } = plan.demand;
  const unconnected = live.filter(({ hasConnected }) => !hasConnected);
  const waitedMs = unconnected.reduce((most, job) => Math.max(most, nowMs - job.submittedMs), 0);
  const sorted = waitsMs.toSorted((a, b) => a - b);
  const [shortWaitMs = 0, usualWaitMs = 0] = [sorted[0], sorted[sorted.length >> 1]];
  const leadMs = shortWaitMs > LEAST_LEAD_MS ? shortWaitMs : 0;
  if (bounds.min === bounds.max) return { wanted: bounds.min, kept: bounds.min, leadMs, reason: "the number is fixed" };

  // A pending job costs nothing, and the longer the queue, the dearer it is to ask too late.
  const guessedMs = waitedMs > GUESS_AFTER_MS ? work.unknownJobs * waitedMs : 0;
  const doneMeanwhileMs = live.reduce(
    (sum, { id }) => sum + Math.min(shortWaitMs, plan.demand.jobs.get(id)?.timeLeftMs ?? 0),
    0,
  );
  const perJobMs = clamp(2 * usualWaitMs, LEAST_WORK_MS, MOST_WORK_MS);
  const usable = Math.ceil(work.jobs - 1e-9);
  const { jobs: actorJobs = 0, areInTheWay = false } = work.actors ?? {};
  const jobsFor = (workMs: number): number =>
    Math.min(usable, Math.ceil(actorJobs + Math.max(0, workMs) / perJobMs - 1e-9));
  const connected = live.length - unconnected.length;
  // However little work there is, it needs somewhere to run.
  const least = areInTheWay || (connected === 0 && usable > 0) ? connected + 1 : 0;
  const forWork = Math.max(jobsFor(work.knownMs + guessedMs - doneMeanwhileMs), least);
  const wanted = clamp(forWork, bounds.min, bounds.max);

  const longHoldMs = clamp(usualWaitMs, LEAST_HOLD_MS, MOST_HOLD_MS);
  if (nowMs - plan.shrunkMs < longHoldMs && wanted > 2 * live.length + 1) plan.expectsReturn = true;
  const holdMs =
    bounds.idleMs ??
    (plan.expectsReturn ? longHoldMs : clamp(HOLD_PER_WAIT * usualWaitMs, LEAST_HOLD_MS, MOST_HOLD_MS));
  // A job that has already waited may start at any moment.
  const needed = clamp(
    Math.max(wanted, Math.min(usable, connected), jobsFor(work.knownMs + guessedMs)),
    bounds.min,
    bounds.max,
  );
  const kept = Math.min(bounds.max, mostOfLate(plan, needed, holdMs, nowMs));
  if (kept < connected) Object.assign(plan, { shrunkMs: nowMs, expectsReturn: false });
  const demand =
    usable === 0
      ? "no task can run"
      : `the tasks could fill ${countOf(usable, "job")}, with ${work.knownMs > 0 && work.knownMs < Infinity ? `about ${formatDuration(work.knownMs)} of work for one` : "no running time known yet"}`;
  const limit =
    forWork > bounds.max ? `, and max is ${bounds.max}` : forWork < bounds.min ? `, and min is ${bounds.min}` : "";
  const wait = waitsMs.length > 0 ? `; a job takes ${formatDuration(Math.max(usualWaitMs, waitedMs))} to start` : "";
  return {
    wanted,
    kept,
    leadMs,
    reason: `${demand}${limit}${wait}`,
  };
}

/** The greatest need within the last `holdMs`, so that a lull between stages gives up no job. */
function mostOfLate({ needs }: Plan, needed: number, holdMs: number, nowMs: number): number {
  const last = needs.at(-1);
  if (last) last.untilMs = nowMs;
  while ((needs.at(-1)?.jobs ?? Infinity) <= needed) needs.pop();
  needs.push({ jobs: needed, untilMs: nowMs });
  while (nowMs - needs[0]!.untilMs >= holdMs) needs.shift();
  return needs[0]!.jobs;
}

function clamp(value: number, least: number, most: number): number {
  return Math.min(most, Math.max(least, value));
}
