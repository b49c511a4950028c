import { adapterOf } from "../adapters/index.ts";
import type { ClusterSpec } from "../spec.ts";
import { Commands } from "../systems/commands.ts";

/** Prints those of its arguments that are no program. */
const PRINT_MISSING = 'for name; do command -v "$name" >/dev/null || echo "$name"; done';

/** The programs that submit, list and cancel a cluster's jobs, and those that are not where they would be run. */
export async function findPrograms(
  spec: ClusterSpec,
  others: string[] = [],
): Promise<{ needed: string[]; missing: string[] }> {
  if (!spec.adapter) return { needed: [], missing: [] };
  const adapter = adapterOf(spec.adapter);
  const needed = (["submit", "status", "cancel"] as const)
    .map((name) => spec.options.commands?.[name]?.[0] ?? adapter.programs[name])
    .concat(others);
  const { stdout } = await new Commands(adapter, spec, []).run("/bin/sh", ["-c", PRINT_MISSING, "sh", ...needed]);
  return { needed, missing: needed.filter((name) => stdout.split("\n").includes(name)) };
}
