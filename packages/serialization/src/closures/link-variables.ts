// A closure links to the variables of modules, and never copies them.
import { isProcessEnvironment } from "@tsworker/protocol";
import { hasComputedRequest, type FreeVariable, type FunctionAnalysis } from "../analysis/analyze-function.ts";
import { findScope, type ClosureInspection } from "../analysis/inspect-closure.ts";
import { lookUpVariable, readVariable } from "../analysis/inspector.ts";
import { getTopLevelVariables, listExportNames } from "../analysis/module-variables.ts";
import type { Script } from "../analysis/script.ts";
import { isReassigned, type ImportBinding } from "../analysis/syntax.ts";
import { getVariableCell, type Cell } from "../analysis/variable-accessor.ts";
import { ANY_MODULE, type ReachedCode } from "../module-state/reached-code.ts";
import { classifyFile, classifyScript } from "../modules/classify.ts";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { getValueAtPath } from "../modules/imports.ts";
import { COMMONJS_VARIABLES } from "../modules/instrument.ts";
import { resolveModuleRef } from "../modules/module-artifacts.ts";
import {
  getReproducibleExports,
  isMockFunction,
  isReplacedModule,
  isRunnerModule,
  resolveRunnerUrl,
} from "../modules/vitest-runner.ts";
import { SerializationError } from "../values/serialization-error.ts";
import { importedValues, rebuiltScopes, referenceCache } from "./class-tracker.ts";
import type { LinkContext } from "./describe-closure.ts";
import { isShipped, type ModuleRef, type ModuleReference, type Variable } from "./descriptors.ts";
import { createGlobalReference } from "./find-export.ts";

export interface CapturedVariable {
  value: unknown;
  scope: Record<string, unknown>;
}

/** Undefined for a variable that has no value yet. A global is recorded as module state, and resolves by its name. */
export function readCapturedVariable(
  free: FreeVariable,
  inspection: ClosureInspection,
  { reached }: LinkContext,
): CapturedVariable | "global" | undefined {
  const scope = findScope(inspection, free.name);
  if (!scope && (free.declaredAt === undefined || (free.isModuleVariable && free.name in globalThis))) {
    reached.links.push({ from: createGlobalReference([free.name]) });
    return "global";
  }
  const found = scope && readVariable(scope, free.name);
  if (found?.value === globalThis)
    for (const members of free.members) reached.links.push({ from: createGlobalReference(members.slice(0, 1)) });
  // The getters of a namespace that Vitest made cannot be rebuilt, so it is copied with the values that they return.
  if (
    found &&
    free.binding?.path.length === 0 &&
    isReplacedImport(free.binding, found.value, inspection.analysis.script)
  )
    return { value: { ...(found.value as object) }, scope };
  return found && { value: found.value, scope };
}

/** Describes a variable that exists once on the worker. Undefined if the closure needs a copy of it. */
export function linkVariable(
  fn: object,
  free: FreeVariable,
  { value, scope }: CapturedVariable,
  analysis: FunctionAnalysis,
  context: LinkContext,
): Variable | undefined {
  const { name } = free;
  const { registry, reached } = context;
  const inherited = rebuiltScopes.get(scope)?.find((variable) => variable.name === name);
  const from = inherited?.kind === "import" ? inherited.from : findReference(fn, free, value, analysis, registry);
  if (from) {
    reached.links.push({ from, free, analysis });
    const live =
      inherited?.kind === "import" ||
      (from.variable === undefined ? registry.isLiveExport(from) : free.isAssignedAnywhere);
    return { name, kind: "import", from, live, expected: [] };
  }
  if (inherited?.kind === "cache" && inherited.isThreadLocal) return inherited;
  if (!free.topLevel || !free.isAssignedAnywhere || (value !== undefined && value !== null)) return undefined;
  reached.emptyVariables.push({ free, analysis });
  return { name, kind: "cache", key: `${analysis.script.path}:${name}`, isThreadLocal: true, initial: value };
}

/** Records the modules that a function loads when it runs, and the globals that it uses by other means than a name. */
export function linkRequestedModules(analysis: FunctionAnalysis, { registry, reached }: LinkContext): void {
  for (const path of analysis.globalPaths) reached.links.push({ from: createGlobalReference(path) });
  if (analysis.hasComputedRequest && classifyScript(analysis.script) !== "package") linkAnyModule(reached);
  const modules = analysis.requests.flatMap(
    (request) => resolveModuleRef(registry, request, analysis.script.path) ?? [],
  );
  const visitedIds = new Set<string>();
  for (const module of modules) {
    if (!isShipped(module) || visitedIds.has(module.id)) continue;
    visitedIds.add(module.id);
    reached.links.push({ from: { kind: "imported", module, path: [] } });
    // A module that only tasks load has no functions here to follow, so it may read any export that it imports.
    const { isLoadedInScript, imports } = registry.get(module.artifactKey!, "module");
    if (isLoadedInScript) continue;
    modules.push(...Object.values(imports));
    const script = registry.moduleScripts.get(module.artifactKey!);
    if (script && hasComputedRequest(script.syntax.program)) linkAnyModule(reached);
    for (const name of script ? listGlobalNames(script) : [])
      reached.links.push({ from: createGlobalReference(/^global(This)?$/.test(name) ? [] : [name]) });
  }
}

