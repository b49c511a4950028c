import type { RunLog } from "../profile/run-log.ts";
import type { TaskRow } from "../profile/tables.ts";
import { taskRow } from "../profile/tasks.ts";

const COLUMNS = [
  ...(["runId", "id", "name", "attempt", "outcome", "cause", "worker", "thread", "cores", "after"] as const),
  ...(["submittedMs", "startedMs", "endedMs", "earlierAttemptsMs", "waitingMs", "queuedMs", "fetchingMs"] as const),
  ...(["assignedMs", "runningMs", "deliveringMs"] as const),
] satisfies (keyof TaskRow)[];

export function* csvLines(log: RunLog): Generator<string> {
  yield COLUMNS.join();
  // Few texts differ, and each is escaped once.
  const cells = new Map<string, string>();
  const cellOf = (text: string): string => cells.get(text) ?? cells.set(text, escape(text)).get(text)!;
  for (let index = 0; index < log.attempts.length; index++) {
    if (!log.attempts.isLast(index)) continue;
    const values = taskRow(log, index);
    yield COLUMNS.map((column) => values[column])
      .map((value) => (typeof value === "string" ? cellOf(value) : value))
      .join();
  }
}

/** A spreadsheet takes what starts like a formula for one, even in quotes, unless an apostrophe comes first. */
function escape(text: string): string {
  const inert = /^(?:\s*[=+\-@]|[\t\r])/.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
