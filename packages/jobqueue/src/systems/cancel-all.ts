import { setTimeout as delay } from "node:timers/promises";
import { messageOf, TsworkerError } from "@tsworker/protocol";
import { CommandError, type JobSystem } from "./job-system.ts";

/** A submit that nobody is waiting for any more is given this long to show up in the queue. */
export const LATE_SUBMIT_MS = 10_000;

/** Some systems list a cancelled job as running for a while, so that alone is no reason to cancel it again. */
export const CANCEL_AGAIN_MS = 10_000;

/** A controller that is down is worth waiting for, since its jobs would start when it is back. */
const PATIENCE_MS = 3_600_000;

const FIRST_WAIT_MS = 50;
const LONGEST_WAIT_MS = 2000;
/** Once a controller has been away for minutes, it is asked less often. */
const WAIT_PER_ELAPSED = 0.05;

/** How far `cancelAll` has come, for one who cannot wait for its end. */
export interface CancelProgress {
  uncancelled: string[];
  error?: unknown;
  /** When a cancel last went through, or a listing showed jobs on their way out. */
  answeredMs?: number;
}

/**
 * Cancels the jobs in `progress` and any other with the cluster's tag, and waits until they have left the queue.
 * An empty queue is not believed before `unsureUntilMs`.
 */
export async function cancelAll(system: JobSystem, progress: CancelProgress, unsureUntilMs = 0): Promise<void> {
  const startMs = performance.now();
  const cancelledMs = new Map<string, number>();
  let ids = progress.uncancelled;
  for (let waitMs = FIRST_WAIT_MS; ; waitMs = Math.min(LONGEST_WAIT_MS, 2 * waitMs)) {
    progress.error = undefined;
    // Cancelling comes first, so that a status command that hangs keeps no known job alive.
    try {
      await system.cancel(progress.uncancelled, () => (progress.answeredMs = performance.now()));
      for (const id of progress.uncancelled) cancelledMs.set(id, performance.now());
      progress.uncancelled = [];
    } catch (error) {
      progress.error = error;
    }
    try {
      const reports = await system.list({ ids, search: true });
      const queued =
        reports?.filter(({ state }) => state !== "ended") ??
        progress.uncancelled.map((id) => ({ id, state: "pending" }));
      ids = queued.map(({ id }) => id);
      if (reports && ids.length > 0 && !progress.error) progress.answeredMs = performance.now();
      const isDue = (id: string): boolean => performance.now() - (cancelledMs.get(id) ?? -Infinity) > CANCEL_AGAIN_MS;
      progress.uncancelled = queued.filter(({ id, state }) => state !== "ending" && isDue(id)).map(({ id }) => id);
      if (ids.length === 0 && performance.now() >= unsureUntilMs) return;
    } catch (error) {
      progress.error ??= error;
    }

    const { error } = progress;
    const isHopeless = error !== undefined && !(error instanceof CommandError && error.kind === "passing");
    if (isHopeless && progress.uncancelled.length === 0 && performance.now() >= unsureUntilMs) return;
    if (performance.now() - startMs > (isHopeless ? LATE_SUBMIT_MS : PATIENCE_MS)) {
      if (progress.uncancelled.length === 0) return;
      throw failureToCancel(progress);
    }
    await delay(Math.max(waitMs, WAIT_PER_ELAPSED * (performance.now() - startMs)));
  }
}

export function failureToCancel({ uncancelled, error }: CancelProgress): TsworkerError {
  const why = error === undefined ? "The batch system has not answered." : messageOf(error);
  return new TsworkerError(
    "TIMEOUT",
    `Could not cancel jobs ${uncancelled.slice(0, 100).join(" ")}. ${why}\nWhile the batch system is away, it is tried again for an hour. A job that starts meanwhile ends by itself.`,
  );
}
