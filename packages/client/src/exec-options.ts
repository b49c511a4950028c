import { resolve } from "node:path";
import { accepting, flag, line, parseOptions, parseSize, recordOf, text } from "@tsworker/protocol";
import { Future } from "./future.ts";
import type { ExecSettings } from "./tasks/exec.ts";

const DEFAULT_CAPTURE_BYTES = 16 * 2 ** 20;

/** How `exec` runs a program, and where its output goes. */
export interface ExecOptions {
  /** Where the program runs. By default, the folder that the script runs in. */
  cwd?: string;
  /** Variables to add to the worker's own. `undefined` removes one. */
  env?: Record<string, string | undefined>;
  /** Its standard input. By default it has none. */
  input?: string | Uint8Array | Future<string | Uint8Array>;
  /** A file that gets the whole stream, instead of the result. It is relative to `cwd`. */
  stdout?: string;
  stderr?: string;
  /** The most of each stream to capture, such as `"100MiB"`. More fails with `LIMIT_EXCEEDED`. The default is 16 MiB. */
  maxOutput?: string;
  /** With false, a non-zero exit is a result rather than a failure. */
  reject?: boolean;
}

const PARSERS = {
  cwd: line,
  env: recordOf((value, name) => (value === undefined ? undefined : text(value, name))),
  input: accepting<ExecOptions["input"]>(
    (value) => typeof value === "string" || value instanceof Uint8Array || value instanceof Future,
    "a string, bytes, or a future of either",
  ),
  stdout: line,
  stderr: line,
  maxOutput: parseSize,
  reject: flag,
} satisfies Record<keyof ExecOptions, unknown>;

export function parseExecOptions(options: unknown): Omit<ExecSettings, "input"> & Pick<ExecOptions, "input"> {
  const {
    cwd = ".",
    maxOutput = DEFAULT_CAPTURE_BYTES,
    ...rest
  } = parseOptions(options, PARSERS, "client.exec", { maxBuffer: "maxOutput" });
  return { ...rest, cwd: resolve(cwd), maxOutput };
}
