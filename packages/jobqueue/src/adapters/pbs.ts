import { invalidOption, oneOf } from "@tsworker/protocol";
import { formatClock } from "../walltime.ts";
import type { Adapter, JobReport } from "./adapter.ts";
import {
  arraysOf,
  flags,
  indices,
  joinElements,
  mebibytes,
  optional,
  quoted,
  settingsAndResources,
  userOf,
} from "./text.ts";

/** What a `PBSCluster` takes. */
export interface PBSOptions {
  /** `"pro"` is PBS Professional or OpenPBS. Torque is recognised by itself; Moab must be named. */
  dialect?: "pro" | "torque" | "moab";
}

/** Resources that make the same setting as a generated one. */
const SAME_AS: Record<string, string> = { nodes: "select", procs: "select", pmem: "mem", "-t": "-J" };

/** Any other letter counts as running. */
const STATES: Record<string, JobReport["state"]> = {
  Q: "pending",
  H: "pending",
  W: "pending",
  T: "pending",
  E: "ending",
  F: "ended",
  X: "ended",
  C: "ended",
};

const INDEX = /\[\d+\]/;

export const pbs: Adapter<PBSOptions> = {
  options: { dialect: oneOf(["pro", "torque", "moab"]) },
  programs: { submit: "qsub", status: "qstat", cancel: "qdel", search: "qselect", version: "qstat", id: "id" },
  queueVariables: /^PBS_(DEFAULT|SERVER|CONF_FILE)$|^MOABHOMEDIR$/,
  faults: {
    passing: /cannot connect to|Connection refused|Communication failure|End of File|timed out/i,
    limit: /would exceed|Maximum number of jobs/i,
    gone: /Unknown Job Id|Job has finished|Request invalid for (finished|state)|nonexistent job id/i,
  },

  async inspect({ options }, run) {
    if (options.dialect) return {};
    const { stdout, stderr } = await run("version", ["--version"]);
    return { dialect: /^version:/im.test(stdout + stderr) ? "torque" : "pro" };
  },

  directivePrefix: "#PBS",

  directives({ name, cores, memoryBytes, gpus, walltimeSeconds, queue, account, options, directives, takenSettings }) {
    if (!/^[\w+.-]+$/.test(name)) throw invalidOption("name", name, "PBS takes only letters, digits and _ + . -");
    const chunk = directives.find((directive) => pbs.settingsOf(directive).includes("select"));
    const lacking =
      chunk &&
      [
        cores > 1 && !/ncpus=|ppn=|procs=/.test(chunk) && "cores",
        gpus > 0 && !/gpus=/.test(directives.join()) && "GPUs",
      ].find(Boolean);
    if (lacking) throw invalidOption("directive", chunk, `it would replace the request for ${lacking}. Add that to it`);
    const mib = mebibytes(memoryBytes);
    const mem = mib % 1024 === 0 ? `${mib / 1024}gb` : `${mib}mb`;
    const amounts = flags({ ncpus: cores, mem, ngpus: gpus > 0 && gpus }, "=");
    const isTaken = (...settings: string[]): boolean => settings.some((setting) => takenSettings.includes(setting));
    const resources =
      (options.dialect ?? "pro") !== "pro"
        ? [flags({ nodes: 1, ppn: cores, gpus: gpus > 0 && gpus }, "=").join(":"), `mem=${mem}`]
        : // PBS refuses these beside `select`. By themselves, they make one chunk too.
          isTaken("ncpus", "mem", "ngpus") && !isTaken("select")
          ? amounts
          : [["select=1", ...amounts].join(":")];
    return [
      `-N ${name}`,
      ...resources.map((resource) => `-l ${resource}`),
      ...flags({
        "-l": walltimeSeconds && `walltime=${formatClock(walltimeSeconds)}`,
        "-q": quoted(queue),
        "-A": quoted(account),
      }),
      // PBS would keep the output on the node until the job ends, and send mail for each job that is cancelled.
      ...flags({ "-S": "/bin/bash", "-j": "oe", "-o": "/dev/null", "-m": "n" }),
    ];
  },

  settingsOf: (directive) => settingsAndResources(directive).map((setting) => SAME_AS[setting] ?? setting),

  jobIdExpression: "$PBS_JOBID",
  outputSetting: "-o",
  walltime: { setting: "walltime", command: `qstat -f "$PBS_JOBID" | sed -n 's/.*Resource_List.walltime = //p'` },
  // PBS sets it to the cores of the job, but a task has only its own.
  setup: ["unset OMP_NUM_THREADS"],
  arraySetting: "-J",
  maxArraySize: 1000,

  submit: ({ submitFile, options }, count) => ({
    args: [...(count > 1 ? [options.dialect === "torque" ? "-t" : "-J", `1-${count}`] : []), submitFile],
  }),

  parseJobIds(stdout, count) {
    const id = stdout.match(/^\d+(\[\])?(\.\S+)?$/gm)?.at(-1);
    return id?.includes("[]") ? indices(1, count).map((index) => id.replace("[]", `[${index}]`)) : id ? [id] : [];
  },

  async list({ tag, options }, { ids, search }, run) {
    const known = new Set(arraysOf(ids, INDEX, "[]"));
    const users = search ? ((await run("search", ["-u", await userOf(run)])).stdout.match(/\S+/g) ?? []) : [];
    const asked = arraysOf([...known, ...users], INDEX, "[]");
    if (asked.length === 0) return [];
    const isPro = options.dialect !== "torque";
    const format = isPro ? ["-t", "-E", "-f", "-w"] : ["-t", "-f", "-1"];
    const { stdout, stderr } = await run("status", [...format, ...asked]);
    const records = recordsIn(stdout);
    if (records.size === 0 && !pbs.faults.gone!.test(stderr)) throw new Error("qstat printed nothing about the jobs.");
    // Only a server that keeps a history can say how a job ended. Torque lists such jobs for a while anyway.
    const missing = arraysOf(
      ids.filter((id) => !records.has(id)),
      INDEX,
      "[]",
    );
    if (isPro && missing.length > 0)
      for (const [id, record] of recordsIn(await optional(run("status", ["-x", ...format, ...missing]))))
        records.set(id, record);

    return [...records].flatMap(([id, record]) => {
      const array = id.replace(INDEX, "[]");
      const parent = records.get(array) ?? record;
      if (id.includes("[]") || !(known.has(array) || isTagged(parent, tag))) return [];
      const state = STATES[field(record, "job_state") ?? ""] ?? "running";
      // The elements of a held array show as queued.
      const isHeld = [record, parent].some((text) => field(text, "job_state") === "H");
      const status = field(record, "Exit_status");
      const words = [
        isHeld && "held",
        state !== "running" && field(record, "comment"),
        status && `exit status ${status}`,
      ];
      const reason = words.filter(Boolean).join(", ");
      return { id, state, reason, isStuck: state === "pending" && (isHeld || reason.includes("Can Never Run")) };
    });
  },

  // Given several ids, OpenPBS may skip some in silence, and an unknown one among them can crash its server.
  cancel: (ids) => joinElements(ids, /^(\d+\[)(\d+)(\].*)$/).map((range) => [range]),
};

function recordsIn(stdout: string): Map<string, string> {
  return new Map(
    stdout
      .split(/^Job Id: /m)
      .slice(1)
      .map((record) => [record.split(/\s/, 1)[0]!, record]),
  );
}

function field(record: string, name: string): string | undefined {
  return new RegExp(`^\\s+${name} = (.*)$`, "im").exec(record)?.[1];
}

function isTagged(record: string, tag: string): boolean {
  return field(record, "submit_arg(?:ument)?s")?.includes(tag) === true;
}
