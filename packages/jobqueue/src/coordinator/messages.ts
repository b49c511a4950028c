import type { Fault, Status } from "@tsworker/protocol";
import type { ClusterSpec } from "../spec.ts";
import type { PoolBounds } from "../targets.ts";

/** What a script can ask of its coordinator. */
export interface Requests {
  /** Answered once the scheduler is listening, with the dashboard's address. */
  ready: { takes: undefined; gives: string };
  setBounds: { takes: PoolBounds; gives: undefined };
  waitForWorkers: { takes: { count: number; timeoutMs: number | undefined }; gives: undefined };
  status: { takes: undefined; gives: Status };
  /** False if the coordinator has not finished, and carries on alone. */
  close: { takes: undefined; gives: boolean };
}

export type Request = {
  [Name in keyof Requests]: { type: Name; id: number; argument: Requests[Name]["takes"] };
}[keyof Requests];

/** The first message to a coordinator process: to run a cluster, or to clean up after a coordinator that died. */
export interface Order {
  type: "start" | "sweep";
  spec: ClusterSpec;
}

export type FromCoordinator =
  | { type: "answer"; id: number; value: unknown }
  | { type: "refusal"; id: number; fault: Fault }
  | { type: "warning"; text: string };
