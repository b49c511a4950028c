import { firstOf, formatLogRecord, invalidOption, TsworkerError, wholeNumber } from "@tsworker/protocol";
import { latestRun } from "../choose-run.ts";
import { linesOf, logFilesOf, type LogFile, type LogLine } from "../run-logs.ts";
import { print, shortPath, styled } from "../terminal.ts";

const PINO_WARN = 40;

export interface LogsFlags {
  job?: string;
  task?: unknown;
  json?: boolean;
}

export async function printLogs(path: string | undefined, { job, json, ...flags }: LogsFlags): Promise<void> {
  const task = flags.task === undefined ? undefined : wholeNumber(0)(flags.task, "task");
  const run = latestRun(path);
  const all = logFilesOf(run);
  const files = job === undefined ? all : all.filter((file) => file.job === job);
  if (job !== undefined && files.length === 0) throw invalidOption("job", job, jobsWithLogs(all, run.directory));
  const hasHeadings = !json && job === undefined && task === undefined;
  let found = 0;
  for (const file of files) {
    if (hasHeadings) await print(styled("bold", `${file === files[0] ? "" : "\n"}==> ${shortPath(file.path)} <==`));
    for await (const chunk of linesOf(file)) {
      const lines = task === undefined ? chunk : chunk.filter((line) => line.task === task);
      found += lines.length;
      const texts = lines.map((line) => (json ? jsonOf(line, file) : task === undefined ? readable(line) : line.text));
      if (texts.length > 0) await print(texts.join("\n"));
    }
  }
  if (task !== undefined && found === 0) {
    const where = job === undefined ? `the logs in ${shortPath(run.directory)}` : `the log of job ${job}`;
    throw new TsworkerError(
      "INVALID_OPTION",
      `There is no line of task ${task} in ${where}. A task's id is currentTask().id.`,
    );
  }
}

function jsonOf({ text, task, record }: LogLine, { job }: LogFile): string {
  return JSON.stringify({ job, task, ...(record ?? { msg: text }) });
}

function readable({ text, task, record }: LogLine): string {
  if (record) return styled(record.level >= PINO_WARN ? "yellow" : "dim", formatLogRecord(record));
  return task === undefined ? text : `${styled("cyan", `[task ${task}]`)} ${text}`;
}

function jobsWithLogs(files: LogFile[], directory: string): string {
  const ids = files.flatMap(({ job }) => job ?? []);
  return `${shortPath(directory)} has ${ids.length > 0 ? `logs only for ${firstOf(ids)}` : "no job's log"}`;
}
