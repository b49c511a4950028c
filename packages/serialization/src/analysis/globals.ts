import { builtinModules } from "node:module";
import { runInNewContext } from "node:vm";
import { inspectFunction } from "./inspector.ts";
import { getScriptById } from "./script.ts";

/** Globals of Node that have the name of a module, or that are neither accessors nor functions. */
const NODE_OBJECTS = ["console", "crypto", "global", "process"];

let engineGlobals: Set<string> | undefined;
let pristineGlobal: object | undefined;

/** The global object of a context in which no code has run. */
export function getPristineGlobal(): object {
  return (pristineGlobal ??= runInNewContext("this") as object);
}

/** Whether every Node process has the global `name`. Any other global is state of the script. */
export function isBuiltInGlobal(name: string): boolean {
  engineGlobals ??= new Set([...Object.getOwnPropertyNames(getPristineGlobal()), ...NODE_OBJECTS]);
  if (engineGlobals.has(name)) return true;
  // The REPL and `node -e` define this, and a rebuilt function gets one of its own.
  if (name === "require") return typeof Reflect.get(globalThis, name) === "function";
  // They also define these, and a worker does not.
  if (builtinModules.includes(name) || /^(_|_error|module|exports|__(dir|file)name)$/.test(name)) return false;
  const descriptor: { value?: unknown; get?: unknown } = Object.getOwnPropertyDescriptor(globalThis, name) ?? {};
  const implementation = descriptor.get ?? descriptor.value;
  return typeof implementation === "function" && !hasUserSource(implementation);
}

/** False for a native function, and for one that Node itself defines. */
export function hasUserSource(fn: object): boolean {
  const { location, bound } = inspectFunction(fn);
  if (bound) return hasUserSource(bound.target as object);
  return location !== undefined && getScriptById(location.scriptId) !== undefined;
}
