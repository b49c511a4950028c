import { dirname, isAbsolute } from "node:path";
import { types } from "node:util";
import { LRUCache } from "lru-cache";
import type { DataShape, PossibleWrite } from "../analysis/find-writes.ts";
import { readVariable } from "../analysis/inspector.ts";
import { isAssignedInFunction, listExportNames } from "../analysis/module-variables.ts";
import { isConstantVariable } from "../analysis/analyze-function.ts";
import type { Script } from "../analysis/script.ts";
import type { Cell } from "../analysis/variable-accessor.ts";
import type { ImportKind, ModuleRef } from "../closures/descriptors.ts";
import { classifyFile } from "../modules/classify.ts";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { getPackageRoot } from "../modules/installed-packages.ts";
import { getCommonJsModule, listLoadedModules, type LoadedModule } from "../modules/loaded-modules.ts";
import { resolveModuleRef } from "../modules/module-artifacts.ts";
import { isEntryScript, isLocalFile } from "../modules/resolve.ts";
import { builtinByPrototype } from "../values/builtins.ts";
import { Bindings, type Binding } from "./bindings.ts";
import { captureSegment, type Segment } from "./capture-segment.ts";
import { measureData } from "./data-shape.ts";
import { FACETS, isUnchanged } from "./facets.ts";
import { FunctionInfos } from "./function-info.ts";
import { findHostFacts, isInitialValue, type HostFact } from "./initializers.ts";
import { ManifestBuilder } from "./manifest-builder.ts";
import type { CapturedState, ModuleState } from "./module-state.ts";
import { getContainerType } from "./node-types.ts";
import { ProjectProgram } from "./project-program.ts";
import type { ReachedCode } from "./reached-code.ts";

/** From this size, comparing a value at each submit costs enough to be worth analyzing the whole program once. */
const MIN_ANALYZED_ENTRIES = 1000;

/** A constant table of this size is not sent, since each worker builds the same one. */
const MAX_SENT_CONSTANT_ENTRIES = 1_000_000;

const MAX_CACHED_MANIFESTS = 256;

/** A binding with its latest segment. */
export interface TrackedBinding {
  binding: Binding;
  segment: Segment;
  /** The positions that may write to a large value, if they are known. With none, the value is never compared. */
  writes: PossibleWrite[] | undefined;
  isLarge: boolean;
  /** False for a variable that no code assigns to after its declaration. Under Vitest, a spy can replace any export. */
  isRebindable: boolean;
  /** The value is not the one that the module's source defines. */
  isModified(): boolean;
  program: ProjectProgram;
  checkedEpoch: number;
}

/** The module state of the script's process. It captures each binding again only after that has changed. */
export class StateTracker implements ModuleState {
  revision = 0;
  /** No code of the script runs within one epoch, so each binding is compared at most once in it. */
  epoch = 0;
  readonly registry: CodeRegistry;
  readonly bindings: Bindings;
  readonly tracked = new Map<Binding, TrackedBinding>();
  private readonly functionInfos: FunctionInfos;
  private readonly manifests = new LRUCache<string, ManifestBuilder>({ max: MAX_CACHED_MANIFESTS });
  private readonly ids = new WeakMap<object, number>();
  private readonly objectsById = new Map<number, WeakRef<object>>();
  private readonly forgetObject = new FinalizationRegistry<number>((id) => this.objectsById.delete(id));
  /** For each object that a module holds, how to find a binding through which it does. */
  private readonly holders = new WeakMap<object, ObjectHolder[]>();
  private readonly modulesByExports = new WeakMap<object, LoadedModule>();
  private loadedModules: Map<string, LoadedModule> | undefined;
  private currentProgram: ProjectProgram;
  private nextId = 0;

  constructor(registry: CodeRegistry) {
    this.registry = registry;
    this.bindings = new Bindings(registry);
    this.functionInfos = new FunctionInfos(registry);
    this.currentProgram = new ProjectProgram(registry);
  }

  get program(): ProjectProgram {
    return this.currentProgram;
  }

  startEpoch(): void {
    this.epoch += 1;
    const modules = listLoadedModules();
    if (modules === this.loadedModules) return;
    for (const [key, module] of modules) if (!this.loadedModules?.has(key)) this.indexModule(module);
    this.loadedModules = modules;
    this.currentProgram = new ProjectProgram(this.registry);
  }

  getObjectId(value: object): number | undefined {
    if (!this.holders.has(value)) return undefined;
    const id = this.getOrCreateId(value);
    this.exposeObject(id, value);
    return id;
  }

