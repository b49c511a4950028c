import { createRequire, isBuiltin } from "node:module";
import { dirname, isAbsolute, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import type { ResolverFactory } from "oxc-resolver";
import { getExportConditions, isPreservingSymlinks } from "@tsworker/protocol";
import { PUBLIC_API, type ImportKind } from "../closures/descriptors.ts";
import { getCommonJsModule, getLoadedNamespace, resolveWithNode } from "./loaded-modules.ts";
import { isRunnerModule, isTestFile, resolveRunnerUrl } from "./vitest-runner.ts";

export interface Resolved {
  id: string;
  /** The user's own file, which is sent. Packages and addons are loaded from the worker's disk. */
  isLocal: boolean;
  isModule: boolean;
}

const resolvers: Partial<Record<ImportKind, ResolverFactory[]>> = {};
let entryScript: string | undefined;

/** Finds a module the way Node, tsx and tsc between them do. Undefined if there is none. */
export function resolveModule(specifier: string, fromFile: string, via: ImportKind): Resolved | undefined {
  if (isBuiltin(specifier)) return { id: specifier.replace(/^(node:)?/, "node:"), isLocal: false, isModule: false };
  const isFromRunner = via === "import" && isRunnerModule(fromFile);
  const url = isFromRunner ? resolveRunnerUrl(specifier) : specifier;
  // A Vite plugin may have made it from a file of any type, or from none.
  if (isFromRunner && isRunnerModule(url)) return { id: url, isLocal: true, isModule: true };
  const request = url.startsWith("file:") ? fileURLToPath(url) : url;
  const found =
    specifier === PUBLIC_API
      ? undefined
      : (find(request, fromFile, via) ??
        find(request, fromFile, via, { afresh: true }) ??
        findDeleted(request, fromFile, via));
  // A worker has this package loaded already, and a task must share that instance.
  if (specifier === PUBLIC_API || (found && dirname(found.path) === import.meta.dirname)) {
    return { id: PUBLIC_API, isLocal: false, isModule: false };
  }
  return found && { id: found.path, isLocal: isLocalFile(found.path), isModule: found.isModule };
}

/** A module that has loaded still runs after its file is gone. */
function findDeleted(
  request: string,
  fromFile: string,
  via: ImportKind,
): { path: string; isModule: boolean } | undefined {
  const base = /^\.{0,2}\//.test(request)
    ? resolve(dirname(fromFile), request)
    : (resolveWithNode(request, fromFile, via) ?? resolveWithNode(request, fromFile, "import"));
  if (base === undefined) return undefined;
  const candidates = [
    base,
    base.replace(/js(x?)$/, "ts$1"),
    ...[base, `${base}/index`].flatMap((stem) => [".js", ".ts", ".json"].map((extension) => stem + extension)),
  ];
  const path = candidates.find((candidate) => getCommonJsModule(candidate) ?? getLoadedNamespace(candidate));
  return path === undefined ? undefined : { path, isModule: !getCommonJsModule(path) };
}

export function isLocalFile(path: string): boolean {
  return (!path.includes(`${sep}node_modules${sep}`) && /\.([cm]?[jt]sx?|json)$/.test(path)) || isRunnerModule(path);
}

/** Whether Node or Vitest was started with this file, which may have been named by a link or without its extension. */
export function isEntryScript(path: string): boolean {
  const [, named = ""] = process.argv;
  entryScript ??= (isAbsolute(named) && find(named, named, "require")?.path) || "";
  return path === entryScript || isTestFile(path);
}

function find(
  request: string,
  fromFile: string,
  via: ImportKind,
  { afresh = false } = {},
): { path: string; isModule: boolean } | undefined {
  for (const resolver of (resolvers[via] ??= createResolvers(via))) {
    // It remembers missing files, and this one may have been written since.
    if (afresh) resolver.clearCache();
    const { path, moduleType } = resolver.resolveFileSync(fromFile, request);
    if (path) return { path: path.replace(/\?.*$/, ""), isModule: String(moduleType) === "module" };
  }
  return undefined;
}

/** The second ignores tsconfig.json, which plain Node never reads and which may therefore be broken. */
function createResolvers(via: ImportKind): ResolverFactory[] {
  // Most threads never resolve anything, and so need not load this addon.
  const { ResolverFactory } = createRequire(import.meta.url)("oxc-resolver") as typeof import("oxc-resolver");
  const options = {
    conditionNames: [...getExportConditions(), via],
    symlinks: !isPreservingSymlinks(),
    extensions: [".js", ".ts", ".tsx", ".jsx", ".json", ".node"],
    extensionAlias: { ".js": [".js", ".ts", ".tsx"], ".mjs": [".mjs", ".mts"], ".cjs": [".cjs", ".cts"] },
    moduleType: true,
  };
  const configFile = process.env.TSX_TSCONFIG_PATH;
  return [
    new ResolverFactory({ ...options, tsconfig: configFile ? { configFile } : "auto" }),
    new ResolverFactory(options),
  ];
}
