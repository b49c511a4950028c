import { once } from "node:events";
import { statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { clusterOf, type BatchClusterOptions, type Cluster } from "@tsworker/jobqueue";
import { chosenProfile, plainProfile, type ProfileFlags } from "../choose-profile.ts";
import { runsAt } from "../choose-run.ts";
import { startDetached, Starter } from "../detach.ts";
import { interruption } from "../interruption.ts";
import { endOf } from "../run-end.ts";
import { print, printJson } from "../terminal.ts";

/** How often to make sure that the coordinator is still there. */
const CHECK_MS = 1000;

/** Without its connection file nothing can reach a cluster or stop it. A shared file system may hide one for a moment. */
const CHECKS_WITHOUT_FILE = 10;

export interface ClusterFlags extends Partial<BatchClusterOptions>, ProfileFlags {
  scale?: number;
  adapt?: number;
  detach?: boolean;
  /** This is the process that `--detach` started. */
  inBackground?: boolean;
  json?: boolean;
}

interface Announcement {
  connectionFile: string;
  runDirectory: string;
}

export async function runCluster(flags: ClusterFlags): Promise<void> {
  const { profile, system, scale, adapt, detach, inBackground, json, ...overrides } = flags;
  if (detach && !inBackground) {
    const announcement = await startDetached<Announcement>();
    return announcement && announce(announcement, json, "End it with `tsworker stop`.");
  }
  const starter = inBackground ? new Starter() : undefined;
  const cluster = clusterOf(chosenProfile({ profile, system }) ?? plainProfile("local"), overrides);
  const run = async (): Promise<void> => {
    if (adapt !== undefined) await cluster.adapt({ max: adapt });
    await (scale === undefined ? cluster.waitForWorkers(0) : cluster.scale(scale));
    const { connectionFile } = cluster;
    const announcement = { connectionFile, runDirectory: dirname(connectionFile) };
    if (starter) starter.release(announcement);
    else await announce(announcement, json, "Press Ctrl-C here to end it.");
    await untilStopped(cluster);
  };
  try {
    await Promise.race([once(interruption(), "abort"), run(), ...(starter ? [starter.gaveUp] : [])]);
  } finally {
    await cluster.close();
  }
}

/** Only the path goes to stdout, so that a shell can capture it. */
async function announce(announcement: Announcement, json: boolean | undefined, howToEnd: string): Promise<void> {
  await (json ? printJson(announcement) : print(announcement.connectionFile));
  console.error(`The cluster is running. Pass its connection file to connect(). ${howToEnd}`);
}

/** Resolves after `tsworker stop` or once its connection file is removed, and rejects if the coordinator dies. */
async function untilStopped(cluster: Cluster): Promise<void> {
  const [run] = runsAt(cluster.connectionFile);
  try {
    for (let misses = 0; misses < CHECKS_WITHOUT_FILE; misses = isGone(cluster.connectionFile) ? misses + 1 : 0)
      await Promise.all([cluster.status(), delay(CHECK_MS)]);
  } catch (error) {
    if (!run || (await endOf(run)) !== "ended") throw error;
  }
}

/** A file system that fails says nothing about the file. */
function isGone(file: string): boolean {
  try {
    return statSync(file, { throwIfNoEntry: false }) === undefined;
  } catch {
    return false;
  }
}
