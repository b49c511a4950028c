import { existsSync, readdirSync, realpathSync, rmSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import * as v from "valibot";
import { readIfThere } from "@tsworker/protocol";
import { RUNS_FOLDER } from "../spec.ts";
import { indexFolder, linkSuffixOf, RECORD_NAME, RunRecord } from "./record.ts";

/** A record and where it was found, which is not where it was written if the folder has been moved since. */
export interface Run extends RunRecord {
  recordFile: string;
  directory: string;
  connectionFile: string;
}

/** This user's runs that were started from the current folder, the latest first. */
export function runsHere(): Run[] {
  const elsewhere = indexedRuns().filter(({ spec }) => spec.workingDirectory === process.cwd());
  return latestFirst([...elsewhere, ...runsInDefaultFolders()]);
}

/** This user's runs that may still have jobs, from whichever folder, and all of the current one. */
export function allRuns(): Run[] {
  return latestFirst([...indexedRuns(), ...runsInDefaultFolders()]);
}

/** The latest first. There are several if clusters were given one `runDirectory`. */
export function runsIn(directory: string): Run[] {
  const names = namesIn(directory).filter((name) => RECORD_NAME.test(name));
  return latestFirst(names.flatMap((name) => readRun(join(directory, name)) ?? []));
}

/** Those in the folders that tsworker made under the current one. */
export function runsInDefaultFolders(): Run[] {
  return namesIn(RUNS_FOLDER)
    .flatMap((name) => runsIn(resolve(RUNS_FOLDER, name)))
    .filter(isOwn);
}

/** Undefined if the file is gone, private to someone else, or no record that this version knows. */
export function readRun(path: string): Run | undefined {
  const { success, output } = v.safeParse(v.pipe(v.string(), v.parseJson(), RunRecord), readIfThere(path));
  if (!success) return undefined;
  const recordFile = realpathSync(path);
  const directory = dirname(recordFile);
  return { ...output, recordFile, directory, connectionFile: join(directory, basename(output.spec.connectionFile)) };
}

function indexedRuns(): Run[] {
  const links = namesIn(indexFolder()).map((name) => join(indexFolder(), name));
  // Another host's link may lead to a disk that only that host has.
  for (const link of links)
    if (link.endsWith(linkSuffixOf(hostname())) && !existsSync(link)) rmSync(link, { force: true });
  return links.flatMap((link) => readRun(link) ?? []).filter(isOwn);
}

/** A record names commands to run, so one that someone else wrote is never acted on. */
function isOwn({ recordFile }: Run): boolean {
  return statSync(recordFile, { throwIfNoEntry: false })?.uid === process.geteuid!();
}

function latestFirst(runs: Run[]): Run[] {
  return [...new Map(runs.map((run) => [run.spec.tag, run])).values()].sort((a, b) => b.startedMs - a.startedMs);
}

/** In a shared project, other users' run folders cannot be entered. */
function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}
