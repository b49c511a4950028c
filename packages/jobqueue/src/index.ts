export type { Adapter, JobQuery, JobReport, JobRequest, RunProgram } from "./adapters/adapter.ts";
export type { ClassAdValue } from "./adapters/classads.ts";
export type { GridEngineOptions } from "./adapters/gridengine.ts";
export type { HTCondorOptions } from "./adapters/htcondor.ts";
export type { LSFOptions } from "./adapters/lsf.ts";
export type { PBSOptions } from "./adapters/pbs.ts";
export { Cluster } from "./cluster.ts";
export * from "./clusters.ts";
export { runCoordinatorProcess } from "./coordinator/main.ts";
export type { AdaptOptions, BatchClusterOptions, ClusterOptions, ScaleTarget } from "./options.ts";
export { createCluster, type CreateClusterOptions } from "./config/create-cluster.ts";

// For the command line.
export { clusterOf } from "./config/create-cluster.ts";
export { describeQueue, firstConfig } from "./config/first-config.ts";
export { CONFIG_FILE, readProfileOfConfig, type Profile } from "./config/profile.ts";
export { logFileOf } from "./job-request.ts";
export { allRuns, readRun, runsHere, runsIn, runsInDefaultFolders, type Run } from "./runs/find.ts";
export { cancelLeftovers, leftoverJobs } from "./runs/leftovers.ts";
export { isOnThisHost, lastSeenMs, stateOf, type RunState } from "./runs/liveness.ts";
export { detectSite, problemWithListing } from "./site/detect.ts";
export { findPrograms } from "./site/programs.ts";
export { isTemporary, type ClusterSpec } from "./spec.ts";
