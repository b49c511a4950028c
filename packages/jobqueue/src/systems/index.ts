import { adapterOf } from "../adapters/index.ts";
import type { ClusterSpec } from "../spec.ts";
import { BatchSystem } from "./batch-system.ts";

export function batchSystemOf(spec: ClusterSpec, env?: NodeJS.ProcessEnv): BatchSystem | undefined {
  return spec.adapter && new BatchSystem(adapterOf(spec.adapter), spec, env);
}

/** Those of this process's variables that decide which queue the cluster's commands reach. */
export function queueVariablesOf({ adapter }: ClusterSpec): Record<string, string> {
  const names = adapter && adapterOf(adapter).queueVariables;
  return Object.fromEntries(
    Object.entries(process.env as Record<string, string>).filter(([name]) => names?.test(name)),
  );
}
