import { openClient } from "@tsworker/client";
import { TsworkerError } from "@tsworker/protocol";
import { runningAt } from "../choose-run.ts";
import { endOf } from "../run-end.ts";
import { print, shortPath } from "../terminal.ts";

export async function runStop(path: string | undefined): Promise<void> {
  const targets = await runningAt(path);
  // The latest may be a script's, with hours of work in it.
  if (targets.length > 1) {
    const choices = targets.map(({ connectionFile }) => `\n  tsworker stop ${shortPath(connectionFile)}`);
    throw new TsworkerError("INVALID_OPTION", `${targets.length} clusters are running. Say which:${choices.join("")}`);
  }
  const [{ connectionFile, run }] = targets;
  const { client, session } = await openClient(connectionFile);
  await session.ask("stop").finally(() => client.close());
  if (!run) return print("The cluster is closing.");
  const state = await endOf(run);
  if (state === "ended") return print(`Stopped ${shortPath(run.directory)}. No job is left.`);
  const advice = state === "dead" ? "`tsworker cleanup` tries again." : "Its coordinator keeps trying.";
  throw new TsworkerError(
    "TIMEOUT",
    `The cluster has closed, but some of its jobs may still be in the queue. ${advice}`,
  );
}
