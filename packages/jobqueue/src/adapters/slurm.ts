import { join } from "node:path";
import { invalidOption } from "@tsworker/protocol";
import { formatClock } from "../walltime.ts";
import type { Adapter, JobReport } from "./adapter.ts";
import { flags, indices, joinElements, mebibytes, PLAIN_WORD } from "./text.ts";

/** Flags that make the same setting as a generated one, or that Slurm refuses beside it. */
const SAME_AS: Record<string, string> = {
  "-A": "--account",
  "-a": "--array",
  "-c": "--cpus-per-task",
  "-G": "--gres",
  "-J": "--job-name",
  "-M": "--clusters",
  "-N": "--nodes",
  "-n": "--ntasks",
  "-o": "--output",
  "-p": "--partition",
  "-t": "--time",
  "--cpus-per-gpu": "--cpus-per-task",
  "--gpus": "--gres",
  "--gpus-per-node": "--gres",
  "--mem-per-cpu": "--mem",
  "--mem-per-gpu": "--mem",
};

/** The setting behind each `SBATCH_` variable whose name does not spell it. */
const VARIABLE_SETTINGS: Record<string, string> = { TIMELIMIT: "--time", MEM_PER_NODE: "--mem" };

/** Any other word counts as running, so that a state that we do not know never causes a second submission. */
const STATES: [RegExp, JobReport["state"]][] = [
  [/^(PENDING|PD|CONFIGURING|CF|REQUEUE\w*|R[QHF]|RESV_DEL_HOLD|RD)$/, "pending"],
  [/^(COMPLETING|CG)$/, "ending"],
  [
    /^(COMPLETED|CD|CANCELLED|CA|FAILED|F|TIMEOUT|TO|NODE_FAIL|NF|OUT_OF_MEMORY|OOM|PREEMPTED|PR|BOOT_FAIL|BF|DEADLINE|DL)$/,
    "ended",
  ],
];

const STUCK_REASONS = /^(Partition(Config|NodeLimit|TimeLimit)|JobHeld|Invalid|BadConstraints|\w+PerJob(Limit)?$)/;

