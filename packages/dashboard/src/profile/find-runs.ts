import { readdir, readFile, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { invalidOption, line, messageOf } from "@tsworker/protocol";
import { parseLogFileName } from "@tsworker/scheduler";

export interface FoundRun {
  runId: string;
  directory: string;
  /** Oldest first. */
  paths: string[];
  writtenMs: number;
}

/** The runs in a folder or, if it has none, in the folders inside it. The one that was written to last comes last. */
export async function findRuns(given: unknown): Promise<FoundRun[]> {
  const directory = resolve(line(given, "run directory"));
  const names = await readdir(directory).catch((error: unknown) => {
    throw invalidOption("run directory", given, messageOf(error));
  });
  const runs = await runsAmong(directory, names);
  for (const name of runs.length === 0 ? names : []) {
    const inner = join(directory, name);
    runs.push(...(await runsAmong(inner, await readdir(inner).catch(() => []))));
  }
  if (runs.length === 0) throw invalidOption("run directory", given, "it holds no event log (events-*.bin)");
  return runs.sort((a, b) => a.writtenMs - b.writtenMs);
}

/** A run that is going on may remove its oldest file just now. */
export async function readFiles({ paths }: FoundRun): Promise<Uint8Array[]> {
  const read = (path: string): Promise<Uint8Array> =>
    readFile(path).catch((error: NodeJS.ErrnoException) => {
      if (error.code === "ENOENT") return new Uint8Array();
      throw error;
    });
  return Promise.all(paths.map(read));
}

async function runsAmong(directory: string, names: string[]): Promise<FoundRun[]> {
  const files = names.flatMap((name) => {
    const parsed = parseLogFileName(name);
    return parsed ? { ...parsed, path: join(directory, name) } : [];
  });
  const runs = new Map<string, FoundRun>();
  for (const { runId, path } of files.sort((a, b) => a.part - b.part)) {
    const writtenMs = (await stat(path).catch(() => undefined))?.mtimeMs ?? 0;
    runs.set(runId, { runId, directory, paths: [...(runs.get(runId)?.paths ?? []), path], writtenMs });
  }
  return [...runs.values()];
}
