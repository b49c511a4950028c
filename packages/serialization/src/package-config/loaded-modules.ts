import { subscribe } from "node:diagnostics_channel";
import { createRequire, Module } from "node:module";
import { isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { getLoadedScripts, type LoadedScript } from "../analysis/inspector.ts";
import { getPackageRoot } from "../modules/installed-packages.ts";
import { getCurrentExports, isRunnerModule, getEvaluatedIds } from "../modules/vitest-runner.ts";

const require = createRequire(import.meta.url);

interface LoadEvent {
  id?: string;
  url?: string;
  parentFilename?: string;
  parentURL?: string;
}

/** The files that this thread has loaded, by path. Code from `node -e` counts as a file in the working directory. */
export function listLoadedFiles(): Map<string, LoadedScript[]> {
  const files = new Map<string, LoadedScript[]>();
  for (const script of getLoadedScripts().values()) {
    const { url } = script;
    const path = url.startsWith("file:")
      ? fileURLToPath(url)
      : /^\[(eval|stdin)\]$/.test(url)
        ? join(process.cwd(), url)
        : url;
    if (isAbsolute(path)) files.getOrInsert(path, []).push(script);
  }
  return files;
}

/** The exports of a module in `listLoadedFiles()`, or undefined while it is being evaluated. */
export function getLoadedExports(path: string, isModule: boolean): unknown {
  if (isRunnerModule(path)) return getEvaluatedIds().has(path) ? getCurrentExports(path) : undefined;
  if (!isModule) return require.cache[path]?.exports;
  // `require` would do the same, except under tsx, which would compile and evaluate a second copy.
  const module = new Module(path) as Module & { _compile(source: string, path: string, format: "module"): void };
  try {
    module._compile("", path, "module");
    return module.exports;
  } catch {
    return undefined;
  }
}

export function isEvaluated(path: string, isModule: boolean): boolean {
  return isModule ? getLoadedExports(path, true) !== undefined : require.cache[path]?.loaded === true;
}

/** Calls `onLoad` when project code loads a specifier for the first time. Listing the loaded files is too slow to poll. */
export function watchModuleLoads(onLoad: () => void): void {
  for (const channel of ["module.require:end", "module.import:asyncStart"]) {
    const requests = new Set<string>();
    subscribe(`tracing:${channel}`, (message) => {
      const { id, url, parentFilename, parentURL } = message as LoadEvent;
      const [specifier, parent] = [id ?? url ?? "", parentFilename ?? parentURL];
      if (parent === undefined || parent === import.meta.filename || getPackageRoot(parent)) return;
      if (requests.size < requests.add(`${specifier} ${parent}`).size) onLoad();
    });
  }
}
