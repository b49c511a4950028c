// A time is in milliseconds since its run began, on the scheduler's clock.

/** What event logs say, as tables. Each row names its run. */
export interface Profile {
  runs: RunRow[];
  jobs: JobRow[];
  workers: WorkerRow[];
  /** One row for each task, on its last attempt. */
  tasks: TaskRow[];
  /** The other attempts: those that were followed by another, and those that made a lost result again. */
  retries: TaskRow[];
  functions: FunctionRow[];
  concurrency: ConcurrencyRow[];
  rates: RateRow[];
  transfers: TransferRow[];
  spills: SpillRow[];
  scaling: ScalingRow[];
  /** Runs that could not be read, and are in no other table. */
  damaged: DamagedRun[];
}

/** The totals of one run. */
export interface RunRow {
  runId: string;
  host: string;
  /** In ISO 8601. */
  startedAt: string;
  durationMs: number;
  /** False while it runs, and if its scheduler was killed. */
  closed: boolean;
  /** False if the log has lost its oldest files or has gaps. The counts of tasks still cover the whole run. */
  complete: boolean;
  done: number;
  /** Cancelled tasks included. */
  failed: number;
  unfinished: number;
  busyCoreMs: number;
  heldCoreMs: number;
}

/** One batch job, from its submit to its end. */
export interface JobRow {
  runId: string;
  id: string;
  pool: string;
  cores: number;
  state: "pending" | "running" | "draining" | "ended";
  /** The batch system's last word on why it waited, and on why it ended. */
  pendingReason: string;
  endReason: string;
  submittedMs: number;
  /** When it was first seen running, and when its first worker joined. */
  startedMs: number | undefined;
  connectedMs: number | undefined;
  endedMs: number | undefined;
  pendingMs: number;
  runningMs: number;
  busyCoreMs: number;
  heldCoreMs: number;
}

/** One worker process, from when it joined. */
export interface WorkerRow {
  runId: string;
  id: string;
  jobId: string;
  host: string;
  threads: number;
  joinedMs: number;
  leftMs: number | undefined;
  /** The CPU time of its process, as of its last change. */
  cpuMs: number;
  changes: { timeMs: number; change: string }[];
}

/** One task, with its time in each state. */
export interface TaskRow {
  runId: string;
  /** As in `currentTask().id` and the job's log. */
  id: number;
  name: string;
  attempt: number;
  outcome: "done" | "failed" | "cancelled" | "unfinished" | "retried" | "interrupted" | "remade";
  /** The kind of error, and where it was thrown. */
  cause: string | undefined;
  worker: string | undefined;
  thread: number | undefined;
  cores: number;
  /** The task whose result it had to wait for last. */
  after: number | undefined;
  submittedMs: number;
  startedMs: number | undefined;
  endedMs: number;
  /** The time in each state, in order. Together they fill the time from `submittedMs` to `endedMs`. */
  earlierAttemptsMs: number;
  waitingMs: number;
  queuedMs: number;
  fetchingMs: number;
  assignedMs: number;
  runningMs: number;
  deliveringMs: number;
}

/** The times are the running times of its tasks that are done. */
export interface FunctionRow {
  runId: string;
  name: string;
  tasks: number;
  done: number;
  failed: number;
  totalMs: number;
  meanMs: number;
  p50Ms: number;
  p90Ms: number;
  p99Ms: number;
  maxMs: number;
}

/** The mean number of tasks in each state, and of threads, in the window that starts at `timeMs`. */
export interface ConcurrencyRow {
  runId: string;
  timeMs: number;
  waiting: number;
  queued: number;
  fetching: number;
  assigned: number;
  running: number;
  delivering: number;
  busyCores: number;
  threads: number;
}

/** Tasks per second, in the window that starts at `timeMs`. */
export interface RateRow {
  runId: string;
  timeMs: number;
  submitted: number;
  done: number;
  failed: number;
}

/** `from` and `to` are a worker's id, "scheduler" or "client". The end of a transfer to a client is not known. */
export interface TransferRow {
  runId: string;
  from: string;
  to: string;
  bytes: number;
  startedMs: number;
  endedMs: number | undefined;
  failed: boolean;
}

/** What a worker, or the scheduler, wrote to disk in the second before `timeMs`. */
export interface SpillRow {
  runId: string;
  timeMs: number;
  place: string;
  bytes: number;
}

/** One decision on the number of jobs. */
export interface ScalingRow {
  runId: string;
  timeMs: number;
  pool: string;
  jobs: number;
  reason: string;
}

/** A run whose event log cannot be read. */
export interface DamagedRun {
  runId: string;
  directory: string;
  reason: string;
}
