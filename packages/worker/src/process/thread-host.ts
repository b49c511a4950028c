import type { Spilled } from "@tsworker/protocol";
import type { FromThread, ThreadSettings } from "../thread-messages.ts";
import type { ThreadProfile } from "./state.ts";

/** Runs one thread: in the worker process, or in a child process if it needs other process-wide state. */
export interface ThreadHost {
  readonly ready: Promise<unknown>;
  /** Whether `drain` would return a record. */
  readonly hasRecords: boolean;
  runBatch(batch: EncodedBatch): void;
  /** Sends an encoded `ToThread`. */
  sendMessage(bytes: Uint8Array): void;
  drain(): HostRecord[];
  /** The large result that the last such record named. It is gone if the thread died just then. */
  takeResult(): Uint8Array | undefined;
  /** Stops the thread from starting more of its batch. Returns the count that it started, or else a "batch-closed" follows. */
  closeBatch(): number | undefined;
  /** Ends the programs that it has started too. Never resolves while the thread is deep in native code. */
  end(): Promise<void>;
}

export type HostRecord = FromThread | { type: "batch-closed"; started: number };

export interface EncodedBatch {
  /** An encoded `Batch`. */
  bytes: Uint8Array;
  /** The values that `Batch.large` names. */
  largeValues: (Uint8Array | Spilled)[];
  /** Undefined to stay in the job's directory. */
  directory: string | undefined;
}

export interface ThreadHostOptions {
  settings: Omit<ThreadSettings, "memory" | "port">;
  profile: ThreadProfile;
  memoryBytes: number;
}

export interface ThreadListener {
  /** There may be records to drain. */
  onNews(): void;
  onDeath(cause: string): void;
}
