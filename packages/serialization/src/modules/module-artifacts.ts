import { existsSync, readFileSync } from "node:fs";
import { extname } from "node:path";
import { getScriptsByPath, type Script } from "../analysis/script.ts";
import {
  listExportedVariables,
  findModuleRequests,
  isReassigned,
  listRenamedExports,
  type ModuleRequest,
} from "../analysis/syntax.ts";
import {
  sourceMapKey,
  type CodeArtifact,
  type ImportKind,
  type Imports,
  type ModuleArtifact,
  type ModuleRef,
} from "../closures/descriptors.ts";
import { SerializationError } from "../values/serialization-error.ts";
import type { CodeRegistry } from "./code-registry.ts";
import { compile } from "./compile.ts";
import { getPackageRoot } from "./installed-packages.ts";
import { instrumentModule } from "./instrument.ts";
import { getCommonJsModule } from "./loaded-modules.ts";
import { rebuildCommonJsModule } from "./rebuild-commonjs.ts";
import { isEntryScript, resolveModule, type Resolved } from "./resolve.ts";
import { isReplacedModule, isRunnerModule } from "./vitest-runner.ts";

/** Resolves an import and, if it is the user's own module, adds it to the library with all that it imports. */
export function resolveModuleRef(
  registry: CodeRegistry,
  { specifier, via }: ModuleRequest,
  fromFile: string,
): ModuleRef | undefined {
  const request = `${via} ${specifier} ${fromFile}`;
  let ref = registry.refs.get(request);
  if (ref) return ref;
  ref = specifier === fromFile ? findFetchedModule(registry, fromFile, via) : undefined;
  const resolved = ref ? undefined : resolveModule(specifier, registry.packages.toWorkerPath(fromFile), via);
  if (resolved) ref = createModuleRef(registry, resolved, via);
  if (!ref) return undefined;
  if (via === "import" && ref.artifactKey && !resolved?.isLocal && specifier !== fromFile && isRunnerModule(fromFile))
    ref.hasVitestInterop = true;
  registry.refs.set(request, ref);
  return ref;
}

function createModuleRef(registry: CodeRegistry, resolved: Resolved, via: ImportKind): ModuleRef {
  const id = registry.packages.toClientPath(resolved.id);
  if (isEntryScript(id)) return { id, via, isEntry: true };
  if (resolved.isLocal) return { id, via, artifactKey: addModule(registry, resolved) };
  const root = getPackageRoot(id);
  return root && root !== id ? { id, via, artifactKey: registry.addPackage(root) } : { id, via };
}

/** A module that is in the registry need not be on the disk. */
function findFetchedModule(registry: CodeRegistry, id: string, via: ImportKind): ModuleRef | undefined {
  const artifactKey = `module:${id}`;
  return registry.has(artifactKey) ? { id, via, artifactKey } : undefined;
}

/** The table of imports for some code in `script`, and the artifacts that the code needs, its source map among them. */
export function resolveImports(
  registry: CodeRegistry,
  script: Script,
  requests: ModuleRequest[],
): { imports: Imports; needs: string[] } {
  const imports: Imports = {};
  for (const request of requests) {
    const ref = resolveModuleRef(registry, request, script.path);
    if (ref && request.via === "import" && isReplacedModule(ref.id))
      throw new SerializationError(
        `it imports ${ref.id} as it runs, and workers cannot load a module that is mocked or that imports a mock. Import it at the top of ${script.path}`,
      );
    if (ref) imports[`${request.via} ${request.specifier}`] = ref;
  }
  const mapKey = sourceMapKey(script.path);
  const json = registry.has(mapKey) ? undefined : script.readSourceMap();
  if (json) registry.set(mapKey, { kind: "source-map", json, needs: [] });
  const needs = Object.values(imports).flatMap(({ artifactKey }) => artifactKey ?? []);
  return { imports, needs: registry.has(mapKey) ? [...needs, mapKey] : needs };
}

/** A file is read once, as Node does, so a later edit changes nothing for this script. */
function addModule(registry: CodeRegistry, resolved: Resolved): string {
  const key = `module:${resolved.id}`;
  if (registry.has(key)) return key;
  if (extname(resolved.id) === ".json" && !isRunnerModule(resolved.id)) {
    registry.set(key, { ...createEmptyModule(resolved.id), format: "json", source: readJson(resolved.id) });
    return key;
  }
  const loadedScript = findLoadedScript(registry, resolved.id) ?? rebuildCommonJsModule(resolved.id);
  const script = loadedScript ?? compile(resolved);
  registry.moduleScripts.set(key, script);
  const requests = findModuleRequests(script.syntax.program);
  const liveExports = [...listExportedVariables(script.syntax)]
    .filter(([, variable]) => isReassigned(variable))
    .map(([name]) => name);
  const artifactKey = {
    ...createEmptyModule(script.path),
    format: script.isModule ? "module" : "commonjs",
    source: script.source,
    edits: instrumentModule(script, loadedScript !== undefined),
    staticImports: requests.filter(({ eager }) => eager).map(({ specifier }) => specifier),
    isLoadedInScript: loadedScript !== undefined,
    liveExports,
  } as const;
  // In the library before its imports are followed, since they may lead back here.
  registry.set(key, artifactKey);
  try {
    const links = resolveImports(registry, script, requests);
    const entry = requests.find(({ via, specifier, eager }) => eager && links.imports[`${via} ${specifier}`]?.isEntry);
    if (entry) throw new SerializationError(describeEntryImport(script.path));
    const renamed = listRenamedExports(script.syntax).flatMap(([name, original = ""]) =>
      name && registry.liveExports.has(original) ? name : [],
    );
    registry.set(key, { ...artifactKey, ...links, liveExports: [...liveExports, ...renamed] });
  } catch (error) {
    registry.delete(key);
    throw error;
  }
  return key;
}

export function describeEntryImport(importer: string): string {
  return `${importer} imports the entry script, which never runs on a worker. Move what they share into a module of its own`;
}

function createEmptyModule(path: string): CodeArtifact & ModuleArtifact {
  return {
    kind: "module",
    path,
    format: "commonjs",
    source: "",
    edits: [],
    staticImports: [],
    isLoadedInScript: true,
    imports: {},
    liveExports: [],
    needs: [],
  };
}

/** What the script itself runs, whatever has happened to the file since. An ES module beside CommonJS only wraps it. */
function findLoadedScript(registry: CodeRegistry, path: string): Script | undefined {
  const scripts = registry.isClientProcess ? getScriptsByPath(path).filter(({ isSentByValue }) => !isSentByValue) : [];
  return scripts.findLast(({ isModule }) => !isModule) ?? scripts.at(-1);
}

function readJson(path: string): string {
  return existsSync(path)
    ? new TextDecoder().decode(readFileSync(path))
    : JSON.stringify(getCommonJsModule(path)?.exports);
}
