import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { serveDashboard } from "@tsworker/dashboard";
import {
  createLogger,
  dial,
  invalidOption,
  LISTEN_OPTIONS,
  listenSettings,
  parseOptions,
  readConnectionFile,
} from "@tsworker/protocol";
import { Scheduler } from "@tsworker/scheduler";
import { interruption } from "../interruption.ts";

const ANSWER_MS = 2000;

export interface SchedulerFlags {
  connectionFile: string;
}

export async function runScheduler({ connectionFile, ...flags }: SchedulerFlags): Promise<void> {
  const listen = listenSettings(parseOptions(flags, LISTEN_OPTIONS, "tsworker scheduler"));
  await refuseToReplace(connectionFile);
  const path = resolve(connectionFile);
  const run = { runDirectory: dirname(path), runId: randomBytes(6).toString("hex") };
  const log = createLogger("scheduler");
  const scheduler = new Scheduler({ ...listen, ...run, connectionFile: path }, log);
  const interrupted = once(interruption(), "abort");
  try {
    await serveDashboard(scheduler, undefined, log);
    await scheduler.start();
    await interrupted;
  } finally {
    await scheduler.close();
  }
}

/** Only the connection file of a scheduler that is gone may be overwritten. */
async function refuseToReplace(path: string): Promise<void> {
  if (!existsSync(path) || (statSync(path).isFile() && statSync(path).size === 0)) return;
  const connection = await dial(readConnectionFile(path), { type: "client" }, ANSWER_MS).catch(() => undefined);
  if (connection) throw invalidOption("connection file", path, "its scheduler is still running");
}
