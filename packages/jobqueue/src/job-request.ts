import { basename, join } from "node:path";
import { invalidOption } from "@tsworker/protocol";
import type { Adapter, JobRequest } from "./adapters/adapter.ts";
import type { ClusterSpec } from "./spec.ts";

/** What an adapter is told of a cluster. `found` is what its `inspect` gave. */
export function requestOf(adapter: Adapter, spec: ClusterSpec, found: JobRequest["options"] = {}): JobRequest {
  const { options, job, tag, runDirectory, scriptFile } = spec;
  const prefix = adapter.directivePrefix;
  // People paste these from a job script, prefix and all.
  const directives = (options.directives ?? []).map((given) =>
    given
      .trim()
      .replace(given.trim().startsWith(prefix) ? prefix : "", "")
      .trim(),
  );
  const array = directives.find((directive) =>
    adapter.settingsOf(directive).some((setting) => setting === adapter.arraySetting),
  );
  if (array) throw invalidOption("directive", array, "the number of jobs is set by scale()");
  const { archive, node } = payloadOf(spec);
  return {
    name: options.name ?? "tsworker",
    cores: options.reserve?.cores ?? job.cores,
    memoryBytes: options.reserve?.memory ?? job.memoryBytes,
    gpus: job.gpus,
    walltimeSeconds: options.walltime,
    queue: options.queue,
    account: options.account,
    tag,
    runDirectory,
    scriptFile,
    submitFile: adapter.submitFile ? join(runDirectory, `job-${tag}.sub`) : scriptFile,
    inputFiles:
      options.sharedFilesystem === false
        ? [basename(spec.connectionFile), archive, ...(options.transferNode ? [node] : [])]
        : undefined,
    directives,
    takenSettings: [...directives, ...(options.omitDirectives ?? [])].flatMap((directive) =>
      adapter.settingsOf(directive),
    ),
    options: { ...found, ...options },
  };
}

/** The generated directives that the user has left standing, and then the user's own. */
export function directivesOf(adapter: Adapter, request: JobRequest): string[] {
  const isTaken = (directive: string): boolean =>
    adapter.settingsOf(directive).some((setting) => request.takenSettings.includes(setting));
  const directives = [...adapter.directives(request).filter((directive) => !isTaken(directive)), ...request.directives];
  return adapter.merge?.(directives, request) ?? directives;
}

/** The names under which the worker and Node reach a job that cannot see the script's files. */
export function payloadOf({ tag }: ClusterSpec): { archive: string; node: string } {
  return { archive: `worker-${tag}.tar.gz`, node: `node-${tag}` };
}

/** Holds the script's `PATH` for the job's `prologue`. The job script cannot, since a batch system stores a copy of it. */
export function getSearchPathFile({ runDirectory, tag }: ClusterSpec): string {
  return join(runDirectory, `path-${tag}`);
}

export function logFileOf({ runDirectory }: ClusterSpec, jobId: string): string {
  return join(runDirectory, `job-${jobId}.log`);
}
