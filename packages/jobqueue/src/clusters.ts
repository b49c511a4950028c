import type { GridEngineOptions } from "./adapters/gridengine.ts";
import type { HTCondorOptions } from "./adapters/htcondor.ts";
import type { LSFOptions } from "./adapters/lsf.ts";
import type { PBSOptions } from "./adapters/pbs.ts";
import { compileAdapterModule } from "./adapters/user-adapter.ts";
import { Cluster } from "./cluster.ts";
import type { BatchClusterOptions, ClusterOptions } from "./options.ts";

/** Workers on this machine. By default it keeps one job, with all the cores and memory that this process may use. */
export class LocalCluster extends Cluster {
  constructor(options?: ClusterOptions) {
    super("LocalCluster", undefined, options);
  }
}

/** Workers in Slurm jobs, each on one node. */
export class SlurmCluster extends Cluster {
  constructor(options: BatchClusterOptions) {
    super("SlurmCluster", "slurm", options);
  }
}

/** Workers in jobs of PBS Professional, OpenPBS, Torque or Moab, each on one host. */
export class PBSCluster extends Cluster {
  constructor(options: BatchClusterOptions & PBSOptions) {
    super("PBSCluster", options?.dialect === "moab" ? "moab" : "pbs", options);
  }
}

/** Workers in jobs of IBM LSF or one of its descendants, each on one host. */
export class LSFCluster extends Cluster {
  constructor(options: BatchClusterOptions & LSFOptions) {
    super("LSFCluster", "lsf", options);
  }
}

/** Workers in HTCondor jobs, each in one slot. */
export class HTCondorCluster extends Cluster {
  constructor(options: BatchClusterOptions & HTCondorOptions) {
    super("HTCondorCluster", "htcondor", options);
  }
}

/** Workers in Grid Engine jobs, each on one host. */
export class GridEngineCluster extends Cluster {
  constructor(options: BatchClusterOptions & GridEngineOptions) {
    super("GridEngineCluster", "gridengine", options);
  }
}

/** Workers on any batch system. `adapter` is the path of a module whose default export is an `Adapter`. */
export class JobQueueCluster extends Cluster {
  constructor(options: BatchClusterOptions & { adapter: string | URL; [own: string]: unknown }) {
    const { adapter, ...rest } = options ?? {};
    super("JobQueueCluster", compileAdapterModule(adapter), rest);
  }
}

/** By the names that the command line uses. */
export const CLUSTERS = {
  local: LocalCluster,
  slurm: SlurmCluster,
  pbs: PBSCluster,
  lsf: LSFCluster,
  htcondor: HTCondorCluster,
  gridengine: GridEngineCluster,
};

export type SystemName = keyof typeof CLUSTERS;
export type BatchSystemName = Exclude<SystemName, "local">;
