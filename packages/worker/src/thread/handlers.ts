import { existsSync, realpathSync } from "node:fs";
import { inspect } from "node:util";
import { taskContext } from "@tsworker/client";
import { decode } from "@tsworker/protocol";
import type { Batch, BatchMessage, ThreadSettings, ToThread } from "../thread-messages.ts";
import type { Attempt } from "./attempt.ts";
import { TaskOutput } from "./output.ts";
import { Runner } from "./runner.ts";
import { mapStackTraces } from "./stack-traces.ts";
import { Uplink } from "./uplink.ts";

// The functions that piscina calls in a thread.

const THREAD_SELF = "/proc/thread-self";

let runner: Runner;

/** Returns this thread's folder under /proc, where there is one. */
export function start(settings: ThreadSettings): string {
  const uplink = new Uplink(settings);
  runner = new Runner(uplink, new TaskOutput(uplink));
  mapStackTraces();
  process.on("uncaughtException", onStrayError).on("unhandledRejection", onStrayError);
  return existsSync(THREAD_SELF) ? realpathSync(THREAD_SELF) : "";
}

/** Never resolves. Piscina replaces a thread that exits without a word, unless a call is waiting to hear of it. */
export function live(): Promise<never> {
  return new Promise(() => undefined);
}

export function runBatch(message: BatchMessage): Promise<void> {
  const { bytes, directoryError } = message instanceof Uint8Array ? { bytes: message } : message;
  const batch = decode(bytes) as Batch;
  const { environment } = runner.uplink;
  environment.directoryError = directoryError;
  for (const [client, context] of batch.contexts) environment.addClient(client, context);
  return runner.runBatch(batch);
}

export function receive(bytes: Uint8Array): void {
  const message = decode(bytes) as ToThread;
  if (message.type === "forget-client") runner.uplink.environment.removeClient(message.client);
  runner.receive(message);
}

/** An error in a timer or a dropped promise belongs to the task that left it there, not to the one now running. */
function onStrayError(error: unknown): void {
  const attempt = taskContext.getStore() as Attempt | undefined;
  if (attempt && !attempt.outcome) return attempt.finish(true, error);
  const source = attempt ? `task ${attempt.task.call.spec.name}, which had already finished,` : "code outside any task";
  process.stderr.write(`tsworker: ${source} threw: ${inspect(error)}\n`);
}
