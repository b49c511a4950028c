import { invalidOption, line, TsworkerError } from "@tsworker/protocol";
import { formatClock } from "../walltime.ts";
import type { Adapter, JobReport, JobRequest, RunProgram } from "./adapter.ts";
import { arraysOf, flags, indices, joinElements, mebibytes, optional, quoted, settingsAndResources } from "./text.ts";

/** What a `GridEngineCluster` takes. */
export interface GridEngineOptions {
  /** Grants a job its cores. By default, one that keeps them on one host is looked for. */
  parallelEnvironment?: string;
}

/** How the site counts GPUs. */
export interface Found {
  gpuResource?: { name: string; isPerSlot: boolean };
}

/** Sites use any of these for memory, so a user's choice replaces ours. */
const MEMORY = /^(mem|mem_free|m_mem_free|h_vmem|h_data|h_rss|virtual_free|mf|vf)$/;
const USUAL_ENVIRONMENTS = /^(smp|shm|openmp|omp|threaded|threads|sharedmem|shared)$/i;
const INDEX = /\.\d+$/;

export const gridEngine: Adapter<GridEngineOptions & Found> = {
  options: { parallelEnvironment: line },
  programs: { submit: "qsub", status: "qstat", cancel: "qdel", configuration: "qconf" },
  queueVariables: /^SGE_(ROOT|CELL|QMASTER_PORT)$/,
  faults: {
    passing: /commlib error|unable to (contact|send message to) qmaster|failed receiving gdi/i,
    limit: /jobs are allowed per/i,
    arraySize: /more than \d+ tasks/,
    gone: /do(es)? not exist|already in deletion|no parallel environment defined/,
  },

  async inspect(job, run) {
    const needsEnvironment = job.cores > 1 && !job.options.parallelEnvironment && !job.takenSettings.includes("-pe");
    const complexes = job.gpus > 0 ? (await run("configuration", ["-sc"])).stdout : "";
    const [, name, consumable] = /^(n?gpus?|gpu_card)(?: +\S+){4} +(\S+)/m.exec(complexes) ?? [];
    return {
      parallelEnvironment: needsEnvironment ? await findEnvironment(job, run) : undefined,
      gpuResource: name === undefined ? undefined : { name, isPerSlot: consumable === "YES" },
    };
  },

  directivePrefix: "#$",

  directives({ name, cores, memoryBytes, gpus, walltimeSeconds, queue, account, options }) {
    if (/^\d|[^!-~]|[/:@\\*?]/.test(name))
      throw invalidOption(
        "name",
        name,
        "Grid Engine takes no leading digit, no space, none of / : @ \\ * ? and only ASCII",
      );
    const { parallelEnvironment = cores > 1 ? "smp" : undefined, gpuResource = { name: "gpu", isPerSlot: false } } =
      options;
    const resources = {
      // Amounts are for each slot. h_vmem would limit address space, of which Node needs far more than it uses.
      mem_free: `${mebibytes(memoryBytes / cores)}M`,
      h_rt: walltimeSeconds && formatClock(walltimeSeconds),
      [gpuResource.name]: gpus > 0 && gpus / (gpuResource.isPerSlot ? cores : 1),
    };
    return [
      // The name is on the command line too, where a "#" or a quote is safe.
      ...flags({ "-N": !/["'#]/.test(name) && name, "-pe": parallelEnvironment && `${parallelEnvironment} ${cores}` }),
      ...flags(resources, "=").map((resource) => `-l ${resource}`),
      // Without -notify, a cancel is a bare SIGKILL.
      ...flags({
        "-q": quoted(queue),
        "-P": quoted(account),
        "-S": "/bin/bash",
        "-notify": "",
        "-j": "y",
        "-o": "/dev/null",
      }),
    ];
  },

  settingsOf: (directive) => settingsAndResources(directive).map((setting) => (MEMORY.test(setting) ? "mem" : setting)),

  jobIdExpression: '$JOB_ID$([ "${SGE_TASK_ID:-undefined}" = undefined ] || echo ".$SGE_TASK_ID")',
  outputSetting: "-o",
  // These two codes would have the job run again for ever, or stay in the queue.
  setup: ["trap 'case $? in 99 | 100) exit 1 ;; esac' EXIT"],
  walltime: {
    setting: "h_rt",
    command: `qstat -j "$JOB_ID" | sed -n 's/^hard resource_list.*h_rt=\\([0-9:]*\\).*/\\1/p'`,
  },
  arraySetting: "-t",
  maxArraySize: 10_000,

  submit: ({ name, submitFile, takenSettings }, count) => ({
    args: [
      "-terse",
      ...(takenSettings.includes("-N") ? [] : ["-N", name]),
      ...(count > 1 ? ["-t", `1-${count}`] : []),
      submitFile,
    ],
  }),

  parseJobIds(stdout, count) {
    const [, id, tasks] = [...stdout.matchAll(/^(\d+)(\.1-\d+:1)?$/gm)].at(-1) ?? [];
    return id === undefined ? [] : tasks ? indices(1, count).map((index) => `${id}.${index}`) : [id];
  },

  async list({ tag }, { ids, search }, run) {
    const { stdout } = await run("status", ["-xml", "-g", "d"]);
    if (!stdout.includes("</job_info>")) throw new Error("qstat printed no whole list.");
    const known = new Set(arraysOf(ids, INDEX));
    const rows = stdout
      .split("<job_list")
      .slice(1)
      .flatMap((entry) => {
        const field = (name: string): string => new RegExp(`<${name}>(.*)</`).exec(entry)?.[1] ?? "";
        const [job, task, letters] = [field("JB_job_number"), field("tasks"), field("state")];
        return search || known.has(job)
          ? { job, id: task ? `${job}.${task}` : job, letters, state: stateOf(letters) }
          : [];
      });

    // The script's name and the reasons take a second call.
    const unclear = new Set(
      rows
        .filter(({ job, state }) => !known.has(job) || state === "pending" || state === "failed")
        .map(({ job }) => job),
    );
    const text = unclear.size > 0 ? (await run("status", ["-j", [...unclear].join()])).stdout : "";
    const details = new Map(text.split(/^job_number: +/m).map((record) => [record.split(/\s/, 1)[0], record]));
    return rows.flatMap(({ job, id, letters, state }) => {
      const field = (name: string): string =>
        new RegExp(`^${name}: +(.*)`, "m").exec(details.get(job) ?? "")?.[1] ?? "";
      if (!known.has(job) && !field("script_file").includes(tag)) return [];
      const reason =
        state === "failed" ? field("error reason.*?") || letters : state === "pending" ? field("scheduling info") : "";
      return { id, state, reason, isStuck: state === "pending" && letters.includes("h") };
    });
  },

  cancel: (ids) => [joinElements(ids, /^(\d+\.)(\d+)$/)],
};

function stateOf(letters: string): JobReport["state"] {
  return letters.includes("d")
    ? "ending"
    : letters.includes("E")
      ? "failed"
      : letters.includes("q")
        ? "pending"
        : "running";
}

async function findEnvironment({ queue }: JobRequest<object>, run: RunProgram): Promise<string> {
  const names: string[] = (await run("configuration", ["-spl"])).stdout.match(/\S+/g) ?? [];
  let onOneHost: string | undefined;
  for (const name of names.toSorted(
    (a, b) => Number(USUAL_ENVIRONMENTS.test(b)) - Number(USUAL_ENVIRONMENTS.test(a)),
  )) {
    if (!/^allocation_rule +\$pe_slots/m.test((await run("configuration", ["-sp", name])).stdout)) continue;
    const queues = await optional(run("status", ["-g", "c", "-pe", name, ...(queue ? ["-q", queue] : [])]));
    if (/^-+\n\S/m.test(queues)) return name;
    onOneHost ??= name;
  }
  // No queue offers it, and qsub says best what is wrong.
  if (onOneHost) return onOneHost;
  throw new TsworkerError(
    "SUBMIT_REJECTED",
    `No parallel environment keeps a job on one host (the site has: ${names.join(", ") || "none"}). Set parallelEnvironment, or cores: 1.`,
  );
}
