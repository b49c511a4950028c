import { statSync } from "node:fs";
import { dirname } from "node:path";
import { writeReport, type ReportOptions } from "@tsworker/dashboard";
import { isTemporary, runsIn } from "@tsworker/jobqueue";
import { REPORT_ENDINGS } from "@tsworker/protocol";
import { latestRun, runsAt } from "../choose-run.ts";
import { print, printJson } from "../terminal.ts";

export type ReportFlags = Omit<ReportOptions, "runId"> & { json?: boolean };

/** It needs only the event log, so it also works on a copy of that, and on the folder of a scheduler that ran alone. */
export async function runReport(path: string | undefined, { json, ...options }: ReportFlags): Promise<void> {
  const isFile = path !== undefined && statSync(path, { throwIfNoEntry: false })?.isFile();
  const run = path === undefined ? latestRun(path) : isFile ? runsAt(path)[0] : undefined;
  const directory = run?.directory ?? (isFile ? dirname(path) : path!);
  // A report in a temporary folder would go with the cluster.
  if (runsIn(directory).some(({ spec }) => isTemporary(spec)))
    options.output ??= `tsworker-report${REPORT_ENDINGS[options.format ?? "html"]}`;
  const file = await writeReport(directory, { ...options, runId: run?.spec.tag });
  await (json ? printJson({ file }) : print(file));
}
