import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { filePath, line, listOf } from "@tsworker/protocol";
import type { ExecSettings } from "../tasks/exec.ts";
import type { TaskPath } from "./key/files.ts";

/** Paths are resolved at once, so that a later `chdir` changes nothing. */
export function parseFolder(value: unknown, name: string): string {
  return resolve(filePath(value, name));
}

export function parsePaths(value: unknown, name: string): TaskPath[] {
  const paths = typeof value === "string" ? [line(value, name)] : listOf(line)(value, name);
  return paths.map((given) => ({ given, path: resolve(given) }));
}

/** The files that an `exec` names by itself: a program that is given by its path, and where its output goes. */
export function filesOfProgram(
  file: string,
  { cwd, stdout, stderr }: Pick<ExecSettings, "cwd" | "stdout" | "stderr">,
): { inputs: string[]; outputs: string[] } {
  const program = resolve(cwd, file);
  return {
    // It may be installed only where the workers are.
    inputs: file.includes("/") && existsSync(program) ? [program] : [],
    outputs: [stdout, stderr].flatMap((path) => (path === undefined ? [] : resolve(cwd, path))),
  };
}
