import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import {
  courierSettings,
  createLogger,
  describeAmounts,
  dial,
  DialError,
  formatDuration,
  readConnectionFile,
  splitJob,
  ToSupervisor,
  TsworkerError,
} from "@tsworker/protocol";
import type { Amounts, ConnectionInfo, Dialled, ExecutionContext, FromSupervisor, Logger } from "@tsworker/protocol";
import { classifyJobEnvironment } from "./context/job-environment.ts";
import { createScratchFolder, removeFolders } from "./scratch.ts";
import { WorkerKeeper } from "./worker-keeper.ts";

/** Between tries to reach the scheduler: brief at first, since it may be just starting, and never a storm. */
const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 1000;

/** A job that is told to end waits this long for the scheduler's word, and at most that long while results are handed over. */
const ANSWER_MS = 1000;
const HAND_OVER_MS = 25_000;

export interface SupervisorSettings {
  connectionFile: string;
  job: Amounts;
  processes: number;
  jobId: string;
  pool: string | undefined;
  /** When the workers leave, by the host's clock. */
  leavesMs: number | undefined;
  /** How long the scheduler may stay away before the job ends itself. */
  deathTimeoutMs: number;
  /** The system's temporary folder if undefined. */
  scratchDirectory: string | undefined;
  /** Whether workers listen for each other. */
  peerTransfers: boolean;
  /** The environment of the job before its `prologue` and `wrapper` ran, if it has either. */
  initialEnvironment?: Map<string, string> | undefined;
}

interface Link {
  info: ConnectionInfo;
  connection: Dialled<FromSupervisor>;
  supervisorId: string;
}

/** Runs a job's workers until the scheduler dismisses them or `stop` aborts. Rejects if the scheduler stays away. */
export async function supervise(settings: SupervisorSettings, stop: AbortSignal): Promise<void> {
  const log = createLogger("worker");
  // Before it connects, so that the job counts as one that cannot start, and its log is shown.
  removeFolders([createScratchFolder(settings.scratchDirectory)]);
  log.info(`Offering ${describeAmounts(settings.job)}, as ${settings.processes} worker(s).`);
  for (let link; (link = await reachScheduler(settings, stop, log));) {
    if (await serve(settings, link, stop, log)) return;
    log.warn(`Lost the scheduler: ${(await link.connection.closed).reason}. Trying to reach it again.`);
  }
}

/** Undefined if stopped meanwhile. The file is read each time, since it may not exist yet, or be a dead scheduler's. */
async function reachScheduler(
  { connectionFile, deathTimeoutMs }: SupervisorSettings,
  stop: AbortSignal,
  log: Logger,
): Promise<Link | undefined> {
  const deadlineMs = performance.now() + deathTimeoutMs;
  const stopped = new Promise<undefined>((resolve) => stop.addEventListener("abort", () => resolve(undefined)));
  for (let waitMs = FIRST_RETRY_MS; !stop.aborted; waitMs = Math.min(LONGEST_RETRY_MS, 2 * waitMs)) {
    try {
      const [info, supervisorId] = [readConnectionFile(connectionFile), randomBytes(4).toString("hex")];
      const dialing = dial<FromSupervisor>(
        info,
        { type: "supervisor", supervisorId },
        Math.max(LONGEST_RETRY_MS, deadlineMs - performance.now()),
      );
      const connection = await Promise.race([dialing, stopped]);
      return connection && { info, connection, supervisorId };
    } catch (error) {
      const mayPass =
        error instanceof TsworkerError &&
        error.code === "CONNECTION_LOST" &&
        !(error instanceof DialError && error.refused);
      if (!mayPass) throw error;
      if (waitMs === FIRST_RETRY_MS)
        log.warn(`Waiting up to ${formatDuration(deathTimeoutMs)} for the scheduler. ${error.message}`);
      if (performance.now() >= deadlineMs) {
        throw new TsworkerError(
          "CONNECTION_LOST",
          `Gave up after the --death-timeout of ${formatDuration(deathTimeoutMs)}. ${error.message}`,
          { cause: error },
        );
      }
    }
    await Promise.race([delay(waitMs), stopped]);
  }
  return undefined;
}

/** True if the job is over, and false if only the connection is. */
async function serve(
  { job, processes, jobId, pool, leavesMs, scratchDirectory, peerTransfers, initialEnvironment }: SupervisorSettings,
  { info, connection, supervisorId }: Link,
  stop: AbortSignal,
  log: Logger,
): Promise<boolean> {
  const devices = visibleGpus(job.gpus);
  const { route, localAddress } = connection;
  const common = {
    connection: info,
    courier: courierSettings(info, route),
    scratchDirectory,
    peerTransfers,
    localAddress,
    leavesMs,
  };
  const createKeepers = (clusterContext: ExecutionContext): WorkerKeeper[] => {
    const jobEnvironment = classifyJobEnvironment({
      current: new Map(Object.entries(process.env as Record<string, string>)),
      initial: initialEnvironment,
      inherited: new Map(clusterContext.variables),
    });
    return splitJob(job, processes).map((offer, index) => {
      const identity = { workerId: `${supervisorId}-${index}`, supervisorId, jobId, host: hostname(), offer, pool };
      return new WorkerKeeper(
        { ...common, identity, gpus: devices.splice(0, offer.gpus), jobEnvironment, clusterContext },
        (message) => connection.send([message]),
        log,
      );
    });
  };
  let keepers: WorkerKeeper[] = [];
  let running: Promise<void>[] = [];
  let deadline: NodeJS.Timeout | undefined;
  const listening = new AbortController();
  try {
    return await new Promise<boolean>((resolve, reject) => {
      const endWithin = (ms: number): void => {
        clearTimeout(deadline);
        deadline = setTimeout(resolve, ms, true);
      };
      connection.receive(ToSupervisor, (message) => {
        if (message.type === "context") {
          if (stop.aborted || listening.signal.aborted) return;
          keepers = createKeepers(message.context);
          running = keepers.map((keeper) => keeper.run());
          Promise.all(running).catch(reject);
        } else if (message.type === "shut-down") resolve(true);
        else if (message.type === "stay") endWithin(HAND_OVER_MS);
        else for (const keeper of keepers) keeper.kill(message.workerId, message.reason);
      });
      const onStop = (): void => {
        connection.send([{ type: "leaving", supervisorId }]);
        for (const keeper of keepers) keeper.halt();
        endWithin(ANSWER_MS);
      };
      stop.addEventListener("abort", onStop, { signal: listening.signal });
      void connection.closed.then(() => resolve(stop.aborted));
    });
  } finally {
    listening.abort();
    clearTimeout(deadline);
    for (const keeper of keepers) keeper.stop();
    await Promise.allSettled([connection.end(), ...running]);
  }
}

/** The batch system names the job's devices. Without one, they are the host's first. */
function visibleGpus(count: number): string[] {
  const named =
    process.env.CUDA_VISIBLE_DEVICES?.match(/[^,\s]+/g) ?? Array.from({ length: count }, (_, index) => String(index));
  if (named.length >= count) return named;
  throw new TsworkerError(
    "INVALID_OPTION",
    `The job should have ${count} GPUs, but CUDA_VISIBLE_DEVICES names only ${named.length}.`,
  );
}