  getObjectById(id: number): object | undefined {
    const exposed = this.objectsById.get(id)?.deref();
    if (exposed) return exposed;
    for (const { segment } of this.tracked.values()) {
      const value = objectsBySegment
        .getOrInsertComputed(
          segment,
          () => new Map(segment.objects.keys().map((object) => [this.ids.get(object)!, object])),
        )
        .get(id);
      if (value) return value;
    }
    return undefined;
  }

  findHolderModule(value: object): ModuleRef | undefined {
    if (!this.holders.has(value)) return undefined;
    const isFunction = typeof value === "function";
    const holder =
      isFunction || types.isProxy(value) || !builtinByPrototype.has(Object.getPrototypeOf(value) as object)
        ? this.findHolder(value)
        : undefined;
    return holder && (isFunction || holder.segment.opaqueObjects.has(value)) ? holder.binding.module : undefined;
  }

  /** A binding that holds `value` now. */
  findHolder(value: object): TrackedBinding | undefined {
    return this.listHolders(value)
      .map((binding) => this.track(binding))
      .find(({ segment }) => segment.objects.has(value));
  }

  /** The object at `index` in the current segment of a binding. */
  findObject(module: ModuleRef, name: string, index: number): object | undefined {
    const binding =
      this.bindings.find(module, name) ??
      this.bindings.resolve({ kind: "imported", module, path: [] }).find((other) => other.name === name);
    return binding && this.track(binding).segment.objects.keys().drop(index).next().value;
  }

  /** The exports that held `value` when their module had loaded, and the tracked bindings that have held it since. */
  listHolders(value: object, onlyExports = false): Binding[] {
    return (this.holders.get(value) ?? []).flatMap((holder) => {
      if ("cell" in holder) return onlyExports ? [] : [holder];
      if (classifyFile(holder.id) !== "project") return [];
      const module = resolveModuleRef(this.registry, { specifier: holder.id, via: holder.via }, holder.id);
      return module ? this.bindings.resolve({ kind: "imported", module, path: holder.path }) : [];
    });
  }

  findModule(exports: object): ModuleRef | undefined {
    const loaded = this.modulesByExports.get(exports);
    const module =
      loaded &&
      resolveModuleRef(
        this.registry,
        { specifier: loaded.id, via: loaded.via },
        isAbsolute(loaded.id) ? loaded.id : import.meta.filename,
      );
    return module?.isEntry ? undefined : module;
  }

  linkVariable(module: ModuleRef, script: Script, name: string, openCell: () => Cell): boolean {
    this.bindings.add(module, script, name, openCell);
    return true;
  }

  isFileDescriptor(value: unknown, variable: string): boolean {
    return this.program.isFileDescriptor(value, [variable]);
  }

  getVariable(module: ModuleRef, name: string): Cell {
    const binding = this.bindings.find(module, name);
    if (binding) return binding.cell;
    // A checkpoint may name a variable that no task of this run has reached yet.
    for (const exported of this.bindings.resolve({ kind: "imported", module, path: [] })) this.track(exported);
    return this.bindings.find(module, name)?.cell ?? { value: undefined };
  }

  capture(reached: ReachedCode[], hasInputs: boolean): CapturedState {
    const key = `${hasInputs} ${reached.map((code) => code.getKey()).join(" ")}`;
    let builder = this.manifests.get(key);
    if (!builder) this.manifests.set(key, (builder = new ManifestBuilder(this, hasInputs)));
    return builder.build(reached);
  }

  /** The current state of `binding`. It is the same object for as long as the value does not change. */
  track(binding: Binding): TrackedBinding {
    const known = this.tracked.get(binding);
    if (known && this.isCurrent(known)) return known;
    const { program } = this;
    const { value } = binding.cell;
    const shape = measureData(value);
    const isLarge = shape.entryCount >= MIN_ANALYZED_ENTRIES;
    const allWrites = isLarge && shape.isPlain ? program.findWrites(binding, shape) : undefined;
    const writes = listMutations(allWrites);
    const isTooLarge = allWrites?.length === 0 && shape.entryCount > MAX_SENT_CONSTANT_ENTRIES;
    const segment = captureSegment(binding, this.listHostFacts(binding, shape), isTooLarge, {
      registry: this.registry,
      getOrCreateId: (object) => this.getOrCreateId(object),
      getFunctionInfo: (fn) => this.functionInfos.get(fn),
      isFileDescriptor: (item, names) => program.isFileDescriptor(item, names),
      isAssignedProperty: (name) => program.isAssignedProperty(name),
      isCalledByScript: (name) => program.isCalledByScript(name),
      listAssignedPaths: (name) => program.listAssignedPaths(name),
    });
    const ownHolders = [binding];
    for (const object of segment.objects.keys()) {
      const holders = this.holders.get(object);
      if (!holders) this.revision += 1;
      if (!holders?.includes(binding)) this.holders.set(object, holders ? [...holders, binding] : ownHolders);
    }
    let isModified: boolean | undefined;
    const tracked = {
      binding,
      segment,
      writes,
      isLarge,
      isRebindable:
        value === undefined ||
        !binding.declaration ||
        Boolean(binding.script!.restored) ||
        !isConstantVariable(binding.script!, binding.declaration),
      program,
      checkedEpoch: this.epoch,
      isModified: () => (isModified ??= !isInitialValue(binding, value)),
    };
    this.tracked.set(binding, tracked);
    return tracked;
  }

