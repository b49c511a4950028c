import { fork, type ChildProcess } from "node:child_process";
import { join } from "node:path";
import { killTrees } from "@tsworker/protocol";
import { tunedAllocator } from "../allocator.ts";
import { copyToSharedMemory } from "../shared-memory.ts";
import type { FromThreadProcess, ToThreadProcess } from "./thread-process.ts";
import type { EncodedBatch, HostRecord, ThreadHost, ThreadHostOptions, ThreadListener } from "./thread-host.ts";

const THREAD_PROCESS_ENTRY = join(import.meta.dirname, "thread-process.cjs");

/** One thread in a child process, which has a working directory, a time zone and a locale of its own. */
export class ChildThreadHost implements ThreadHost {
  readonly ready: Promise<unknown>;
  private readonly child: ChildProcess;
  private readonly exited: Promise<void>;
  private readonly results: Uint8Array[] = [];
  private records: HostRecord[] = [];
  /** How many tasks of the current batch the thread started, once the batch is closed. */
  private startedCount: number | undefined = 0;
  private hasEnded = false;

  constructor(options: ThreadHostOptions, listener: ThreadListener) {
    const { timeZone, locale } = options.profile;
    this.child = fork(THREAD_PROCESS_ENTRY, {
      // ICU reads the locale at start-up. Tasks never see this environment.
      env: { ...process.env, ...tunedAllocator(process.env), TZ: timeZone, LC_ALL: locale.replaceAll("-", "_") },
      serialization: "advanced",
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    });
    const [ready, exited] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    [this.ready, this.exited] = [ready.promise, exited.promise];
    let isReady = false;
    const onDeath = (cause: string): void => {
      if (!isReady) ready.reject(new Error(cause));
      else if (!this.hasEnded) listener.onDeath(cause);
    };
    const onExit = (cause: string): void => {
      exited.resolve();
      onDeath(cause);
    };
    this.child.on("error", (error) => onExit(`its process could not start: ${error.message}`));
    this.child.once("close", (code, signal) =>
      onExit(signal ? `its process was killed by ${signal}` : `its process exited with code ${code}`),
    );
    this.child.on("message", (message: FromThreadProcess) => {
      if (this.hasEnded) return;
      if (message.type === "died") return onDeath(message.cause);
      if (message.type === "ready") {
        isReady = true;
        return ready.resolve();
      }
      this.records = this.records.concat(message.records);
      this.results.push(...message.results.map(copyToSharedMemory));
      this.startedCount ??= message.startedCount;
      listener.onNews();
    });
    this.send({ type: "start", options });
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  get hasRecords(): boolean {
    return this.records.length > 0;
  }

  runBatch(batch: EncodedBatch): void {
    this.startedCount = undefined;
    this.send({ type: "run-batch", batch });
  }

  sendMessage(bytes: Uint8Array): void {
    this.send({ type: "message", bytes });
  }

  drain(): HostRecord[] {
    return this.records.splice(0);
  }

  takeResult(): Uint8Array | undefined {
    return this.results.shift();
  }

  closeBatch(): number | undefined {
    if (this.startedCount === undefined) this.send({ type: "close-batch" });
    return this.startedCount;
  }

  end(): Promise<void> {
    this.hasEnded = true;
    const { pid, exitCode, signalCode } = this.child;
    if (pid !== undefined && exitCode === null && signalCode === null) killTrees([pid]);
    return this.exited;
  }

  private send(message: ToThreadProcess): void {
    // A message that cannot be sent shows as the exit of the process.
    if (!this.hasEnded) this.child.send(message, () => undefined);
  }
}
