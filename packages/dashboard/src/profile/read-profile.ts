import { invalidOption, messageOf, parseDuration, parseOptions } from "@tsworker/protocol";
import { spillRows, transferRows } from "./data-moves.ts";
import { findRuns, readFiles, type FoundRun } from "./find-runs.ts";
import { jobRows, runRow, scalingRows } from "./jobs.ts";
import { RunLog } from "./run-log.ts";
import { concurrencyRows, rateRows, windowsOver, type Windows } from "./series.ts";
import type { Profile } from "./tables.ts";
import { functionRows, taskRow } from "./tasks.ts";

const DEFAULT_WINDOWS = 200;
const MOST_WINDOWS = 1_000_000;

/** How `readProfile` divides a run in time. */
export interface ProfileOptions {
  /** The time that each row of `concurrency` and `rates` covers. By default a run is cut into 200. */
  window?: number | string;
}

/** Reads the event log of each run in these folders, or in the folders inside them. A run may still be going on. */
export async function readProfile(runDirectory: string | string[], options?: ProfileOptions): Promise<Profile> {
  const { window } = parseOptions(options, { window: parseDuration }, "readProfile");
  const found = await Promise.all([runDirectory].flat().map(findRuns));
  const profile: Profile = {
    runs: [],
    jobs: [],
    workers: [],
    tasks: [],
    retries: [],
    functions: [],
    concurrency: [],
    rates: [],
    transfers: [],
    spills: [],
    scaling: [],
    damaged: [],
  };
  for (const run of new Map<string, FoundRun>(found.flat().map((run) => [run.runId, run])).values()) {
    let log;
    try {
      log = new RunLog(await readFiles(run));
    } catch (error) {
      profile.damaged.push({ runId: run.runId, directory: run.directory, reason: messageOf(error) });
      continue;
    }
    addRun(profile, log, window === undefined ? windowsOver(log, DEFAULT_WINDOWS) : windowsOf(log, window));
  }
  return profile;
}

function windowsOf({ fromMs, toMs, runId }: RunLog, windowMs: number): Windows {
  const count = Math.max(1, Math.ceil((toMs - fromMs) / windowMs));
  if (count > MOST_WINDOWS)
    throw invalidOption(
      "window",
      windowMs,
      `it cuts run ${runId} into ${count} rows, and the limit is ${MOST_WINDOWS}`,
    );
  return { fromMs, windowMs, count };
}

function addRun(profile: Profile, log: RunLog, windows: Windows): void {
  const { attempts } = log;
  const jobs = jobRows(log);
  const add = <Row>(table: Row[], rows: Row[]): void => rows.forEach((row) => table.push(row));
  profile.runs.push(runRow(log, jobs));
  add(profile.jobs, jobs);
  add(profile.workers, [...log.workers.values()]);
  for (let index = 0; index < attempts.length; index++)
    profile[attempts.isLast(index) ? "tasks" : "retries"].push(taskRow(log, index));
  add(profile.functions, functionRows(log));
  add(profile.concurrency, concurrencyRows(log, windows));
  add(profile.rates, rateRows(log, windows));
  add(profile.transfers, transferRows(log));
  add(profile.spills, spillRows(log));
  add(profile.scaling, scalingRows(log));
}
