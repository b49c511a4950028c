import { line, recordOf } from "@tsworker/protocol";
import type { Cluster } from "../cluster.ts";
import { CLUSTERS, JobQueueCluster } from "../clusters.ts";
import type { BatchClusterOptions } from "../options.ts";
import { readProfileOfConfig, type Profile } from "./profile.ts";

/** Which profile to use, and options that replace the profile's. */
export interface CreateClusterOptions extends Partial<BatchClusterOptions> {
  /** By default, the one that `TSWORKER_PROFILE` names, or else the file's `default`. */
  profile?: string;
}

/** The cluster that a profile in `tsworker.config.yaml` describes. Each other option replaces the profile's. */
export function createCluster(options?: CreateClusterOptions): Cluster {
  const { profile, ...overrides } = recordOf((value) => value)(options ?? {}, "options of createCluster");
  return clusterOf(readProfileOfConfig(profile === undefined ? undefined : line(profile, "profile")), overrides);
}

export function clusterOf(profile: Profile, overrides: object): Cluster {
  const Class = profile.system ? CLUSTERS[profile.system] : JobQueueCluster;
  const given = Object.entries(overrides).filter(([, value]) => value !== undefined);
  const build = (): Cluster => new Class({ ...profile.options, ...Object.fromEntries(given) });
  // With overrides, the fault need not be the file's.
  return given.length > 0 ? build() : profile.blame(build);
}
