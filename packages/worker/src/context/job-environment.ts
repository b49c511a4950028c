import {
  applyVariableChanges,
  ASSIGNED_NAMES_VARIABLE,
  INHERITANCE_MARKER_VARIABLE,
  type ExecutionContext,
} from "@tsworker/protocol";

type Variables = ReadonlyMap<string, string>;

/** What a job contributes to the environment of its tasks. It is plain data, since it is sent to each thread. */
export interface JobEnvironment {
  /** These take precedence over the script's values. `null` deletes the variable. */
  overrides: [name: string, value: string | null][];
  /** These apply where the script has no value. */
  defaults: [name: string, value: string][];
  /** The entries that the job added before and after the inherited value of a search path. */
  searchPaths: [name: string, prefix: string, suffix: string][];
  /** The job's own values of the variables that describe a batch job. */
  batchVariables: [name: string, value: string][];
  /** False if the script's directory and files do not exist on this host. */
  hasSharedFilesystem: boolean;
  /** Whether the `prologue` or the `wrapper` changed the working directory, which then takes precedence. */
  hasChangedDirectory: boolean;
}

export interface JobEnvironmentSources {
  /** The environment of the supervisor. */
  current: Variables;
  /** The environment before the `prologue` and the `wrapper` ran, if the job has either. */
  initial: Variables | undefined;
  /** The environment of the process that started the cluster. */
  inherited: Variables;
}

/** Only a batch system, or a launcher such as `mpirun`, sets these. */
const BATCH_SYSTEM_NAME = /^(SLURMD?|PBS|MOAB|LSB|LS|SGE|_CONDOR|OAR|PMIX?|OMPI_COMM_WORLD)_|^TSWORKER_PACKAGES$/;

/** A batch system sets these for a job, but so may a user for a script. */
const ALLOCATION_NAME =
  /^(TMPDIR|TMP|TEMP|HOSTNAME|HOST|(CUDA|ROCR|HIP|NVIDIA)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|JOB_ID|JOB_NAME|QUEUE|NSLOTS|NHOSTS|NCPUS|PE|PE_HOSTFILE|KRB5CCNAME|X509_USER_PROXY|XDG_RUNTIME_DIR)$/;

/** PBS and HTCondor set these to the job's core count. */
const THREAD_COUNT_NAME = /_NUM_THREADS$/;

/** These name files, so without a shared filesystem the script's values are invalid on the worker. */
const FILESYSTEM_NAME = /^(HOME|PWD|PATH|LD_LIBRARY_PATH|LD_PRELOAD|NODE_PATH|NODE_OPTIONS|TMPDIR|TMP|TEMP|XDG_\w+)$/;

/** The job's shell and job script change these as a side effect. */
const SHELL_NAMES = new Set(["_", "PWD", "OLDPWD", "SHLVL", ASSIGNED_NAMES_VARIABLE, INHERITANCE_MARKER_VARIABLE]);

const SEARCH_PATH_NAME = /(PATH|_DIRS)$/;
const LOCALIZATION_NAME = /^(TZ|LANG|LANGUAGE|LC_\w+)$/;
const JOB_ID_NAMES = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "SGE_JOB_SPOOL_DIR", "_CONDOR_JOB_AD", "OAR_JOB_ID"];

/** Separates the variables that were set for the job from those that it inherited or got from a login profile. */
export function classifyJobEnvironment({
  current,
  initial = current,
  inherited,
}: JobEnvironmentSources): JobEnvironment {
  const job: JobEnvironment = {
    overrides: [],
    defaults: [],
    searchPaths: [],
    batchVariables: [...current].filter(([name]) => describesBatchJob(name)),
    hasSharedFilesystem: !current.has("TSWORKER_PACKAGES"),
    hasChangedDirectory: current.has("PWD") && current.get("PWD") !== initial.get("PWD"),
  };
  const assignedNames = new Set(current.get(ASSIGNED_NAMES_VARIABLE)?.split(" "));
  const marker = inherited.get(INHERITANCE_MARKER_VARIABLE);
  // Where the batch system exports the environment, each difference is its doing. Elsewhere most come from a profile.
  const isExported = marker !== undefined && initial.get(INHERITANCE_MARKER_VARIABLE) === marker;

  for (const name of new Set([...current.keys(), ...initial.keys()])) {
    const value = current.get(name);
    if (!job.hasSharedFilesystem && value !== undefined && FILESYSTEM_NAME.test(name))
      job.overrides.push([name, value]);
    else if (SHELL_NAMES.has(name)) continue;
    else if (value === undefined) job.overrides.push([name, null]);
    else {
      const isSetByJobScript = value !== initial.get(name) || assignedNames.has(name);
      const differsFromInherited = value !== inherited.get(name);
      const affixes = SEARCH_PATH_NAME.test(name)
        ? (findAffixes(value, inherited.get(name)) ?? findAffixes(value, initial.get(name)))
        : undefined;
      const isSetByBatchSystem =
        BATCH_SYSTEM_NAME.test(name) ||
        (differsFromInherited && (isExported || ALLOCATION_NAME.test(name) || THREAD_COUNT_NAME.test(name)));
      if (affixes) job.searchPaths.push([name, ...affixes]);
      else if (isSetByJobScript || isSetByBatchSystem) job.overrides.push([name, value]);
      else if (!inherited.has(name) && !LOCALIZATION_NAME.test(name)) job.defaults.push([name, value]);
    }
  }
  return job;
}

/** Returns the environment of a task whose script has `scriptVariables`. */
export function mergeEnvironment(job: JobEnvironment, scriptVariables: Variables): Map<string, string> {
  const variables = new Map(job.defaults);
  const batchVariables = new Map(job.batchVariables);
  // The devices and the temporary directory of the script's own job are not this job's.
  const isInAnotherJob = JOB_ID_NAMES.some(
    (name) => scriptVariables.has(name) && scriptVariables.get(name) !== batchVariables.get(name),
  );
  for (const [name, value] of scriptVariables) {
    const isInvalidHere =
      (isInAnotherJob && describesBatchJob(name)) || (!job.hasSharedFilesystem && FILESYSTEM_NAME.test(name));
    if (!isInvalidHere) variables.set(name, value);
  }
  if (isInAnotherJob) applyVariableChanges(variables, batchVariables);
  for (const [name, prefix, suffix] of job.searchPaths)
    variables.set(name, [prefix, variables.get(name), suffix].filter(Boolean).join(":"));
  return applyVariableChanges(variables, job.overrides);
}

/** Whether the job sets a variable whose name matches `pattern`. */
export function hasOverride({ overrides }: JobEnvironment, pattern: RegExp): boolean {
  return overrides.some(([name, value]) => value !== null && pattern.test(name));
}

/** Returns the value of `NODE_PATH` with which a thread for `context` starts. */
export function getNodePath(job: JobEnvironment, { nodePath }: ExecutionContext): string {
  return mergeEnvironment(job, new Map(nodePath ? [["NODE_PATH", nodePath]] : [])).get("NODE_PATH") ?? "";
}

function describesBatchJob(name: string): boolean {
  return BATCH_SYSTEM_NAME.test(name) || ALLOCATION_NAME.test(name);
}

/** Returns the entries before and after `inner` in the search path `outer`, unless `outer` does not extend it. */
function findAffixes(outer: string, inner: string | undefined): [prefix: string, suffix: string] | undefined {
  const index = inner && inner !== outer ? `:${outer}:`.indexOf(`:${inner}:`) : -1;
  return index < 0 ? undefined : [outer.slice(0, Math.max(0, index - 1)), outer.slice(index + inner!.length + 1)];
}
