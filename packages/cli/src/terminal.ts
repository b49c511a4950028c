import { relative } from "node:path";
import { styleText } from "node:util";
import { formatSpan } from "@tsworker/protocol";

/** What a shell reports for a program whose reader has gone. */
const BROKEN_PIPE_EXIT = 141;

// A failed write is dealt with where it is made.
process.stdout.on("error", () => undefined);

/** Resolves once the line is written, so that an exit cuts nothing short and a slow reader holds up the writer. */
export function print(text: string): Promise<void> {
  return new Promise((resolve, reject) =>
    process.stdout.write(`${text}\n`, (error?: NodeJS.ErrnoException | null) => {
      if (error?.code === "EPIPE") process.exit(BROKEN_PIPE_EXIT);
      if (error) reject(error);
      else resolve();
    }),
  );
}

export function printJson(value: unknown): Promise<void> {
  return print(JSON.stringify(value, null, 2));
}

/** Plain unless stdout is a terminal that takes colours. */
export function styled(style: Parameters<typeof styleText>[0], text: string): string {
  return styleText(style, text, { stream: process.stdout });
}

/** Sorts "job-9" before "job-10". */
export const byNumbers = new Intl.Collator("en", { numeric: true }).compare;

export function indent(text: string, spaces: number): string {
  return text.replace(/^(?=.)/gm, " ".repeat(spaces));
}

/** Relative if it is under the current folder. */
export function shortPath(path: string): string {
  const short = relative("", path);
  return short.startsWith("..") ? path : short || ".";
}

export function ago(timeMs: number): string {
  return `${formatSpan(Date.now() - timeMs)} ago`;
}
