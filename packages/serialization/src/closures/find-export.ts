import { builtinModules, createRequire } from "node:module";
import { promisify } from "node:util";
import type { FunctionAnalysis } from "../analysis/analyze-function.ts";
import { isBuiltInGlobal } from "../analysis/globals.ts";
import { getVariableValue, inspectFunction, lookUpVariable, type FunctionInternals } from "../analysis/inspector.ts";
import type { Script } from "../analysis/script.ts";
import { listExportedVariables, isReassigned, findPathInDefaultExport } from "../analysis/syntax.ts";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { resolveModuleRef } from "../modules/module-artifacts.ts";
import { isEntryScript } from "../modules/resolve.ts";
import { listLoadedBuiltinModules } from "../values/builtin-objects.ts";
import { GLOBALS, type ImportKind, type ModuleReference } from "./descriptors.ts";

const require = createRequire(import.meta.url);
const exportsByScript = new WeakMap<Script, ReturnType<typeof listExportedVariables>>();

/**
 * Finds a function among the exports of the package module that defines it. A class that the module keeps to
 * itself is found through an exported function, so that `instanceof` holds in that module's own code.
 */
export function findInOwnModule(
  registry: CodeRegistry,
  fn: object,
  analysis: FunctionAnalysis,
  { scopes, location }: FunctionInternals,
  isClass: boolean,
): ModuleReference | undefined {
  const { script, isCreatedAtLoad } = analysis;
  const exported = script.isModule
    ? listConstantExports(script, scopes)
    : listExportEntries(registry.modules.getCommonJsModule(script.path)?.exports);
  const imported = (path: string[], variable?: string): ModuleReference | undefined =>
    createImportReference(registry, script.path, script.isModule ? "import" : "require", { path, variable });
  // Deeper than the exports themselves, only what the module's own source puts there is sure to be there afresh.
  for (const depth of isCreatedAtLoad ? [0, 2] : [0]) {
    for (const [path, value] of exported) {
      const rest = findPath(fn, value, depth);
      if (rest) return imported([...path, ...rest]);
    }
  }
  const inDefault = script.isModule && findPathInDefaultExport(script.syntax, analysis.node);
  if (inDefault) return imported(["default", ...inDefault]);
  if (!isClass) return undefined;

  for (const [path, value] of exported) {
    const sibling = typeof value === "function" ? inspectFunction(value) : undefined;
    if (!sibling || sibling.location?.scriptId !== location?.scriptId) continue;
    const variable = sibling.scopes
      .slice(0, -1)
      .flatMap(Object.keys)
      .find((name) => lookUpVariable(sibling.scopes, name)?.value === fn);
    if (variable !== undefined) return imported(path, variable);
  }
  return undefined;
}

/** Finds a function that has no source of the user's: among the globals, in Node's modules, or in an addon. */
export function findBuiltIn(registry: CodeRegistry, fn: object): ModuleReference | undefined {
  const global = findGlobal(fn);
  if (global) return global;
  const inModule = findInBuiltinModules((exports) => findPath(fn, exports, 2));
  if (inModule) return inModule;
  for (const [file, module] of Object.entries(require.cache)) {
    const path = isEntryScript(file) ? undefined : findPath(fn, module?.exports, 1);
    if (path) return createImportReference(registry, file, "require", { path });
  }
  return findInheritedMember(fn);
}

/** Finds what `pathTo` skips: inherited members, as `Uint8Array.from` is, and those of globals that are getters. */
function findInheritedMember(fn: object): ModuleReference | undefined {
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    // Reading one of the storage globals prints a warning, as do some of the modules that the REPL loads on first use.
    const isSkipped = name.endsWith("Storage") || (builtinModules.includes(name) && !isBuiltInGlobal(name));
    const path = isSkipped ? undefined : findPath(fn, Reflect.get(globalThis, name), 2, true);
    if (path) return createGlobalReference([name, ...path]);
  }
  return findInBuiltinModules((exports) => findPath(fn, exports, 3, true));
}

function findInBuiltinModules(findPath: (exports: unknown) => string[] | undefined): ModuleReference | undefined {
  for (const name of listLoadedBuiltinModules()) {
    const path = findPath(require(name));
    if (path) return { kind: "imported", module: { id: `node:${name.replace("node:", "")}`, via: "require" }, path };
  }
  return undefined;
}

/** The functions of `console` are bound, yet they too must go by name. */
export function findInConsole(fn: object): ModuleReference | undefined {
  const path = findPath(fn, console, 1);
  return path && createGlobalReference(["console", ...path]);
}

/** The function that `util.promisify` made this one from. */
export function findPromisifiedTarget(fn: object, { scopes }: FunctionInternals): object | undefined {
  if (Reflect.get(fn, promisify.custom) !== fn) return undefined;
  const isOriginal = (value: unknown): value is object =>
    typeof value === "function" &&
    value !== fn &&
    (Reflect.get(value, promisify.custom) === fn || value.name === Reflect.get(fn, "name"));
  const [scope = {}] = scopes;
  return Object.keys(scope)
    .map((name) => getVariableValue(scope, name))
    .find(isOriginal);
}

function findGlobal(fn: object): ModuleReference | undefined {
  const { name } = fn as { name: string };
  // Some globals are getters, which the search does not call.
  const path = Reflect.get(globalThis, name) === fn ? [name] : findPath(fn, globalThis, 3);
  return path && createGlobalReference(path);
}

export function createGlobalReference(path: string[]): ModuleReference {
  return { kind: "imported", module: { id: GLOBALS, via: "require" }, path };
}

function createImportReference(
  registry: CodeRegistry,
  file: string,
  via: ImportKind,
  where: Pick<ModuleReference, "path" | "variable">,
): ModuleReference | undefined {
  const module = resolveModuleRef(registry, { specifier: file, via }, file);
  return module && { kind: "imported", module, ...where };
}

function listConstantExports(script: Script, scopes: FunctionInternals["scopes"]): [string[], unknown][] {
  const exported = exportsByScript.getOrInsertComputed(script, () => listExportedVariables(script.syntax));
  const moduleScope = scopes.slice(-2, -1);
  return [...exported]
    .filter(([, variable]) => !isReassigned(variable))
    .map(([name, variable]) => [[name], lookUpVariable(moduleScope, variable.name)?.value]);
}

function listExportEntries(exports: unknown): [string[], unknown][] {
  return [[[], exports], ...Object.entries(exports ?? {}).map(([name, value]): [string[], unknown] => [[name], value])];
}

/** The shortest way to `target` through data properties. */
function findPath(target: object, root: unknown, maxDepth: number, includesInherited = false): string[] | undefined {
  const seen = new Set<unknown>();
  const queue: [string[], unknown][] = [[[], root]];
  for (const [path, value] of queue) {
    if (value === target) return path;
    if (
      path.length === maxDepth ||
      Object(value) !== value ||
      seen.has(value) ||
      ArrayBuffer.isView(value) ||
      Array.isArray(value)
    )
      continue;
    seen.add(value);
    const descriptors = includesInherited
      ? getAllDescriptors(value as object)
      : Object.getOwnPropertyDescriptors(value);
    for (const [key, descriptor] of Object.entries(descriptors)) queue.push([[...path, key], descriptor.value]);
  }
  return undefined;
}

function getAllDescriptors(object: object | null): Record<string, PropertyDescriptor> {
  if (object === null || object === Object.prototype || object === Function.prototype) return {};
  return {
    ...getAllDescriptors(Object.getPrototypeOf(object) as object | null),
    ...Object.getOwnPropertyDescriptors(object),
  };
}