function linkAnyModule({ links }: ReachedCode): void {
  links.push({ from: { kind: "imported", module: { id: ANY_MODULE, via: "import" }, path: [] } });
}

function listGlobalNames({ syntax }: Script): Set<string> {
  const names = syntax.references.flatMap(({ identifier, resolved }) => (resolved ? [] : identifier.name));
  return new Set(names).difference(new Set(COMMONJS_VARIABLES));
}

/** The reference to a function that a project module holds in a constant, or exports. */
export function findModuleFunction(
  fn: object,
  { analysis, scopes }: ClosureInspection,
  registry: CodeRegistry,
): ModuleReference | undefined {
  const { script } = analysis;
  const module = getScriptModule(registry, script);
  if (!module) return undefined;
  const exports = registry.modules.getLoadedExports(module);
  if (exports === fn) return { kind: "imported", module, path: [] };
  const name = listExportNames(exports).find(
    (key) => readVariable(exports as Record<string, unknown>, key)?.value === fn,
  );
  const exported: ModuleReference | undefined =
    name === undefined ? undefined : { kind: "imported", module, path: [name] };
  if (exported && !registry.isLiveExport(exported)) return exported;
  for (const [variable, declaration] of getTopLevelVariables(script.syntax)) {
    if (isReassigned(declaration) || lookUpVariable(scopes.slice(0, -1), variable)?.value !== fn) continue;
    if (registry.state.linkVariable(module, script, variable, () => ({ value: fn })))
      return { kind: "imported", module, path: [], variable };
  }
  return undefined;
}

export function getScriptModule(registry: CodeRegistry, { path, isModule }: Script): ModuleRef | undefined {
  const module = resolveModuleRef(registry, { specifier: path, via: isModule ? "import" : "require" }, path);
  return module && isShipped(module) ? module : undefined;
}

function findReference(
  fn: object,
  free: FreeVariable,
  value: unknown,
  { script }: FunctionAnalysis,
  registry: CodeRegistry,
): ModuleReference | undefined {
  const { name, binding } = free;
  // A variable that stands for `process.env` means what that would in the task.
  if (isProcessEnvironment(value) && !binding) return createGlobalReference(["process", "env"]);
  const isModuleVariable = classifyScript(script) === "project" && free.isModuleVariable;
  const imported = binding && findImport(binding, value, script, registry);
  // What a module has destructured from another is a variable of its own, since the other may reassign its export.
  const isDestructured =
    binding && !binding.isLive && binding.path.length > 0 && imported && isShipped(imported.module);
  if (imported && !(isModuleVariable && isDestructured)) return imported;
  const module = isModuleVariable && !binding?.isLive ? getScriptModule(registry, script) : undefined;
  if (!module) return binding ? undefined : importedValues.get(value as object);
  const openCell = (): Cell => (free.assignedInFunction ? getVariableCell(fn, name) : { value });
  return registry.state.linkVariable(module, script, name, openCell)
    ? { kind: "imported", module, path: [], variable: name }
    : undefined;
}

/** Whether Vitest gave an import a value that a worker would not get from the module, as `vi.mock` does. */
function isReplacedImport({ specifier, via, path }: ImportBinding, value: unknown, script: Script): boolean {
  if (!script.restored || via === "require") return false;
  // The links of a project module outlast a spy, so there it is left to module state.
  if (isMockFunction(value)) return classifyScript(script) === "entry";
  const id = resolveRunnerUrl(specifier);
  return isRunnerModule(id)
    ? !Object.is(getValueAtPath(getReproducibleExports(id), path), value)
    : isReplacedModule(id);
}

function findImport(
  binding: ImportBinding,
  value: unknown,
  script: Script,
  registry: CodeRegistry,
): ModuleReference | undefined {
  if (isReplacedImport(binding, value, script)) return undefined;
  const module = resolveModuleRef(registry, binding, script.path);
  if (!module)
    throw new SerializationError(
      `it uses "${binding.specifier}", which cannot be found from ${script.path}. Import it by a relative path`,
    );
  // What an entry module exports is copied, like anything else that it defines. So is another instance of a module.
  const isCopied =
    binding.specifier.includes("?") || (classifyScript(script) === "entry" && classifyFile(module.id) === "entry");
  if (module.isEntry || (isShipped(module) && isCopied)) return undefined;
  const from: ModuleReference = { kind: "imported", module, path: binding.path };
  if (binding.interop && binding.path.length === 0) {
    const isModule = Reflect.get(value as object, "default") === registry.modules.getCommonJsModule(module.id)?.exports;
    from.interop = isModule ? "default-is-module" : "default-is-export";
  }
  const isSnapshot = isShipped(module) && !binding.isLive && binding.path.length > 0;
  if (isSnapshot && !Object.is(getValueAtPath(registry.modules.getLoadedExports(module), binding.path), value))
    return undefined;
  if (
    typeof value === "function" &&
    !registry.isLiveExport(from) &&
    !referenceCache.has(value) &&
    !isMockFunction(value)
  )
    referenceCache.set(value, from);
  return from;
}
