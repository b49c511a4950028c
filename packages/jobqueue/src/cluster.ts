import { writeSync } from "node:fs";
import { openClient, taskContext, type Client, type Duration, type OpenClient } from "@tsworker/client";
import {
  parseDuration,
  parseOptions,
  surviveHangupWithoutTerminal,
  TsworkerError,
  wholeNumber,
  type Status,
} from "@tsworker/protocol";
import { NOT_SERIALIZABLE_REASON, Packages, registerEntryModules } from "@tsworker/serialization";
import { adapterOf, type AdapterRef } from "./adapters/index.ts";
import { CoordinatorHandle, inspectedJobScript } from "./coordinator/handle.ts";
import { requestOf } from "./job-request.ts";
import { batchJobFiles, localJobFiles } from "./job-script.ts";
import { loudIfDropped } from "./loud-if-dropped.ts";
import type { AdaptOptions, ScaleTarget } from "./options.ts";
import { checkInherited } from "./pool-conflicts.ts";
import { createSpec, poolOf, type ClusterSpec } from "./spec.ts";
import { parseAdapt, parseScale, type PoolBounds } from "./targets.ts";

/**
 * A scheduler, and the jobs that run its workers. The constructor only checks its options; the first
 * call that needs the scheduler starts it. However the script ends, the jobs are cancelled.
 */
export abstract class Cluster implements AsyncDisposable {
  readonly #spec: ClusterSpec;
  readonly #clients = new Set<OpenClient["session"]>();
  #coordinator: CoordinatorHandle | undefined;
  #dashboardUrl: string | undefined;
  #closing: Promise<void> | undefined;

  /** @internal */
  protected constructor(owner: string, ref: AdapterRef | undefined, options: unknown) {
    this.#spec = createSpec(owner, ref, options);
    for (const spec of [this.#spec, ...this.#spec.pools]) {
      // Writing it checks that the system can take the request.
      plainJobScript(spec);
      if (spec.options.sharedFilesystem === false) Packages.areUploaded = true;
    }
    for (const pool of this.#spec.pools) checkInherited(this.#spec, pool);
    registerEntryModules();
  }

  /** The file that other processes pass to `connect` or to the `tsworker` command. It exists once `client()` has resolved. */
  get connectionFile(): string {
    return this.#spec.connectionFile;
  }

  /** The address of the live dashboard, on this host's loopback and with its token. It is set once `client()` has resolved. */
  get dashboardUrl(): string | undefined {
    return this.#dashboardUrl;
  }

  /** The folder of the job scripts, the logs and the event log. A `LocalCluster` removes its default one on closing. */
  get runDirectory(): string {
    return this.#spec.runDirectory;
  }

  /**
   * Keeps this many workers, rounded up to whole jobs, and replaces jobs that end. Resolves once the batch system has
   * accepted the change. Shrinking cancels pending jobs first, and lets a busy job finish its tasks.
   */
  scale(target: ScaleTarget | (Exclude<ScaleTarget, number> & { pool: string })): Promise<void> {
    return this.#setBounds(parseScale(this.#spec, target));
  }

  /** Follows the work between two bounds, until `scale` is called. Resolves once the batch system has accepted `min`. */
  adapt(options: AdaptOptions): Promise<void> {
    return this.#setBounds(parseAdapt(this.#spec, options));
  }

  /** Resolves once this many workers are connected. Rejects with the jobs' states if they cannot start, or at the timeout. */
  async waitForWorkers(count: number, options?: { timeout?: Duration }): Promise<void> {
    const { timeout } = parseOptions(options, { timeout: parseDuration }, "waitForWorkers");
    const argument = { count: wholeNumber(0)(count, "number of workers"), timeoutMs: timeout };
    await this.#ask((coordinator) => coordinator.request("waitForWorkers", argument));
  }

  /** A new client, connected to this cluster. */
  async client(): Promise<Client> {
    process.off("exit", this.#explainEarlyExit);
    this.#dashboardUrl = await this.#ask((coordinator) => coordinator.request("ready", undefined));
    const { client, session }: OpenClient = await openClient(this.#spec.connectionFile, async () => {
      this.#clients.delete(session);
      // If the coordinator has died, its jobs must be seen to before the script hears of it and ends.
      if (!this.#closing) await this.#coordinator?.probe();
    });
    this.#clients.add(session);
    return client;
  }

  /** The script or submit file of each job. It needs no batch system, but fits itself to one that is there. */
  jobScript(pool?: string): string {
    const spec = poolOf(this.#spec, pool);
    return (spec.adapter && adapterOf(spec.adapter).inspect && inspectedJobScript(spec)) || plainJobScript(spec);
  }

  status(): Promise<Status> {
    return this.#ask((coordinator) => coordinator.request("status", undefined));
  }

  /** Cancels the unfinished tasks and the jobs, and waits until the jobs have left the queue. */
  close(): Promise<void> {
    process.off("exit", this.#explainEarlyExit);
    return (this.#closing ??= (async () => {
      await Promise.all(Array.from(this.#clients, (client) => client.finishSaving()));
      await Promise.all([
        ...Array.from(this.#clients, (client) => client.close("The cluster was closed.")),
        this.#coordinator?.close(),
      ]);
    })());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #setBounds(change: PoolBounds): Promise<void> {
    if (change.bounds.max > 0 && !this.#coordinator) process.once("exit", this.#explainEarlyExit);
    return loudIfDropped(this.#ask((coordinator) => coordinator.request("setBounds", change)));
  }

  async #ask<T>(request: (coordinator: CoordinatorHandle) => Promise<T>): Promise<T> {
    if (this.#closing) throw new TsworkerError("CANCELLED", "The cluster was closed.");
    if (taskContext.getStore()) {
      const message =
        "A cluster cannot be started on a worker. If a module that tasks import starts one, move that code to the entry script.";
      throw new TsworkerError("INVALID_OPTION", message);
    }
    surviveHangupWithoutTerminal();
    return request((this.#coordinator ??= new CoordinatorHandle(this.#spec)));
  }

  readonly #explainEarlyExit = (code: number): void => {
    if (code !== 0) return;
    writeSync(
      2,
      "tsworker: the script has ended, so its jobs are being cancelled. For a cluster that outlives scripts, run `tsworker cluster`.\n",
    );
  };
}
Object.defineProperty(Cluster.prototype, NOT_SERIALIZABLE_REASON, {
  value: "it is a cluster. Inside a task, use currentTask().client",
});

function plainJobScript(spec: ClusterSpec): string {
  const adapter = spec.adapter && adapterOf(spec.adapter);
  return (adapter ? batchJobFiles(spec, adapter, requestOf(adapter, spec)) : localJobFiles(spec)).submitted;
}
