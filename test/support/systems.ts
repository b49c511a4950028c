import { execFileSync, spawnSync } from "node:child_process";

// Each batch system by its own commands, so that the tests do not take the adapters' word for anything.

const output = (program, ...args) => spawnSync(program, args, { encoding: "utf8" }).stdout;
const submit = (input, program, ...args) => execFileSync(program, args, { input, encoding: "utf8" });
const matches = (text, pattern) => Array.from(text.matchAll(pattern), (match) => match.slice(1));

/**
 * `queue` gives `[id, isRunning]` for each unfinished job, and `describe` what the system says of one. `holdOne` submits
 * a held job with our jobs' default name. Every rig has 32 cores.
 */
const SYSTEMS = {
  slurm: {
    Class: "SlurmCluster",
    queue: () =>
      matches(output("squeue", "-h", "-r", "-o", "%i %t"), /^(\S+) (\S+)$/gm).map(([id, state]) => [id, state === "R"]),
    describe: (id) => output("scontrol", "show", "job", id),
    asked: [/NumNodes=1 NumCPUs=3 /, /MinMemoryNode=1500M/, /TimeLimit=00:10:00/],
    cancel: (id) => output("scancel", id),
    holdOne: () =>
      submit("#!/bin/sh\ntrue", "sbatch", "--parsable", "--hold", "-J", "tsworker", "-o", "/dev/null").trim(),
    hold: "--hold",
    refusal: [{ queue: "nope" }, /`sbatch .* exited with code 1:\n.*invalid partition specified: nope/],
    oddName: `proj-a:run1 "x" 'y' #$HOME|\\`,
  },
  htcondor: {
    Class: "HTCondorCluster",
    queue: () =>
      matches(output("condor_q", "-af:j", "JobStatus"), /^(\S+) (\d)$/gm).map(([id, state]) => [id, state === "2"]),
    describe: (id) => output("condor_q", id, "-long") + output("condor_q", id, "-af", "JobBatchName"),
    asked: [/^RequestCpus = 3$/m, /^RequestMemory = 1500$/m, /^PeriodicRemove = .*> 600\b/m],
    cancel: (id) => output("condor_rm", id),
    holdOne: () =>
      submit("executable = /bin/true\nbatch_name = tsworker\nhold = true\nqueue\n", "condor_submit", "-terse").split(
        " ",
      )[0],
    hold: "hold = true",
    refusal: [{ requirements: "a b" }, /`condor_submit .* exited with code 1:\n[^]*Parse error/],
    oddName: `"proj-a:run1" 'y' #$HOME $(X)|\\`,
  },
  gridengine: {
    Class: "GridEngineCluster",
    queue: () =>
      matches(output("qstat", "-g", "d"), /^ *(\d+) +\S+ +\S+ +\S+ +(\w+) +\S+ \S+ +(?:\S+@\S+ +)?\d+ *(\d*) *$/gm).map(
        ([id, state, task]) => [task ? `${id}.${task}` : id, /[rt]/.test(state)],
      ),
    describe: (id) => output("qstat", "-j", id.split(".")[0]),
    asked: [/parallel environment: +smp range: 3/, /mem_free=500M/, /h_rt=600/],
    cancel: (id) => output("qdel", id),
    holdOne: () => submit("true", "qsub", "-terse", "-h", "-N", "tsworker").trim(),
    hold: "-h",
    refusal: [{ queue: "nope" }, /`qsub .* exited with code 1:\n.*unknown queue "nope"/],
    oddName: `proj-a"x"'y'#$HOME|,`,
  },
  pbs: {
    Class: "PBSCluster",
    queue: () =>
      matches(output("qstat", "-t", "-f", "-w"), /^Job Id: (\S+)[^]*?job_state = (\w)/gm).flatMap(([id, state]) =>
        id.includes("[]") || state === "X" ? [] : [[id, state === "R"]],
      ),
    describe: (id) => output("qstat", "-f", "-w", id),
    asked: [/select = 1:ncpus=3:mem=1500mb/, /walltime = 00:10:00/],
    cancel: (id) => output("qdel", id),
    holdOne: () => submit("true", "qsub", "-h", "-N", "tsworker").trim(),
    hold: "-h",
    refusal: [{ queue: "nope" }, /`qsub .* exited with code 170:\nqsub: Unknown queue/],
    oddName: "1proj-a.run+1",
  },
  lsf: {
    Class: "LSFCluster",
    queue: () =>
      matches(output("bjobs", "-w"), /^(\d+) +\S+ +(\w+) [^[\n]*(\[\d+\])?/gm).map(([id, state, index = ""]) => [
        id + index,
        state === "RUN",
      ]),
    describe: (id) => output("bjobs", "-UF", id),
    asked: [/ 3 Task\(s\)/, /rusage\[mem=1500\] span\[hosts=1\]/],
    cancel: (id) => output("bkill", id),
    holdOne: () => /<(\d+)>/.exec(submit("true", "bsub", "-H", "-J", "tsworker", "-o", "/dev/null"))[1],
    hold: "-H",
    refusal: [{ queue: "nope" }, /`bsub .* exited with code 255:\nnope: No such queue/],
    oddName: `proj-a:run1 "x" 'y' #$HOME|\\`,
  },
};

/** The system that `test/batch/run.sh` has started. */
export const system = SYSTEMS[process.env.TSWORKER_SYSTEM];
