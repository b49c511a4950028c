import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { types } from "node:util";
import vm from "node:vm";
import { TsworkerError } from "@tsworker/protocol";
import {
  after,
  all,
  applySourceEdits,
  COMMONJS_IMPORT_META,
  COMMONJS_VARIABLES,
  createGlobalCell,
  createImportMeta,
  createModuleRequire,
  createPropertyCell,
  EXPORT_PREFIX,
  getModuleRef,
  GLOBALS,
  isShipped,
  MODULE_EXPORTS,
  NativeModuleLoader,
  REGISTER_VARIABLES,
  type Cell,
  type CodeRegistry,
  type Importer,
  type ModuleArtifact,
  type ModuleRef,
} from "@tsworker/serialization";

/** A thread's loader. It runs each project module once, from the source that the script sent. */
export class WorkerModuleLoader extends NativeModuleLoader {
  /** The number of project modules that have finished loading. */
  moduleCount = 0;
  /** Called before a module is evaluated. The function that it returns is called afterwards. */
  onLoadStart: ((isLoadedInScript: boolean) => () => void) | undefined;
  /** Called before running code loads a module, with a function that lists it and all that it imports statically. */
  onRequest: ((listGraph: () => ModuleRef[]) => Promise<unknown> | undefined) | undefined;
  private readonly registry: CodeRegistry;
  private readonly commonJsModules = new Map<string, { exports: unknown }>();
  private readonly esModules = new Map<string, vm.Module>();
  private readonly evaluations = new Map<vm.Module, Promise<unknown> | undefined>();
  private readonly variables = new Map<string, Map<string, Cell>>();
  private readonly refsByExports = new WeakMap<object, ModuleRef>();

  constructor(registry: CodeRegistry) {
    super();
    this.registry = registry;
  }

  override load(ref: ModuleRef): Promise<unknown> | undefined {
    if (!isShipped(ref)) return super.load(this.toWorkerRef(ref));
    if (ref.via === "require") return void this.require(ref);
    const module = this.esModules.get(ref.id);
    if (module && this.evaluations.has(module)) return this.evaluations.get(module);
    return after(all(this.listExternalImports(ref).map((external) => this.load(external))), () => this.evaluate(ref));
  }

  override getExports(ref: ModuleRef): unknown {
    const exports = !isShipped(ref)
      ? super.getExports(this.toWorkerRef(ref))
      : ref.via === "require"
        ? this.require(ref)
        : this.esModules.get(ref.id)!.namespace;
    if (types.isModuleNamespaceObject(exports) || (exports && ref.hasVitestInterop))
      this.refsByExports.set(exports as object, ref);
    return ref.id === "node:module" ? this.withShippedRequire(exports as object) : exports;
  }

  override getCommonJsModule(id: string): { exports: unknown } | undefined {
    return this.commonJsModules.get(id) ?? super.getCommonJsModule(id);
  }

  override getLoadedExports(ref: ModuleRef): unknown {
    const module = this.esModules.get(ref.id);
    if (this.commonJsModules.has(ref.id) && (ref.via === "require" || !module))
      return this.commonJsModules.get(ref.id)!.exports;
    return module?.status === "evaluated" ? module.namespace : undefined;
  }

  override createDynamicImport(importer: Importer): (specifier: string) => Promise<vm.Module> {
    return async (specifier) => {
      const ref = getModuleRef(this.registry, importer, specifier, "import");
      await this.onRequest?.(() => this.listStaticGraph(ref));
      await this.load(ref);
      if (!isShipped(ref)) await this.evaluate(ref);
      const module = this.getEsModule(ref);
      this.refsByExports.set(module.namespace, ref);
      return module;
    };
  }

  isLoaded(ref: ModuleRef): boolean {
    return !isShipped(ref) || this.variables.has(ref.id) || this.commonJsModules.has(ref.id);
  }

  findModule(exports: object): ModuleRef | undefined {
    return this.refsByExports.get(exports);
  }

