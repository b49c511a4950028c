import * as v from "valibot";
import { getResolutionFlags } from "./node-flags.ts";

/** The process state on which the result of a call in the script depends. */
export const ExecutionContext = v.object({
  directory: v.string(),
  /** A value for the variable `TZ`. */
  timeZone: v.string(),
  /** A BCP 47 language tag. */
  locale: v.string(),
  /** The Node flags that affect module resolution. */
  nodeFlags: v.array(v.string()),
  /** The value of `NODE_PATH`, which Node reads only at start-up. */
  nodePath: v.string(),
  variables: v.array(v.tuple([v.string(), v.string()])),
});
export type ExecutionContext = v.InferOutput<typeof ExecutionContext>;

/** How the context of one call differs from its client's base context. A `null` value deletes the variable. */
export const ContextChanges = v.object({
  directory: v.string(),
  timeZone: v.string(),
  variables: v.array(v.tuple([v.string(), v.nullable(v.string())])),
});
export type ContextChanges = v.InferOutput<typeof ContextChanges>;

/** Set by a coordinator. A worker that has the same value has inherited the coordinator's environment. */
export const INHERITANCE_MARKER_VARIABLE = "TSWORKER_INHERITED_FROM";

/** Set by a job script to the names that its `env` and `prologue` options assign, separated by spaces. */
export const ASSIGNED_NAMES_VARIABLE = "TSWORKER_ASSIGNED_VARIABLES";

const startupNodePath = process.env.NODE_PATH ?? "";
const nativeEnvironment = process.env;

/** Whether `value` is `process.env`, or the object that it was before it was replaced with a proxy. */
export function isProcessEnvironment(value: unknown): boolean {
  return value === nativeEnvironment || value === process.env;
}

/** Reads the context of this process. It enumerates the environment, which takes about 1 µs per variable. */
export function readExecutionContext(): ExecutionContext {
  return {
    directory: getWorkingDirectory(),
    timeZone: getTimeZone(),
    // `Intl.DateTimeFormat` has the same value, but takes 30 ms to initialize.
    locale: navigator.language,
    nodeFlags: getResolutionFlags(),
    nodePath: startupNodePath,
    variables: Object.entries(process.env).flatMap(([name, value]: [string, unknown]) =>
      // A script may have replaced `process.env` with a plain object, which does not convert its values.
      // eslint-disable-next-line @typescript-eslint/no-base-to-string
      value === undefined ? [] : [[name, String(value)] satisfies [string, string]],
    ),
  };
}

let systemTimeZone: string | undefined;

export function getTimeZone(): string {
  // conda-forge builds Node without Temporal, which is much faster to initialize than `Intl`.
  return (
    process.env.TZ ??
    (systemTimeZone ??= globalThis.Temporal?.Now.timeZoneId() ?? Intl.DateTimeFormat().resolvedOptions().timeZone)
  );
}

/** Returns the empty string if the directory was deleted before Node cached its path. */
export function getWorkingDirectory(): string {
  try {
    return process.cwd();
  } catch {
    return "";
  }
}

/** Sets each variable of `changes` in `variables`, or deletes it if its value is `null`. */
export function applyVariableChanges(
  variables: Map<string, string>,
  changes: Iterable<readonly [string, string | null]>,
): Map<string, string> {
  for (const [name, value] of changes) {
    if (value === null) variables.delete(name);
    else variables.set(name, value);
  }
  return variables;
}

/** Returns the changes that turn `before` into `after`. */
export function diffVariables(
  before: ReadonlyMap<string, string>,
  after: ReadonlyMap<string, string>,
): ContextChanges["variables"] {
  const changes: ContextChanges["variables"] = [];
  for (const [name, value] of after) if (before.get(name) !== value) changes.push([name, value]);
  for (const name of before.keys()) if (!after.has(name)) changes.push([name, null]);
  return changes;
}
