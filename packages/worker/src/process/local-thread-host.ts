import { join } from "node:path";
import { MessageChannel, receiveMessageOnPort, type MessagePort } from "node:worker_threads";
import { childrenOfThread, killTrees, messageOf } from "@tsworker/protocol";
import { Piscina } from "piscina";
import { WORKER_NODE_FLAGS } from "../node-flags.ts";
import { createSharedMemory, MainEnd } from "../shared-memory.ts";
import type { BatchMessage, FromThread, ThreadSettings } from "../thread-messages.ts";
import type { EncodedBatch, ThreadHost, ThreadHostOptions, ThreadListener } from "./thread-host.ts";

const THREAD_ENTRY = join(import.meta.dirname, "thread.cjs");

/** Piscina takes a list, though its types infer an object of options from Node's. */
const toTransfer = (item: MessagePort | ArrayBufferLike): object => [item];

/** One piscina thread in this process. Each has a pool to itself, since a pool cannot be told which thread to use. */
export class LocalThreadHost implements ThreadHost {
  readonly ready: Promise<unknown>;
  private readonly memory: MainEnd<FromThread>;
  private readonly pool: Piscina;
  private readonly listener: ThreadListener;
  private readonly port: MessagePort;
  private procPath = "";
  private hasEnded = false;

  constructor({ settings, profile, memoryBytes }: ThreadHostOptions, listener: ThreadListener) {
    const { port1, port2: port } = new MessageChannel();
    this.port = port1;
    const memory = createSharedMemory();
    this.memory = new MainEnd(memory);
    this.listener = listener;
    const { nodeFlags, nodePath } = profile;
    this.pool = new Piscina({
      filename: THREAD_ENTRY,
      minThreads: 1,
      maxThreads: 1,
      // A batch and any number of messages.
      concurrentTasksPerWorker: Number.MAX_SAFE_INTEGER,
      // Otherwise an idle thread's timers would stand still, and with them the tasks that wait there.
      atomics: "disabled",
      recordTiming: false,
      // Node's own limit takes no account of what the job was given.
      resourceLimits: { maxOldGenerationSizeMb: Math.ceil(memoryBytes / 2 ** 20) },
      ...((nodeFlags.length > 0 || nodePath !== (process.env.NODE_PATH ?? "")) && {
        execArgv: [...WORKER_NODE_FLAGS, ...nodeFlags],
        env: { ...process.env, NODE_PATH: nodePath },
      }),
    });
    this.pool.on("message", this.onNews).on("error", this.onError);
    const starting = this.pool.run({ ...settings, memory, port } satisfies ThreadSettings, {
      name: "start",
      transferList: toTransfer(port),
    });
    this.ready = starting.then((procPath: string) => (this.procPath = procPath));
    this.pool.run(null, { name: "live" }).catch(this.onError);
  }

  get hasRecords(): boolean {
    return this.memory.hasNews;
  }

  runBatch({ bytes, largeValues, directory }: EncodedBatch): void {
    for (const value of largeValues) this.port.postMessage(value);
    const directoryError = directory === undefined ? undefined : changeDirectory(directory);
    this.memory.openBatch();
    this.callHandler("runBatch", directoryError === undefined ? bytes : { bytes, directoryError }, bytes);
  }

  sendMessage(bytes: Uint8Array): void {
    this.callHandler("receive", bytes, bytes);
  }

  drain(): FromThread[] {
    return this.memory.drain();
  }

  takeResult(): Uint8Array | undefined {
    return receiveMessageOnPort(this.port)?.message as Uint8Array | undefined;
  }

  closeBatch(): number {
    return this.memory.closeBatch();
  }

  end(): Promise<void> {
    this.hasEnded = true;
    const children = childrenOfThread(this.procPath);
    // First, so that a task which waits for a child gets no chance to carry on.
    const ending = this.pool.destroy();
    killTrees(children);
    return ending.finally(() => this.port.close());
  }

  private callHandler(name: string, message: BatchMessage, { buffer }: Uint8Array): void {
    if (this.hasEnded) return;
    this.pool.run(message, { name, transferList: toTransfer(buffer) }).then(this.onNews, this.onError);
  }

  private readonly onNews = (): void => {
    if (!this.hasEnded) this.listener.onNews();
  };

  private readonly onError = (error: unknown): void => {
    if (!this.hasEnded) this.listener.onDeath(messageOf(error));
  };
}

/** Returns the error code if it fails. It runs before every batch, since the directory may have been created anew. */
function changeDirectory(directory: string): string | undefined {
  try {
    process.chdir(directory);
    return undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code;
  }
}