  isCurrent(tracked: TrackedBinding): boolean {
    if (tracked.checkedEpoch === this.epoch) return true;
    const { snapshots } = tracked.segment;
    const firstIndex = tracked.isRebindable ? 0 : 1;
    const isConstant = tracked.writes?.length === 0 && tracked.program === this.program;
    // The first snapshot is that of the binding itself.
    for (let index = isConstant ? 0 : snapshots.length - 1; index >= firstIndex; index--)
      if (!isUnchanged(snapshots[index]!)) return false;
    if (tracked.writes && tracked.program !== this.program) {
      tracked.writes = listMutations(this.program.findWrites(tracked.binding, measureData(tracked.binding.cell.value)));
      tracked.program = this.program;
    }
    tracked.checkedEpoch = this.epoch;
    return true;
  }

  /** A part that the script may have overwritten is the script's, whatever its initializer read. */
  private listHostFacts(binding: Binding, shape: DataShape): HostFact[] {
    if (binding.declaration && isAssignedInFunction(binding.declaration)) return [];
    const known = hostFactsByBinding.get(binding);
    if (known && (known.facts.length === 0 || known.program === this.program)) return known.facts;
    const all = findHostFacts(binding, this.program.resolveImport(this.bindings));
    const writes = all.length > 0 && shape.depth > 0 ? this.program.findWrites(binding, shape) : [];
    const facts = all.filter(({ path }) =>
      writes?.every(({ key }) => key !== undefined && path.length > 0 && !path.includes(key)),
    );
    hostFactsByBinding.set(binding, { program: this.program, facts });
    return facts;
  }

  private getOrCreateId(value: object): number {
    return this.ids.getOrInsertComputed(value, () => this.nextId++);
  }

  private exposeObject(id: number, value: object): void {
    if (this.objectsById.has(id)) return;
    this.objectsById.set(id, new WeakRef(value));
    this.forgetObject.register(value, id);
  }

  /** Records the objects that a project module exports, and those that they hold directly. */
  private indexModule(module: LoadedModule): void {
    const { id, via, exports } = module;
    if (Object(exports) !== exports) return;
    const isProject = isLocalFile(id) && !isEntryScript(id) && dirname(id) !== import.meta.dirname;
    const isPackageExports =
      getPackageRoot(id) !== undefined &&
      !id.endsWith(".json") &&
      !types.isProxy(exports) &&
      Object.getPrototypeOf(exports) === Object.prototype;
    if (via === "import" || types.isModuleNamespaceObject(exports) || isPackageExports)
      this.modulesByExports.set(exports as object, module);
    // An imported CommonJS module is also listed as required, with the exports that its bindings are named after.
    if (!isProject || (via === "import" && "module.exports" in (exports as object) && getCommonJsModule(id))) return;
    const roots: [string[], unknown][] = listExportNames(exports).map((name) => [
      [name],
      readVariable(exports as Record<string, unknown>, name)?.value,
    ]);
    if (via === "require") roots.push([[], exports]);
    for (const [path, root] of roots) {
      const holder = [{ id, via, path }];
      for (const value of root === exports ? [root] : [root, ...listChildren(root)])
        if (Object(value) === value)
          this.holders.set(
            value as object,
            this.holders.has(value as object) ? [...this.holders.get(value as object)!, ...holder] : holder,
          );
    }
  }
}

type ObjectHolder = Binding | { id: string; via: ImportKind; path: string[] };

const objectsBySegment = new WeakMap<Segment, Map<number, object>>();
const hostFactsByBinding = new WeakMap<Binding, { program: ProjectProgram; facts: HostFact[] }>();

/** An assignment to the variable itself needs no comparison of the contents. */
function listMutations(writes: PossibleWrite[] | undefined): PossibleWrite[] | undefined {
  return writes?.filter(({ isInitialization }) => !isInitialization);
}

function listChildren(value: unknown): unknown[] {
  if (Object(value) !== value || types.isProxy(value)) return [];
  const type = typeof value === "function" ? "object" : getContainerType(value as object)?.type;
  if (type === "array" || type === "map" || type === "set") return FACETS[type].read(value as never);
  return type ? FACETS.properties.read(value as object) : [];
}
