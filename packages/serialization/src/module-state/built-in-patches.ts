// The properties that the user's code has added to built-ins, or replaced. Any task may use them without naming them.
import { getPristineGlobal, hasUserSource, isBuiltInGlobal } from "../analysis/globals.ts";
import { inspectClosure } from "../analysis/inspect-closure.ts";
import type { Script } from "../analysis/script.ts";
import { classifyScript } from "../modules/classify.ts";
import { ABSENT, areItemsEqual } from "./facets.ts";
import { getHolder, parseGlobalName, type GlobalKey } from "./global-cells.ts";

/** A built-in object, with the key that some code may patch. Without `key`, that may be any. */
export interface PatchTarget {
  path: string[];
  key?: string | undefined;
}

/** These are searched whenever a manifest is built, since the source of the REPL and of `eval` is not known. */
const COMMON_TARGETS: PatchTarget[] = "Object Array String Number BigInt Map Set Date Promise Math JSON"
  .split(" ")
  .flatMap((name) => [{ path: [name] }, { path: [name, "prototype"] }]);

/** A worker sets these for its own stack traces. */
const RESERVED_KEYS = new Set<GlobalKey>(["prepareStackTrace", "stackTraceLimit"]);

const NAME = String.raw`(?<![\w$.])(?:globalThis\.)?(?<name>(?:Intl\.|Temporal\.)?[A-Z]\w*)`;
/** Stripping the types from `(Date.prototype as any)` leaves spaces and a parenthesis. */
const HOLDER = String.raw`${NAME}(?<prototype>\.prototype)?[\s)]*`;
const ASSIGNMENT = String.raw`\s*(?:\?\?|\|\|)?=(?![=>])`;

const PATCH_PATTERNS = [
  String.raw`${HOLDER}\.(?<key>[\w$]+)${ASSIGNMENT}`,
  String.raw`${HOLDER}\[[^\]\n]+\]${ASSIGNMENT}`,
  String.raw`\b(?:defineProperty|defineProperties|assign|set|spyOn|method|stub)\(\s*${HOLDER},\s*(?:["'](?<key>[\w$]+)["'])?`,
  // A prototype that is assigned to a variable, or passed to a function, may be patched under another name.
  String.raw`(?<!(?:==|!=|\b(?:defineProperty|create|setPrototypeOf)\()\s*)${NAME}(?<prototype>\.prototype)\b(?![\s)]*(?:[.[]|[=!]=))`,
].map((pattern) => new RegExp(pattern, "g"));

/** As in `for (const type of [Map, Set]) type.prototype.toJSON = ...`. */
const INDIRECT_PATCH = new RegExp(
  String.raw`([\w$]+)\.prototype[\s)]*(?:\.([\w$]+)${ASSIGNMENT}|,\s*["']([\w$]+))`,
  "g",
);

const targetsByScript = new WeakMap<Script, PatchTarget[]>();
const projectFunctions = new WeakMap<object, boolean>();

/** What the source of `scripts` may patch. It is empty for most programs, whose submits then compare nothing. */
export function findPatchTargets(scripts: Script[]): PatchTarget[] {
  const targets = scripts.flatMap((script) => targetsByScript.getOrInsertComputed(script, scanSource));
  return [...new Map(targets.map((target) => [`${target.path.join()} ${target.key}`, target])).values()];
}

/** The paths of the patched properties of `targets`, and of the most common built-ins. */
export function listPatches(targets: PatchTarget[]): GlobalKey[][] {
  return [...targets, ...COMMON_TARGETS].flatMap((target) => {
    const holder = getHolder(globalThis, target.path) ?? {};
    const isPatched = (key: GlobalKey): boolean =>
      !RESERVED_KEYS.has(key) &&
      readPropertyParts(holder, key).some((part) =>
        typeof part === "function"
          ? isProjectFunction(part) || (key === target.key && isAddedProperty(target.path, key))
          : part !== undefined && targets.includes(target) && isAddedProperty(target.path, key),
      );
    return (target.key === undefined ? Reflect.ownKeys(holder) : [target.key])
      .filter(isPatched)
      .map((key) => [...target.path, key]);
  });
}

/** Returns a function that tells whether the properties of `targets` are still as they are now. */
export function watchPatchTargets(targets: PatchTarget[]): () => boolean {
  const holders = targets.map(({ path }) => getHolder(globalThis, path) ?? {});
  const readProperties = (): unknown[] => {
    const items: unknown[] = [];
    holders.forEach((holder, index) => {
      const { key } = targets[index]!;
      for (const name of key === undefined ? Reflect.ownKeys(holder) : [key])
        items.push(...readPropertyParts(holder, name));
    });
    return items;
  };
  const expected = readProperties();
  return () => areItemsEqual(readProperties(), expected);
}

/** Whether the binding `name` of a global holds nothing that the script has set, so that the worker keeps its own. */
export function isUnsetGlobal(name: string, value: unknown): boolean {
  const { holderPath, key } = parseGlobalName(name);
  if (value === ABSENT) return true;
  return holderPath.length > 0 && !isUserFunction(value) && !isAddedProperty(holderPath, key);
}

function scanSource({ source }: Script): PatchTarget[] {
  const targets = PATCH_PATTERNS.flatMap((pattern) => [...source.matchAll(pattern)]).map(({ groups }): PatchTarget => {
    const { name, prototype, key } = groups!;
    return { path: [...name!.split("."), ...(prototype ? ["prototype"] : [])], key };
  });
  for (const [, receiver, assignedKey, definedKey] of source.matchAll(INDIRECT_PATCH)) {
    const isDeclared = new RegExp(String.raw`\b(function|class)\s+${RegExp.escape(receiver!)}\b`).test(source);
    if (isDeclared || receiver! in globalThis) continue;
    for (const name of new Set(source.match(/\b[A-Z]\w+\b(?=\s*[,\])])/g)))
      targets.push({ path: [name, "prototype"], key: assignedKey ?? definedKey });
  }
  return targets.filter(({ path }) => isBuiltInGlobal(path[0]!));
}

function readPropertyParts(holder: object, key: GlobalKey): unknown[] {
  const descriptor: Partial<Record<keyof PropertyDescriptor, unknown>> =
    Object.getOwnPropertyDescriptor(holder, key) ?? {};
  return [descriptor.value, descriptor.get, descriptor.set];
}

/** Whether a built-in of the engine has the string `key` only in this process. */
function isAddedProperty(holderPath: string[], key: GlobalKey): boolean {
  if (typeof key !== "string" || key.startsWith("@")) return false;
  const pristineHolder = getHolder(getPristineGlobal(), holderPath);
  return pristineHolder !== undefined && !Object.hasOwn(pristineHolder, key);
}

/** Whether `value` is a function that neither the engine nor Node defines. */
function isUserFunction(value: unknown): boolean {
  return (
    typeof value === "function" &&
    !Function.prototype.toString.call(value).endsWith("{ [native code] }") &&
    hasUserSource(value)
  );
}

function isProjectFunction(fn: object): boolean {
  return projectFunctions.getOrInsertComputed(
    fn,
    () => isUserFunction(fn) && classifyScript(inspectClosure(fn)!.analysis.script) !== "package",
  );
}
