import { hash } from "node:crypto";
import { types } from "node:util";
import { getFunctionText } from "../analysis/script.ts";
import { readCallbackInputs } from "./callback-inputs.ts";
import { isInternalStateName } from "./names.ts";
import { isObject, type Probe, type Snapshot, type StepReader } from "./probes.ts";

/** Enough for a table of locales, while a package that holds a data set does not slow each submit without bound. */
const MAX_ENTRY_COUNT = 2000;
const MAX_DEPTH = 5;
const MAX_TOKEN_LENGTH = 60;

/** Begins the token of a field of a class instance, which may be a cache that is filled on first use. */
const OPTIONAL_MARK = "?";

/** Joins the path of a function of the script and the name of a variable that it reads. */
const INPUT_SEPARATOR = "'s variable ";

const FUNCTION_BUILT_INS = new Set(["length", "name", "arguments", "caller"]);

const functionTokens = new WeakMap<object, string>();

/** Reads the state at `probe`, starting from the `exports` of its module. */
export function takeSnapshot(probe: Probe, exports: unknown, reader: StepReader): Snapshot {
  const root = reader.readSteps(exports, probe.steps);
  const snapshot: Snapshot = {};
  const queue = [{ path: "", value: root, depth: 0, isOptional: false }];
  for (const { path, value, depth, isOptional } of queue) {
    if (value === undefined || (value === null && isOptional)) continue;
    if (probe.mode === "value" || typeof value === "function")
      snapshot[path] = (isOptional ? OPTIONAL_MARK : "") + getToken(value, probe.isTranspiled);
    if (typeof value === "function" && !types.isProxy(value))
      for (const [name, input] of readCallbackInputs(value))
        snapshot[path + INPUT_SEPARATOR + name] = OPTIONAL_MARK + getToken(input, probe.isTranspiled);
    if (!isObject(value) || types.isProxy(value) || depth === MAX_DEPTH) continue;
    const isPrototype = path === ".prototype";
    if (depth > 0 && !isPrototype && (probe.mode === "members" || typeof value === "function")) continue;
    const isInstance = !isPrototype && isClassInstance(value);
    for (const [key, child] of listEntries(value, depth === 0, reader)) {
      if (queue.length === MAX_ENTRY_COUNT) break;
      const mayBeCache = isInstance && (depth > 0 || key.startsWith("_"));
      queue.push({ path: `${path}.${key}`, value: child, depth: depth + 1, isOptional: isOptional || mayBeCache });
    }
  }
  return snapshot;
}

/** The paths whose tokens differ. An optional field counts only if both snapshots have it. */
export function listDifferences(left: Snapshot, right: Snapshot): string[] {
  const paths = [];
  for (const path in left) {
    const token = left[path]!;
    if (token !== right[path] && (path in right || !token.startsWith(OPTIONAL_MARK))) paths.push(path);
  }
  for (const path in right) if (!(path in left) && !right[path]!.startsWith(OPTIONAL_MARK)) paths.push(path);
  return paths;
}

/** Whether `snapshot` depends on variables of the script, which change without any statement on the package. */
export function hasCallbackInputs(snapshot: Snapshot): boolean {
  return Object.keys(snapshot).some((path) => path.includes(INPUT_SEPARATOR));
}

export function formatToken(token = "undefined"): string {
  return token.startsWith(OPTIONAL_MARK) ? token.slice(OPTIONAL_MARK.length) : token;
}

function getToken(value: unknown, isTranspiled: boolean): string {
  if (typeof value === "function")
    return isTranspiled ? "a function" : functionTokens.getOrInsertComputed(value, getFunctionToken);
  if (typeof value === "string") return shortenToken(JSON.stringify(value));
  if (!isObject(value) || types.isRegExp(value)) return shortenToken(String(value));
  if (types.isDate(value)) return `Date ${value.getTime()}`;
  if (value instanceof URL) return shortenToken(value.href);
  if (!isTranspiled && !types.isProxy(value) && isClassInstance(value))
    return `an instance of ${String((value.constructor as { name: unknown } | undefined)?.name)}`;
  return Array.isArray(value) ? "an array" : "an object";
}

/** A setup repeats a function literal at another indentation, and a compiler may number its variables. */
function getFunctionToken(fn: object): string {
  const source = getFunctionText(fn).replace(/(?<=[a-z_$])\d+\b|[\s;,()]/gi, "");
  return `function #${hash("sha256", source.replaceAll("'", '"')).slice(0, 8)}`;
}

function shortenToken(token: string): string {
  return token.length <= MAX_TOKEN_LENGTH
    ? token
    : `${token.slice(0, MAX_TOKEN_LENGTH)}... #${hash("sha256", token).slice(0, 8)}`;
}

function isClassInstance(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  const isCollection = Array.isArray(value) || types.isMap(value) || types.isSet(value);
  return typeof value === "object" && !isCollection && prototype !== null && prototype !== Object.prototype;
}

/** Getters run only with `readsSettings`, and only those that have a setter, since any other computes a value. */
function listEntries(value: object, readsSettings: boolean, reader: StepReader): [key: string, value: unknown][] {
  if (types.isMap(value)) {
    const entries = value.entries().take(MAX_ENTRY_COUNT);
    return entries
      .map(([key, item], index): [string, unknown] => [isObject(key) ? `#${index}` : String(key), item])
      .toArray();
  }
  if (Array.isArray(value) || types.isSet(value) || types.isTypedArray(value))
    return Object.entries(Iterator.from<unknown>(value).take(MAX_ENTRY_COUNT).toArray());
  return Object.getOwnPropertyNames(value)
    .sort()
    .flatMap((key): [string, unknown][] => {
      if (isInternalStateName(key) || (typeof value === "function" && FUNCTION_BUILT_INS.has(key))) return [];
      const descriptor = Object.getOwnPropertyDescriptor(value, key) as Record<string, unknown>;
      const isSetting = readsSettings && descriptor.get && descriptor.set;
      return [[key, isSetting ? reader.readStep(value, key) : (descriptor.value ?? descriptor.get)]];
    });
}
