import { writeFile } from "node:fs/promises";
import { extname, join, resolve } from "node:path";
import {
  invalidOption,
  line,
  messageOf,
  parseOptions,
  REPORT_ENDINGS,
  reportFormat,
  TsworkerError,
} from "@tsworker/protocol";
import type { ReportFormat, ReportOrder } from "@tsworker/protocol";
import { renderPage } from "../page.ts";
import { findRuns, readFiles } from "../profile/find-runs.ts";
import { RunLog } from "../profile/run-log.ts";
import { csvLines } from "./csv.ts";
import { summarize } from "./summary.ts";
import { traceLines } from "./trace.ts";

const WRITE_CHARACTERS = 2 ** 20;

export interface ReportOptions {
  /** By default `report.html`, `.csv` or `.json` in the run's directory. */
  output?: string;
  /** By default what the ending of `output` suggests, or else "html". */
  format?: ReportFormat;
  /** For a folder that holds several runs. By default the latest. */
  runId?: string;
}

/** Writes a report on one run, which may still be going on, and resolves with its path. */
export async function writeReport(runDirectory: string, options?: ReportOptions): Promise<string> {
  const { output, format, runId } = parseOptions(
    options,
    { output: line, format: reportFormat, runId: line },
    "report",
  );
  const run = (await findRuns(runDirectory)).findLast((run) => run.runId === (runId ?? run.runId));
  if (!run) throw invalidOption("run directory", runDirectory, `it holds no event log of run ${runId}`);
  let log;
  try {
    log = new RunLog(await readFiles(run));
  } catch (cause) {
    const message = `Cannot read the event log of run ${run.runId} in ${run.directory}: ${messageOf(cause)}.`;
    throw new TsworkerError("INVALID_OPTION", message, { cause });
  }
  const path = resolve(output ?? join(run.directory, `report${REPORT_ENDINGS[format ?? "html"]}`));
  await write(log, path, format);
  return path;
}

export async function writeOrderedReport({ files, output, format }: ReportOrder): Promise<void> {
  await write(new RunLog(files), output, format);
}

async function write(log: RunLog, path: string, format = formatOf(path)): Promise<void> {
  const content =
    format === "html"
      ? await renderPage("report", summarize(log))
      : joined(format === "csv" ? csvLines(log) : traceLines(log));
  await writeFile(path, content).catch((cause: unknown) => {
    throw new TsworkerError("INVALID_OPTION", `Cannot write the report: ${messageOf(cause)}.`, { cause });
  });
}

function formatOf(path: string): ReportFormat {
  return (["csv", "trace"] as const).find((format) => REPORT_ENDINGS[format] === extname(path).toLowerCase()) ?? "html";
}

function* joined(lines: Iterable<string>): Generator<string> {
  let text = "";
  for (const line of lines) {
    text += `${line}\n`;
    if (text.length < WRITE_CHARACTERS) continue;
    yield text;
    text = "";
  }
  yield text;
}
