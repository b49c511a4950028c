import { messageOf } from "@tsworker/protocol";
import { adapterOf } from "../adapters/index.ts";
import type { BatchSystemName } from "../clusters.ts";
import { createSpec, type ClusterSpec } from "../spec.ts";
import { Commands } from "../systems/commands.ts";
import { batchSystemOf } from "../systems/index.ts";
import { findPrograms } from "./programs.ts";
import { LIST_QUEUES, type Queue } from "./queues.ts";

/** PBS is last, since Slurm and Grid Engine also bring a `qsub`. */
const LOOKED_FOR: BatchSystemName[] = ["slurm", "lsf", "htcondor", "gridengine", "pbs"];

/** A user is waiting, and a system that is only installed may never answer. */
const ANSWER_WITHIN = "15s";

export interface Site {
  system: BatchSystemName;
  queues: Queue[];
  /** Set if its commands are there, but fail. */
  problem: string | undefined;
}

/** The first batch system that answers on this host, or else the first that is installed. */
export async function detectSite(candidates = LOOKED_FOR): Promise<Site | undefined> {
  const installed: Site[] = [];
  for (const system of candidates) {
    const spec = createSpec("The site", system, { cores: 1, memory: "1GiB", commandTimeout: ANSWER_WITHIN });
    // Grid Engine's three commands have the names of PBS's.
    const others = system === "gridengine" ? ["qconf"] : [];
    if ((await findPrograms(spec, others)).missing.length > 0) continue;
    const problem = await problemWithListing(spec);
    if (problem === undefined) return { system, queues: await queuesOf(system, spec), problem };
    installed.push({ system, queues: [], problem });
  }
  return installed[0];
}

/** What goes wrong when the batch system is asked for the cluster's jobs, if anything. */
export async function problemWithListing(spec: ClusterSpec): Promise<string | undefined> {
  return batchSystemOf(spec)
    ?.list({ ids: [], search: true })
    .then(() => undefined, messageOf);
}

/** Some sites keep them to themselves, and a job needs none. */
function queuesOf(system: BatchSystemName, spec: ClusterSpec): Promise<Queue[]> {
  const commands = new Commands(adapterOf(system), spec, []);
  return LIST_QUEUES[system]((program, args) => commands.run(program, args)).catch(() => []);
}
