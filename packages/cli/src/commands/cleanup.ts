import { readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import {
  allRuns,
  cancelLeftovers,
  isOnThisHost,
  lastSeenMs,
  leftoverJobs,
  readRun,
  runsIn,
  runsInDefaultFolders,
  stateOf,
  type Run,
} from "@tsworker/jobqueue";
import { countOf, invalidOption, messageOf, nameJobs, readDuration } from "@tsworker/protocol";
import { ago, indent, print, printJson, shortPath } from "../terminal.ts";

export interface CleanupFlags {
  removeOlderThan?: string;
  dryRun?: boolean;
  json?: boolean;
}

/** What was done, or in a dry run would be. */
interface Outcome {
  running: { runDirectory: string; host: string; lastSeenMs: number | undefined }[];
  dead: { runDirectory: string; cancelled: string[] }[];
  removed: string[];
  failed: { runDirectory: string; error: string }[];
}

export async function runCleanup({ removeOlderThan, dryRun = false, json }: CleanupFlags): Promise<void> {
  const ageMs = removeOlderThan === undefined ? Infinity : readDuration(removeOlderThan);
  if (ageMs === undefined)
    throw invalidOption("--remove-older-than", removeOlderThan, 'give a time such as "7d" or "12h"');
  const outcome: Outcome = { running: [], dead: [], removed: [], failed: [] };
  // One run's trouble must not save the jobs of the others.
  const attempt = async ({ directory }: Run, work: () => unknown): Promise<void> => {
    try {
      await work();
    } catch (error) {
      outcome.failed.push({ runDirectory: directory, error: messageOf(error) });
    }
  };
  // Before any record is written to, which would make its folder look new.
  const old = runsInDefaultFolders().filter((run) => ageMs < Infinity && lastWrittenMs(run) <= Date.now() - ageMs);
  const finished = new Set<string>();
  for (const listed of allRuns())
    await attempt(listed, async () => {
      // It may have ended while the others were seen to.
      const run = readRun(listed.recordFile);
      if (!run) return;
      const [state, runDirectory] = [await stateOf(run), run.directory];
      if (state === "running")
        return outcome.running.push({
          runDirectory,
          host: run.host,
          lastSeenMs: isOnThisHost(run) ? undefined : lastSeenMs(run),
        });
      if (state === "dead")
        outcome.dead.push({ runDirectory, cancelled: await (dryRun ? leftoverJobs : cancelLeftovers)(run) });
      return finished.add(run.spec.tag);
    });
  for (const run of old.filter(({ spec }) => finished.has(spec.tag) && spec.options.runDirectory === undefined))
    await attempt(run, () => {
      // Another cluster may have been given this folder.
      if (!runsIn(run.directory).every(({ spec }) => finished.has(spec.tag))) return;
      if (!dryRun) rmSync(run.directory, { recursive: true });
      outcome.removed.push(run.directory);
    });
  await (json ? printJson({ dryRun, ...outcome }) : print(describe(outcome, dryRun, removeOlderThan)));
  if (outcome.failed.length > 0) process.exitCode = 1;
}

function lastWrittenMs({ directory }: Run): number {
  const times = readdirSync(directory).map(
    (name) => statSync(join(directory, name), { throwIfNoEntry: false })?.mtimeMs ?? 0,
  );
  return times.reduce((latest, time) => Math.max(latest, time), 0);
}

function describe({ running, dead, removed, failed }: Outcome, dryRun: boolean, age: string | undefined): string {
  const [cancel, remove] = dryRun ? ["would be cancelled", "Would remove"] : ["cancelled", "Removed"];
  return [
    ...running.map(({ runDirectory, host, lastSeenMs }) => {
      const sign = lastSeenMs === undefined ? "is running" : `was last seen ${ago(lastSeenMs)} on ${host}`;
      return `${shortPath(runDirectory)} ${sign}, and is left alone.`;
    }),
    ...dead.map(({ runDirectory, cancelled }) => {
      const jobs = cancelled.length > 0 ? `${nameJobs(cancelled)} ${cancel}.` : "It left no job.";
      return `${shortPath(runDirectory)} is dead. ${jobs}`;
    }),
    ...failed.map(
      ({ runDirectory, error }) => `${shortPath(runDirectory)} could not be cleaned up:\n${indent(error, 2)}`,
    ),
    ...(dead.length + failed.length === 0 ? ["Found no dead run."] : []),
    ...(age === undefined
      ? []
      : [`${remove} ${countOf(removed.length, "run folder")} older than ${age}${removed.length > 0 ? ":" : "."}`]),
    ...removed.map((directory) => `  ${shortPath(directory)}`),
  ].join("\n");
}
