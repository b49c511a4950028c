import { setTimeout as delay } from "node:timers/promises";
import { connect, type Client } from "@tsworker/client";
import type { Run } from "@tsworker/jobqueue";
import type { Status } from "@tsworker/protocol";
import { runningAt } from "../choose-run.ts";
import { endOf } from "../run-end.ts";
import { statusText } from "../status-text.ts";
import { print, printJson } from "../terminal.ts";

const REFRESH_MS = 1000;
const CLEAR_SCREEN = "\x1b[H\x1b[J";

export interface StatusFlags {
  json?: boolean;
  watch?: boolean;
}

export async function printStatus(path: string | undefined, { json, watch }: StatusFlags): Promise<void> {
  const [{ connectionFile, run }] = await runningAt(path);
  const client = await connect(connectionFile);
  if (watch) return keepPrinting(client, run, json);
  const status = await client.status().finally(() => client.close());
  await (json ? printJson(status) : print(statusText(status, run)));
}

/** Redraws a terminal. Anything else gets each status that differs from the last. */
async function keepPrinting(client: Client, run: Run | undefined, json = false): Promise<void> {
  for (let last = ""; ; await delay(REFRESH_MS)) {
    const status = await statusUnlessEnded(client, run);
    if (!status) return console.error("The cluster has ended.");
    const line = JSON.stringify(status);
    if (!json && process.stdout.isTTY) await print(CLEAR_SCREEN + statusText(status, run));
    else if (line !== last) await print(json ? line : `${statusText(status, run)}\n`);
    last = line;
  }
}

async function statusUnlessEnded(client: Client, run: Run | undefined): Promise<Status | undefined> {
  try {
    return await client.status();
  } catch (error) {
    if (run && (await endOf(run)) === "ended") return undefined;
    throw error;
  }
}
