// The reading and writing that several adapters share.

import { invalidOption } from "@tsworker/protocol";
import type { RunProgram } from "./adapter.ts";

export const PLAIN_WORD = /^[\w%+,./:=@-]+$/;

/** Each directive whose value is set, as `flag` and `value` with `separator` between them. */
export function flags(values: Record<string, string | number | false | undefined>, separator = " "): string[] {
  return Object.entries(values).flatMap(([flag, value]) =>
    value === undefined || value === false ? [] : `${flag}${separator}${value}`.trimEnd(),
  );
}

/** The flags in a directive, each with the word after it, without quotes. */
export function flagsIn(directive: string): [flag: string, value: string][] {
  const words: string[] = directive.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return words.flatMap((word, index): [string, string][] =>
    /^-[a-z]/i.test(word) ? [[word, (words[index + 1] ?? "").replace(/^(["'])(.*)\1$/, "$2")]] : [],
  );
}

/** For PBS and Grid Engine: the flags of a directive, with the name of each resource in place of `-l`. */
export function settingsAndResources(directive: string): string[] {
  // A bare word is how `omitDirectives` names a resource.
  return flagsIn(directive.startsWith("-") ? directive : `-l ${directive}`).flatMap(([flag, value]) =>
    flag === "-l" && value ? value.split(",").map((resource) => resource.replace(/=.*/, "")) : flag,
  );
}

/** In quotes, unless it is a plain word. For the systems that know no escapes. */
export function quoted(value: string | undefined): string | undefined {
  if (value === undefined || PLAIN_WORD.test(value)) return value;
  if (value.includes('"') && value.includes("'"))
    throw invalidOption("text", value, "a directive cannot hold both kinds of quote");
  return value.includes('"') ? `'${value}'` : `"${value}"`;
}

export function mebibytes(bytes: number): number {
  return Math.ceil(bytes / 2 ** 20);
}

export function indices(first: number, count: number): number[] {
  return Array.from({ length: count }, (_, offset) => first + offset);
}

/**
 * Joins neighbouring elements of an array, so that "7_1" and "7_2" may become "7_[1-2]".
 * `element` captures what is before the index, the index, and what is after it.
 */
export function joinElements(
  ids: string[],
  element: RegExp,
  write = (before: string, range: string, after: string): string => `${before}${range}${after}`,
): string[] {
  const runs: { id: string; before?: string; first: number; last: number; after: string }[] = [];
  for (const id of ids) {
    const [, before, index, after = ""] = element.exec(id) ?? [];
    const run = runs.at(-1);
    if (before !== undefined && run?.before === before && run.last + 1 === Number(index)) run.last += 1;
    else runs.push({ id, before, first: Number(index), last: Number(index), after });
  }
  return runs.map(({ id, before = "", first, last, after }) =>
    last > first ? write(before, `${first}-${last}`, after) : id,
  );
}

/** The ids of the jobs and arrays that `ids` belong to. */
export function arraysOf(ids: string[], index: RegExp, replacement = ""): string[] {
  return [...new Set(ids.map((id) => id.replace(index, replacement)))];
}

/** The output of a command that only adds detail, and is empty if that command fails. */
export function optional(output: Promise<{ stdout: string }>): Promise<string> {
  return output.then(
    ({ stdout }) => stdout,
    () => "",
  );
}

/** Through a prefix such as ssh, that may be someone other than the script's own user. */
export async function userOf(run: RunProgram): Promise<string> {
  return (await run("id", ["-un"])).stdout.trim();
}
