import type { Status } from "@tsworker/protocol";
import type { CauseTally, FunctionTally, Whereabouts, WorkerLoad } from "@tsworker/scheduler";
import type { FunctionRow, JobRow, RunRow, ScalingRow, TaskRow } from "./profile/tables.ts";

// What the pages are given to draw. A function's `index` picks its colour.

/** `busy` is the share of its area that tasks filled. A bar that stands for one task has its `id`. */
export type Bar = [
  row: number,
  startMs: number,
  endMs: number,
  index: number,
  failed: 0 | 1,
  busy: number,
  id?: number,
];

export interface TimelineView {
  fromMs: number;
  toMs: number;
  rows: string[];
  names: Record<number, string>;
  bars: Bar[];
}

/** Columns of equal length. */
export type Plots = Record<"timesMs" | "threads" | "running" | "waiting" | "queued" | "done" | "failed", number[]>;

export interface ReportView {
  run: RunRow;
  findings: string[];
  timeline: TimelineView;
  plots: Plots;
  /** These lists are cut short, and `totals` has their whole lengths. */
  functions: (FunctionRow & { index: number })[];
  jobs: JobRow[];
  scaling: ScalingRow[];
  criticalPath: TaskRow[];
  slowest: TaskRow[];
  totals: { functions: number; jobs: number; scaling: number; criticalPath: number; criticalMs: number };
  failures: { title: string; frames: string[]; failed: number; retried: number; names: string[]; firstId: number }[];
}

export interface LiveQuery {
  /** How far back the charts go. */
  windowMs: number;
  /** What the two search boxes hold. */
  task: string;
  worker: string;
}

export interface LiveView extends Pick<Status, "tasks" | "scaling" | "notices"> {
  runId: string;
  nowMs: number;
  timeline: TimelineView;
  plots: Plots;
  whereabouts: Whereabouts[];
  /** These lists are cut short, and `totals` has their whole lengths. */
  functions: FunctionTally[];
  workers: WorkerLoad[];
  jobs: Status["jobs"];
  errors: CauseTally[];
  totals: Record<"functions" | "workers" | "matchingWorkers" | "threads" | "errors", number> & {
    jobs: Record<Status["jobs"][number]["state"], number>;
  };
}
