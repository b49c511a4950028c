import type { ConnectionInfo, CourierSettings, WorkerHello } from "@tsworker/protocol";
import type { JobEnvironment } from "./context/job-environment.ts";

/** The one message from a supervisor to a worker process. It holds the secret, so it goes by pipe. */
export interface WorkerSettings {
  connection: ConnectionInfo;
  identity: Omit<WorkerHello, "type" | "pid" | "route" | "timeLeftMs">;
  /** By the host's clock. */
  leavesMs: number | undefined;
  gpus: string[];
  jobEnvironment: JobEnvironment;
  /** The resolution flags of the process that started the cluster, which the first client most likely has too. */
  clusterNodeFlags: string[];
  courier: CourierSettings;
  scratchFolder: string;
  /** Where it serves large values: on the address by which it reaches the scheduler, or in a private folder. */
  listenOn: { host: string } | { folder: string } | undefined;
}

export type WorkerNotice =
  | { type: "connected" }
  /** It is about to exit, for a reason that is no task's fault. */
  | { type: "leaving"; reason: string }
  /** It got a signal to end, and has stopped its tasks. */
  | { type: "signalled"; signal: string }
  | { type: "process-group"; pid: number; guarded: boolean };

export function foldersOf({ scratchFolder, listenOn }: WorkerSettings): string[] {
  return listenOn && "folder" in listenOn ? [scratchFolder, listenOn.folder] : [scratchFolder];
}
