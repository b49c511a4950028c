import { statSync } from "node:fs";
import { dial, readConnectionFile } from "@tsworker/protocol";
import type { Run } from "./find.ts";
import { pidSpace, startOfProcess } from "./process-identity.ts";
import { recordFileOf } from "./record.ts";

/** Many missed touches of the record, and more than the clocks of two login nodes or a file system's cache can explain. */
const SILENT_UNTIL_DEAD_MS = 600_000;

const ANSWER_MS = 3000;

/** An `"ended"` run left no job. A `"dead"` one lost its coordinator, and may have. In doubt, a run is `"running"`. */
export type RunState = "running" | "ended" | "dead";

export async function stateOf(run: Run): Promise<RunState> {
  if (run.endedMs !== undefined) return "ended";
  if (isOnThisHost(run)) return startOfProcess(run.pid) === run.processStart ? "running" : "dead";
  // A firewall between login nodes can hide a scheduler, and a full disk can stop the touches, so both must be silent.
  return Date.now() - lastSeenMs(run) < SILENT_UNTIL_DEAD_MS || (await answers(run)) ? "running" : "dead";
}

export function isOnThisHost(run: Run): boolean {
  return run.pidSpace !== undefined && run.pidSpace === pidSpace();
}

/** The run may have been found in a copy of its folder, which nobody touches. */
export function lastSeenMs({ recordFile, spec }: Run): number {
  const files = [recordFile, recordFileOf(spec)];
  return Math.max(...files.map((file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0));
}

async function answers({ connectionFile }: Run): Promise<boolean> {
  try {
    await (await dial(readConnectionFile(connectionFile), { type: "client" }, ANSWER_MS)).end();
    return true;
  } catch {
    return false;
  }
}
