import { resolve } from "node:path";
import { accepting, filePath, flag, invalidOption, line, listOf, parseDuration, parseSize } from "@tsworker/protocol";
import type { Adapter, JobReport, JobRequest } from "./adapter.ts";
import { literal, parseClassAds, type ClassAdValue } from "./classads.ts";
import { flags, indices, mebibytes, optional } from "./text.ts";

/** What an `HTCondorCluster` takes. */
export interface HTCondorOptions {
  /** Attributes of each job. A string is a string; write an expression as `{ expression: "RequestCpus * 2" }`. */
  classAds?: Record<string, ClassAdValue>;
  /** An expression that a machine must meet. */
  requirements?: string;
  /** An expression by which machines are preferred. */
  rank?: string;
  /** Orders these jobs among your own; higher goes first. */
  priority?: number;
  /** How long a job keeps running while the access point is out of reach. */
  jobLease?: number | string;
  /** The disk space of one job, such as `"10GiB"`. */
  disk?: string;
  /** With `false`, a job that is held for a fault stays in the queue. By default it is reported and removed. */
  removeHeld?: boolean;
  /** An X.509 proxy for the jobs to carry. */
  proxyFile?: string;
  /** Files and folders to copy into each job's own folder. */
  transferFiles?: string[];
}

export type Parsed = Omit<HTCondorOptions, "classAds" | "jobLease" | "disk"> & {
  classAds: string[];
  jobLease: number;
  disk: number;
};

/** By JobStatus. Any other counts as running. */
const STATES: Record<string, JobReport["state"]> = { 1: "pending", 3: "ending", 4: "ended", 5: "failed" };

/** The HoldReasonCode of a job that someone held on purpose, or whose files are still being spooled. */
const HELD_ON_PURPOSE = ["1", "15", "16"];

/** The coordinator removes a held job at once. This is for when the coordinator's host is gone. */
const HELD_SECONDS = 3600;

/** HTCondor sets these to the cores of the slot, but a task has only its own. */
const THREAD_VARIABLES = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS";

const path = (value: unknown, name: string): string => resolve(filePath(value, name));

