import { builtinModules } from "node:module";
import type { Reducer } from "./reduced-value.ts";

/** A global's name or a `node:` specifier, followed by property names. */
type Path = string[];

const NAMESPACE_GLOBALS = "globalThis console Math JSON Reflect Atomics Intl WebAssembly Temporal".split(" ");

const STDIO_PATHS = [
  ["process", "stdout"],
  ["process", "stderr"],
];

/** Node creates these on first access, so each is read only for a comparison with an instance of its class. */
const PATHS_BY_CLASS_NAME = new Map<unknown, Path[]>([
  ["process", [["process"]]],
  ["Crypto", [["crypto"]]],
  ["SubtleCrypto", [["crypto", "subtle"]]],
  ["Performance", [["performance"]]],
  ["Navigator", [["navigator"]]],
  ...["WriteStream", "SyncWriteStream", "Socket", "Writable", "WritableWorkerStdio"].map((name): [string, Path[]] => [
    name,
    STDIO_PATHS,
  ]),
]);

const pathsByNamespace = new Map<unknown, Path>(NAMESPACE_GLOBALS.map((name) => [resolvePath([name]), [name]]));
let indexedLoadCount = 0;

/** Singletons such as `console`, `process.stdout` and the exports of `node:fs` are serialized by reference. */
export const builtinObjectReducer: Reducer = {
  name: "builtin-object",
  matchesPrototype: (prototype) =>
    prototype !== null && (getClassName(prototype) === "Object" || PATHS_BY_CLASS_NAME.has(getClassName(prototype))),
  reduce(value) {
    const path = findBuiltinObject(value);
    return path && { args: path };
  },
  create: (path) => resolvePath(path as Path) as object,
};

export function findBuiltinObject(value: object): Path | undefined {
  const className = getClassName(Object.getPrototypeOf(value) as object);
  if (className !== "Object") return PATHS_BY_CLASS_NAME.get(className)?.find((path) => resolvePath(path) === value);
  indexLoadedModules();
  return pathsByNamespace.get(value);
}

/** The public built-in modules that this thread has loaded, without the `node:` prefix. */
export function listLoadedBuiltinModules(): string[] {
  const loaded = new Set(getModuleLoadList());
  return builtinModules.filter((name) => loaded.has(`NativeModule ${name.replace("node:", "")}`));
}

function getClassName(prototype: Partial<object> | null): unknown {
  return prototype?.constructor?.name;
}

function indexLoadedModules(): void {
  if (indexedLoadCount === getModuleLoadList().length) return;
  for (const name of listLoadedBuiltinModules()) {
    // Those with an underscore are deprecated, and warn when they are required.
    const path = [name.startsWith("node:") ? name : `node:${name}`];
    if (!name.startsWith("_")) pathsByNamespace.getOrInsert(resolvePath(path), path);
  }
  indexedLoadCount = getModuleLoadList().length;
}

function getModuleLoadList(): string[] {
  return Reflect.get(process, "moduleLoadList") as string[];
}

function resolvePath([root = "", ...keys]: Path): unknown {
  const start: unknown = root.startsWith("node:") ? process.getBuiltinModule(root) : Reflect.get(globalThis, root);
  return keys.reduce((value, key) => Reflect.get(value as object, key) as unknown, start);
}
