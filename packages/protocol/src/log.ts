import { writeSync } from "node:fs";
import { isatty } from "node:tty";
import { pino, destination, levels, type Logger } from "pino";
import * as v from "valibot";

export type { Logger };

const LogRecord = v.looseObject({ level: v.number(), time: v.number(), name: v.string(), msg: v.string() });
export type LogRecord = v.InferOutput<typeof LogRecord>;

/** The same on every line of a log, or already shown before the message. */
const UNSHOWN = new Set(["level", "time", "name", "msg", "pid", "hostname", "err"]);

/**
 * Logs to stderr: JSON lines, or plain ones on a terminal. Writes are synchronous, since a buffer is lost when a signal
 * ends the process.
 */
export function createLogger(name: string): Logger {
  if (isatty(2)) return pino({ name }, { write: writeToTerminal });
  // A full disk must not keep anyone from cancelling jobs. What could not be written is dropped past `maxLength`.
  return pino(
    { name },
    destination({ dest: 2, sync: true, maxLength: 2 ** 20 }).on("error", () => undefined),
  );
}

/** Undefined for any other line. A job's log also holds what its shell and its tasks print. */
export function parseLogRecord(line: string): LogRecord | undefined {
  if (!line.startsWith('{"level":')) return undefined;
  const { success, output } = v.safeParse(v.pipe(v.string(), v.parseJson(), LogRecord), line);
  return success ? output : undefined;
}

/** "14:03:27 INFO  worker: Offering 4 cores.", in local time, with any other fields after it. */
export function formatLogRecord(record: LogRecord): string {
  const { level, time, name, msg, err } = record;
  const fields = Object.entries(record).flatMap(([key, value]) =>
    UNSHOWN.has(key) || value === "" ? [] : ` ${key}=${JSON.stringify(value).replace(/^"([\w./:-]+)"$/, "$1")}`,
  );
  const stack = v.is(v.object({ stack: v.string() }), err) ? `\n${err.stack}` : "";
  const label = (levels.labels[level] ?? String(level)).toUpperCase().padEnd(5);
  return `${new Date(time).toTimeString().slice(0, 8)} ${label} ${name}: ${msg}${fields.join("")}${stack}`;
}

function writeToTerminal(line: string): void {
  const record = parseLogRecord(line);
  try {
    writeSync(2, record ? `${formatLogRecord(record)}\n` : line);
  } catch {
    // The terminal is gone after a logout, and the work goes on.
  }
}
