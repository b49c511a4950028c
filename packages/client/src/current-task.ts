import { AsyncLocalStorage } from "node:async_hooks";
import { TsworkerError } from "@tsworker/protocol";
import type { Client } from "./client.ts";
import type { CodeRegistry } from "@tsworker/serialization";

/** What a running task can know about itself. */
export interface CurrentTask {
  readonly id: number;
  /** From 1. It rises with each retry, and each rerun after a fault. */
  readonly attempt: number;
  /** Aborts when the task is cancelled or times out. A task that ignores it is stopped with its thread. */
  readonly signal: AbortSignal;
  /** The id of its worker, as in `status()`. */
  readonly worker: string;
  /** The devices of the GPUs that its worker sees, if it reserved any. */
  readonly gpus: readonly string[];
  /** Submits subtasks. They are cancelled if this attempt fails. */
  readonly client: Client;
  /** The next number in [0, 1) of this task's own sequence, which the `seed` option makes reproducible. */
  readonly random: () => number;
}

/** What a thread provides to the task that it runs. */
export interface TaskContext extends CurrentTask {
  readonly registry: CodeRegistry;
  /** Has the worker kill a process group if this thread or process dies first. Returns a function that ends that. */
  guardProcessGroup(pid: number): () => void;
}

// On the global object, since a package that a task imports may load a second copy of this one.
const KEY = Symbol.for("tsworker.taskContext");
const shared = globalThis as { [KEY]?: AsyncLocalStorage<TaskContext> };

export const taskContext = (shared[KEY] ??= new AsyncLocalStorage());

/** The task that is running. Throws anywhere else. */
export function currentTask(): CurrentTask {
  const context = taskContext.getStore();
  if (!context) throw new TsworkerError("INVALID_OPTION", "currentTask() works only inside a task.");
  const { id, attempt, worker, gpus } = context;
  return {
    id,
    attempt,
    worker,
    gpus,
    get signal() {
      return context.signal;
    },
    get client() {
      return context.client;
    },
    get random() {
      return context.random;
    },
  };
}
