import { readFileSync, rmSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import {
  createLogger,
  faultOf,
  INHERITANCE_MARKER_VARIABLE,
  messageOf,
  removeConnectionFile,
  TsworkerError,
  type Logger,
} from "@tsworker/protocol";
import type { Scheduler } from "@tsworker/scheduler";
import { recordRun } from "../runs/record.ts";
import { isTemporary, type ClusterSpec } from "../spec.ts";
import { cancelAll, failureToCancel, LATE_SUBMIT_MS } from "../systems/cancel-all.ts";
import { batchSystemOf } from "../systems/index.ts";
import { Coordinator } from "./coordinator.ts";
import type { FromCoordinator, Order, Request } from "./messages.ts";

/** What `close()` waits for a batch system that is slow. This process then carries on alone. */
const CLOSE_PATIENCE_MS = 5000;

/** What it waits while the batch system answers: the half minute that a job may get before it is killed, and some. */
const LEAVING_PATIENCE_MS = 45_000;

const CHECK_CLOSE_MS = 250;

/** Resolves with the dashboard's address. */
type ServeDashboard = (scheduler: Scheduler, port: number | undefined, log: Logger) => Promise<string>;

/** The life of the coordinator process. It is detached, so it outlives the script just long enough to cancel the jobs. */
export function runCoordinatorProcess(serveDashboard: ServeDashboard): void {
  if (!process.send) return void printJobScript(JSON.parse(readFileSync(0, "utf8")) as ClusterSpec);
  process.once("message", ({ type, spec }: Order) =>
    type === "start" ? serve(spec, serveDashboard) : void sweep(spec),
  );
}

/** For `jobScript()`, which cannot wait for what the site has to say. */
async function printJobScript(spec: ClusterSpec): Promise<void> {
  process.stdout.write((await batchSystemOf(spec)!.files()).submitted);
}

/** Cleans up after a coordinator that died, perhaps in the middle of a submit. */
async function sweep(spec: ClusterSpec): Promise<void> {
  removeConnectionFile(spec.connectionFile);
  const systems = [spec, ...spec.pools].flatMap((pool) => batchSystemOf(pool) ?? []);
  await Promise.all(
    systems.map((system) => cancelAll(system, { uncancelled: [] }, performance.now() + LATE_SUBMIT_MS)),
  );
  process.exit();
}

function serve(spec: ClusterSpec, serveDashboard: ServeDashboard): void {
  process.env[INHERITANCE_MARKER_VARIABLE] = spec.tag;
  const log = createLogger("coordinator");
  const recordEnd = recordRun(spec, log);
  const send = (message: FromCoordinator): Promise<unknown> =>
    new Promise((resolve) => process.send!(message, undefined, {}, resolve));
  let lastWarning: string | undefined;
  const warn = (text: string): void => {
    log.warn(text);
    if (text !== lastWarning) void send({ type: "warning", text });
    lastWarning = text;
  };
  const coordinator = new Coordinator(spec, warn, log);
  const dashboardUrl = serveDashboard(coordinator.scheduler, spec.options.dashboardPort, log);
  const listening = dashboardUrl.then(() => coordinator.listen());
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> =>
    (closing ??= Promise.allSettled([listening]).then(async () => {
      await coordinator.close();
      recordEnd();
      if (isTemporary(spec)) rmSync(spec.runDirectory, { recursive: true, force: true });
    }));
  const closeAndExit = (why: string): void => {
    log.info(`Closing, since ${why}.`);
    void close()
      .catch((error: unknown) => warn(messageOf(error)))
      // After the answer to a "close" request, if that is what began this.
      .then(() => setImmediate(() => process.exit()));
  };

  /** False if the closing goes on. */
  const closeInTime = async (): Promise<boolean> => {
    const [closed, startMs] = [close().then(() => true), performance.now()];
    while (!(await Promise.race([closed, delay(CHECK_CLOSE_MS)]))) {
      const pools = coordinator.cancelProgress;
      const [nowMs, answeredMs] = [performance.now(), Math.max(...pools.map(({ answeredMs = startMs }) => answeredMs))];
      if (spec.adapter && (nowMs - answeredMs > CLOSE_PATIENCE_MS || nowMs - startMs > LEAVING_PATIENCE_MS)) {
        const stuck = pools.find(({ uncancelled }) => uncancelled.length > 0);
        if (stuck) throw failureToCancel(stuck);
        warn("The batch system is slow to answer, so making sure that no job is left goes on in the background.");
        return false;
      }
    }
    return true;
  };

  const answer = async (request: Request): Promise<unknown> => {
    if (request.type === "close") return closeInTime();
    await listening;
    if (closing) throw new TsworkerError("CANCELLED", "The cluster was closed.");
    switch (request.type) {
      case "ready":
        coordinator.updateDemand();
        return dashboardUrl;
      case "setBounds":
        return coordinator.setBounds(request.argument);
      case "waitForWorkers":
        return coordinator.waitForWorkers(request.argument.count, request.argument.timeoutMs);
      case "status":
        return coordinator.status();
    }
  };
  // Each request gets the failure as its answer.
  listening.catch(() => undefined);
  process.on("message", (request: Request) => {
    void answer(request).then(
      (value) => send({ type: "answer", id: request.id, value }),
      (error: unknown) => send({ type: "refusal", id: request.id, fault: faultOf(error) }),
    );
  });
  process.once("disconnect", () => closeAndExit("the script has let go"));
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => closeAndExit(`it got ${signal}`));
  process.on("uncaughtException", (err) => {
    log.fatal({ err }, "The coordinator failed.");
    warn(`The coordinator failed: ${err.stack}`);
    closeAndExit("it failed");
  });
}
