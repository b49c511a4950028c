import {
  accepting,
  flag,
  line,
  ONE_CORE,
  parseDuration,
  parseOptions,
  parseSize,
  recordOf,
  wholeNumber,
} from "@tsworker/protocol";
import type { ParsedOptions, TaskPolicy } from "@tsworker/protocol";
import { parseFolder, parsePaths } from "./checkpoint/options.ts";
import { Future } from "./future.ts";
import type { Interceptor } from "./submitter.ts";

/** Milliseconds, or text such as `"90s"` or `"1h30m"`. */
export type Duration = number | string;

/** How tasks are run. Pass them to `client.with`. */
export interface TaskOptions {
  /** Names the task in errors. By default, the function's name. */
  name?: string;
  /** Higher runs first. The default is 0. */
  priority?: number;
  /** Cancels the tasks when it aborts. */
  signal?: AbortSignal;
  /** How often a task that throws or times out is tried again, after a growing delay. The default is 0. */
  retries?: number;
  /** The running time allowed for each attempt. */
  timeout?: Duration;
  /** Futures to wait for without receiving their values. A failed one fails the task. */
  after?: Future<unknown> | Iterable<Future<unknown>>;
  /** Cores to reserve, for a task that starts threads or programs of its own. The default is 1. */
  cores?: number;
  /** Memory to reserve, such as `"4GiB"`. */
  memory?: string;
  gpus?: number;
  /** Amounts to reserve out of the cluster's `resources`. */
  resources?: Record<string, number>;
  /** The kind of job to run in, out of the cluster's `pools`. By default, the first that is large enough. */
  pool?: string;
  /** The expected running time, for scaling and for fitting tasks into a walltime. By default it is measured. */
  duration?: Duration;
  /** With false, a task that a fault interrupted rejects instead of running again. */
  rerun?: boolean;
  /** With true, an actor whose worker is lost is built again for later calls. */
  restart?: boolean;
  /** Makes `currentTask().random()` reproducible. Each task gets its own sequence, by its index among the client's seeded tasks. */
  seed?: number | string;
  /** A folder in which results are saved. When the script runs again, it skips the tasks whose results are there. */
  checkpoint?: string;
  /** Files or folders that the tasks read. A saved result is used only while their contents are the same. */
  inputs?: string | readonly string[];
  /** Files or folders that the tasks write. A saved result is used only while they are as the task left them. */
  outputs?: string | readonly string[];
}

const aFuture = accepting<Future<unknown>>((value) => value instanceof Future, "a future or an array of futures");

const PARSERS = {
  name: line,
  priority: accepting<number>(Number.isFinite, "a number"),
  signal: accepting<AbortSignal>((value) => value instanceof AbortSignal, "an AbortSignal"),
  retries: wholeNumber(0),
  timeout: parseDuration,
  after: (value: unknown, name: string) =>
    Array.from(Symbol.iterator in Object(value) ? (value as Iterable<unknown>) : [value], (item) =>
      aFuture(item, name),
    ),
  cores: wholeNumber(1),
  memory: parseSize,
  gpus: wholeNumber(0),
  resources: recordOf(wholeNumber(0)),
  pool: line,
  duration: parseDuration,
  rerun: flag,
  restart: flag,
  seed: accepting<number | string>(
    (value) => typeof value === "string" || Number.isFinite(value),
    "a finite number or a string",
  ),
  checkpoint: parseFolder,
  inputs: parsePaths,
  outputs: parsePaths,
} satisfies Record<keyof TaskOptions, unknown>;

const ALIASES = { max_retries: "retries", num_cpus: "cores", num_gpus: "gpus", key: "name" };

/** Checked options, with what follows from them worked out once. */
export class Settings {
  readonly options: ParsedOptions<typeof PARSERS>;
  readonly policy: TaskPolicy;
  /** Equal for settings under which one call can serve. */
  readonly key: string;
  readonly mentionsCheckpoint: boolean;
  readonly interceptor: Interceptor | undefined;

  /** `policy` and `key` are taken from `like`, if it is given. */
  constructor(options: Settings["options"] = {}, interceptor?: Interceptor, like?: Settings) {
    this.options = options;
    this.policy = like?.policy ?? policyOf(options);
    this.key = like?.key ?? JSON.stringify([options.name, this.policy]);
    this.mentionsCheckpoint = (options.checkpoint ?? options.inputs ?? options.outputs) !== undefined;
    this.interceptor = interceptor;
  }

  with(options: TaskOptions): Settings {
    const [old, added] = [this.options, parseOptions(options, PARSERS, "client.with", ALIASES)];
    // These add conditions, so dropping the earlier ones would let a task run, or be skipped, that should not.
    if (old.after && added.after) added.after.push(...old.after);
    for (const files of ["inputs", "outputs"] as const) added[files]?.unshift(...(old[files] ?? []));
    if (old.signal && added.signal) added.signal = AbortSignal.any([old.signal, added.signal]);
    return new Settings({ ...old, ...added });
  }
}

function policyOf(options: Settings["options"]): TaskPolicy {
  const { cores = ONE_CORE.cores, memory = 0, gpus = 0, resources = {} } = options;
  const amounts = Object.entries(resources).sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    reserves: { cores, memoryBytes: memory, gpus, resources: amounts },
    priority: options.priority ?? 0,
    retries: options.retries ?? 0,
    timeoutMs: options.timeout,
    expectedMs: options.duration,
    rerun: options.rerun ?? true,
    pool: options.pool,
  };
}
