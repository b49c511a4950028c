import { setTimeout as delay } from "node:timers/promises";
import { readRun, stateOf, type Run, type RunState } from "@tsworker/jobqueue";

/** A job may get half a minute to end before it is killed. */
const END_WITHIN_MS = 60_000;
const CHECK_MS = 100;

/** Waits for a run that is closing. It is still `"running"` if its jobs take too long to leave the queue. */
export async function endOf({ recordFile }: Run): Promise<RunState> {
  const stateNow = async (): Promise<RunState> => {
    const run = readRun(recordFile);
    // A local cluster removes its folder last of all.
    return run ? stateOf(run) : "ended";
  };
  for (const untilMs = Date.now() + END_WITHIN_MS; Date.now() < untilMs; await delay(CHECK_MS))
    // It may have ended in good order between the reading of its record and the look for its process.
    if ((await stateNow()) !== "running") break;
  return stateNow();
}
