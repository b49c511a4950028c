import { Field } from "@tsworker/scheduler";
import { spillRows, transferRows } from "../profile/data-moves.ts";
import type { RunLog } from "../profile/run-log.ts";
import { concurrencyRows, windowsOver } from "../profile/series.ts";
import type { ConcurrencyRow } from "../profile/tables.ts";
import type { ReportView } from "../views.ts";
import { coreTime, counted, duration, percent, size, sumOf } from "../wording.ts";

const WINDOWS = 2000;

/** A smaller share of the time is not worth a sentence. */
const NOTABLE_SHARE = 0.1;

/** Below this, sending a task costs about as much as running it. */
const TINY_TASK_MS = 0.5;

type Facts = Pick<ReportView, "run" | "jobs" | "totals" | "failures">;

type Limit = "noWorker" | "threads" | "inputs" | "handOver" | "dependencies" | "fewTasks" | "script";

/** A few plain sentences on where the time went, the largest share first. */
export function findings(log: RunLog, facts: Facts): string[] {
  const { attempts } = log;
  if (attempts.length === 0) return ["No task was submitted.", ...caveats(log, facts)];
  let [fromMs, toMs, runningMs, ran] = [Infinity, 0, 0, 0];
  for (let index = 0; index < attempts.length; index++) {
    fromMs = Math.min(fromMs, Math.max(log.fromMs, attempts.get(index, Field.submitted)));
    toMs = Math.max(toMs, attempts.get(index, Field.delivered));
    runningMs += attempts.runningMs(index);
    ran += Number(attempts.hasRun(index));
  }
  const shares = new Map<Limit, number>();
  for (const row of concurrencyRows(log, windowsOver({ fromMs, toMs }, WINDOWS)))
    for (const [limit, share] of limitsIn(row)) shares.set(limit, (shares.get(limit) ?? 0) + share / WINDOWS);
  const { busyCoreMs, heldCoreMs } = facts.run;
  const limits = [...shares].filter(([, share]) => share >= NOTABLE_SHARE).sort(([, a], [, b]) => b - a);
  return [
    `The work took ${duration(toMs - fromMs)}, from the first submit to the last outcome. Tasks used ${percent(busyCoreMs, heldCoreMs)} of the ${coreTime(heldCoreMs)} that the jobs held.`,
    ...limits.map(([limit, share]) => `${percent(share)} of that time ${explain(limit, facts, runningMs / ran)}`),
    ...troubles(log, facts),
    ...caveats(log, facts),
  ];
}

/** Splits one window among its limits, by what the threads did or lacked. */
function limitsIn(row: ConcurrencyRow): [Limit, number][] {
  const { threads, busyCores, waiting, queued, fetching, assigned, running, delivering } = row;
  const unfinished = waiting + queued + fetching + assigned + running + delivering;
  if (threads === 0) return [[unfinished > 0 ? "noWorker" : "script", 1]];
  const busy = Math.min(threads, busyCores);
  const inputs = Math.min(threads - busy, fetching);
  const handOver = Math.min(threads - busy - inputs, queued + assigned + delivering);
  const lack = waiting >= 0.5 ? "dependencies" : unfinished >= 0.5 ? "fewTasks" : "script";
  return [
    ["threads", busy / threads],
    ["inputs", inputs / threads],
    ["handOver", handOver / threads],
    [lack, (threads - busy - inputs - handOver) / threads],
  ];
}

function explain(limit: Limit, { jobs, totals }: Facts, meanTaskMs: number): string {
  switch (limit) {
    case "noWorker": {
      const [first] = jobs.toSorted((a, b) => (a.connectedMs ?? Infinity) - (b.connectedMs ?? Infinity));
      const reason = first?.pendingReason ? ` (${first.pendingReason})` : "";
      return `passed with no worker connected.${first ? ` Job ${first.id} was pending for ${duration(first.pendingMs)}${reason}.` : ""}`;
    }
    case "threads":
      return "went to running tasks. More workers or faster functions would shorten this part.";
    case "inputs":
      return "threads waited for large inputs to arrive. Smaller values, or fewer steps that pass them on, would help.";
    case "handOver":
      return meanTaskMs < TINY_TASK_MS
        ? `went to handing tasks over, since a task ran for only ${duration(meanTaskMs)} on average. Give each task more work.`
        : "threads stood idle although tasks were ready. Those were loading their code, or did not fit by their reservations, pool or walltime.";
    case "dependencies":
      return `threads stood idle while tasks waited for other tasks. The critical path alone ran for ${duration(totals.criticalMs)}.`;
    case "fewTasks":
      return "there were fewer tasks than threads. Split the longest tasks, submit more at once, or use fewer workers.";
    case "script":
      return "there was nothing to run, since the script had not submitted its next task.";
  }
}

function troubles(log: RunLog, { failures }: Facts): string[] {
  const [failed, retried] = [sumOf(failures, ({ failed }) => failed), sumOf(failures, ({ retried }) => retried)];
  const moved = sumOf(transferRows(log), ({ bytes }) => bytes);
  const spilled = sumOf(spillRows(log), ({ bytes }) => bytes);
  return [
    failed > 0 && `${counted(failed, "task")} failed, most often with ${failures[0]!.title}.`,
    retried > 0 && `${counted(retried, "attempt")} had to be repeated.`,
    moved > 0 && `${size(moved)} of large values moved between processes.`,
    spilled > 0 && `${size(spilled)} of values were spilled to disk for lack of memory.`,
  ].filter((sentence) => sentence !== false);
}

function caveats({ fromMs }: RunLog, { run }: Facts): string[] {
  return [
    !run.closed &&
      run.unfinished > 0 &&
      `The log ends with ${counted(run.unfinished, "task")} unfinished: the run is still going, or was killed.`,
    !run.complete &&
      `${fromMs > 0 ? `The log has outgrown its bound, and lost the first ${duration(fromMs)}` : "The log has gaps, since its disk was slow or full"}. Only the counts at the top cover the whole run.`,
  ].filter((sentence) => sentence !== false);
}
