import { createRequire } from "node:module";
import { dirname, isAbsolute } from "node:path";
import { pathToFileURL } from "node:url";
import { TsworkerError } from "@tsworker/protocol";
import { inspectFunction, lookUpVariable } from "../analysis/inspector.ts";
import { importedValues, referenceCache } from "../closures/class-tracker.ts";
import {
  isShipped,
  type Importer,
  type ImportKind,
  type ModuleRef,
  type ModuleReference,
} from "../closures/descriptors.ts";
import type { CodeRegistry } from "./code-registry.ts";
import { describeEntryImport, resolveModuleRef } from "./module-artifacts.ts";
import { isMockFunction } from "./vitest-runner.ts";

const classesBeside = new WeakMap<object, Map<string, unknown>>();

/** Call once the module is loaded. */
export function getImportedValue(registry: CodeRegistry, from: ModuleReference): unknown {
  const { module, variable } = from;
  if (variable !== undefined && isShipped(module)) return registry.state.getVariable(module, variable).value;
  const exports = registry.modules.getExports(module);
  const [first, ...rest] = from.path;
  let value = first === undefined ? withInterop(exports, from) : getValueAtPath(getNamedExport(exports, first), rest);
  if (variable !== undefined) value = findClassInScope(value as object, variable);
  if (
    typeof value === "function" &&
    !referenceCache.has(value) &&
    !registry.isLiveExport(from) &&
    !isMockFunction(value)
  )
    referenceCache.set(value, from);
  else if (typeof value === "object" && value !== null) importedValues.set(value, from);
  return value;
}

export function getValueAtPath(root: unknown, path: string[]): unknown {
  return path.reduce((value, key) => (value as Record<string, unknown> | undefined)?.[key], root);
}

/** What a specifier means to some code. One that was computed at run time is looked up on this host's disk. */
export function getModuleRef(
  registry: CodeRegistry,
  { path, imports }: Importer,
  specifier: string,
  via: ImportKind,
): ModuleRef {
  const ref = imports[`${via} ${specifier}`] ?? resolveModuleRef(registry, { specifier, via }, path);
  if (ref?.isEntry) throw new TsworkerError("NOT_SERIALIZABLE", `${describeEntryImport(path)}.`);
  if (ref) return ref;
  const code = via === "import" ? "ERR_MODULE_NOT_FOUND" : "MODULE_NOT_FOUND";
  throw Object.assign(new Error(`Cannot find module '${specifier}' from ${path}`), { code });
}

export function createModuleRequire(registry: CodeRegistry, importer: Importer): NodeJS.Require {
  const load = (specifier: string): unknown =>
    registry.modules.getExports(getModuleRef(registry, importer, specifier, "require"));
  return Object.assign(load, createRequire(importer.path), { main: undefined });
}

export function createImportMeta(registry: CodeRegistry, importer: Importer): object {
  const { path } = importer;
  const resolve = (specifier: string): string => {
    if (/^\.{0,2}\//.test(specifier)) return new URL(specifier, pathToFileURL(path)).href;
    const { id } = getModuleRef(registry, importer, specifier, "import");
    return isAbsolute(id) ? pathToFileURL(id).href : id;
  };
  return { url: pathToFileURL(path).href, filename: path, dirname: dirname(path), main: false, resolve };
}

/** A class that a package does not export. Each instance needs it, and the inspector is slow. */
function findClassInScope(exported: object, variable: string): unknown {
  const known = classesBeside.get(exported) ?? new Map<string, unknown>();
  const value = known.get(variable) ?? lookUpVariable(inspectFunction(exported).scopes, variable)?.value;
  classesBeside.set(exported, known.set(variable, value));
  return value;
}

/** tsx finds named exports in CommonJS packages where Node sees only the default one. */
function getNamedExport(exports: unknown, name: string): unknown {
  return name in Object(exports) ? getValueAtPath(exports, [name]) : getValueAtPath(exports, ["default", name]);
}

function withInterop(exports: unknown, { interop }: ModuleReference): unknown {
  if (interop !== "default-is-module") return exports;
  const standIn = Object.create(Object(exports) as object, { default: { value: exports, enumerable: true } }) as object;
  for (const key of Object.keys(Object(exports) as object)) {
    if (key !== "default")
      Object.defineProperty(standIn, key, { get: () => getValueAtPath(exports, [key]), enumerable: true });
  }
  return standIn;
}
