export { Client, connect, currentTask, Future, registerCodec, threadLocal } from "@tsworker/client";
export type {
  Actor,
  Arg,
  Codec,
  CurrentTask,
  Duration,
  ExecOptions,
  ExecResult,
  FutureStatus,
  TaskOptions,
  Val,
} from "@tsworker/client";
export {
  Cluster,
  createCluster,
  GridEngineCluster,
  HTCondorCluster,
  JobQueueCluster,
  LocalCluster,
  LSFCluster,
  PBSCluster,
  SlurmCluster,
} from "@tsworker/jobqueue";
export type {
  Adapter,
  AdaptOptions,
  BatchClusterOptions,
  ClassAdValue,
  ClusterOptions,
  CreateClusterOptions,
  GridEngineOptions,
  HTCondorOptions,
  JobQuery,
  JobReport,
  JobRequest,
  LSFOptions,
  PBSOptions,
  RunProgram,
  ScaleTarget,
} from "@tsworker/jobqueue";
export { TsworkerError, type ErrorCode, type ReportFormat, type Status } from "@tsworker/protocol";
export { readProfile } from "@tsworker/dashboard";
export type {
  ConcurrencyRow,
  DamagedRun,
  FunctionRow,
  JobRow,
  Profile,
  ProfileOptions,
  RateRow,
  RunRow,
  ScalingRow,
  SpillRow,
  TaskRow,
  TransferRow,
  WorkerRow,
} from "@tsworker/dashboard";
