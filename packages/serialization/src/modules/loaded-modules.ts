// No public API lists the ES modules of a process without evaluating them, so this reads the cache of Node's loader.
import { subscribe } from "node:diagnostics_channel";
import Module, { createRequire } from "node:module";
import { isAbsolute } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { inspectFunction, lookUpVariable } from "../analysis/inspector.ts";
import type { ImportKind } from "../closures/descriptors.ts";
import {
  getCurrentExports,
  getReproducibleExports,
  isInVitest,
  isReplacedModule,
  isRunnerModule,
  getEvaluatedIds,
} from "./vitest-runner.ts";

/** A module that has finished loading in this thread. */
export interface LoadedModule {
  /** A path, or a `node:` name. */
  id: string;
  via: ImportKind;
  exports: unknown;
}

interface ModuleJob {
  module?: { getStatus(): number; getNamespace(): object };
}

interface EsmLoader {
  loadCache: Map<string, Record<string, ModuleJob | undefined>>;
  resolveSync(parentUrl: string, request: { specifier: string }): { url: string };
}

/** V8's status of a module whose evaluation has finished, or has reached a top-level `await`. */
const EVALUATED = 4;

const { cache: commonJsCache } = createRequire(import.meta.url);

let loader: EsmLoader | undefined;
/** The loader's cache is a subclass of Node's `SafeMap`, on which a property lookup is not optimized. */
const getMapSize = Reflect.getOwnPropertyDescriptor(Map.prototype, "size")!.get as () => number;

let requireCount = 0;
let listing: { version: number; modules: Map<string, LoadedModule>; pending: ModuleJob[] } | undefined;

/** The loaded modules by `${via} ${id}`. It returns the same map until another module loads. */
export function listLoadedModules(): Map<string, LoadedModule> {
  const cache = (loader ??= openLoader()).loadCache;
  const runnerIds = isInVitest ? getEvaluatedIds() : undefined;
  const version = getMapSize.call(cache) + requireCount + (runnerIds?.size ?? 0);
  if (listing?.version === version && !listing.pending.some(isEvaluated)) return listing.modules;
  const [modules, pending] = [new Map<string, LoadedModule>(), [] as ModuleJob[]];
  Map.prototype.forEach.call(cache, (jobs: Record<string, ModuleJob | undefined>, url: string) => {
    const job = Object.values(jobs)[0];
    if (!job || !/^(file|node):[^?#]*$/.test(url)) return;
    if (!isEvaluated(job)) return void pending.push(job);
    const id = url.startsWith("file:") ? fileURLToPath(url) : url;
    modules.set(`import ${id}`, { id, via: "import", exports: job.module!.getNamespace() });
  });
  for (const [id, module] of Object.entries(commonJsCache))
    if (module?.loaded) modules.set(`require ${id}`, { id, via: "require", exports: module.exports });
  for (const id of runnerIds ?? []) {
    const exports = isRunnerModule(id) ? getReproducibleExports(id) : !isReplacedModule(id) && getCurrentExports(id);
    // The interop proxy of a package stands for the namespace that is listed above.
    const key = `${isRunnerModule(id) ? "import" : "interop"} ${id}`;
    const isBuiltIn = !isRunnerModule(id) && !isAbsolute(id);
    if (exports) modules.set(key, { id: isBuiltIn ? id.replace(/^(node:)?/, "node:") : id, via: "import", exports });
  }
  // A `require` of a module that is already loaded changes nothing.
  const isSame = listing?.modules.size === modules.size && modules.keys().every((key) => listing!.modules.has(key));
  listing = { version, modules: isSame ? listing!.modules : modules, pending };
  return listing.modules;
}

/** The namespace of the ES module at `path`, or undefined if it has not loaded. */
export function getLoadedNamespace(path: string): Record<string, unknown> | undefined {
  if (isRunnerModule(path)) return getReproducibleExports(path);
  return listLoadedModules().get(`import ${path}`)?.exports as Record<string, unknown> | undefined;
}

export function getCommonJsModule(path: string): { exports: unknown } | undefined {
  const runnerExports = isRunnerModule(path) ? getReproducibleExports(path) : undefined;
  // Vitest assigns `module.exports` to the default export, which is a getter in an ES module.
  const descriptor = runnerExports && Object.getOwnPropertyDescriptor(runnerExports, "default");
  return descriptor && "value" in descriptor ? { exports: descriptor.value } : commonJsCache[path];
}

/** The file that Node resolves an import to. Its caches remember that after the file is deleted. */
export function resolveWithNode(specifier: string, fromFile: string, via: ImportKind): string | undefined {
  try {
    if (via === "require") return createRequire(fromFile).resolve(specifier);
    return fileURLToPath((loader ??= openLoader()).resolveSync(pathToFileURL(fromFile).href, { specifier }).url);
  } catch (error) {
    // The error for a missing file names it.
    const { url } = error as { url?: unknown };
    return typeof url === "string" && url.startsWith("file:") ? fileURLToPath(url) : undefined;
  }
}

function isEvaluated({ module }: ModuleJob): boolean {
  return module?.getStatus() === EVALUATED;
}

function openLoader(): EsmLoader {
  subscribe("tracing:module.require:end", () => void (requireCount += 1));
  const requireInternal = lookUpVariable(inspectFunction(Module.findPackageJSON).scopes, "require")!.value as (
    id: string,
  ) => { getOrInitializeCascadedLoader(): EsmLoader };
  return requireInternal("internal/modules/esm/loader").getOrInitializeCascadedLoader();
}
