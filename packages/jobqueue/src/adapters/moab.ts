import type { Adapter, JobReport } from "./adapter.ts";
import { pbs, type PBSOptions } from "./pbs.ts";
import { userOf } from "./text.ts";

/** Any other word counts as running. */
const STATES: [RegExp, JobReport["state"]][] = [
  [/^(Idle|Blocked|Deferred|\w*Hold|NotQueued|Staging)$/, "pending"],
  [/^Canceling$/, "ending"],
  [/^(Completed|Removed|Vacated)$/, "ended"],
];

/** Moab reads Torque's directives, and has commands of its own. */
export const moab: Adapter<PBSOptions> = {
  ...pbs,
  programs: { submit: "msub", status: "mdiag", cancel: "canceljob", id: "id" },
  faults: {
    ...pbs.faults,
    passing: /cannot (connect|establish)|communication error|timed out/i,
    gone: /invalid job|cannot locate job/i,
  },
  jobIdExpression: "${MOAB_JOBID:-${PBS_JOBID%%.*}}",
  maxArraySize: undefined,
  submit: ({ submitFile, tag }) => ({ args: ["-v", `TSWORKER_TAG=${tag}`, submitFile] }),
  // Where Moab uses Torque's ids, it lists them without the server.
  parseJobIds: (stdout) =>
    [...stdout.matchAll(/^((?:[a-z]\w*\.)?\d+)(?:\.\S+)?$/gim)].slice(-1).map(([, id = ""]) => id),

  async list({ tag }, { ids }, run) {
    const { stdout } = await run("status", ["-j", "--xml", "-w", `user=${await userOf(run)}`]);
    if (!stdout.includes("<Data")) throw new Error("mdiag printed no list.");
    const known = new Set(ids);
    return stdout
      .split("<job ")
      .slice(1)
      .flatMap((record) => {
        const attribute = (name: string): string => new RegExp(`\\b${name}="([^"]*)"`).exec(record)?.[1] ?? "";
        const [id, word] = [attribute("JobID"), attribute("State")];
        if (!known.has(id) && !record.includes(tag)) return [];
        const state = STATES.find(([pattern]) => pattern.test(word))?.[1] ?? "running";
        return { id, state, reason: state === "running" ? "" : word, isStuck: word.endsWith("Hold") };
      });
  },

  cancel: (ids) => [ids],
};
