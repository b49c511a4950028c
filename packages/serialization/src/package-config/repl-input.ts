// The engine frees the script of a REPL command once that has run, so this reads the REPL's own record of its input.
import { parseScript } from "../analysis/syntax.ts";

/** Loading `node:repl` only to find that no REPL runs would slow every other script. */
const isReplLoaded = (Reflect.get(process, "moduleLoadList") as string[]).includes("NativeModule repl");

const replLines = isReplLoaded
  ? (Reflect.get(process.getBuiltinModule("node:repl"), "repl") as { lines?: string[] } | undefined)?.lines
  : undefined;

const commands: string[] = [];
let readLineCount = 0;

/** The number of lines that the REPL has evaluated without an error. It is 0 outside the REPL. */
export function getReplLineCount(): number {
  return replLines?.length ?? 0;
}

/** The commands so far as the body of one function, where `await` and repeated function declarations are valid. */
export function getReplSource(): string {
  while (readLineCount < getReplLineCount()) {
    const lines = replLines!.slice(readLineCount);
    const joinLines = (count: number): string => lines.slice(0, count).join("\n");
    const lineCount = 1 + lines.findIndex((_, index) => isValid(joinLines(index + 1)));
    if (lineCount > 0) commands.push(joinLines(lineCount));
    // A line that begins no statement, as that of an object literal, is skipped.
    readLineCount += lineCount || 1;
  }
  return wrapInFunction(commands.join("\n;"));
}

function isValid(command: string): boolean {
  try {
    parseScript(wrapInFunction(command), false);
    return true;
  } catch {
    return false;
  }
}

function wrapInFunction(body: string): string {
  return `(async () => {\n${body}\n})`;
}
