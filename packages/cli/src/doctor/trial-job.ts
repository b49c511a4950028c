import { setTimeout as delay } from "node:timers/promises";
import type { Client } from "@tsworker/client";
import { clusterOf, logFileOf, type Cluster, type ClusterSpec, type Profile } from "@tsworker/jobqueue";
import { formatLogRecord, parseLogRecord, readIfThere, type Status } from "@tsworker/protocol";
import { latestRun } from "../choose-run.ts";

const LOOK_MS = 100;
const LOG_LINES_SHOWN = 8;
const MARK = "tsworker-doctor";

/** Runs innermost among the wrappers, with the worker's command line: Node, the tsworker command, the connection file. */
const PROBE = [
  `echo "${MARK} node $("$1" --version 2>&1 | head -n 1)"`,
  `for file in "$2" "$3"; do [ -r "$file" ] || echo "${MARK} unreadable $file"; done`,
  `echo "${MARK} probed"`,
  'exec "$@"',
].join("; ");

/** What is known of the job so far. */
export interface Sighting {
  job: Status["jobs"][number] | undefined;
  worker: Status["workers"][number] | undefined;
  /** What the job has noted in its log about itself. */
  notes: Partial<Record<"arrived" | "node" | "unreadable" | "probed", string>>;
  logFile: string;
  /** Empty if the log is missing. */
  logTail: string;
}

/** One small job of a profile's kind, which notes in its log how far it gets. */
export class TrialJob {
  readonly cluster: Cluster;
  readonly client: Client;
  readonly spec: ClusterSpec;
  private readonly deadlineMs: number;

  /** Starts the coordinator, and on a batch system no job yet. */
  static async prepare(cluster: Cluster, timeoutMs: number): Promise<TrialJob> {
    const client = await cluster.client();
    return new TrialJob(cluster, client, latestRun(cluster.connectionFile).spec, timeoutMs);
  }

  private constructor(cluster: Cluster, client: Client, spec: ClusterSpec, timeoutMs: number) {
    this.cluster = cluster;
    this.client = client;
    this.spec = spec;
    this.deadlineMs = performance.now() + timeoutMs;
  }

  get msLeft(): number {
    return Math.max(0, this.deadlineMs - performance.now());
  }

  /** Looks until `isEnough`, or until there is no more to learn: a worker is up, the job has ended, or time is. */
  async watch(isEnough: (sighting: Sighting) => unknown = () => false): Promise<Sighting> {
    for (; ; await delay(LOOK_MS)) {
      const sighting = await this.look();
      if (sighting.worker || sighting.job?.state === "ended" || this.msLeft === 0 || isEnough(sighting))
        return sighting;
    }
  }

  private async look(): Promise<Sighting> {
    const {
      jobs: [job],
      workers: [worker],
    } = await this.cluster.status();
    const logFile = logFileOf(this.spec, job?.id ?? "");
    const lines = readIfThere(logFile).split("\n").filter(Boolean);
    const notes = lines.flatMap((line) => {
      const [mark, name = "", ...words] = line.split(" ");
      return mark === MARK ? [[name, words.join(" ")] as const] : [];
    });
    const others = lines.filter((line) => !line.startsWith(MARK)).slice(-LOG_LINES_SHOWN);
    const readable = others.map((line) => {
      const record = parseLogRecord(line);
      return record ? formatLogRecord(record) : line;
    });
    return { job, worker, notes: Object.fromEntries(notes), logFile, logTail: readable.join("\n") };
  }
}

/** The profile's cluster, cut down to a job that starts soon. `overrides` come from the command line. */
export function trialCluster(profile: Profile, overrides: object): Cluster {
  const {
    prologue = [],
    wrapper = [],
    gpus = 0,
  } = profile.options as { prologue?: string | string[]; wrapper?: string[]; gpus?: number };
  const isBatch = profile.system !== "local";
  const options = {
    deathTimeout: "30s",
    ...(isBatch && { pollInterval: "2s" }),
    ...profile.options,
    // A queue for GPUs may take no job without one.
    ...{ cores: 1, processes: 1, memory: "1GiB", gpus: Math.min(1, gpus), pools: undefined },
    ...(isBatch && { walltime: "10m", reserve: undefined }),
    prologue: [`echo ${MARK} arrived`, prologue].flat(),
    wrapper: [...wrapper, "/bin/sh", "-c", PROBE, "sh"],
  };
  return clusterOf({ ...profile, options }, overrides);
}
