// Vitest evaluates the project's files itself, through Vite's module runner, so Node's loader does not know them.
import { existsSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join } from "node:path";

/** A module in the runner's graph. One that is externalized, such as a package, was loaded by Node. */
interface RunnerNode {
  id: string;
  evaluated: boolean;
  exports: Record<string, unknown> | undefined;
  imports: Set<string>;
  meta?: { externalize?: string; sourceMap?: string };
}

interface WorkerState {
  filepath?: string;
  config: { root: string };
  metaEnv?: Record<string, unknown>;
  evaluatedModules?: { idToModuleMap: Map<string, RunnerNode>; urlToIdModuleMap: Map<string, RunnerNode> };
}

interface VitestGlobals {
  __vitest_worker__?: WorkerState;
  __vitest_mocker__?: { getDependencyMock?(id: string): unknown };
}

const MOCK_PREFIX = "mock:";

/** The id of a module that a plugin generates begins with a null character, which no path may have. Its URL has this. */
const VIRTUAL_URL_PREFIX = "/@id/__x00__";

const vitest = globalThis as VitestGlobals;

/** Vitest sets its state before it loads any file of the user's. */
export const isInVitest = vitest.__vitest_worker__?.evaluatedModules !== undefined;

/** The first instance of each module that was seen. `vi.resetModules` creates others. */
const firstInstances = new Map<string, { exports: Record<string, unknown>; isReproducible: boolean | undefined }>();
const evaluatedIds = new Set<string>();
const testFiles = new Set<string>();

/** Whether the runner, and not Node, evaluates the module `id`. */
export function isRunnerModule(id: string): boolean {
  const meta = isInVitest ? getNode(id)?.meta : undefined;
  // The runner evaluates tsworker too if that is linked, but a worker has its own copy.
  return meta !== undefined && meta.externalize === undefined && dirname(id) !== import.meta.dirname;
}

/** Whether this process runs, or has run, the test file at `path`. */
export function isTestFile(path: string): boolean {
  if (isInVitest && vitest.__vitest_worker__!.filepath === path) testFiles.add(path);
  return testFiles.has(path);
}

/** The id behind a URL that Vite wrote in place of a specifier. Any other specifier is returned as it is. */
export function resolveRunnerUrl(url: string): string {
  if (isBuiltin(url) || getNode(url)) return url;
  const loadedId = getGraph().urlToIdModuleMap.get(url.replace(/^\/@id\//, ""))?.id;
  if (loadedId !== undefined) return toModulePath(loadedId);
  if (url.startsWith("/@fs/")) return url.slice("/@fs".length);
  const path = join(vitest.__vitest_worker__!.config.root, url);
  return url.startsWith("/") && existsSync(path) ? path : url;
}

/**
 * The exports of a module that a worker can reproduce by evaluating its source. Undefined if it has not loaded, or if
 * it or one of its dependencies is a mock or a later instance.
 */
export function getReproducibleExports(id: string): Record<string, unknown> | undefined {
  const instance = getFirstInstance(id);
  if (!instance) return undefined;
  instance.isReproducible ??= isGraphReproducible(id);
  return instance.isReproducible ? instance.exports : undefined;
}

/** Whether the test sees something under `id` that loading that module on a worker would not give. */
export function isReplacedModule(id: string): boolean {
  if (!isInVitest || isTestFile(id) || getReproducibleExports(id)) return false;
  return isMocked(id) || getFirstInstance(id) !== undefined;
}

/** Whether `vi.fn` or `vi.spyOn` made `value`. */
export function isMockFunction(value: unknown): boolean {
  return isInVitest && typeof value === "function" && Object.hasOwn(value, "_isMockFunction");
}

/** What an import of `id` gives now, which for a package is an interop proxy. */
export function getCurrentExports(id: string): Record<string, unknown> | undefined {
  return getNode(MOCK_PREFIX + id)?.exports ?? (getNode(id) ?? getGraph().urlToIdModuleMap.get(id))?.exports;
}

/** The ids of the modules that the runner has finished loading, externalized ones included. The set only grows. */
export function getEvaluatedIds(): ReadonlySet<string> {
  const nodes = getGraph().idToModuleMap;
  if (evaluatedIds.size !== nodes.size)
    for (const { id, evaluated } of nodes.values()) if (evaluated) evaluatedIds.add(toModulePath(id));
  return evaluatedIds;
}

/** What stands for the runner's id of a module in the rest of this package. For a file, that is the id itself. */
export function toModulePath(runnerId: string): string {
  return runnerId.startsWith("\0") ? VIRTUAL_URL_PREFIX + runnerId.slice(1) : runnerId;
}

export function getRunnerSourceMap(id: string): string | undefined {
  return getNode(id)?.meta?.sourceMap;
}

/** The members of `import.meta.env` that are not the strings in `process.env`. */
export function getMetaEnvironmentFlags(): [name: string, value: boolean][] {
  return ["DEV", "PROD", "SSR"].map((name) => [name, Boolean(vitest.__vitest_worker__!.metaEnv?.[name])]);
}

function getFirstInstance(id: string): ReturnType<(typeof firstInstances)["get"]> {
  const exports = isRunnerModule(id) ? getNode(id)!.exports : undefined;
  return exports ? firstInstances.getOrInsert(id, { exports, isReproducible: undefined }) : firstInstances.get(id);
}

function isGraphReproducible(rootId: string): boolean {
  const ids = new Set([rootId]);
  for (const id of ids) {
    if (isMocked(id)) return false;
    if (!isRunnerModule(id)) continue;
    const node = getNode(id)!;
    if (getFirstInstance(id)?.exports !== node.exports) return false;
    for (const importedId of node.imports) ids.add(toModulePath(importedId));
  }
  return true;
}

function isMocked(id: string): boolean {
  // The runner lists a built-in module without its prefix.
  const runnerId = id.replace(/^node:/, "");
  return (
    vitest.__vitest_mocker__?.getDependencyMock?.(runnerId) !== undefined ||
    getGraph().idToModuleMap.has(MOCK_PREFIX + runnerId)
  );
}

function getNode(id: string): RunnerNode | undefined {
  return getGraph().idToModuleMap.get(id.replace(VIRTUAL_URL_PREFIX, "\0"));
}

function getGraph(): NonNullable<WorkerState["evaluatedModules"]> {
  return vitest.__vitest_worker__!.evaluatedModules!;
}