export const htcondor: Adapter<Parsed> = {
  options: {
    classAds: parseClassAds,
    requirements: line,
    rank: line,
    priority: accepting(Number.isInteger, "a whole number"),
    jobLease: parseDuration,
    disk: parseSize,
    removeHeld: flag,
    proxyFile: path,
    transferFiles: listOf((value, name) => {
      if (path(value, name).includes(",")) throw invalidOption(name, value, "HTCondor cannot copy a path with a comma");
      return path(value, name);
    }),
  },
  programs: { submit: "condor_submit", status: "condor_q", cancel: "condor_rm", history: "condor_history" },
  queueVariables: /^CONDOR_CONFIG$|^_condor_(SCHEDD|COLLECTOR|CONDOR)_(HOST|NAME)$/i,
  hasQueuePerHost: true,
  faults: {
    passing: /Failed to (connect|fetch ads)|Can't find address|CEDAR:|SECMAN:2007|timed out|Error: \(null\)/i,
    limit: /MAX_JOBS_(PER_OWNER|SUBMITTED)/,
    arraySize: /MAX_JOBS_PER_SUBMISSION/,
    gone: /Job [\d.]+ not found|Couldn't find\/remove|There are no jobs|already marked for removal/i,
  },

  directivePrefix: "",

  directives(job) {
    const { name, cores, memoryBytes, gpus, queue, account, inputFiles, options } = job;
    if (queue !== undefined)
      throw invalidOption("queue", queue, "HTCondor has none. Choose machines with requirements or classAds");
    const [copied, removals] = [copiedFiles(job), removalsOf(job)];
    const values = {
      executable: literal(job.scriptFile),
      arguments: "$(ClusterId).$(ProcId)",
      initialdir: literal(job.runDirectory),
      batch_name: `"${literal(name)}"`,
      request_cpus: cores,
      request_memory: mebibytes(memoryBytes),
      request_gpus: gpus > 0 && gpus,
      request_disk: options.disk && Math.ceil(options.disk / 1024),
      requirements: options.requirements,
      rank: options.rank,
      priority: options.priority,
      accounting_group: account && literal(account),
      job_lease_duration: options.jobLease && Math.ceil(options.jobLease / 1000),
      x509userproxy: options.proxyFile && literal(options.proxyFile),
      periodic_remove: removals.length > 0 && removals.join(" || "),
      "MY.TsworkerTag": `"${job.tag}"`,
      should_transfer_files: copied.length > 0 && "YES",
      transfer_input_files: copied.length > 0 && copied.join(", "),
      transfer_output_files: '""',
      // Jobs end by removal, which would lose all that was not streamed.
      ...(inputFiles && { output: "job-$(ClusterId).$(ProcId).log", stream_output: "true" }),
    };
    return [...flags(values, " = "), ...(options.classAds ?? [])];
  },

  // "+RequestCpus", "MY.RequestCpus" and "request_cpus" are one setting.
  settingsOf(directive) {
    const setting = directive.replace(/^(\+|my\.)|_|[\s=].*/gi, "").toLowerCase();
    // Jobs that are made late would not be in the queue, and would be taken for dead.
    return [/^max(idle|materialize)$/.test(setting) ? "queue" : setting];
  },

  /** These two would otherwise take the walltime with them, or the worker itself. */
  merge: (directives, job) =>
    directives.map((directive) => {
      if (!job.directives.includes(directive)) return directive;
      const [setting, value] = [htcondor.settingsOf(directive)[0], directive.replace(/^.*?=\s*/, "")];
      if (setting === "periodicremove") return `periodic_remove = ${[`(${value})`, ...removalsOf(job)].join(" || ")}`;
      return setting === "transferinputfiles" ? [directive, ...copiedFiles(job)].join(", ") : directive;
    }),

  submitFile: (directives) => [...directives, "queue $(TsworkerJobs:1)", ""].join("\n"),

  jobIdExpression: "$1",
  outputSetting: "output",
  setup: [`unset ${THREAD_VARIABLES}`],
  slotsVary: true,
  transfersFiles: true,
  arraySetting: "queue",
  maxArraySize: 10_000,

  submit: ({ submitFile }, count) => ({ args: ["-terse", `TsworkerJobs=${count}`, submitFile] }),

  parseJobIds: (stdout) =>
    [...stdout.matchAll(/^(\d+)\.(\d+) - \d+\.(\d+)$/gm)].flatMap(([, cluster, first, last]) =>
      indices(Number(first), Number(last) - Number(first) + 1).map((process) => `${cluster}.${process}`),
    ),

  async list({ tag, options }, { ids }, run) {
    const ours = ["-constraint", `TsworkerTag == "${tag}"`];
    const fields = ["JobStatus", "HoldReasonCode", "HoldReason", "LastRejMatchReason"];
    const listRows = async (): Promise<string[][]> =>
      rowsIn((await run("status", [...ours, "-af:jt", ...fields])).stdout);
    let rows = await listRows();
    // An empty list looks like a command that printed nothing, and the totals tell them apart.
    if (rows.length === 0 && ids.length > 0 && !/\b0 jobs/.test((await run("status", [...ours, "-totals"])).stdout)) {
      // Jobs may have been submitted between the two.
      rows = await listRows();
      if (rows.length === 0) throw new Error("condor_q printed nothing.");
    }
    const reports = rows.map(([id = "", status = "", code = "", holdReason, rejection]): JobReport => {
      const isKept = status === "5" && (options.removeHeld === false || HELD_ON_PURPOSE.includes(code));
      const reason = status === "5" ? `held: ${holdReason}` : status === "1" ? rejection : "";
      return { id, state: isKept ? "pending" : (STATES[status] ?? "running"), reason, isStuck: isKept };
    });

    const listed = new Set(reports.map(({ id }) => id));
    const missing = ids.filter((id) => !listed.has(id));
    if (missing.length === 0) return reports;
    // The history is read from its end, and may be long.
    const limits = ["-match", String(missing.length), "-scanlimit", String(missing.length + 10_000)];
    const history = await optional(
      run("history", [...ours, ...limits, "-af:jt", "ExitCode", "ExitSignal", "RemoveReason"]),
    );
    const ended = rowsIn(history).map(([id = "", code, signal, removal]): JobReport => {
      return { id, state: "ended", reason: removal || (signal ? `killed by signal ${signal}` : `exit code ${code}`) };
    });
    return [...reports, ...ended.filter(({ id }) => !listed.has(id))];
  },

  cancel: (ids) => [ids],
};

function copiedFiles({ inputFiles = [], options }: JobRequest<Parsed>): string[] {
  return [...inputFiles, ...(options.transferFiles ?? [])].map(literal);
}

function removalsOf({ walltimeSeconds, options }: JobRequest<Parsed>): string[] {
  const since = (status: number, seconds: number): string =>
    `JobStatus == ${status} && time() - EnteredCurrentStatus > ${seconds}`;
  return [
    // allowed_execute_duration would only hold the job, and sometimes does nothing.
    walltimeSeconds && since(2, walltimeSeconds),
    options.removeHeld !== false &&
      `${since(5, HELD_SECONDS)} && !member(HoldReasonCode, {${HELD_ON_PURPOSE.join(", ")}})`,
  ].flatMap((condition) => (condition ? `(${condition})` : []));
}

function rowsIn(stdout: string): string[][] {
  return (stdout.match(/^\d+\.\d+\t.*/gm) ?? []).map((row) =>
    row.split("\t").map((cell) => (cell === "undefined" ? "" : cell.trim())),
  );
}
