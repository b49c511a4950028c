import { getTimeZone, removeResolutionFlags, type ExecutionContext } from "@tsworker/protocol";
import { addThreadCountVariables } from "../thread-count-variables.ts";
import { hasOverride, mergeEnvironment, type JobEnvironment } from "./job-environment.ts";

/**
 * Returns the environment of a worker process, in a supervisor. It is that of a task of the script that started the
 * cluster, because native code, the time zone and the locale follow the process and not the thread.
 */
export function createProcessEnvironment(job: JobEnvironment, clusterContext: ExecutionContext): NodeJS.ProcessEnv {
  const variables = mergeEnvironment(job, new Map(clusterContext.variables));
  addThreadCountVariables(variables, 1);
  const environment: NodeJS.ProcessEnv = Object.fromEntries(variables);
  // This host may have another system time zone than the script's.
  if (process.env.TZ !== undefined || getTimeZone() !== clusterContext.timeZone)
    environment.TZ ??= clusterContext.timeZone;
  // Preloads that the batch system did not export may not work on this host.
  environment.LD_PRELOAD = process.env.LD_PRELOAD;
  // Each thread gets the resolution flags of its own script.
  if (!hasOverride(job, /^NODE_OPTIONS$/))
    environment.NODE_OPTIONS = process.env.NODE_OPTIONS && removeResolutionFlags(process.env.NODE_OPTIONS);
  if (!hasOverride(job, /^NODE_PRESERVE_SYMLINKS$/)) delete environment.NODE_PRESERVE_SYMLINKS;
  return environment;
}

/** Parses the output of `env -0 | base64`. Returns `undefined` if `encoded` is empty. */
export function parseEncodedEnvironment(encoded: string): Map<string, string> | undefined {
  const assignments = Buffer.from(encoded, "base64")
    .toString()
    .matchAll(/([^=\0]+)=([^\0]*)\0/g);
  const variables = new Map(assignments.map(([, name, value]) => [name!, value!]));
  return variables.size > 0 ? variables : undefined;
}
