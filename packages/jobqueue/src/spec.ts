import { randomBytes } from "node:crypto";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import {
  accepting,
  DEFAULT_DEATH_TIMEOUT_MS,
  detectAllocation,
  filePath,
  flag,
  invalidOption,
  line,
  LISTEN_OPTIONS,
  listenSettings,
  listOf,
  parseDuration,
  parseOptions,
  parseSize,
  processesFor,
  recordOf,
  text,
  TsworkerError,
  wholeNumber,
} from "@tsworker/protocol";
import type { Amounts, ListenSettings, ParsedOptions } from "@tsworker/protocol";
import type { Adapter } from "./adapters/adapter.ts";
import { adapterOf, type AdapterRef } from "./adapters/index.ts";
import type { BatchClusterOptions, ClusterOptions } from "./options.ts";
import { parseWalltime } from "./walltime.ts";

/** Where a batch cluster's run directories go by default, in the script's folder. */
export const RUNS_FOLDER = ".tsworker";

/** A local scheduler that is out of reach is dead, not slow. */
const LOCAL_DEATH_TIMEOUT_MS = 10_000;

const command = (value: unknown, name: string): string[] => {
  const words = typeof value === "string" ? [line(value, name)] : listOf(text)(value, name);
  if (words.length === 0) throw invalidOption(name, value, "give a program");
  return words;
};
const shellLines = (value: unknown, name: string): string[] =>
  listOf(text)(typeof value === "string" ? [value] : value, name);
const variableName = accepting<string>(
  (value) => /^[A-Za-z_]\w*$/.test(String(value)),
  "a name of letters, digits and underscores",
);

const COMMON_OPTIONS = {
  cores: wholeNumber(1),
  memory: parseSize,
  processes: wholeNumber(1),
  gpus: wholeNumber(0),
  resources: recordOf(wholeNumber(0)),
  prologue: shellLines,
  epilogue: shellLines,
  env: (value: unknown, name: string) =>
    Object.entries(recordOf(text)(value, name)).map(
      ([key, item]) => [variableName(key, `name in ${name}`), item] as const,
    ),
  wrapper: listOf(text),
  node: filePath,
  runDirectory: filePath,
  scratchDirectory: filePath,
  peerTransfers: flag,
  schedulerMemory: parseSize,
  dashboardPort: wholeNumber(1, 65_535),
  deathTimeout: parseDuration,
  pools: recordOf((value) => value),
  ...LISTEN_OPTIONS,
} satisfies Record<keyof ClusterOptions, unknown>;

const BATCH_OPTIONS = {
  ...COMMON_OPTIONS,
  walltime: parseWalltime,
  queue: line,
  account: line,
  name: line,
  directives: listOf(line),
  omitDirectives: listOf(line),
  reserve: (value: unknown, name: string) => parseOptions(value, { cores: wholeNumber(1), memory: parseSize }, name),
  sharedFilesystem: flag,
  transferNode: flag,
  maxArraySize: wholeNumber(1),
  commands: recordOf(command),
  commandPrefix: listOf(text),
  commandTimeout: parseDuration,
  maxPendingJobs: wholeNumber(1),
  pollInterval: parseDuration,
} satisfies Record<keyof BatchClusterOptions, unknown>;

const OF_WHOLE_CLUSTER = ["pools", "runDirectory", "schedulerMemory", "dashboardPort", ...Object.keys(LISTEN_OPTIONS)];

/** What dask-jobqueue and the batch systems call our options. */
const ALIASES = {
  ncpus: "cores",
  cpus: "cores",
  threads: "cores",
  mem: "memory",
  python: "node",
  job_script_prologue: "prologue",
  env_extra: "prologue",
  job_script_epilogue: "epilogue",
  death_timeout: "deathTimeout",
  local_directory: "scratchDirectory",
  log_directory: "runDirectory",
  shared_temp_directory: "runDirectory",
  scheduler_options: "host",
  dashboard_address: "dashboardPort",
};
const BATCH_ALIASES = {
  ...ALIASES,
  job_cpu: "reserve",
  job_mem: "reserve",
  resource_spec: "directives",
  accountingGroup: "account",
  lsf_units: "memoryUnit",
  use_stdin: "scriptAsArgument",
  time: "walltime",
  partition: "queue",
  project: "account",
  job_name: "name",
  job_extra_directives: "directives",
  job_extra: "directives",
  job_directives_skip: "omitDirectives",
  header_skip: "omitDirectives",
};

