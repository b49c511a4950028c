import { existsSync } from "node:fs";
import { invalidOption, line, oneOf, parseOptions, recordOf, TsworkerError } from "@tsworker/protocol";
import type { AdapterRef } from "../adapters/index.ts";
import { compileAdapterModule } from "../adapters/user-adapter.ts";
import { CLUSTERS, type SystemName } from "../clusters.ts";
import { checkOptions } from "../spec.ts";
import { ConfigDocument, type Path } from "./document.ts";

export const CONFIG_FILE = "tsworker.config.yaml";
export const CONFIG_VERSION = 1;

const SYSTEM_NAMES = Object.keys(CLUSTERS) as SystemName[];

/** With YAML 1.1's other words for them, which people still write. */
const BOOLEANS: Record<string, boolean> = { true: true, false: false, yes: true, no: false, on: true, off: false };

/** A kind of cluster with its options, as a constructor takes them. */
export interface Profile {
  /** Undefined if it does not come from the config file. */
  name: string | undefined;
  /** Undefined if `options.adapter` names the user's own. */
  system: SystemName | undefined;
  options: Record<string, unknown>;
  /** Runs `build`, and puts the profile's place in the file before any error. */
  blame<T>(build: () => T): T;
}

const asGiven = (value: unknown): unknown => value;

/** The profile of that name, or else the one that `TSWORKER_PROFILE` or the file itself picks. */
export function readProfileOfConfig(wanted = process.env.TSWORKER_PROFILE || undefined): Profile {
  if (!existsSync(CONFIG_FILE))
    throw new TsworkerError(
      "INVALID_OPTION",
      `There is no ${CONFIG_FILE} in ${process.cwd()}. \`tsworker init\` writes one.`,
    );
  const config = new ConfigDocument(CONFIG_FILE);
  checkTopLevel(config);
  const names = keysAt(config, ["profiles"]);
  // A typo is then found on the laptop already. Values cannot be checked there, since some describe the host.
  for (const name of names) checkKeys(config, ["profiles", name]);
  const name = chooseProfile(config, names, wanted);
  const path = ["profiles", name];
  const system = systemAt(config, path);
  const adapter = system ? undefined : config.text([...path, "adapter"]);
  const ref = system ? refOf(system) : config.at([...path, "adapter"], () => compileAdapterModule(adapter));
  const options = readOptions(config, path, (given) => checkOptions(ownerOf(path), ref, given));
  return {
    name,
    system,
    options: system ? options : { ...options, adapter },
    blame: (build) => config.at(path, build),
  };
}

function checkTopLevel(config: ConfigDocument): void {
  const version = config.value(["version"]) ?? CONFIG_VERSION;
  config.at(["version"], () => {
    if (Number(version) !== CONFIG_VERSION)
      throw invalidOption("version", version, `this release of tsworker reads version ${CONFIG_VERSION}`);
  });
  for (const key of keysAt(config, []))
    config.at([key], () =>
      parseOptions({ [key]: undefined }, { version: asGiven, default: asGiven, profiles: asGiven }, "The file"),
    );
}

function chooseProfile(config: ConfigDocument, names: string[], wanted: string | undefined): string {
  const known = (name: unknown): string => {
    if (names.includes(line(name, "profile"))) return name as string;
    throw invalidOption("profile", name, `${CONFIG_FILE} has ${names.map((name) => `"${name}"`).join(", ") || "none"}`);
  };
  if (wanted !== undefined) return known(wanted);
  if (config.value(["default"]) !== undefined) return config.at(["default"], () => known(config.text(["default"])));
  return config.at(["profiles"], () => {
    if (names.length === 1) return names[0]!;
    throw new Error(
      names.length === 0 ? "It has no profiles." : `Set default or TSWORKER_PROFILE to one of ${names.join(", ")}.`,
    );
  });
}

function checkKeys(config: ConfigDocument, path: Path): void {
  const system = systemAt(config, path);
  // Only its module knows an adapter's own options, and that is loaded only when it is needed.
  if (!system) return;
  const pools = keysAt(config, [...path, "pools"]).map((pool) => [...path, "pools", pool]);
  for (const place of [path, ...pools])
    for (const key of optionNamesAt(config, place))
      config.at([...place, key], () => checkOptions(ownerOf(place), refOf(system), { [key]: undefined }));
}

function systemAt(config: ConfigDocument, path: Path): SystemName | undefined {
  const keys = keysAt(config, path);
  const [system, adapter] = [config.value([...path, "system"]), config.value([...path, "adapter"])];
  if (system !== undefined && adapter === undefined)
    return config.at([...path, "system"], () =>
      oneOf(SYSTEM_NAMES)(typeof system === "string" ? system.toLowerCase() : system, "system"),
    );
  if (system === undefined && adapter !== undefined) return undefined;
  return config.at(path, () => {
    throw new Error(
      `${ownerOf(path)} needs either a system (${SYSTEM_NAMES.join(", ")}) or an adapter. It has ${keys.join(", ") || "nothing"}.`,
    );
  });
}

function readOptions(config: ConfigDocument, path: Path, check: (options: object) => void): Record<string, unknown> {
  const read = (key: string): unknown => {
    const place = [...path, key];
    if (key !== "pools") return readValue(config, place, (value) => check({ [key]: value }));
    return Object.fromEntries(
      keysAt(config, place).map((pool) => [pool, readOptions(config, [...place, pool], check)]),
    );
  };
  const given = optionNamesAt(config, path).filter((key) => config.value([...path, key]) !== undefined);
  return Object.fromEntries(given.map((key) => [key, read(key)]));
}

/** The option decides what a scalar means: `cores: 4` is a number, and `account: 0042` is text. */
function readValue(config: ConfigDocument, path: Path, check: (value: unknown) => void): unknown {
  const [typed, text] = [config.value(path), config.text(path)];
  if (typeof typed === "object" && !Array.isArray(typed)) {
    // Entry by entry, so that each has its own line.
    const entries = keysAt(config, path).map((key) => [
      key,
      readValue(config, [...path, key], (value) => check({ [key]: value })),
    ]);
    return Object.fromEntries(entries) as object;
  }
  const word = typeof typed === "string" ? typed.toLowerCase() : "";
  const unquoted = Object.hasOwn(BOOLEANS, word) ? [BOOLEANS[word]] : /^\d+$/.test(word) ? [Number(word)] : [];
  const readings = [typed, text, ...unquoted];
  const failures: unknown[] = [];
  for (const reading of readings) {
    try {
      check(reading);
      return reading;
    } catch (error) {
      failures.push(error);
    }
  }
  return config.at(path, () => {
    // The one about the text quotes what the user wrote.
    throw failures[readings.lastIndexOf(text)];
  });
}

function keysAt(config: ConfigDocument, path: Path): string[] {
  return config.at(path, () => Object.keys(recordOf(asGiven)(config.value(path) ?? {}, path.at(-1) ?? "content")));
}

/** In a profile, `system` and `adapter` pick the class. In a pool they are mistakes. */
function optionNamesAt(config: ConfigDocument, path: Path): string[] {
  return keysAt(config, path).filter((key) => isPool(path) || (key !== "system" && key !== "adapter"));
}

function ownerOf(path: Path): string {
  return `The ${isPool(path) ? "pool" : "profile"} "${path.at(-1)}"`;
}

function isPool(path: Path): boolean {
  return path.length > 2;
}

function refOf(system: SystemName): AdapterRef | undefined {
  return system === "local" ? undefined : system;
}
