import { oneOf } from "./options.ts";

/** A page, a row for each task, or a trace that Perfetto opens. */
export type ReportFormat = "html" | "csv" | "trace";

export const REPORT_ENDINGS = { html: ".html", csv: ".csv", trace: ".json" } satisfies Record<ReportFormat, string>;

export const reportFormat = oneOf<ReportFormat>(["html", "csv", "trace"]);

/** What a client gives the thread that writes its report. The thread answers only if it fails, with a `Fault`. */
export interface ReportOrder {
  /** The contents of the event log's files. */
  files: Uint8Array[];
  output: string;
  format: ReportFormat | undefined;
}
