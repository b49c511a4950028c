import { openClient } from "@tsworker/client";
import { TsworkerError } from "@tsworker/protocol";
import { runningAt } from "../choose-run.ts";
import { describeScaling } from "../status-text.ts";
import { print, printJson, shortPath } from "../terminal.ts";

export interface ScaleFlags {
  jobs?: boolean;
  pool?: string;
  adapt?: boolean;
  min?: unknown;
  idleTimeout?: string;
  json?: boolean;
}

export async function runScale(count: unknown, path: string | undefined, flags: ScaleFlags): Promise<void> {
  const { jobs, pool, adapt, min, idleTimeout, json } = flags;
  if (!adapt && (min ?? idleTimeout) !== undefined)
    throw new TsworkerError("INVALID_OPTION", "--min and --idle-timeout go with --adapt.");
  const amount = (value: unknown): object => ({ [jobs ? "jobs" : "workers"]: value });
  // A field that is undefined would arrive as one that is set.
  const optional = { ...(pool !== undefined && { pool }), ...(idleTimeout !== undefined && { idleTimeout }) };
  const [{ connectionFile, run }] = await runningAt(path);
  const { client, session } = await openClient(connectionFile);
  try {
    if (adapt) await session.ask("adapt", { ...optional, min: amount(min ?? 0), max: amount(count) });
    else await session.ask("scale", { ...optional, ...amount(count) });
    const scaling = (await client.status()).scaling.find((each) => each.pool === (pool ?? ""))!;
    const subject = shortPath(run?.directory ?? connectionFile) + (pool ? `, pool ${pool}` : "");
    await (json ? printJson(scaling) : print(`${subject}: ${describeScaling(scaling)}.`));
  } finally {
    await client.close();
  }
}
