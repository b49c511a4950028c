import { fork, type ChildProcess } from "node:child_process";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import {
  createSocketFolder,
  formatSize,
  killTrees,
  OUT_OF_MEMORY,
  signalGroup,
  TsworkerError,
  type ExecutionContext,
  type FromSupervisor,
  type Logger,
} from "@tsworker/protocol";
import { tunedAllocator } from "./allocator.ts";
import { watchMemory, youngHeapFlags } from "./memory-watch.ts";
import { createProcessEnvironment } from "./context/process-environment.ts";
import { WORKER_NODE_FLAGS } from "./node-flags.ts";
import { createScratchFolder, removeFolders } from "./scratch.ts";
import { foldersOf, type WorkerNotice, type WorkerSettings } from "./supervisor-messages.ts";

const WORKER_ENTRY = join(import.meta.dirname, "worker.cjs");

/** A process that keeps dying before it connects will not get better, and its job should not sit idle. */
const FAILED_STARTS_ALLOWED = 3;
const RESTART_DELAY_MS = 1000;

/** A batch system signals every process of a job, and this one may be a moment behind its workers. */
const OWN_SIGNAL_WAIT_MS = 200;

export interface KeeperSettings extends Omit<WorkerSettings, "scratchFolder" | "listenOn" | "clusterNodeFlags"> {
  clusterContext: ExecutionContext;
  scratchDirectory: string | undefined;
  peerTransfers: boolean;
  /** That of the link to the scheduler, unless that is a Unix socket. */
  localAddress: string | undefined;
}

interface Process {
  child: ChildProcess;
  workerId: string;
  /** Why it is ending, if that is known before it does, and whether a task may be the cause. */
  ending: { how: string; crashed: boolean } | undefined;
}

/** Keeps one worker process running, under a new id each time, until `stop`. */
export class WorkerKeeper {
  private readonly settings: KeeperSettings;
  private readonly report: (message: FromSupervisor) => void;
  private readonly log: Logger;
  private current: Process | undefined;
  private stopped = false;

  constructor(settings: KeeperSettings, report: (message: FromSupervisor) => void, log: Logger) {
    this.settings = settings;
    this.report = report;
    this.log = log;
  }

  /** Resolves after `stop`, once the process is gone. Rejects if it cannot be started. */
  async run(): Promise<void> {
    for (let generation = 0, failedStarts = 0; !this.stopped; generation++) {
      const workerId = this.settings.identity.workerId + (generation > 0 ? `.${generation}` : "");
      const { connected, crashed, how } = await this.runOnce(workerId);
      if (this.stopped) return;
      this.report({ type: "worker-exited", workerId, crash: crashed ? how : undefined });
      failedStarts = connected ? 0 : failedStarts + 1;
      if (failedStarts === FAILED_STARTS_ALLOWED) {
        throw new TsworkerError(
          "WORKERS_NOT_STARTING",
          `A worker process failed to start ${failedStarts} times. The last one ${how}.`,
        );
      }
      this.log.warn(`Worker ${workerId} ${how}. Starting another.`);
      await delay(failedStarts * RESTART_DELAY_MS);
    }
  }

  kill(workerId: string, reason: string): void {
    if (this.current?.workerId === workerId) end(this.current, `was killed, since ${reason}`, false);
  }

  /** Stops its tasks, and starts no other process. This one lives on, so that its results can be had. */
  halt(): void {
    this.stopped = true;
    this.current?.child.kill("SIGTERM");
  }

  stop(): void {
    this.stopped = true;
    signalGroup(this.current?.child.pid, "SIGKILL");
  }

  private async runOnce(workerId: string): Promise<{ connected: boolean; crashed: boolean; how: string }> {
    const { scratchDirectory, peerTransfers, localAddress, clusterContext, ...common } = this.settings;
    const { identity, gpus } = common;
    const jobEnvironment = { ...common.jobEnvironment };
    // A thread's own environment never reaches native code, so GPUs are assigned to the process.
    if (gpus.length > 0)
      jobEnvironment.overrides = [...jobEnvironment.overrides, ["CUDA_VISIBLE_DEVICES", gpus.join()]];
    const settings: WorkerSettings = {
      ...common,
      jobEnvironment,
      clusterNodeFlags: clusterContext.nodeFlags,
      identity: { ...identity, workerId, isReplacement: workerId !== identity.workerId },
      scratchFolder: createScratchFolder(scratchDirectory),
      listenOn: !peerTransfers ? undefined : localAddress ? { host: localAddress } : { folder: createSocketFolder() },
    };
    const environment = createProcessEnvironment(jobEnvironment, clusterContext);
    const child = fork(WORKER_ENTRY, {
      env: { ...environment, ...tunedAllocator(environment) },
      execArgv: [...WORKER_NODE_FLAGS, ...youngHeapFlags(identity.offer)],
      detached: true,
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    });
    const current: Process = (this.current = { child, workerId, ending: undefined });
    const groups = new Set<number>();
    const { memoryBytes } = identity.offer;
    let stopWatching: (() => void) | undefined;
    child.on("message", (notice: WorkerNotice) => {
      switch (notice.type) {
        case "connected":
          stopWatching = watchMemory(child.pid!, groups, memoryBytes, () =>
            end(current, `${OUT_OF_MEMORY}: its limit is ${formatSize(memoryBytes)}`, true),
          );
          return;
        case "leaving":
          current.ending ??= { how: `left, since ${notice.reason}`, crashed: false };
          return;
        case "signalled":
          return void delay(OWN_SIGNAL_WAIT_MS).then(() => {
            if (!this.stopped && this.current === current) end(current, `was killed by ${notice.signal}`, true);
          });
        case "process-group":
          if (notice.guarded) groups.add(notice.pid);
          else groups.delete(notice.pid);
      }
    });
    child.send(settings, () => undefined);
    const how = await new Promise<string>((resolve) => {
      child.on("error", (error) => resolve(`could not start: ${error.message}`));
      child.once("close", (code, signal) => resolve(signal ? `was killed by ${signal}` : `exited with code ${code}`));
    });
    this.current = undefined;
    stopWatching?.();
    killTrees(child.pid === undefined ? [] : [child.pid, ...groups]);
    removeFolders(foldersOf(settings));
    return { connected: stopWatching !== undefined, ...(current.ending ?? { how, crashed: true }) };
  }
}

function end(worker: Process, how: string, crashed: boolean): void {
  worker.ending = { how, crashed };
  signalGroup(worker.child.pid, "SIGKILL");
}
