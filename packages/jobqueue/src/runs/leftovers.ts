import { hostname } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import { messageOf, removeConnectionFile, TsworkerError } from "@tsworker/protocol";
import { adapterOf } from "../adapters/index.ts";
import { cancelAll, type CancelProgress } from "../systems/cancel-all.ts";
import { batchSystemOf, queueVariablesOf } from "../systems/index.ts";
import type { JobSystem } from "../systems/job-system.ts";
import type { Run } from "./find.ts";
import { recordEnd } from "./record.ts";

/** A job may get half a minute to end before it is killed. */
const LEAVE_WITHIN_MS = 60_000;

/** The ids of the jobs in the queue that carry a run's tag. Local jobs are in none, and end by themselves. */
export async function leftoverJobs(run: Run): Promise<string[]> {
  return inEachQueue(run, queuedIn);
}

/** Cancels what a dead run has left, and records it as ended once that is out of the queue. Resolves with the jobs' ids. */
export async function cancelLeftovers(run: Run): Promise<string[]> {
  const ids = await inEachQueue(run, cancelIn);
  removeConnectionFile(run.connectionFile);
  recordEnd(run.recordFile, run);
  return ids;
}

async function cancelIn(system: JobSystem): Promise<string[]> {
  const ids = await queuedIn(system);
  if (ids.length === 0) return [];
  const progress: CancelProgress = { uncancelled: ids };
  // By itself it would wait an hour for a batch system that has gone away.
  await Promise.race([
    cancelAll(system, progress).catch(() => undefined),
    delay(LEAVE_WITHIN_MS, null, { ref: false }),
  ]);
  const left = await queuedIn(system);
  if (left.length === 0) return ids;
  const why = progress.error === undefined ? "" : ` ${messageOf(progress.error)}`;
  throw new TsworkerError("TIMEOUT", `Still in the queue: ${left.join(" ")}.${why}`);
}

async function queuedIn(system: JobSystem): Promise<string[]> {
  const reports = (await system.list({ ids: [], search: true })) ?? [];
  return reports.filter(({ state }) => state !== "ended").map(({ id }) => id);
}

/** Asks the queues that the run used, since finding no job in another would prove nothing. */
async function inEachQueue({ spec, host, queueVariables }: Run, find: typeof queuedIn): Promise<string[]> {
  const own = queueVariablesOf(spec);
  const others = Object.entries(process.env).filter(([name]) => !(name in own));
  const env = { ...Object.fromEntries(others), ...queueVariables };
  const systems = [spec, ...spec.pools].flatMap((pool) => batchSystemOf(pool, env) ?? []);
  const ids = (await Promise.all(systems.map(find))).flat();
  if (ids.length === 0 && host !== hostname() && spec.adapter && adapterOf(spec.adapter).hasQueuePerHost)
    throw new TsworkerError(
      "CONNECTION_LOST",
      `Its jobs may be in the queue of ${host}. Run \`tsworker cleanup\` there.`,
    );
  return ids;
}
