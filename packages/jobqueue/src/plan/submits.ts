import { addJob, type Command, type Event, type Plan } from "./state.ts";

/** The pause after a fault doubles each time. A controller may be down for hours, so there is no last try. */
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 120_000;

/** A controller that is far behind can take minutes to carry out a submit that has timed out. */
const SEARCH_MS = 600_000;

export function onSubmitted(plan: Plan, ids: string[], nowMs: number): void {
  if (plan.isTryingSingle) plan.arrayLimit = 1;
  Object.assign(plan, { isSubmitting: false, isTryingSingle: false, faultsInRow: 0 });
  plan.batchSize = Math.min(plan.arrayLimit, 2 * plan.batchSize);
  for (const id of ids) if (!plan.jobs.has(id)) addJob(plan, id, nowMs);
}

export function onSubmitFailed(
  plan: Plan,
  { kind, count, message }: Extract<Event, { type: "submit-failed" }>,
  nowMs: number,
): Command[] {
  plan.isSubmitting = false;
  if (kind === "passing" || kind === "unread") plan.unsureSinceMs = nowMs;
  if (count > 1 && (kind === "limit" || kind === "array")) {
    plan.batchSize = count >> 1;
    if (kind === "array") plan.arrayLimit = plan.batchSize;
    return [];
  }
  if (kind === "passing" || kind === "limit") {
    plan.pause = { kind, untilMs: nowMs + Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** plan.faultsInRow++) };
    const what =
      kind === "limit"
        ? "The site takes no more jobs for now, so the rest come later."
        : "Could not submit a job, and will try again.";
    return [{ type: "warn", text: `${what} ${message}` }];
  }
  plan.isTryingSingle = count > 1 && kind === "refusal";
  if (!plan.isTryingSingle) plan.failure = { code: "SUBMIT_REJECTED", message: `Could not submit a job. ${message}` };
  return [];
}

export function isSearching({ unsureSinceMs, searchUntilMs }: Plan, nowMs: number): boolean {
  return unsureSinceMs !== undefined || nowMs < searchUntilMs;
}

/** For a listing that succeeded. */
export function onListed(plan: Plan, askedMs: number): void {
  if (askedMs >= (plan.pause?.untilMs ?? Infinity)) plan.pause = undefined;
  if (askedMs >= (plan.unsureSinceMs ?? Infinity))
    Object.assign(plan, { unsureSinceMs: undefined, searchUntilMs: askedMs + SEARCH_MS });
}

/** Asks for as many of the `missing` jobs as may go now. */
export function submitMissing(plan: Plan, missing: number): Command[] {
  if (missing <= 0 || plan.isSubmitting || plan.failure || plan.pause) return [];
  plan.isSubmitting = true;
  return [{ type: "submit", count: plan.isTryingSingle ? 1 : Math.min(missing, plan.batchSize) }];
}
