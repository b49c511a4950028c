import type { LoggedPlace } from "@tsworker/scheduler";
import type { RunLog } from "./run-log.ts";
import type { SpillRow, TransferRow } from "./tables.ts";

export function transferRows(log: RunLog): TransferRow[] {
  const rows: TransferRow[] = [];
  const open = new Map<string, TransferRow>();
  for (const { phase, key, bytes, from, to, timeMs } of log.eventsOf("transfer")) {
    const name = `${key} ${to}`;
    const row = open.get(name);
    open.delete(name);
    if (phase === "started") {
      const places = { from: nameOf(log, from), to: nameOf(log, to) };
      rows.push({ runId: log.runId, ...places, bytes, startedMs: timeMs, endedMs: undefined, failed: false });
      open.set(name, rows.at(-1)!);
    } else if (row) [row.endedMs, row.failed] = [timeMs, phase === "failed"];
  }
  return rows;
}

export function spillRows(log: RunLog): SpillRow[] {
  const { runId } = log;
  return log.eventsOf("spill").map(({ timeMs, place, bytes }) => ({ runId, timeMs, place: nameOf(log, place), bytes }));
}

function nameOf({ workers }: RunLog, place: LoggedPlace): string {
  return typeof place === "string" ? place : (workers.get(place)?.id ?? "");
}
