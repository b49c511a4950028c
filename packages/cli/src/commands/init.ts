import { existsSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { CONFIG_FILE, describeQueue, detectSite, firstConfig, type BatchSystemName } from "@tsworker/jobqueue";
import { countOf, messageOf, TsworkerError } from "@tsworker/protocol";
import { indent, print, printJson } from "../terminal.ts";

export interface InitFlags {
  system?: BatchSystemName;
  force?: boolean;
  json?: boolean;
}

export async function runInit({ system, force, json }: InitFlags): Promise<void> {
  if (!force && existsSync(CONFIG_FILE))
    throw new TsworkerError("INVALID_OPTION", `${CONFIG_FILE} is already there. Edit it, or replace it with --force.`);
  const found = await detectSite(system && [system]);
  try {
    writeFileSync(CONFIG_FILE, firstConfig(found, system), { flag: force ? "w" : "wx" });
  } catch (cause) {
    throw new TsworkerError("INVALID_OPTION", `Cannot write the config: ${messageOf(cause)}.`, { cause });
  }
  if (json)
    return printJson({
      file: CONFIG_FILE,
      system: found?.system ?? null,
      queues: found?.queues ?? [],
      problem: found?.problem,
    });
  if (!found)
    return print(
      `Found no ${system ?? "batch system"} on ${hostname()}.\nWrote ${CONFIG_FILE}, with "local" as the default profile. Edit "cluster" to suit your site.`,
    );
  const { queues, problem } = found;
  const details = problem
    ? ", but it does not answer:"
    : queues.length > 0
      ? `, with ${countOf(queues.length, "queue")}:`
      : ".";
  await print(
    [
      `Found ${found.system} on ${hostname()}${details}`,
      ...(problem ? [problem] : queues.map(describeQueue)).map((line) => indent(line, 2)),
      `Wrote ${CONFIG_FILE}, with the profiles "local" and "cluster" (the default).`,
      "Look it over, then try it with `tsworker doctor`.",
    ].join("\n"),
  );
}
