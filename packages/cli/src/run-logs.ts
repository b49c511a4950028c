import { createReadStream, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { runsIn, type Run } from "@tsworker/jobqueue";
import { parseLogRecord, type LogRecord } from "@tsworker/protocol";
import { byNumbers } from "./terminal.ts";

const TASK_PREFIX = /^\[task (\d+)\] /;

export interface LogFile {
  path: string;
  /** Undefined for the coordinator's. */
  job: string | undefined;
  /** What is older than this is an earlier run's, in the same directory. */
  sinceMs: number;
  /** What is newer than this is a later run's. */
  untilMs: number;
}

export interface LogLine {
  /** As it stands in the file, less a task's prefix. */
  text: string;
  /** The task that printed it. */
  task: number | undefined;
  record: LogRecord | undefined;
}

/** The coordinator's log, and then each job's. */
export function logFilesOf({ directory, startedMs, endedMs = Infinity }: Run): LogFile[] {
  // Times are compared only where they must be, since they come from several clocks.
  const starts = runsIn(directory).map((other) => other.startedMs);
  const sinceMs = starts.some((ms) => ms < startedMs) ? startedMs : 0;
  const untilMs = Math.min(...starts.filter((ms) => ms > endedMs));
  return readdirSync(directory)
    .sort(byNumbers)
    .filter((name) => /^(coordinator|job-.+)\.log$/.test(name))
    .map((name) => ({ path: join(directory, name), job: /^job-(.+)\.log$/.exec(name)?.[1], sinceMs, untilMs }))
    .filter(({ path }) => statSync(path).mtimeMs >= sinceMs);
}

/** A chunk of the file at a time, since a log can be larger than memory. */
export async function* linesOf({ path, sinceMs, untilMs }: LogFile): AsyncGenerator<LogLine[]> {
  let [rest, isCurrent] = ["", true];
  const read = (texts: string[]): LogLine[] =>
    texts
      .map(parseLine)
      .filter(({ record }) => (isCurrent = record ? record.time >= sinceMs && record.time < untilMs : isCurrent));
  // readline would also split at the carriage returns of a task's progress bar, and so lose whose they are.
  for await (const chunk of createReadStream(path, "utf8")) {
    const texts = (rest + (chunk as string)).split("\n");
    rest = texts.pop()!;
    yield read(texts);
  }
  if (rest) yield read([rest]);
}

function parseLine(line: string): LogLine {
  const [prefix, task] = TASK_PREFIX.exec(line) ?? [];
  return prefix
    ? { text: line.slice(prefix.length), task: Number(task), record: undefined }
    : { text: line, task: undefined, record: parseLogRecord(line) };
}
