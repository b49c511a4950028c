import type { Status } from "@tsworker/protocol";
import { FRAME_MS, type Inspector, type WorkerLoad } from "@tsworker/scheduler";
import { buildTimeline } from "../timeline.ts";
import type { LiveQuery, LiveView, TimelineView } from "../views.ts";
import { sumOf } from "../wording.ts";
import type { History } from "./history.ts";

// These keep a view small enough for a tunnel, whatever the run.
const MOST_BARS = 5000;
const MOST_ROWS = 50;
const MOST_ERRORS = 10;
const MOST_TASKS = 8;
const PLOT_POINTS = 60;

/** A new run's charts start out this wide. */
const LEAST_WINDOW_MS = 10_000;

const JOB_STATES = ["pending", "running", "draining", "ended"] as const;

export function snapshot(inspector: Inspector, history: History, query: LiveQuery): LiveView {
  const { recorder } = inspector;
  const nowMs = recorder.nowMs();
  const { tasks, jobs, scaling, notices } = inspector.status();
  const workers = inspector.workers();
  const functions = [...recorder.tasks.functions.values()];
  const causes = [...recorder.tasks.causes.byKey.values()];
  const isActive = ({ submitted, done, failed, cancelled }: (typeof functions)[number]): number =>
    Number(submitted > done + failed + cancelled);
  const matching = workers.filter(({ id, host, jobId }) => `${id} ${host} ${jobId}`.includes(query.worker));
  return {
    runId: recorder.runId,
    nowMs,
    tasks,
    timeline: recentTimeline(inspector, history, workers, nowMs - query.windowMs, nowMs),
    plots: history.plots(plotWindows(Math.max(history.fromMs, nowMs - query.windowMs), nowMs)),
    functions: functions
      .toSorted((a, b) => isActive(b) - isActive(a) || b.index - a.index)
      .slice(0, MOST_ROWS)
      .sort((a, b) => a.index - b.index),
    whereabouts: inspector.whereabouts(query.task, MOST_TASKS),
    workers: matching.length > MOST_ROWS ? matching.sort(byConcern).slice(0, MOST_ROWS) : matching,
    jobs: jobs.toSorted((a, b) => JOB_STATES.indexOf(a.state) - JOB_STATES.indexOf(b.state)).slice(0, MOST_ROWS),
    scaling,
    notices,
    errors: causes.sort((a, b) => b.count - a.count).slice(0, MOST_ERRORS),
    totals: {
      functions: functions.length,
      errors: causes.length,
      workers: workers.length,
      matchingWorkers: matching.length,
      threads: sumOf(workers, ({ threads }) => threads),
      jobs: countJobs(jobs),
    },
  };
}

export function countJobs(jobs: Status["jobs"]): LiveView["totals"]["jobs"] {
  const counts = { pending: 0, running: 0, draining: 0, ended: 0 };
  for (const { state } of jobs) counts[state] += 1;
  return counts;
}

function byConcern(a: WorkerLoad, b: WorkerLoad): number {
  const concern = ({ state, memoryBytes, memoryLimitBytes }: WorkerLoad): number =>
    Number(state === "cut off") + memoryBytes / memoryLimitBytes;
  return concern(b) - concern(a);
}

/** On whole seconds, so that the lines move along without changing shape. They end where the frames are complete. */
function plotWindows(fromMs: number, nowMs: number): { fromMs: number; windowMs: number; count: number } {
  const windowMs = 1000 * Math.max(1, Math.round((nowMs - fromMs) / PLOT_POINTS / 1000));
  const [first, last] = [Math.floor(fromMs / windowMs), Math.floor((nowMs - FRAME_MS) / windowMs)];
  return { fromMs: first * windowMs, windowMs, count: Math.max(1, last - first) };
}

function recentTimeline(
  inspector: Inspector,
  history: History,
  connected: WorkerLoad[],
  wantedMs: number,
  nowMs: number,
): TimelineView {
  const { recorder } = inspector;
  const { fromMs, spans } = history.spans(wantedMs);
  for (const attempt of inspector.slowAttempts())
    spans.push({ ...attempt, endMs: nowMs, busyMs: nowMs - attempt.startMs, failed: false });
  const workers = new Map(connected.map(({ number, id, threads }) => [number, { id, threads }]));
  for (const [number, id] of recorder.departed) workers.set(number, { id, threads: 0 });
  const names = [...recorder.tasks.functions.keys()];
  return buildTimeline(
    {
      fromMs,
      toMs: Math.max(nowMs, LEAST_WINDOW_MS),
      forEachSpan: (visit) => spans.forEach(visit),
      workers,
      functionName: (index) => names[index]!,
    },
    MOST_BARS,
  );
}
