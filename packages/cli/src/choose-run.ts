import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { runsHere, runsIn, stateOf, type Run } from "@tsworker/jobqueue";
import { invalidOption, TsworkerError } from "@tsworker/protocol";
import { ago, shortPath } from "./terminal.ts";

/** A running scheduler. One that was started alone belongs to no run. */
export interface Target {
  connectionFile: string;
  run: Run | undefined;
}

/** The runs that a run directory or a connection file stands for, or without one those of this folder. The latest is first. */
export function runsAt(path: string | undefined): Run[] {
  if (path === undefined) return runsHere();
  if (isDirectory(path)) return runsIn(path);
  return runsIn(dirname(path)).filter(({ connectionFile }) => basename(connectionFile) === basename(path));
}

export function latestRun(path: string | undefined): Run {
  const [run] = runsAt(path);
  if (run) return run;
  if (path !== undefined) throw invalidOption("run", path, "it is neither a run directory nor a run's connection file");
  throw new TsworkerError(
    "INVALID_OPTION",
    `Found no run that was started from ${process.cwd()}. Give a run directory or a connection file.`,
  );
}

/** The clusters that are running there, the latest first. If there is none, it throws what became of the last. */
export async function runningAt(path: string | undefined): Promise<[Target, ...Target[]]> {
  const runs = runsAt(path);
  if (path !== undefined && runs.length === 0 && !isDirectory(path)) return [{ connectionFile: path, run: undefined }];
  const states = await Promise.all(runs.map(stateOf));
  const [first, ...others] = runs
    .filter((_, index) => states[index] === "running")
    .map((run) => ({ connectionFile: run.connectionFile, run }));
  if (first) return [first, ...others];
  const { directory, endedMs } = latestRun(path);
  const fate =
    endedMs === undefined
      ? "has lost its coordinator. `tsworker cleanup` cancels any jobs that it left."
      : `ended ${ago(endedMs)}. \`tsworker logs\` shows its logs.`;
  throw new TsworkerError("CONNECTION_LOST", `No cluster is running. The latest, ${shortPath(directory)}, ${fate}`);
}

function isDirectory(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isDirectory() === true;
}
