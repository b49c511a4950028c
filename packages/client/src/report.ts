import { once } from "node:events";
import { join, resolve } from "node:path";
import { Worker } from "node:worker_threads";
import {
  line,
  parseOptions,
  REPORT_ENDINGS,
  reportFormat,
  TsworkerError,
  type Fault,
  type ReportOrder,
} from "@tsworker/protocol";
import type { Session } from "./session.ts";

const REPORT_ENTRY = join(import.meta.dirname, "report.cjs");

/** The scheduler only sends its log. It may be on another host, and has no time or memory to spare for rendering. */
export async function report(session: Session, file: unknown, options: unknown): Promise<string> {
  const { format } = parseOptions(options, { format: reportFormat }, "client.report");
  const output = resolve(line(file ?? `tsworker-report${REPORT_ENDINGS[format ?? "html"]}`, "file"));
  const workerData: ReportOrder = { files: await session.ask<Uint8Array[]>("report"), output, format };
  let fault: Fault | undefined;
  const thread = new Worker(REPORT_ENTRY, { workerData, execArgv: [] });
  thread.once("message", (message: Fault) => (fault = message));
  await once(thread, "exit");
  if (fault) throw new TsworkerError(fault.code, fault.message);
  return output;
}
