import type { MessagePort } from "node:worker_threads";
import type {
  AssignedCall,
  Assignments,
  Carried,
  CourierSettings,
  ExecutionContext,
  FromWorker,
  SerializedValue,
  ToWorker,
} from "@tsworker/protocol";
import type { JobEnvironment } from "./context/job-environment.ts";

/** What a thread is started with. */
export interface ThreadSettings {
  memory: SharedArrayBuffer;
  /** Carries large values both ways, each ahead of the batch or record that names it. */
  port: MessagePort;
  courier: CourierSettings;
  garbageBytes: number;
  workerId: string;
  /** The GPU that this thread serves, then the others that its process sees. */
  gpus: string[];
  jobEnvironment: JobEnvironment;
}

/** Tasks to run in order, with the calls and shared values that the thread does not have yet. */
export interface Batch {
  contexts: [client: number, context: ExecutionContext][];
  calls: AssignedCall[];
  shared: [id: number, value: SerializedValue][];
  /** The keys of the large values that wait on the port, and of those that must make room. */
  large: number[];
  evicted: number[];
  tasks: Assignments;
}

/** An encoded `Batch`, with the error code if the process could not change to its working directory. */
export type BatchMessage = Uint8Array | { bytes: Uint8Array; directoryError: string };

export type ToThread =
  | Extract<ToWorker, { type: "forget" | "forget-client" | "relay" | "code" }>
  | { type: "collect" }
  | { type: "abort"; id: number; timedOut: boolean };

/** An array is a task's outcome. Its pause is from the end of the task before to its own start. */
export type FromThread =
  | [id: number, failed: boolean, value: Carried, runningUs: number, pauseUs?: number]
  | Extract<FromWorker, { type: "relay" | "code" | "fetch-code" | "lending" }>
  | Output
  /** Sent only for a task with a timeout. */
  | { type: "started"; id: number }
  /** The thread has loaded code of this client that may change its global state. */
  | { type: "claimed"; client: number }
  | { type: "batch-ended"; timings: [functionKey: string, msPerTask: number][] }
  | { type: "process-group"; pid: number; guarded: boolean };

/** Whole lines that were printed, by a task if `by` is set. */
export interface Output {
  type: "output";
  stream: "stdout" | "stderr";
  text: string;
  by: { id: number; client: number } | undefined;
}