  /** The cell of a binding, by its name in module state. */
  getVariable(ref: ModuleRef, name: string): Cell {
    if (ref.id === GLOBALS) return createGlobalCell(name);
    if (!this.isLoaded(ref)) this.getExports(ref);
    const commonJsModule = this.commonJsModules.get(ref.id);
    if (name === MODULE_EXPORTS) return createPropertyCell(commonJsModule!, ["exports"]);
    if (name.startsWith(EXPORT_PREFIX))
      return createPropertyCell(commonJsModule!, ["exports", name.slice(EXPORT_PREFIX.length)]);
    const cell = this.variables.get(ref.id)?.get(name);
    if (cell) return cell;
    if (name === "default") return createPropertyCell(this.esModules.get(ref.id)!.namespace, [name], true);
    throw new TsworkerError(
      "NOT_SERIALIZABLE",
      `The variable ${name} of ${ref.id} does not exist on the worker, where that module did not run to its end.`,
    );
  }

  private toWorkerRef(ref: ModuleRef): ModuleRef {
    return ref.artifactKey === undefined ? ref : { ...ref, id: this.registry.packages.toWorkerPath(ref.id) };
  }

  private getArtifact({ artifactKey }: ModuleRef): ModuleArtifact {
    return this.registry.get(artifactKey!, "module");
  }

  /** The packages and built-ins that the static imports under `root` name. Only Node can load these, asynchronously. */
  private listExternalImports(root: ModuleRef): ModuleRef[] {
    return this.listStaticGraph(root).filter((ref) => !isShipped(ref));
  }

  private listStaticGraph(root: ModuleRef): ModuleRef[] {
    const refs = new Map([[root.id, root]]);
    for (const ref of refs.values()) {
      const artifact = isShipped(ref) && !this.esModules.has(ref.id) ? this.getArtifact(ref) : undefined;
      for (const specifier of artifact?.staticImports ?? []) {
        const imported = getModuleRef(this.registry, artifact!, specifier, "import");
        refs.getOrInsert(imported.id, imported);
      }
    }
    return [...refs.values()];
  }

  /** Returns a promise only for a graph with a top-level `await`, or one that throws. */
  private evaluate(ref: ModuleRef): Promise<unknown> | undefined {
    const module = this.getEsModule(ref);
    if (this.evaluations.has(module)) return this.evaluations.get(module);
    if (module.status === "unlinked") (module as vm.SourceTextModule).instantiate();
    // In a cycle, or behind the top-level `await` of another graph, it has begun already.
    if (module.status === "evaluating") return undefined;
    const endLoad =
      isShipped(ref) && module.status === "linked"
        ? this.onLoadStart?.(this.getArtifact(ref).isLoadedInScript)
        : undefined;
    const evaluation = module.evaluate();
    const isAsync = module instanceof vm.SourceTextModule && module.hasAsyncGraph();
    if (!isAsync && module.status === "evaluated") {
      endLoad?.();
      return void this.evaluations.set(module, undefined);
    }
    const finished = evaluation.finally(endLoad).then(() => void this.evaluations.set(module, undefined));
    this.evaluations.set(module, finished);
    return finished;
  }

  private getEsModule(ref: ModuleRef): vm.Module {
    const key = ref.hasVitestInterop ? `interop:${ref.id}` : ref.id;
    let module = this.esModules.get(key);
    if (module) return module;
    const artifact = isShipped(ref) ? this.getArtifact(ref) : undefined;
    if (artifact?.format !== "module") {
      const exports = artifact
        ? { default: this.runCommonJs(artifact) }
        : (this.getExports(ref) ?? this.getExports({ ...ref, via: "require" }));
      this.esModules.set(key, (module = createSyntheticModule(exports as object)));
      return module;
    }
    const compiled = new vm.SourceTextModule(applySourceEdits(artifact.source, artifact.edits), {
      identifier: artifact.path,
      initializeImportMeta: (meta) =>
        Object.defineProperty(Object.assign(meta, createImportMeta(this.registry, artifact)), REGISTER_VARIABLES, {
          value: this.createRegistrar(artifact),
        }),
      importModuleDynamically: this.createDynamicImport(artifact),
    });
    // Known before it is linked, since its imports may lead back to it.
    this.esModules.set(ref.id, compiled);
    try {
      compiled.linkRequests(
        compiled.moduleRequests.map(({ specifier }) =>
          this.getEsModule(getModuleRef(this.registry, artifact, specifier, "import")),
        ),
      );
    } catch (error) {
      this.esModules.delete(ref.id);
      throw error;
    }
    return compiled;
  }

