import { openClient } from "@tsworker/client";
import { runningAt } from "../choose-run.ts";
import { print, printJson } from "../terminal.ts";

export interface DashboardFlags {
  json?: boolean;
}

/** Only the address goes to stdout, so that a shell can capture it. */
export async function printDashboard(path: string | undefined, { json }: DashboardFlags): Promise<void> {
  const [{ connectionFile }] = await runningAt(path);
  const { client, session } = await openClient(connectionFile);
  const { url, host } = await session.ask<{ url: string; host: string }>("dashboard").finally(() => client.close());
  if (json) return printJson({ url, host });
  const { port } = new URL(url);
  await print(url);
  console.error(`From another machine, first run: ssh -N -L ${port}:127.0.0.1:${port} ${host}`);
}
