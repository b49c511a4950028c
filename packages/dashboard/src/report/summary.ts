import { ABSENT, Field } from "@tsworker/scheduler";
import { endedBadly, type Attempts } from "../profile/attempts.ts";
import { jobRows, runRow, scalingRows } from "../profile/jobs.ts";
import type { RunLog } from "../profile/run-log.ts";
import { concurrencyRows, rateRows, windowsOver } from "../profile/series.ts";
import { functionRows, taskRow } from "../profile/tasks.ts";
import { buildTimeline, type Span } from "../timeline.ts";
import type { Plots, ReportView } from "../views.ts";
import { criticalPath } from "./critical-path.ts";
import { findings } from "./findings.ts";

// These keep the file under 5 MB, whatever the run.
const MOST_BARS = 40_000;
const MOST_FUNCTIONS = 100;
const MOST_JOBS = 2000;
const MOST_DECISIONS = 100;
const MOST_STEPS = 100;
const SLOWEST_SHOWN = 10;
const NAMES_PER_FAILURE = 3;
const PLOT_POINTS = 400;

/** Fewer tasks than this in a window make a rate jump about. */
const TASKS_PER_RATE_WINDOW = 10;
const FEWEST_RATE_WINDOWS = 20;

export function summarize(log: RunLog): ReportView {
  const { attempts } = log;
  const jobs = jobRows(log);
  const run = runRow(log, jobs);
  const functions = functionRows(log).flatMap((row, index) => ({ ...row, index }));
  const scaling = scalingRows(log);
  const path = criticalPath(attempts);
  const rowsOf = (indexes: number[]) => indexes.map((index) => taskRow(log, index));
  const slowestSteps = new Set(slowestOf(attempts, path.indexes, MOST_STEPS));
  const failures = failuresOf(log);
  const totals = {
    functions: functions.length,
    jobs: jobs.length,
    scaling: scaling.length,
    criticalPath: path.indexes.length,
    criticalMs: path.runningMs,
  };
  return {
    run,
    findings: findings(log, { run, jobs, totals, failures }),
    timeline: timelineOf(log),
    plots: plotsOf(log),
    functions: functions.sort((a, b) => b.totalMs - a.totalMs).slice(0, MOST_FUNCTIONS),
    jobs: jobs.slice(0, MOST_JOBS),
    scaling: scaling.slice(-MOST_DECISIONS),
    criticalPath: rowsOf(path.indexes.filter((index) => slowestSteps.has(index))),
    slowest: rowsOf(slowestOf(attempts, new Uint8Array(attempts.length).keys(), SLOWEST_SHOWN)),
    totals,
    failures,
  };
}

function slowestOf(attempts: Attempts, indexes: Iterable<number>, count: number): number[] {
  const slowest: number[] = [];
  for (const index of indexes) {
    if (!attempts.hasRun(index)) continue;
    let at = slowest.length;
    while (at > 0 && attempts.runningMs(slowest[at - 1]!) < attempts.runningMs(index)) at -= 1;
    if (at < count) slowest.splice(at, 0, index);
    if (slowest.length > count) slowest.pop();
  }
  return slowest;
}

function failuresOf({ attempts, causes, functions }: RunLog): ReportView["failures"] {
  const groups: ReportView["failures"] = [];
  for (let index = 0; index < attempts.length; index++) {
    const cause = attempts.get(index, Field.cause);
    if (cause === ABSENT || !causes[cause]) continue;
    const group = (groups[cause] ??= {
      ...causes[cause],
      failed: 0,
      retried: 0,
      names: [],
      firstId: attempts.get(index, Field.id),
    });
    group[attempts.isLast(index) ? "failed" : "retried"] += 1;
    const name = functions[attempts.get(index, Field.function)] ?? "";
    if (group.names.length < NAMES_PER_FAILURE && !group.names.includes(name)) group.names.push(name);
  }
  return groups.flat().sort((a, b) => b.failed - a.failed || b.retried - a.retried);
}

function timelineOf({ fromMs, toMs, attempts, workers, functions }: RunLog): ReportView["timeline"] {
  const forEachSpan = (visit: (span: Span) => void): void => {
    for (let index = 0; index < attempts.length; index++) {
      if (!attempts.hasRun(index)) continue;
      visit({
        worker: attempts.get(index, Field.worker),
        thread: attempts.get(index, Field.thread),
        startMs: attempts.get(index, Field.started),
        endMs: attempts.get(index, Field.finished),
        busyMs: attempts.busyCoreMs(index) / attempts.get(index, Field.cores),
        functionIndex: attempts.get(index, Field.function),
        failed: endedBadly(attempts.get(index, Field.kind)),
        id: attempts.get(index, Field.id),
      });
    }
  };
  return buildTimeline(
    { fromMs, toMs, forEachSpan, workers, functionName: (index) => functions[index] ?? "" },
    MOST_BARS,
  );
}

function plotsOf(log: RunLog): Plots {
  const levels = concurrencyRows(log, windowsOver(log, PLOT_POINTS));
  const rateWindows = Math.min(
    PLOT_POINTS,
    Math.max(FEWEST_RATE_WINDOWS, Math.floor(log.attempts.length / TASKS_PER_RATE_WINDOW)),
  );
  const rates = rateRows(log, windowsOver(log, rateWindows));
  const rateAt = (point: number) => rates[Math.floor((point * rateWindows) / PLOT_POINTS)]!;
  return {
    timesMs: levels.map(({ timeMs }) => timeMs),
    threads: levels.map(({ threads }) => threads),
    running: levels.map(({ busyCores }) => busyCores),
    waiting: levels.map(({ waiting, fetching }) => waiting + fetching),
    queued: levels.map(({ queued, assigned }) => queued + assigned),
    done: levels.map((_, point) => rateAt(point).done),
    failed: levels.map((_, point) => rateAt(point).failed),
  };
}
