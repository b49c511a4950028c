import { basename, join } from "node:path";
import { ASSIGNED_NAMES_VARIABLE } from "@tsworker/protocol";
import type { Adapter, JobRequest } from "./adapters/adapter.ts";
import { directivesOf, getSearchPathFile, payloadOf } from "./job-request.ts";
import type { ClusterSpec } from "./spec.ts";

const COMMAND_ENTRY = join(import.meta.dirname, "command.cjs");

/** Between them, the batch systems use all of these to end a job or to warn it. */
const ENDING_SIGNALS = "TERM INT USR1 USR2";

/** A job whose batch system does not answer by then goes without knowing its limit. */
const ASK_SITE_SECONDS = 10;

/** The script that every job runs, and the text that is submitted. The second is the first, unless the system has submit files. */
export interface JobFiles {
  script: string;
  submitted: string;
}

/** A local job gets its id as the first argument. */
export function localJobFiles(spec: ClusterSpec): JobFiles {
  const script = scriptOf(spec, [], ['tsworker_job="$1"'], ["--cores", String(spec.job.cores)]);
  return { script, submitted: script };
}

export function batchJobFiles(spec: ClusterSpec, adapter: Adapter, request: JobRequest): JobFiles {
  const directives = directivesOf(adapter, request);
  const { outputSetting } = adapter;
  const isShared = request.inputFiles === undefined;
  const logsItself = isShared && outputSetting !== undefined && !request.takenSettings.includes(outputSetting);
  const { walltimeSeconds, takenSettings } = request;
  const { setting = "", command } = adapter.walltime ?? {};
  const asksSite = command && (walltimeSeconds === undefined || takenSettings.includes(setting));
  const searchPathFile = shellQuote(getSearchPathFile(spec));
  const opening = [
    `tsworker_job="${adapter.jobIdExpression}"`,
    ...(logsItself ? [`exec >>${shellQuote(request.runDirectory)}/"job-$tsworker_job.log" 2>&1 || exit 1`] : []),
    ...(isShared ? [] : ["exec 2>&1", "export PATH"]),
    ...(isShared && !adapter.passesEnvironment
      ? [`if [ -s ${searchPathFile} ]; then export PATH="$(<${searchPathFile}):$PATH"; fi`]
      : []),
    ...(adapter.setup ?? []),
    ...(asksSite ? [`tsworker_limit=$(timeout ${ASK_SITE_SECONDS} ${command})`] : []),
  ];
  const header = adapter.submitFile ? [] : directives.map((directive) => `${adapter.directivePrefix} ${directive}`);
  const limit = asksSite ? '"$tsworker_limit"' : walltimeSeconds;
  const script = scriptOf(spec, header, opening, [
    ...(adapter.slotsVary && spec.options.reserve?.cores === undefined ? [] : ["--cores", String(spec.job.cores)]),
    // The shell has counted the seconds that the prologue took.
    ...(limit ? ["--walltime", String(limit), "--elapsed", '"$SECONDS"'] : []),
  ]);
  const submitFile = adapter.submitFile?.(directives);
  return {
    script,
    submitted: submitFile
      ? `${submitFile}\n# ${basename(spec.scriptFile)}:\n${script.replace(/^(?=.)/gm, "#   ")}`
      : script,
  };
}

