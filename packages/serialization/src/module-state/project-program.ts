import { isAbsolute } from "node:path";
import { findDescriptorLocations } from "../analysis/descriptor-locations.ts";
import { findPossibleWrites, type DataShape, type PossibleWrite } from "../analysis/find-writes.ts";
import type { Program } from "../analysis/flow/module-graph.ts";
import { isBuiltInGlobal } from "../analysis/globals.ts";
import { getLoadedScripts, type LoadedScript } from "../analysis/inspector.ts";
import { getScriptById, getScriptPath, type Script } from "../analysis/script.ts";
import type { ImportKind } from "../closures/descriptors.ts";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { resolveModuleRef } from "../modules/module-artifacts.ts";
import { isEntryScript, isLocalFile, resolveModule } from "../modules/resolve.ts";
import { SerializationError } from "../values/serialization-error.ts";
import type { Binding, Bindings } from "./bindings.ts";
import { findPatchTargets, type PatchTarget } from "./built-in-patches.ts";
import { isDescriptorNumber, isFileDescriptor } from "./file-descriptors.ts";
import type { GlobalKey } from "./global-cells.ts";
import type { ImportResolver } from "./initializers.ts";

/** The prefixes of the symbols under which Node and the runtime keep their own state on the global object. */
const RUNTIME_SYMBOL = /^(Symbol\.|nodejs\.|undici\.|tsworker)/;

/** By script id. The scripts are listed again after each module load, so each is classified only once. */
const projectScripts = new Map<string, Script | undefined>();

/** The source of all of the user's code that has loaded. It is valid until another module loads. */
export class ProjectProgram implements Program {
  private readonly registry: CodeRegistry;
  private loadedScripts: Script[] | undefined;
  private descriptorLocations: Set<string> | undefined;
  private foundPatchTargets: PatchTarget[] | undefined;
  private readonly assignedProperties = new Map<string, boolean>();
  private readonly assignedPaths = new Map<string, string[]>();

  constructor(registry: CodeRegistry) {
    this.registry = registry;
  }

  get scripts(): Script[] {
    return (this.loadedScripts ??= [...getLoadedScripts().values()].flatMap(
      (loaded) =>
        (/^(node:|$)/.test(loaded.url)
          ? undefined
          : projectScripts.getOrInsertComputed(loaded.scriptId, () => findProjectScript(loaded))) ?? [],
    ));
  }

  get patchTargets(): PatchTarget[] {
    return (this.foundPatchTargets ??= findPatchTargets(this.scripts));
  }

  /** The keys of the global object that hold the script's state. Packages hide theirs under names that it never uses. */
  listGlobalKeys(): GlobalKey[] {
    const isMentioned = (text: string): boolean => this.scripts.some(({ source }) => source.includes(text));
    const hasComputedSymbol = this.scripts.some(({ source }) => /\bSymbol(\.for)?\((?!["'][^"']*["']\))/.test(source));
    return Reflect.ownKeys(globalThis).filter((key) => {
      if (typeof key === "string")
        return (
          !isBuiltInGlobal(key) && (Object.prototype.propertyIsEnumerable.call(globalThis, key) || isMentioned(key))
        );
      const { description = "" } = key;
      return !RUNTIME_SYMBOL.test(description) && (hasComputedSymbol || isMentioned(description));
    });
  }

  resolve(specifier: string, importer: Script, via: ImportKind): Script | undefined {
    const id = resolveModule(specifier, importer.path, via)?.id;
    return id === undefined ? undefined : this.scripts.findLast(({ path }) => path === id);
  }

  /** Undefined if any code may write to it, as in the REPL, where more code is yet to be typed. */
  findWrites({ script, name }: Binding, shape: DataShape): PossibleWrite[] | undefined {
    if (!script || !isAbsolute(process.argv[1] ?? "") || !this.scripts.includes(script)) return undefined;
    try {
      return findPossibleWrites(this, script, name, shape).filter(({ runsAtLoad }) => !runsAtLoad);
    } catch (error) {
      if (error instanceof SerializationError) return undefined;
      throw error;
    }
  }

  /** A constructor's one assignment to `this` does not count. */
  isAssignedProperty(name: string): boolean {
    return this.assignedProperties.getOrInsertComputed(name, () => {
      const pattern = new RegExp(`(\\bthis|\\bexports)?\\.${RegExp.escape(name)}\\s*(?:\\?\\?|\\|\\|)?=(?!=)`, "g");
      const assignments = this.scripts.flatMap(({ source }) => [...source.matchAll(pattern)]);
      return (
        assignments.some(([, receiver]) => !receiver) ||
        assignments.filter(([, receiver]) => receiver === "this").length > 1
      );
    });
  }

  /** `names` are those of the location that holds `value`. */
  isFileDescriptor(value: unknown, names: string[]): boolean {
    if (!isDescriptorNumber(value)) return false;
    const locations = (this.descriptorLocations ??= findDescriptorLocations(this.scripts));
    return locations.size > 0 && isFileDescriptor(value, names, locations);
  }

  /** The dotted paths that any code assigns below a variable or property named `name`, as in `name.a.b = 1`. */
  listAssignedPaths(name: string): string[] {
    return this.assignedPaths.getOrInsertComputed(name, () => {
      const pattern = new RegExp(
        `(?<![\\w$])${RegExp.escape(name)}\\.([\\w$.]+)\\s*(?:\\?\\?|\\|\\||[-+*/])?=(?!=)`,
        "g",
      );
      return [...new Set(this.scripts.flatMap(({ source }) => [...source.matchAll(pattern)].map(([, path]) => path!)))];
    });
  }

  /** Whether the entry script calls a method of a variable or property named `name`. */
  isCalledByScript(name: string): boolean {
    const pattern = new RegExp(`(?<![\\w$])${RegExp.escape(name)}\\s*\\.[\\w$]+\\(`);
    return this.scripts.some(({ path, source }) => isEntryScript(path) && pattern.test(source));
  }

  resolveImport(bindings: Bindings): ImportResolver {
    return (request, importer) => {
      const module = request.path.length > 0 ? resolveModuleRef(this.registry, request, importer.path) : undefined;
      return module && bindings.resolve({ kind: "imported", module, path: request.path })[0];
    };
  }
}

function findProjectScript(loaded: LoadedScript): Script | undefined {
  const path = getScriptPath(loaded);
  const isProject = path !== undefined && path !== import.meta.filename && (isLocalFile(path) || isEntryScript(path));
  const script = isProject ? getScriptById(loaded.scriptId) : undefined;
  return script?.isModuleOfFile ? script : undefined;
}
