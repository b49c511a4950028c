// An adapter for OAR. Use it with: new JobQueueCluster({ adapter: "./oar-adapter.ts", cores: 8, memory: "16GiB" }).
import type { Adapter, JobReport } from "tsworker";

/** Any other word counts as running. */
const STATES: Record<string, JobReport["state"]> = {
  Waiting: "pending",
  Hold: "pending",
  toLaunch: "pending",
  toError: "ending",
  Finishing: "ending",
  Terminated: "ended",
  Error: "ended",
};

const oar: Adapter<{ memoryProperty: string }> = {
  // OAR does not reserve memory. A site may have a property with each core's share, in MiB.
  options: { memoryProperty: String },
  programs: { submit: "oarsub", status: "oarstat", cancel: "oardel" },
  faults: { passing: /connect to the database/i, gone: /already killed|not exist/i },

  directivePrefix: "#OAR",
  directives({ name, cores, memoryBytes, gpus, walltimeSeconds, queue, account, options }) {
    if (!/^[\w.-]+$/.test(name)) throw new Error(`OAR takes no job named "${name}".`);
    const amounts = gpus > 0 ? `gpu=${gpus}/core=${Math.ceil(cores / gpus)}` : `core=${cores}`;
    const minutes = Math.ceil((walltimeSeconds ?? 0) / 60);
    const walltime = minutes > 0 ? `,walltime=${Math.floor(minutes / 60)}:${minutes % 60}:0` : "";
    return [
      `-n ${name}`,
      `-l /host=1/${amounts}${walltime}`,
      options.memoryProperty && `-p ${options.memoryProperty}>=${Math.ceil(memoryBytes / cores / 2 ** 20)}`,
      queue && `-q ${queue}`,
      account && `--project ${account}`,
      "-O /dev/null",
      "-E /dev/null",
    ].flatMap((directive) => directive || []);
  },
  settingsOf: (directive) => directive.split(/[ =]/, 1),

  jobIdExpression: "$OAR_JOB_ID",
  outputSetting: "-O",
  maxArraySize: 1000,
  submit: ({ submitFile }, count) => ({ args: [...(count > 1 ? ["--array", String(count)] : []), "-S", submitFile] }),
  parseJobIds: (stdout) => Array.from(stdout.matchAll(/^OAR_JOB_ID=(\d+)/gm), ([, id = ""]) => id),

  async list({ tag }, _, run) {
    const { stdout } = await run("status", ["--json", "--user"]);
    const jobs = JSON.parse(stdout) as Record<string, { state: string; command: string; message: string }>;
    return Object.entries(jobs)
      .filter(([, { command }]) => command.includes(tag))
      .map(([id, { state, message }]) => ({
        id,
        state: STATES[state] ?? "running",
        reason: message,
        isStuck: state === "Hold",
      }));
  },
  cancel: (ids) => [ids],
};

export default oar;
