/** What a cluster asks of the batch system for each job. The amounts are those to reserve. */
export interface JobRequest<Options = Record<string, unknown>> {
  name: string;
  cores: number;
  memoryBytes: number;
  gpus: number;
  walltimeSeconds: number | undefined;
  queue: string | undefined;
  account: string | undefined;
  /** Marks this cluster's jobs. It is part of the name of `scriptFile`. */
  tag: string;
  runDirectory: string;
  /** The shell script that a job runs. */
  scriptFile: string;
  /** What is handed to the submit command: the script, unless the adapter has a `submitFile`. */
  submitFile: string;
  /** Without a shared file system: the files in `runDirectory` that a job must find in its own folder. */
  inputFiles: string[] | undefined;
  /** The user's own directives. */
  directives: string[];
  /** The settings that the user's directives make, or that the user left out. */
  takenSettings: string[];
  /** The adapter's own options: the user's, over what `inspect` found. */
  options: Partial<Options> & { maxArraySize?: number };
}

/** What the batch system says of one job. */
export interface JobReport {
  id: string;
  /**
   * An `"ending"` job does no more work, but is still in the queue. A `"failed"` one will stay there without
   * running until it is cancelled, which the cluster then does.
   */
  state: "pending" | "running" | "ending" | "ended" | "failed";
  reason?: string;
  /** It is pending, and will be for ever unless someone steps in. */
  isStuck?: boolean;
}

/** The jobs that an adapter is to list or cancel. */
export interface JobQuery {
  /** The jobs that the cluster knows of. */
  ids: string[];
  /** A submit may have gone through unseen, so other jobs with the cluster's tag are wanted too. */
  search: boolean;
}

/** Runs one of the adapter's `programs`. It rejects if that fails, other than by saying that a job is gone. */
export type RunProgram = (program: string, args: string[]) => Promise<{ stdout: string; stderr: string }>;

/** A batch system, as data and functions that do no I/O of their own. */
export interface Adapter<Options = Record<string, unknown>> {
  /** A check for each of the adapter's own options. It returns the value as plain data, or throws. */
  options?: { [Name in keyof Options]?: (value: unknown, name: string) => Options[Name] };
  /** The commands, by the names under which `run` starts them and users replace them. */
  programs: Record<"submit" | "status" | "cancel", string> & Record<string, string>;
  /** Patterns in a command's output that tell what kind of failure it is. Any other is a refusal. */
  faults: {
    /** The same command may succeed later. */
    passing?: RegExp;
    /** The user has as many jobs as the site allows. */
    limit?: RegExp;
    /** The array is too large, though the output lacks the word "array". */
    arraySize?: RegExp;
    /** A job that was asked about is over, which is no failure. */
    gone?: RegExp;
  };
  /** The names of variables that decide which queue the commands reach. `tsworker cleanup` uses the dead run's values. */
  queueVariables?: RegExp;
  /** Each login node may have a queue of its own. */
  hasQueuePerHost?: boolean;
  /** The environment for the commands, given the script's. */
  environment?(env: Record<string, string | undefined>, settings: string[]): Record<string, string | undefined>;
  /** Asks how the site is set up, before the first submit. The answers are defaults for `options`. */
  inspect?(job: JobRequest<Options>, run: RunProgram): Promise<JobRequest<Options>["options"]>;

  directivePrefix: string;
  /** The directives for one job on one host. It throws if the system cannot take the request. */
  directives(job: JobRequest<Options>): string[];
  /** The settings that a directive makes, each under one name. Two directives that share one conflict. */
  settingsOf(directive: string): string[];
  /** Rewrites the final directives, the user's included. */
  merge?(directives: string[], job: JobRequest<Options>): string[];
  /** The text to submit, for a system that reads no directives from the script. */
  submitFile?(directives: string[]): string;

  /** Shell text that gives a running job its id, as `parseJobIds` writes it. It stands in double quotes. */
  jobIdExpression: string;
  /** The setting for a job's output. Unless the user takes it, the script writes to its log by itself. */
  outputSetting?: string;
  /** Shell lines to run before the user's prologue. */
  setup?: string[];
  /** How a job finds its time limit when `setting` is not ours: a command that prints seconds, or `[d-][h:]m:s`. */
  walltime?: { setting: string; command: string };
  /** Jobs get the submitter's environment. Where they do not, the script passes on `PATH`. */
  passesEnvironment?: boolean;
  /** A job may get more cores than it asked for, and its workers should find out how many. */
  slotsVary?: boolean;
  /** It can copy `inputFiles` to a job. */
  transfersFiles?: boolean;

  /** The setting for the number of jobs, which a user's directive may not make. */
  arraySetting?: string;
  /** The most jobs in one submit, unless the user or `inspect` says otherwise. Without it, each goes alone. */
  maxArraySize?: number;
  /** The arguments that submit `count` jobs. With `stdin`, the submit file goes to standard input. */
  submit(job: JobRequest<Options>, count: number): { args: string[]; stdin?: boolean };
  /** One id for each job, or none if the submit was refused. */
  parseJobIds(stdout: string, count: number): string[];
  /** The jobs that are asked for and no others. One that is left out twice is gone, so throw if the output is in doubt. */
  list(job: JobRequest<Options>, query: JobQuery, run: RunProgram): Promise<JobReport[]>;
  /** The arguments of each call that it takes to cancel these jobs, which are at most 1,000. */
  cancel(ids: string[]): string[][];
}