export const slurm: Adapter<object> = {
  programs: { submit: "sbatch", status: "squeue", cancel: "scancel" },
  queueVariables: /^(SLURM_(CONF|CONF_SERVER|CLUSTERS)|SBATCH_CLUSTERS)$/,
  faults: {
    passing: /Unable to contact slurm controller|Socket timed out|temporarily un/i,
    limit: /MaxSubmit|GrpSubmit/,
    gone: /Invalid job id specified/,
  },
  environment: (env, settings) => ({
    ...Object.fromEntries(Object.entries(env).filter(([name]) => !isHarmfulVariable(name, settings))),
    // Only sbatch reads the first, and an id means another job on another cluster.
    SLURM_CLUSTERS: env.SBATCH_CLUSTERS ?? env.SLURM_CLUSTERS,
  }),

  directivePrefix: "#SBATCH",

  directives({ name, cores, memoryBytes, gpus, walltimeSeconds, queue, account, runDirectory, directives }) {
    // A backslash in a log's path makes Slurm drop it and leave %j unexpanded.
    if (runDirectory.includes("\\"))
      throw invalidOption("runDirectory", runDirectory, "Slurm cannot write logs to a path with a backslash");
    for (const directive of directives) {
      const settings = slurm.settingsOf(directive);
      if (settings.includes("--clusters"))
        throw invalidOption("directive", directive, "jobs could not be found again. Set SLURM_CLUSTERS instead");
      if (gpus > 0 && settings.includes("--gres") && !/gpu|-G/.test(directive)) {
        throw invalidOption("directive", directive, `it would replace the request for GPUs. Add gpu:${gpus} to it`);
      }
    }
    const values = {
      "--job-name": quote(name),
      "--nodes": 1,
      "--ntasks": 1,
      "--cpus-per-task": cores,
      "--mem": `${mebibytes(memoryBytes)}M`,
      "--gres": gpus > 0 && `gpu:${gpus}`,
      "--time": walltimeSeconds && formatClock(walltimeSeconds),
      "--partition": quote(queue),
      "--account": quote(account),
      // Slurm writes there too, as when a job runs out of time or memory.
      "--output": quote(logPattern(runDirectory, "%j")),
      // A requeued job would otherwise overwrite the log of its first run.
      "--open-mode": "append",
    };
    return flags(values, "=");
  },

  settingsOf(directive) {
    const found = directive.replace(/"(\\.|[^"])*"|'[^']*'/g, "").match(/(?<!\S)(--[\w-]+|-\w)/g) ?? [];
    return found.map(
      (flag) => SAME_AS[flag] ?? (flag.length > 4 && "--clusters".startsWith(flag) ? "--clusters" : flag),
    );
  },

  jobIdExpression: "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}",
  walltime: { setting: "--time", command: 'squeue --noheader --jobs="$tsworker_job" --format=%L' },
  passesEnvironment: true,
  arraySetting: "--array",
  maxArraySize: 1000,

  submit({ submitFile, runDirectory, takenSettings }, count) {
    const output = !takenSettings.includes("--output") && logPattern(runDirectory, "%A_%a");
    const array = count > 1 ? flags({ "--array": `0-${count - 1}`, "--output": output }, "=") : [];
    return { args: ["--parsable", ...array, submitFile] };
  },

  parseJobIds(stdout, count) {
    const id = [...stdout.matchAll(/^(?:Submitted batch job )?(\d+)(?:;\S+)?\s*$/gm)].at(-1)?.[1];
    return id === undefined ? [] : count === 1 ? [id] : indices(0, count).map((index) => `${id}_${index}`);
  },

  async list({ tag }, { ids }, run) {
    // The tag is in the script's name. That comes last, and the job's name not at all, since either may hold a "|".
    const common = ["--noheader", "--all", "--states=all", "--array", "--format=%i|%T|%r|%o"];
    const rowsIn = ({ stdout }: { stdout: string }): string[][] => [
      ...stdout.matchAll(/^(\d[\w+]*)\|(\w+)\|(.*?)\|(.*)$/gm),
    ];
    const rows = rowsIn(await run("status", ["--me", ...common]));
    if (rows.length === 0 && ids[0]) {
      // An empty list proves nothing. Asked about one job, Slurm says if it is gone.
      const output = await run("status", [`--jobs=${ids[0]}`, ...common]);
      if (!slurm.faults.gone!.test(output.stderr)) throw new Error("squeue printed nothing about the jobs.");
    }
    const known = new Set(ids);
    return rows.flatMap(([, id = "", word = "", why = "", script = ""]) => {
      if (!known.has(id) && !script.includes(tag)) return [];
      const state = STATES.find(([pattern]) => pattern.test(word))?.[1] ?? "running";
      const reason = [state === "ended" ? word : "", why === "None" ? "" : why].filter(Boolean).join(", ");
      return { id, state, reason, isStuck: state === "pending" && STUCK_REASONS.test(why) };
    });
  },

  cancel: (ids) => [joinElements(ids, /^(\d+_)(\d+)$/, (array, range) => `${array}[${range}]`)],
};

/** Whether a variable of the script's would override a directive, or filter what the commands see. */
function isHarmfulVariable(name: string, settings: string[]): boolean {
  const option = /^SBATCH_(\w+)$/.exec(name)?.[1];
  // Inside a job, these describe that job, and the new one would inherit them.
  if (option === undefined)
    return /^(SLURM|SQUEUE|SCANCEL)_/.test(name) && !/^SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT)$/.test(name);
  const flag = VARIABLE_SETTINGS[option] ?? `--${option.toLowerCase().replaceAll("_", "-")}`;
  return option === "ARRAY_INX" || option === "WAIT" || settings.includes(SAME_AS[flag] ?? flag);
}

function logPattern(runDirectory: string, id: string): string {
  return join(runDirectory.replaceAll("%", "%%"), `job-${id}.log`);
}

/** sbatch splits a directive itself: it honours quotes and backslashes, and expands nothing. */
function quote(value: string | undefined): string | undefined {
  return value === undefined || PLAIN_WORD.test(value) ? value : `"${value.replace(/["\\]/g, "\\$&")}"`;
}
