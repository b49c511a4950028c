import { homedir } from "node:os";
import { closest, distance } from "fastest-levenshtein";
import { TsworkerError } from "./errors.ts";
import { invalidOption } from "./units.ts";

export type OptionParser<T> = (value: unknown, name: string) => T;
export type ParsedOptions<Parsers> = {
  [Name in keyof Parsers]?: Parsers[Name] extends OptionParser<infer T> ? T : never;
};

/**
 * Checks an object of options against a table of parsers. An unknown name is refused with the
 * nearest known one; `aliases` maps what other tools call an option to our name for it.
 */
export function parseOptions<Parsers extends Record<string, OptionParser<unknown>>>(
  options: unknown,
  parsers: Parsers,
  owner: string,
  aliases: Record<string, string> = {},
): ParsedOptions<Parsers> {
  const parsed: Record<string, unknown> = {};
  for (const [name, value] of entries(options ?? {}, `options of ${owner}`)) {
    const parse = Object.hasOwn(parsers, name) ? parsers[name] : undefined;
    if (!parse) throw unknownOption(name, Object.keys(parsers), owner, aliases);
    if (value !== undefined) parsed[name] = parse(value, name);
  }
  return parsed as ParsedOptions<Parsers>;
}

function unknownOption(name: string, known: string[], owner: string, aliases: Record<string, string>): TsworkerError {
  const nearest = closest(name, [...known, ...Object.keys(aliases).filter((alias) => known.includes(aliases[alias]!))]);
  const advice =
    distance(name, nearest) <= Math.max(2, name.length / 2)
      ? `Did you mean "${aliases[nearest] ?? nearest}"?`
      : `It takes ${known.join(", ")}.`;
  return new TsworkerError("INVALID_OPTION", `${owner} has no option "${name}". ${advice}`);
}

function entries(value: unknown, name: string): [string, unknown][] {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw invalidOption(name, value, "give an object");
  }
  return Object.entries(value);
}

/** A parser that accepts what `test` does, and otherwise asks for `wanted`. */
export function accepting<T>(test: (value: unknown) => boolean, wanted: string): OptionParser<T> {
  return (value, name) => {
    if (!test(value)) throw invalidOption(name, value, `give ${wanted}`);
    return value as T;
  };
}

export function wholeNumber(least: number, most = Number.MAX_SAFE_INTEGER): OptionParser<number> {
  return accepting(
    (value) => typeof value === "number" && Number.isInteger(value) && value >= least && value <= most,
    most === Number.MAX_SAFE_INTEGER ? `a whole number, ${least} or more` : `a whole number from ${least} to ${most}`,
  );
}

export function oneOf<const T extends string>(choices: readonly T[]): OptionParser<T> {
  return accepting((value) => choices.includes(value as T), choices.map((choice) => `"${choice}"`).join(" or "));
}

export const flag = accepting<boolean>((value) => typeof value === "boolean", "true or false");

export const text = accepting<string>(
  (value) => typeof value === "string" && !value.includes("\0"),
  "a string without NUL characters",
);

export const line = accepting<string>(
  (value) => typeof value === "string" && /^\P{Cc}+$/u.test(value),
  "one line of text, not empty",
);

/** As people write paths for a shell. Taken literally, these would make folders named "~" or "$TMPDIR". */
export function filePath(value: unknown, name: string): string {
  const given = line(value, name);
  if (/^\$\{?\w+\}?(\/|$)/.test(given))
    throw invalidOption(name, value, "variables are not expanded. Give the path itself");
  return given.replace(/^~(?=\/|$)/, () => homedir());
}

export function listOf<T>(parse: OptionParser<T>): OptionParser<T[]> {
  return (value, name) => {
    if (!Array.isArray(value)) throw invalidOption(name, value, "give an array");
    return Array.from(value, (item, index) => parse(item, `${name}[${index}]`));
  };
}

export function recordOf<T>(parse: OptionParser<T>): OptionParser<Record<string, T>> {
  return (value, name) =>
    Object.fromEntries(entries(value, name).map(([key, item]) => [key, parse(item, `${name}.${key}`)]));
}
