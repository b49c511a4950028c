import { flag, invalidOption, oneOf } from "@tsworker/protocol";
import type { Adapter, JobReport, JobRequest } from "./adapter.ts";
import { arraysOf, flags, flagsIn, indices, joinElements, optional, quoted } from "./text.ts";

const UNITS = ["KB", "MB", "GB", "TB"] as const;

/** What an `LSFCluster` takes. */
export interface LSFOptions {
  /** What a bare amount of memory means at this site. By default, `LSF_UNIT_FOR_LIMITS` in lsf.conf. */
  memoryUnit?: (typeof UNITS)[number];
  /** Whether the site reserves memory for each core or for the whole job. By default, what `bparams` says. */
  memoryPer?: "core" | "job";
  /** Hand `bsub` the script's path instead of its text, for a site that sets `LSB_BSUB_PARSE_SCRIPT`. */
  scriptAsArgument?: boolean;
}

/** Any other word counts as running. */
const STATES: Record<string, JobReport["state"]> = {
  PEND: "pending",
  PSUSP: "pending",
  WAIT: "pending",
  DONE: "ended",
  EXIT: "ended",
};

const SAME_AS: Record<string, string> = { "-oo": "-o" };
const SECTIONS = ["select", "order", "rusage", "span"];
const INDEX = /\[\d+\]/;