export function shellQuote(word: string): string {
  if (/^[\w%+,./:@-]+$/.test(word)) return word;
  // All on one line, since some systems take a line for a directive wherever in the script it stands.
  return `'${word.replaceAll("'", `'\\''`).replace(/[\n\r]/g, (end) => `'$'\\${end === "\n" ? "n" : "r"}''`)}'`;
}

function scriptOf(spec: ClusterSpec, header: string[], opening: string[], shellFlags: string[]): string {
  const { prologue = [], epilogue = [], env = [], wrapper = [] } = spec.options;
  const { arrival, program } = spec.options.sharedFilesystem === false ? unpacked(spec) : inPlace(spec);
  const changesEnvironment = prologue.length + wrapper.length > 0;
  const assignedNames = new Set([...findAssignedNames(prologue), ...env.map(([name]) => name)]);
  const worker = [
    ...wrapper.map(shellQuote),
    ...program,
    ...shellFlags,
    ...workerFlags(spec).map(shellQuote),
    '--job-id "$tsworker_job"',
    // On stdin, since a command line is public and one variable is limited to 128 KiB.
    ...(changesEnvironment ? ['--initial-environment-on-stdin <<<"$tsworker_environment"'] : []),
  ].join(" ");
  return [
    "#!/usr/bin/env bash",
    // LSF shows only the start of a script, and that is where a lost job is recognised.
    `# tsworker ${spec.tag}`,
    ...header,
    "",
    ...opening,
    ...arrival,
    ...(changesEnvironment ? ["tsworker_environment=$(env -0 | base64)"] : []),
    ...(assignedNames.size > 0
      ? [`export ${ASSIGNED_NAMES_VARIABLE}=${shellQuote([...assignedNames].join(" "))}`]
      : []),
    ...prologue,
    ...env.map(([name, value]) => `export ${name}=${shellQuote(value)}`),
    // A shell that dies of the cancel signal takes the workers with it, so it must either step aside or stay.
    ...(epilogue.length === 0 ? [`exec ${worker}`] : withEpilogue(worker, epilogue)),
    "",
  ].join("\n");
}

/** A comparison of the environment misses a variable that `prologue` exports with the value that it already has. */
function findAssignedNames(prologue: string[]): string[] {
  return prologue.flatMap((line) => Array.from(line.matchAll(/^export (\w+)=/gm), ([, name]) => name!));
}

function withEpilogue(worker: string, epilogue: string[]): string[] {
  return [
    `${worker} &`,
    "tsworker_pid=$!",
    // HTCondor signals only the shell.
    `trap 'kill "$tsworker_pid" 2>/dev/null' ${ENDING_SIGNALS}`,
    'while wait "$tsworker_pid"; tsworker_status=$?; kill -0 "$tsworker_pid" 2>/dev/null; do :; done',
    // The signal may also come after the workers have gone.
    `trap '' ${ENDING_SIGNALS}`,
    ...epilogue,
    'exit "$tsworker_status"',
  ];
}

/** The shell lines that bring a job to its files, and the shell words that run the command on the connection file. */
interface Launch {
  arrival: string[];
  program: string[];
}

function inPlace({ workingDirectory, options, connectionFile }: ClusterSpec): Launch {
  return {
    arrival: [`cd ${shellQuote(workingDirectory)} || exit 1`],
    program: [options.node ?? process.execPath, COMMAND_ENTRY, connectionFile].map(shellQuote),
  };
}

function unpacked(spec: ClusterSpec): Launch {
  const { node = "node", transferNode } = spec.options;
  const payload = payloadOf(spec);
  const here = (name: string): string => `"$tsworker_files"/${name}`;
  return {
    arrival: [
      "tsworker_files=$PWD",
      `tar -xzf ${payload.archive} || exit 1`,
      `export TSWORKER_PACKAGES=${here(".tsworker/packages")}`,
    ],
    program: [
      transferNode ? here(payload.node) : shellQuote(node),
      here(".tsworker/worker/dist/command.cjs"),
      here(basename(spec.connectionFile)),
    ],
  };
}

function workerFlags({ options, job, processes, deathTimeoutMs, pool }: ClusterSpec): string[] {
  return [
    ...(pool ? [`--pool=${pool}`] : []),
    ...["--processes", String(processes), "--memory", `${job.memoryBytes}B`],
    ...(job.gpus > 0 ? ["--gpus", String(job.gpus)] : []),
    ...job.resources.flatMap(([name, amount]) => ["--resource", `${name}=${amount}`]),
    ...(options.scratchDirectory ? ["--scratch-directory", options.scratchDirectory] : []),
    ...(options.peerTransfers === false ? ["--no-peer-transfers"] : []),
    ...["--death-timeout", `${Math.ceil(deathTimeoutMs)}ms`],
  ];
}
