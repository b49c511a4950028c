import { existsSync, readFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { dirname, join } from "node:path";

const MIB = 2 ** 20;

/** What a process can see of its own limits. */
export interface Surroundings {
  env: NodeJS.ProcessEnv;
  /** The cores in its affinity mask. */
  usableCores: number;
  hostCores: number;
  hostMemoryBytes: number;
  readFile(path: string): string | undefined;
}

export interface Allocation {
  cores: number;
  memoryBytes: number;
  /** Empty outside a batch job. */
  jobId: string;
}

/** The part of this host that this process was given. Where nothing limits memory, it is in proportion to the cores. */
export function detectAllocation(surroundings = observe()): Allocation {
  const { env, usableCores, hostCores, hostMemoryBytes } = surroundings;
  const number = (name: string): number | undefined => (Number(env[name]) > 0 ? Number(env[name]) : undefined);
  const tasks = slurmTasksOnHost(env);
  const perTask = (amount: number | undefined): number | undefined => amount && amount / tasks;
  const slot = (name: string): number | undefined => attributeIn(surroundings, env._CONDOR_MACHINE_AD, name);
  const granted =
    number("SLURM_CPUS_PER_TASK") ??
    perTask(number("SLURM_CPUS_ON_NODE")) ??
    ["NCPUS", "PBS_NUM_PPN", "LSB_DJOB_NUMPROC", "NSLOTS"].map(number).find(Boolean) ??
    // LSF lists each host with its cores, and the job's script runs on the first.
    (Number(env.LSB_MCPU_HOSTS?.split(" ")[1]) || slot("Cpus"));
  const pinned = granted === undefined || usableCores < hostCores ? usableCores : Infinity;
  const limits = cgroupLimits(surroundings);
  const cores = Math.max(1, Math.floor(Math.min(granted ?? Infinity, pinned, limits.cores)));

  const grantedMib =
    perTask(number("SLURM_MEM_PER_NODE")) ?? slot("Memory") ?? (number("SLURM_MEM_PER_CPU") ?? Infinity) * cores;
  const limitBytes = Math.min(grantedMib * MIB, limits.memoryBytes < hostMemoryBytes ? limits.memoryBytes : Infinity);
  const memoryBytes = Math.floor(limitBytes < Infinity ? limitBytes : hostMemoryBytes * Math.min(1, cores / hostCores));
  const inHTCondor = ["ClusterId", "ProcId"].flatMap(
    (name) => attributeIn(surroundings, env._CONDOR_JOB_AD, name) ?? [],
  );
  return {
    cores,
    memoryBytes,
    jobId: env.SLURM_JOB_ID ?? env.PBS_JOBID ?? env.LSB_JOBID ?? env.JOB_ID ?? inHTCondor.join("."),
  };
}

/** HTCondor describes a job and its slot in files. */
function attributeIn(surroundings: Surroundings, file: string | undefined, name: string): number | undefined {
  const value = file && new RegExp(`^${name} = (\\d+)$`, "m").exec(surroundings.readFile(file) ?? "")?.[1];
  return value ? Number(value) : undefined;
}

/** Under `srun`, the tasks on a host share its allocation. Slurm writes their numbers per host, as in "2(x3),1". */
function slurmTasksOnHost({ SLURM_STEP_TASKS_PER_NODE: counts = "", SLURM_NODEID: node }: NodeJS.ProcessEnv): number {
  const perHost = [...counts.matchAll(/(\d+)(?:\(x(\d+)\))?/g)].flatMap(([, count, hosts = 1]) =>
    Array<number>(Number(hosts)).fill(Number(count)),
  );
  return perHost[Number(node)] ?? 1;
}

/** Batch systems often set the limit on a group above the process's own, so every ancestor counts. */
function cgroupLimits(surroundings: Surroundings): { cores: number; memoryBytes: number } {
  const limits = { cores: Infinity, memoryBytes: Infinity };
  const positive = (amount: number): number => (amount > 0 ? amount : Infinity);
  for (const [, controllers = "", group = ""] of surroundings
    .readFile("/proc/self/cgroup")
    ?.matchAll(/^\d+:(.*?):(\/.*)$/gm) ?? []) {
    for (let folder = group, isLast = false; !isLast; folder = dirname(folder)) {
      isLast = folder === "/";
      const read = (name: string): string | undefined =>
        surroundings.readFile(join("/sys/fs/cgroup", controllers, folder, name));
      const [quota, period] = read("cpu.max")?.split(" ") ?? [read("cpu.cfs_quota_us"), read("cpu.cfs_period_us")];
      limits.cores = Math.min(limits.cores, positive(Number(quota) / Number(period)));
      limits.memoryBytes = Math.min(
        limits.memoryBytes,
        positive(Number(read("memory.max") ?? read("memory.limit_in_bytes"))),
      );
    }
  }
  return limits;
}

function observe(): Surroundings {
  return {
    env: process.env,
    usableCores: availableParallelism(),
    hostCores: cpus().length || availableParallelism(),
    hostMemoryBytes: totalmem(),
    readFile: (path) => (existsSync(path) ? readFileSync(path, "utf8") : undefined),
  };
}

/** How long a job's workers stay. The rest of its walltime is for handing results over, and for clocks that differ. */
export function workingTimeMs(walltimeSeconds: number): number {
  return 1000 * (walltimeSeconds - Math.min(30 + walltimeSeconds / 120, walltimeSeconds / 10));
}

/** The same in every process of a host, and never set back. */
export function hostClockMs(): number {
  return Number(process.hrtime.bigint() / 1_000_000n);
}