export const lsf: Adapter<LSFOptions & { isIbm?: boolean }> = {
  options: { memoryUnit: oneOf(UNITS), memoryPer: oneOf(["core", "job"]), scriptAsArgument: flag },
  programs: { submit: "bsub", status: "bjobs", cancel: "bkill", version: "lsid", parameters: "bparams", shell: "sh" },
  queueVariables: /^LSF_ENVDIR$/,
  faults: {
    passing: /not responding|Please wait|is down|Connection refused|try later/i,
    limit: /job threshold reached|job limit|too many (pending )?jobs/i,
    gone: /is not found|already finished|No matching job|Operation is in progress|No (unfinished|pending) job/,
  },
  // Without a number of tries, a command waits for ever while a daemon is down. The unit must be the site's own.
  environment: (env) => ({ LSB_NTRIES: "3", ...env, LSF_UNIT_FOR_LIMITS: undefined }),

  async inspect(_, run) {
    const conf = await optional(run("shell", ["-c", 'cat "${LSF_ENVDIR:-${LSF_CONFDIR:-/etc}}/lsf.conf"']));
    const unit = [...conf.matchAll(/^\s*LSF_UNIT_FOR_LIMITS\s*=\s*["']?([KMGT])/gim)].at(-1)?.[1];
    const isIbm = !/volclava|openlava/i.test(await optional(run("version", [])));
    const parameters = await optional(run("parameters", [isIbm ? "-a" : "-l"]));
    return {
      isIbm,
      memoryUnit: UNITS.find((name) => name[0] === unit?.toUpperCase()),
      memoryPer: /RESOURCE_RESERVE_PER_(TASK|SLOT)\s*=\s*Y/i.test(parameters) ? "core" : "job",
      maxArraySize: Number(/MAX_JOB_ARRAY_SIZE\s*=\s*(\d+)/.exec(parameters)?.[1]) || undefined,
    };
  },

  directivePrefix: "#BSUB",

  directives(job) {
    const { cores, memoryBytes, gpus, walltimeSeconds, queue, account, options } = job;
    const name = nameOf(job);
    if (/[[\]]/.test(name)) throw invalidOption("name", name, "LSF would read it as an array. Use scale() for that");
    const amount = (bytes: number, unit = options.memoryUnit ?? "MB"): number =>
      Math.ceil(bytes / 1024 ** (UNITS.indexOf(unit) + 1));
    return [
      // The name is on the command line too, where any text is safe.
      ...flags({ "-J": !name.includes('"') && quoted(name), "-n": cores, "-R": '"span[hosts=1]"' }),
      ...flags({
        "-R": `"rusage[mem=${amount(memoryBytes / (options.memoryPer === "core" ? cores : 1))}]"`,
        // Where no unit is set, IBM's LSF takes this one amount in KB.
        "-M": amount(memoryBytes, options.memoryUnit ?? (options.isIbm === false ? "MB" : "KB")),
        "-gpu": gpus > 0 && options.isIbm !== false && `"num=${gpus}/host"`,
        "-W": walltimeSeconds && Math.ceil(walltimeSeconds / 60),
        "-q": quoted(queue),
        "-P": quoted(account),
        // LSF would keep the output until the job ends, and mail it if it had nowhere to go.
        "-o": "/dev/null",
      }),
      ...flags({ "-R": gpus > 0 && options.isIbm === false && `"rusage[gpu=${gpus}]"` }),
    ];
  },

  settingsOf(directive) {
    // A bare word is how `omitDirectives` names a part of -R.
    if (!directive.startsWith("-")) return [directive];
    return flagsIn(directive).flatMap(([name, value]) => {
      if (name !== "-R") return SAME_AS[name] ?? name;
      if (value === "") return ["span", "mem", "gpu"];
      return sectionsIn(value).flatMap(([section, body]) =>
        section === "rusage" ? (body.match(/\w+(?==)/g) ?? []) : section,
      );
    });
  },

  /** Some versions read only the last -R. */
  merge(directives) {
    const isRequirement = (directive: string): boolean => flagsIn(directive).some(([name]) => name === "-R");
    const requirements = directives.filter(isRequirement);
    if (requirements.length < 2) return directives;
    const sections = requirements.flatMap((directive) => {
      const [[, value] = ["", ""], ...others] = flagsIn(directive);
      if (others.length > 0) throw invalidOption("directive", directive, "give -R a line of its own");
      if (/[{}]|rusage\s*\[[^\]]*(\|\||,)/.test(value))
        throw invalidOption(
          "directive",
          directive,
          'it cannot be merged with the generated -R. Write the whole requirement, and set omitDirectives: ["-R"]',
        );
      return sectionsIn(value);
    });
    const text = [...new Set([...SECTIONS, ...sections.map(([name]) => name)])].flatMap((name) => {
      const bodies = sections.filter(([section]) => section === name).map(([, body]) => body);
      const joined = name === "select" && bodies.length > 1 ? `(${bodies.join(") && (")})` : bodies.join(":");
      return joined ? `${name}[${joined}]` : [];
    });
    const first = directives.findIndex(isRequirement);
    return directives.flatMap((directive, index) =>
      index === first ? `-R ${quoted(text.join(" "))}` : isRequirement(directive) ? [] : directive,
    );
  },

  jobIdExpression: '$LSB_JOBID$([ "${LSB_JOBINDEX:-0}" = 0 ] || echo "[$LSB_JOBINDEX]")',
  outputSetting: "-o",
  walltime: { setting: "-W", command: `bjobs -UF "$tsworker_job" | awk '/RUNLIMIT/ { getline; print int(60 * $1) }'` },
  passesEnvironment: true,
  maxArraySize: 1000,

  submit(job, count) {
    const args = ["-J", nameOf(job) + (count > 1 ? `[1-${count}]` : "")];
    return job.options.scriptAsArgument ? { args: [...args, job.submitFile] } : { args, stdin: true };
  },

  parseJobIds(stdout, count) {
    const id = /^Job <(\d+)> is submitted/m.exec(stdout)?.[1];
    return id === undefined ? [] : count === 1 ? [id] : indices(1, count).map((index) => `${id}[${index}]`);
  },

  async list({ tag }, { ids, search }, run) {
    const asked = arraysOf(ids, INDEX);
    const others = search
      ? arraysOf(
          rowsIn((await run("status", ["-w"])).stdout).map(({ id }) => id),
          INDEX,
        ).filter((id) => !asked.includes(id))
      : [];
    // Only the long form shows the script.
    if (others.length > 0)
      asked.push(
        ...arraysOf(
          detailsIn((await run("status", ["-UF", ...others])).stdout).flatMap(([id, text]) =>
            text.includes(tag) ? id : [],
          ),
          INDEX,
        ),
      );
    if (asked.length === 0) return [];

    const { stdout, stderr } = await run("status", ["-w", "-a", ...asked]);
    const rows = rowsIn(stdout);
    const listed = arraysOf(
      rows.map(({ id }) => id),
      INDEX,
    );
    const unexplained = asked.find((id) => !listed.includes(id) && !stderr.includes(`<${id}> is not found`));
    if (unexplained) throw new Error(`bjobs said nothing of job ${unexplained}.`);

    const [known, reasons] = [new Set(ids), new Map<string, string | undefined>()];
    const pending = arraysOf(
      rows.filter(({ word }) => STATES[word] === "pending").map(({ id }) => id),
      INDEX,
    );
    if (pending.length > 0)
      for (const { id, note } of rowsIn(await optional(run("status", ["-p", "-w", ...pending])))) reasons.set(id, note);
    const failed = rows.filter(({ id, word }) => word === "EXIT" && known.has(id)).map(({ id }) => id);
    if (failed.length > 0)
      for (const [id, text] of detailsIn(await optional(run("status", ["-UF", ...failed]))))
        reasons.set(id, (/TERM_\w+/.exec(text) ?? /Exited (with exit code|by signal) \d+/.exec(text))?.[0]);
    return rows.map(({ id, word }) => ({
      id,
      state: STATES[word] ?? "running",
      reason: reasons.get(id) || (word === "RUN" ? "" : word),
      isStuck: word === "PSUSP",
    }));
  },

  cancel: (ids) => [joinElements(ids, /^(\d+\[)(\d+)(\])$/)],
};

/** An array's name must be repeated on the command line, also if a directive gave it. */
function nameOf({ name, directives }: JobRequest<object>): string {
  return directives.flatMap(flagsIn).findLast(([flag]) => flag === "-J")?.[1] ?? name;
}

/** The parts of a resource requirement. Text outside any is a selection. */
function sectionsIn(requirement: string): [name: string, body: string][] {
  const section = /(\w+)\s*\[([^\]]*)\]/g;
  const bare = requirement.replace(section, "").trim();
  const named = Array.from(requirement.matchAll(section), ([, name = "", body = ""]): [string, string] => [name, body]);
  return bare ? [["select", bare], ...named] : named;
}

/** An element's index shows only in its name. The indented lines after a row say why it waits. */
function rowsIn(stdout: string): { id: string; word: string; note: string }[] {
  return Array.from(
    stdout.matchAll(/^(\d+) +\S+ +([A-Z]+) (.*)((?:\n .*)*)/gm),
    ([, job = "", word = "", rest = "", note = ""]) => ({
      id: job + (INDEX.exec(rest)?.[0] ?? ""),
      word,
      note: note.replace(/\s+/g, " ").replace(/;$/, "").trim(),
    }),
  );
}

function detailsIn(stdout: string): [id: string, text: string][] {
  return stdout
    .split(/^Job </m)
    .slice(1)
    .map((text) => [text.slice(0, text.indexOf(">")), text]);
}
