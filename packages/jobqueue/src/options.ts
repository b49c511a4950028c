import type { Duration } from "@tsworker/client";

/** What every kind of cluster takes. Sizes are strings: `"16GB"` is decimal, and `"16GiB"` and `"16G"` are binary. */
export interface ClusterOptions {
  /** The cores of one job. */
  cores?: number;
  /** The memory of one job, shared by its workers. */
  memory?: string;
  /** Workers per job. The default is 1, or one for each GPU. */
  processes?: number;
  /** The GPUs of one job. */
  gpus?: number;
  /** Other amounts that each job offers, such as `{ license: 2 }`. */
  resources?: Record<string, number>;
  /** Shell lines to run before the workers, written as given. */
  prologue?: string | string[];
  /** Shell lines to run after the workers, written as given. */
  epilogue?: string | string[];
  /** Variables to set for the workers. */
  env?: Record<string, string>;
  /** A command to run the workers under, such as `["apptainer", "exec", "image.sif"]`. */
  wrapper?: string[];
  /** The Node binary that jobs run. By default, the script's own. */
  node?: string;
  /** The address that the scheduler listens on. By default all of them, or for `LocalCluster` loopback. */
  host?: string;
  /** The scheduler's port, or a range to take the first free one from: `"9000-9010"`. By default, any. */
  port?: number | string | [first: number, last: number];
  /** Where workers find the scheduler, if not where it listens: `"login1"` or `"10.0.0.1:9000"`. Each is tried. */
  advertise?: string | string[];
  /** The network interface that the scheduler listens on, instead of `host`. */
  interface?: string;
  /** Where job scripts, logs and the connection file go. Jobs must be able to read and write it. */
  runDirectory?: string;
  /** Node-local space for results that do not fit in memory. By default, the job's temporary folder. */
  scratchDirectory?: string;
  /** With `false`, workers open no port, and all data moves through the scheduler. */
  peerTransfers?: boolean;
  /** The most that the scheduler holds of values in memory. The rest goes to disk. */
  schedulerMemory?: string;
  /** The port on loopback for the dashboard and `/metrics`. By default, any that is free. */
  dashboardPort?: number;
  /** How long a worker or the scheduler may stay silent before it counts as lost. The default is one minute. */
  heartbeatTimeout?: Duration;
  /** How long a job keeps trying to reach the scheduler before it ends itself. The default is one minute. */
  deathTimeout?: Duration;
  /**
   * Further kinds of job by name, each overriding the options above: `{ gpu: { gpus: 1, queue: "gpu" } }`.
   * A pool runs only tasks that name it or fit nowhere else.
   */
  pools?: Record<string, Partial<BatchClusterOptions> & Record<string, unknown>>;
}

/** What a cluster on a batch system takes. */
export interface BatchClusterOptions extends ClusterOptions {
  cores: number;
  memory: string;
  /** The time limit of one job, such as `"1h30m"`, `"01:30:00"` or `"1-12:00:00"`. By default, the site's. */
  walltime?: string;
  /** The queue, which Slurm calls a partition. */
  queue?: string;
  account?: string;
  /** The name of the jobs. The default is `"tsworker"`. */
  name?: string;
  /** More lines for the batch system, without the prefix. Each replaces a generated one that it conflicts with. */
  directives?: string[];
  /** Generated directives to leave out, by flag: `["--mem"]`. */
  omitDirectives?: string[];
  /** What to ask the batch system for, if that is more or less than the workers use. */
  reserve?: { cores?: number; memory?: string };
  /** With `false`, jobs cannot see the script's files, and all that they need is copied to them. HTCondor only. */
  sharedFilesystem?: boolean;
  /** Without a shared file system, copy the script's Node binary too. Otherwise jobs run the `node` on their `PATH`. */
  transferNode?: boolean;
  /** The most jobs in one submit. By default, the site's limit is found out. */
  maxArraySize?: number;
  /** Other programs to submit, list and cancel jobs with, and to ask about the site. They get the usual arguments. */
  commands?: Partial<Record<"submit" | "status" | "cancel" | (string & {}), string | string[]>>;
  /** Goes before each of those commands, as in `["ssh", "login1"]`. */
  commandPrefix?: string[];
  /** The time limit of each command. The default is one minute. */
  commandTimeout?: Duration;
  /** The most jobs to keep waiting in the queue at once. */
  maxPendingJobs?: number;
  /** The time between looks at the queue. By default it is 1 s after a change, and 30 s over the long run. */
  pollInterval?: Duration;
}

/** A number of workers, or an amount of anything else. Each is rounded up to whole jobs, and the largest counts. */
export type ScaleTarget = number | { workers?: number; jobs?: number; cores?: number; memory?: string };

/** The bounds within which `adapt` follows the work. */
export interface AdaptOptions {
  /** The least to keep, also without work. The default is 0. */
  min?: ScaleTarget;
  /** The most to run at once. */
  max: ScaleTarget;
  /** How long a job that is no longer needed is kept. By default 10 s, and up to a minute where the queue is slow. */
  idleTimeout?: Duration;
  /** The pool to adapt, instead of the cluster's main kind of job. */
  pool?: string;
}