/** A cluster's checked options and all that follows from them, as plain data for the coordinator. */
export interface ClusterSpec {
  /** Undefined for `LocalCluster`. */
  adapter: AdapterRef | undefined;
  /** Marks this cluster's jobs, so that they can be found without knowing their ids. */
  tag: string;
  /** Empty for the cluster's main kind of job. */
  pool: string;
  /** The other kinds, each with a tag and a script of its own. */
  pools: ClusterSpec[];
  job: Amounts;
  processes: number;
  listen: ListenSettings;
  deathTimeoutMs: number;
  workingDirectory: string;
  runDirectory: string;
  connectionFile: string;
  scriptFile: string;
  /** The adapter's own are among them. */
  options: ParsedOptions<typeof BATCH_OPTIONS>;
}

export function createSpec(owner: string, adapter: AdapterRef | undefined, given: unknown): ClusterSpec {
  const main = specOf(owner, adapter, given);
  const { runDirectory, connectionFile, options } = main;
  const pools = Object.entries(options.pools ?? {}).map(([pool, own]): ClusterSpec => {
    const name = `pool "${line(pool, "name in pools")}"`;
    const shared = Object.keys(recordOf((value) => value)(own, name)).find((option) =>
      OF_WHOLE_CLUSTER.includes(option),
    );
    if (shared) throw invalidOption(name, own, `${shared} belongs to the whole cluster`);
    const spec = specOf(`The ${name}`, adapter, {
      ...(given as object),
      ...(own as object),
      pools: undefined,
      runDirectory,
    });
    return { ...spec, pool, connectionFile };
  });
  return { ...main, pools };
}

/** Whether the run directory is removed when the cluster closes. */
export function isTemporary({ adapter, options }: ClusterSpec): boolean {
  return !adapter && options.runDirectory === undefined;
}

/** The main kind of job, or the pool of that name. */
export function poolOf(spec: ClusterSpec, name: unknown): ClusterSpec {
  const found = name === undefined ? spec : spec.pools.find(({ pool }) => pool === name);
  if (found) return found;
  throw invalidOption(
    "pool",
    name,
    `the cluster has ${spec.pools.map(({ pool }) => `"${pool}"`).join(", ") || "none"}`,
  );
}

function specOf(owner: string, adapter: AdapterRef | undefined, given: unknown): ClusterSpec {
  const options = checkOptions(owner, adapter, given);
  if (adapter) checkTransfers(owner, adapterOf(adapter), options);
  const here = adapter ? undefined : detectAllocation();
  const [cores, memoryBytes] = [options.cores ?? here?.cores, options.memory ?? here?.memoryBytes];
  if (cores === undefined || memoryBytes === undefined) {
    const missing = cores === undefined ? "cores" : "memory";
    throw new TsworkerError(
      "INVALID_OPTION",
      `${owner} needs the ${missing} of one job, as in { cores: 8, memory: "16GiB" }.`,
    );
  }
  const job = { cores, memoryBytes, gpus: options.gpus ?? 0, resources: Object.entries(options.resources ?? {}) };
  const tag = randomBytes(6).toString("hex");
  const runName = `${new Date().toISOString().replace(/[-:]|\..*/g, "")}-${tag}`;
  const runDirectory = resolve(
    options.runDirectory ?? (adapter ? join(RUNS_FOLDER, runName) : join(tmpdir(), `tsworker-${runName}`)),
  );
  return {
    adapter,
    tag,
    pool: "",
    pools: [],
    job,
    processes: processesFor(job, options.processes),
    listen: listenSettings(options, adapter ? undefined : "127.0.0.1"),
    deathTimeoutMs: options.deathTimeout ?? (adapter ? DEFAULT_DEATH_TIMEOUT_MS : LOCAL_DEATH_TIMEOUT_MS),
    workingDirectory: process.cwd(),
    runDirectory,
    // Named by tag, since two clusters may be given one folder.
    connectionFile: join(runDirectory, `connection-${tag}.json`),
    scriptFile: join(runDirectory, `job-${tag}.sh`),
    options,
  };
}

/** Checks each option by itself, and not whether they go together. */
export function checkOptions(owner: string, ref: AdapterRef | undefined, given: unknown): ClusterSpec["options"] {
  if (!ref) return parseOptions(given, COMMON_OPTIONS, owner, ALIASES);
  const adapter = adapterOf(ref);
  const programs = Object.fromEntries(Object.keys(adapter.programs).map((name) => [name, command]));
  const commands = (value: unknown, name: string) => parseOptions(value, programs, name) as Record<string, string[]>;
  return parseOptions(given, { ...BATCH_OPTIONS, ...(adapter.options as object), commands }, owner, BATCH_ALIASES);
}

function checkTransfers(owner: string, adapter: Adapter, options: ClusterSpec["options"]): void {
  if (options.sharedFilesystem === false && !adapter.transfersFiles)
    throw invalidOption("sharedFilesystem", false, `${owner} cannot copy files to its jobs, as HTCondorCluster can`);
  if (options.transferNode && (options.sharedFilesystem !== false || options.node))
    throw invalidOption("transferNode", true, "it goes with sharedFilesystem: false, and without node");
}
