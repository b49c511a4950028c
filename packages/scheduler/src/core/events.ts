import type { Fault, FromClient, FromSupervisor, FromWorker, Hello, Status } from "@tsworker/protocol";
import type { ToClient, ToSupervisor, ToWorker } from "@tsworker/protocol";
import type { Pool } from "./pools.ts";
import type { PeerId, State } from "./state.ts";

/** What a cluster tells the scheduler, which itself knows no batch system. */
export type ClusterEvent =
  | { type: "pools"; pools: Pool[] }
  | { type: "jobs"; jobs: Status["jobs"]; obstacle?: string | undefined }
  | { type: "decisions"; decisions: State["decisions"] }
  | { type: "fail-queued"; pool: string; fault: Fault };

export type Event =
  | ClusterEvent
  | { type: "joined"; peer: PeerId; hello: Hello }
  | { type: "left"; peer: PeerId; reason: string; silent: boolean }
  | { type: "link"; peer: PeerId; isUp: boolean }
  /** An upload has ended, in the scheduler's store or else with a fault. */
  | { type: "stored"; key: number; fault?: Fault }
  | { type: "client-message"; peer: PeerId; message: FromClient }
  | { type: "worker-message"; peer: PeerId; message: FromWorker }
  | { type: "supervisor-message"; message: FromSupervisor }
  | { type: "exit-unexplained"; workerId: string }
  | { type: "tick"; nowMs: number }
  | { type: "check-waits" }
  | { type: "retry-due"; id: number };

export type Message = ToClient | ToWorker | ToSupervisor;

export type Command =
  | { type: "send"; peer: PeerId; messages: Message[] }
  /** The shell answers with "left". */
  | { type: "drop"; peer: PeerId; reason: string }
  | { type: "discard"; key: number }
  | { type: "remind"; afterMs: number; event: Event }
  /** A worker came or went, a draining one ran out of work, or a task arrived while there was no worker. */
  | { type: "tell-cluster" };
