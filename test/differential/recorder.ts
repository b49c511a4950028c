import { appendFileSync } from "node:fs";
import { getOutcome } from "./outcome.ts";

/** Runs in a generated script. Appends each task's outcome to `outcomePath` as a line of JSON. */
export function createRecorder(outcomePath, TsworkerError) {
  const isCoded = (error) => error instanceof TsworkerError && typeof error.code === "string";
  const counts = new Map();
  const pending = [];

  function recordCall(label, futureCount, call, describe) {
    let futures;
    try {
      const returned = call();
      futures = Array.isArray(returned) ? returned : [returned];
    } catch (error) {
      futures = Array(futureCount).fill(Promise.reject(error));
    }
    for (const future of futures) {
      const index = counts.get(label) ?? 0;
      counts.set(label, index + 1);
      // Written one by one, so that a script that hangs or crashes shows which task did not settle.
      const writeOutcome = (outcome) => appendFileSync(outcomePath, `${JSON.stringify({ label, index, outcome })}\n`);
      pending.push(getOutcome(future, describe, isCoded).then(writeOutcome));
    }
    return futures[0];
  }

  return { recordCall, waitForOutcomes: () => Promise.all(pending.splice(0)) };
}