  private createRegistrar({ path }: ModuleArtifact): (cells: [string, Cell][]) => void {
    return (cells) => {
      this.variables.set(path, new Map([...(this.variables.get(path) ?? []), ...cells]));
      this.moduleCount += 1;
    };
  }

  private require(ref: ModuleRef): unknown {
    // A failure recurs below, or when the next task loads its manifest.
    if (!this.isLoaded(ref)) this.onRequest?.(() => this.listStaticGraph(ref))?.catch(() => undefined);
    const artifact = this.getArtifact(ref);
    if (artifact.format !== "module") return this.runCommonJs(artifact);
    // Its failure is thrown below.
    this.evaluate(ref)?.catch(() => undefined);
    const module = this.esModules.get(ref.id)!;
    if (module.status === "errored") throw module.error;
    const namespace = module.namespace as Record<string, unknown>;
    if ("module.exports" in namespace) return namespace["module.exports"];
    return "default" in namespace ? facades.getOrInsertComputed(namespace, createEsModuleFacade) : namespace;
  }

  private runCommonJs(artifact: ModuleArtifact): unknown {
    const { path, source, edits, format } = artifact;
    const known = this.commonJsModules.get(path);
    if (known) return known.exports;
    const require = createModuleRequire(this.registry, artifact);
    const module = { id: path, filename: path, path: dirname(path), exports: {} as unknown, require };
    // Known before it runs, since what it requires may require it.
    this.commonJsModules.set(path, module);
    const endLoad = this.onLoadStart?.(artifact.isLoadedInScript);
    try {
      if (format === "json") module.exports = JSON.parse(source);
      else {
        const run = vm.compileFunction(
          applySourceEdits(source, edits),
          [...COMMONJS_VARIABLES, REGISTER_VARIABLES, COMMONJS_IMPORT_META],
          {
            filename: path,
            importModuleDynamically: this.createDynamicImport(artifact),
          },
        );
        run.call(
          module.exports,
          module.exports,
          require,
          module,
          path,
          dirname(path),
          this.createRegistrar(artifact),
          createImportMeta(this.registry, artifact),
        );
      }
    } catch (error) {
      this.commonJsModules.delete(path);
      throw error;
    } finally {
      this.moduleCount += 1;
      endLoad?.();
    }
    return module.exports;
  }

  /** Node's own `createRequire` would load a second instance of a project module, without the script's state. */
  private withShippedRequire(exports: object): object {
    const createRequire = (file: string | URL): NodeJS.Require => {
      const path = String(file).startsWith("file:") ? fileURLToPath(file) : String(file);
      return createModuleRequire(this.registry, { path, imports: {} });
    };
    return facades.getOrInsertComputed(exports, () =>
      types.isModuleNamespaceObject(exports)
        ? { ...exports, createRequire }
        : new Proxy(exports, {
            get: (target, key): unknown => (key === "createRequire" ? createRequire : Reflect.get(target, key)),
          }),
    );
  }
}

const facades = new WeakMap<object, object>();

/** What Node's `require` returns for an ES module with a default export. */
function createEsModuleFacade(namespace: object): object {
  const getters = Object.keys(namespace).map((key) => [
    key,
    { get: (): unknown => Reflect.get(namespace, key), enumerable: true },
  ]);
  return Object.create(null, {
    ...(Object.fromEntries(getters) as PropertyDescriptorMap),
    __esModule: { value: true, enumerable: true },
  }) as object;
}

/** An ES module around exports that already exist. Those of CommonJS can also be imported by name. */
function createSyntheticModule(exports: object): vm.Module {
  const inner: unknown = Reflect.get(exports, "default");
  const isCommonJs = !types.isModuleNamespaceObject(exports) || Reflect.get(Object(inner), "__esModule") === true;
  const values = {
    default: exports,
    ...(isCommonJs && !Array.isArray(inner) ? (Object(inner) as object) : {}),
    ...exports,
  };
  if (types.isModuleNamespaceObject(exports) && !("default" in exports)) Reflect.deleteProperty(values, "default");
  const module = new vm.SyntheticModule(Object.keys(values), () => {
    for (const [name, value] of Object.entries(values)) module.setExport(name, value);
  });
  return module;
}
