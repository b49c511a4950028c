import { isDeepStrictEqual } from "node:util";
import type { TsworkerError } from "@tsworker/protocol";
import {
  after,
  all,
  COMMONJS_VARIABLES,
  copiedObjectIds,
  deserialize,
  FACETS,
  getBindingKey,
  groupEntries,
  Serializer,
  type CapturedState,
  type Cell,
  type CodeSource,
  type DeserializedValue,
  type FacetName,
  type ManifestSegment,
  type ModuleRef,
  type ModuleState,
  type Script,
} from "@tsworker/serialization";
import type { WorkerModuleLoader } from "../module-loader.ts";
import { CacheContents } from "./cache-contents.ts";
import { classifyWrite, createCarriedStateError, locateWrite, type WriteVerdict } from "./classify-write.ts";
import { findDescriptorError } from "./descriptor-error.ts";
import { ManifestLoader, type LoadedManifest } from "./load-manifest.ts";
import { clearStaleMemoizers } from "./package-memoizers.ts";
import { StateHeap, type AppliedSegment } from "./state-heap.ts";
import type { StateRun } from "./state-run.ts";
import { ALL_ENTRIES, type CacheFill, type FacetChange, type TrackedFacet } from "./tracked-facet.ts";
import { findUnavailableCaches } from "./unavailable-caches.ts";
import { isUnavailable } from "./unavailable-value.ts";

type ChangedFacets = [TrackedFacet, FacetChange[]][];

/** The changes of a subtask's parent, by the key and name of each facet. */
type ParentChanges = [key: TrackedFacet["key"], FacetName, FacetChange[]][];

const UNCOPIED_NODE_TYPES = new Set(["opaque", "proxy", "promise"]);

const NO_CHANGES: ChangedFacets = [];

/**
 * The module state of one script in this thread. Each run starts from the script's state, with the writes of setups
 * and the caches on top, and its other writes are undone when it ends.
 */
export class ThreadState implements ModuleState {
  revision = 0;
  readonly manifests: ManifestLoader;
  private readonly source: CodeSource;
  private readonly modules: WorkerModuleLoader;
  private readonly heap: StateHeap;
  private readonly facetsWithCaches = new Set<TrackedFacet>();
  private currentRun: StateRun | undefined;
  private activeManifest: LoadedManifest | undefined;
  private activeSegments = new Map<AppliedSegment, ManifestSegment>();
  private watchedFacets: TrackedFacet[] = [];
  private hasReadOnlySegments = false;
  /** No code that an earlier task left behind, such as a timer, has run since that task's writes were undone. */
  private isClean = false;
  private readonly cacheContents = new Map<TrackedFacet, CacheContents>();
  private checkedModuleCount = 0;
  private activeEntryCount = 0;
  /** The run that is suspended while it loads a module which the script has not loaded. */
  private loadingRun: StateRun | undefined;
  private isPreloading = false;

  constructor(source: CodeSource, modules: WorkerModuleLoader) {
    this.source = source;
    this.modules = modules;
    this.manifests = new ManifestLoader(source, modules);
    this.heap = new StateHeap(source, (error) => this.currentRun && (this.currentRun.error ??= error));
    modules.onLoadStart = (isLoadedInScript) => this.suspendForModuleLoad(isLoadedInScript);
    modules.onRequest = (listGraph) => this.applyPrefetchedSegments(listGraph);
  }

  /** Gives the thread's modules the state that `run` expects. */
  enter(run: StateRun, manifest = run.manifest): void {
    if (run === this.currentRun && manifest === run.manifest) return;
    this.suspend();
    this.activate((run.manifest = manifest));
    if (!this.isClean) for (const facet of this.watchedFacets) if (facet.hasChanged()) facet.write();
    this.markClean();
    this.currentRun = run;
    if (run.suspendedChanges) for (const [facet, changes] of run.suspendedChanges) facet.write(changes);
    run.suspendedChanges = undefined;
  }

  /** For a task that reaches no module state, and must not be given module objects as its arguments. */
  leave(): void {
    if (this.activeSegments.size === 0) return;
    this.suspend();
    [this.activeManifest, this.activeSegments, this.watchedFacets] = [undefined, new Map<never, never>(), []];
    this.revision += 1;
  }

  /** Tracks what a deserialized value gives `run` access to. */
  watchValue(run: StateRun, { emptyVariables, moduleObjects, uses }: DeserializedValue): void {
    for (const variable of emptyVariables) run.addFacet(this.heap.trackEmptyVariable(variable));
    for (const part of uses) this.watchValue(run, part);
    if (moduleObjects.length === 0 || !this.hasReadOnlySegments) return;
    const objects = new Set<unknown>(moduleObjects);
    for (const object of objects) {
      for (const facet of this.heap.nodesByValue.get(object as object)?.facets ?? []) {
        run.addFacet(facet);
        for (const item of facet.items) if (typeof item === "object") objects.add(item);
      }
    }
  }

  /** Call just before the function, once its arguments are known. */
  start(run: StateRun, args: unknown[]): void {
    run.args = args;
    if (this.facetsWithCaches.size > 0) this.discardCaches((cache) => run.isStaleCache(cache));
    if (run.manifest.caches.size > 0) this.emptyUnavailableCaches(run);
    if (run.parentChanges !== undefined) this.inheritChanges(run);
  }

  /** Ends a task. Returns an error if one of its writes would be lost, or would have changed later results. */
  finishTask(run: StateRun): TsworkerError | undefined {
    this.enter(run);
    this.currentRun = undefined;
    if (this.cacheContents.size > 0) this.checkCacheContents(run);
    for (const [facet, changes] of this.listChanges(run)) {
      const inherited = run.inheritedChanges?.get(facet) ?? [];
      const ownChanges = changes.filter((change) => !inherited.some((other) => isDeepStrictEqual(other, change)));
      for (const [change, verdict] of this.classifyChanges(run, facet, ownChanges)) {
        if (verdict.kind === "error") run.error ??= verdict.error;
        if (verdict.kind !== "cache") continue;
        facet.addOverrides(
          [verdict.coversAllEntries ? [ALL_ENTRIES, []] : change],
          run.describeCacheFill(verdict.location),
        );
        this.facetsWithCaches.add(facet);
        const mutable = run.manifest.caches.get(verdict.location)?.mutableContents ?? [];
        if (mutable.length > 0)
          this.cacheContents.set(facet, new CacheContents(facet, verdict.location, new Set(mutable)));
        if (verdict.coversAllEntries) break;
      }
      this.undoWrites(facet);
    }
    this.markClean();
    return run.error;
  }

  /** The error to report for a task that threw `failure`. */
  explainFailure(failure: unknown): unknown {
    return findDescriptorError(failure, this.activeSegments.keys()) ?? failure;
  }

  /** Calls `setup`, whose writes every later task sees. `run` has been entered, and `value` holds the function. */
  async runSetup(run: StateRun | undefined, value: DeserializedValue, setup: () => unknown): Promise<unknown> {
    // It may change what caches were computed from.
    this.discardCaches(() => true);
    if (!run) return setup();
    this.watchValue(run, value);
    this.emptyUnavailableCaches(run);
    let hasSucceeded = false;
    try {
      await setup();
      hasSucceeded = true;
    } finally {
      this.enter(run);
      this.currentRun = undefined;
      for (const [facet, changes] of this.listChanges(run)) {
        if (hasSucceeded) facet.addOverrides(changes, undefined);
        else this.undoWrites(facet);
      }
    }
    return undefined;
  }

  private discardCaches(isStale: (cache: CacheFill) => boolean): void {
    for (const facet of this.facetsWithCaches) {
      if (facet.discardCaches(isStale)) continue;
      this.facetsWithCaches.delete(facet);
      this.cacheContents.delete(facet);
    }
  }

  private checkCacheContents(run: StateRun): void {
    for (const [facet, contents] of this.cacheContents) {
      const name = contents.findChange();
      if (name === undefined) continue;
      run.error ??= createCarriedStateError(`${name} in a value that an earlier task had cached`);
      facet.discardCaches(() => true);
      this.cacheContents.delete(facet);
    }
  }

  private markClean(): void {
    if (this.isClean) return;
    this.isClean = true;
    queueMicrotask(() => (this.isClean = false));
  }

  startEpoch(): void {
    // A thread compares its state at each capture.
  }

  getObjectId(value: object): number | undefined {
    const node = this.heap.nodesByValue.get(value);
    return node ? node.id : copiedObjectIds.get(value);
  }

  getObjectById(id: number): object | undefined {
    const node = this.heap.nodes.get(id);
    return node?.segments.some((segment) => this.activeSegments.has(segment)) ? node.value : undefined;
  }

  findHolderModule(value: object): ModuleRef | undefined {
    const node = this.heap.nodesByValue.get(value);
    if (!node || !(typeof value === "function" || UNCOPIED_NODE_TYPES.has(node.type) || isUnavailable(value)))
      return undefined;
    return node.segments.find((segment) => this.activeSegments.has(segment))?.module;
  }

  findModule(exports: object): ModuleRef | undefined {
    return this.modules.findModule(exports);
  }

  linkVariable(module: ModuleRef, _script: Script, name: string): boolean {
    const segment = this.heap.applied.get(getBindingKey(module, name));
    return COMMONJS_VARIABLES.includes(name) || (segment !== undefined && this.activeSegments.has(segment));
  }

  getVariable(module: ModuleRef, name: string): Cell {
    return this.modules.getVariable(module, name);
  }

  /** A subtask starts from the state of its parent. */
  capture(): CapturedState | undefined {
    const run = this.currentRun;
    if (!run) return undefined;
    const listOwnChanges = (): ParentChanges =>
      this.listChanges(run).flatMap(([facet, changes]): ParentChanges => {
        const sent = this.classifyChanges(run, facet, changes)
          .flatMap(([change, { kind }]) => (kind === "cache" ? [] : [change]))
          .toArray();
        return sent.length > 0 ? [[facet.key, facet.facet, sent]] : [];
      });
    const changes = listOwnChanges();
    return {
      isEmpty: false,
      isCurrent: () => changes.length === 0 && listOwnChanges().length === 0,
      attach: (artifactKeys) => {
        const { hash, bytes } = run.manifest;
        if (changes.length === 0) return { hash, bytes };
        const serializer = new Serializer(this.source.registry, { hasCurrentIdentities: true });
        const parentChanges = serializer.serialize(changes, "the module state that the task changed");
        for (const key of serializer.artifactKeys) artifactKeys.add(key);
        return { hash, bytes, parentChanges };
      },
      listModifiedSegments: () => [],
    };
  }

  private activate(manifest: LoadedManifest): void {
    const hasNewModules = this.checkedModuleCount !== this.modules.moduleCount;
    if (manifest === this.activeManifest && !hasNewModules && manifest.loadedCount === this.activeEntryCount) return;
    this.activeEntryCount = manifest.loadedCount;
    this.activeManifest = undefined;
    this.revision += 1;
    // A module that has loaded since may have written to others, as it once did in the script.
    if (hasNewModules)
      for (const { facets } of this.heap.applied.values())
        for (const facet of facets) if (facet.isWatched) facet.write();
    this.checkedModuleCount = this.modules.moduleCount;
    const entries = manifest.entries.filter(({ loaded }) => loaded);
    this.heap.apply(entries.map(({ loaded }) => loaded!));
    this.activeSegments = new Map(entries.map((entry) => [this.heap.applied.get(entry.loaded!.bindingKey)!, entry]));
    const watched = [...this.activeSegments].flatMap(([{ root, facets }, { isReadOnly, isRebindable }]) =>
      (isReadOnly ? [root] : facets).slice(isRebindable ? 0 : 1),
    );
    this.watchedFacets = [...new Set(watched)];
    this.hasReadOnlySegments = entries.some(({ isReadOnly }) => isReadOnly);
    clearStaleMemoizers(this.activeSegments);
    this.activeManifest = manifest;
  }

  private suspend(): StateRun | undefined {
    const run = this.currentRun;
    if (!run) return undefined;
    this.currentRun = undefined;
    run.suspendedChanges = this.listChanges(run);
    for (const [facet] of run.suspendedChanges) this.undoWrites(facet);
    return run;
  }

  /** A module runs only once, so what it writes as a task loads it must last, unless the script's state has it already. */
  private suspendForModuleLoad(isLoadedInScript: boolean): () => void {
    const [run, outerRun] = [this.suspend(), this.loadingRun];
    this.loadingRun = isLoadedInScript ? undefined : (run ?? outerRun);
    return () => {
      this.loadingRun = outerRun;
      if (!run) return;
      if (!isLoadedInScript && !this.currentRun)
        for (const [facet, changes] of this.listChanges(run)) facet.addOverrides(changes, undefined);
      this.enter(run);
    };
  }

  /** Loads the script's modules in a graph first, so that the top levels of the others see their state. */
  private applyPrefetchedSegments(listGraph: () => ModuleRef[]): Promise<unknown> | undefined {
    const run = this.currentRun ?? this.loadingRun;
    if (!run?.manifest.prefetchedModuleIds.size || this.isPreloading) return undefined;
    const { manifest } = run;
    const preload = <Result>(action: () => Result): Result => {
      this.isPreloading = true;
      try {
        return action();
      } finally {
        this.isPreloading = false;
      }
    };
    const modules = listGraph().filter(
      ({ id, artifactKey }) =>
        manifest.prefetchedModuleIds.has(id) ||
        (artifactKey === `module:${id}` && this.source.registry.get(artifactKey, "module").isLoadedInScript),
    );
    const apply = (): undefined => {
      if (manifest.loadedCount === this.activeEntryCount) return;
      if (run === this.currentRun) this.enter(this.suspend()!);
      else if (run === this.loadingRun) {
        for (const [facet, changes] of this.listChanges(run)) facet.addOverrides(changes, undefined);
        this.activate(manifest);
      }
    };
    return after(
      preload(() => all(modules.map((module) => this.modules.load(module)))),
      () => {
        const loaded = preload(() => this.manifests.loadEntries(manifest));
        return after(loaded instanceof Promise ? loaded : undefined, () => preload(apply));
      },
    );
  }

  private listChanges({ extraFacets }: StateRun): ChangedFacets {
    let changed: Set<TrackedFacet> | undefined;
    for (const facet of this.watchedFacets) if (facet.hasChanged()) (changed ??= new Set()).add(facet);
    if (extraFacets) for (const facet of extraFacets) if (facet.hasChanged()) (changed ??= new Set()).add(facet);
    return changed ? Array.from(changed, (facet) => [facet, tryListChanges(facet)]) : NO_CHANGES;
  }

  private *classifyChanges(
    run: StateRun,
    facet: TrackedFacet,
    changes: FacetChange[],
  ): Generator<[FacetChange, WriteVerdict]> {
    const site = locateWrite(this.heap, this.activeSegments, run.manifest, facet);
    const earlierEntries: Map<unknown, unknown[]> =
      FACETS[facet.facet].stride === 1 ? new Map([[ALL_ENTRIES, facet.items]]) : groupEntries(facet.facet, facet.items);
    for (const change of changes)
      yield [change, classifyWrite(site, change, earlierEntries.get(change[0]), run.manifest)];
  }

  /** An object that a task has frozen, or whose buffer it has transferred, is replaced for the next one. */
  private undoWrites(facet: TrackedFacet): void {
    const node = facet.write() ? undefined : this.heap.nodesByValue.get(facet.target);
    if (!node) return;
    this.heap.removeNode(node);
    this.activeManifest = undefined;
  }

  /** A cache that the script has filled with a value that cannot be sent is filled again on the worker. */
  private emptyUnavailableCaches(run: StateRun): void {
    for (const segment of this.activeSegments.keys()) {
      if (!segment.hasUnavailableValues) continue;
      for (const [facet, change, location] of findUnavailableCaches(this.heap, segment, run.manifest)) {
        if (facet.overrides?.has(change[0])) continue;
        facet.write([change]);
        facet.addOverrides([change], run.describeCacheFill(location));
        this.facetsWithCaches.add(facet);
      }
    }
  }

  private inheritChanges(run: StateRun): void {
    const facets = [...this.activeSegments.keys().flatMap((segment) => segment.facets), ...(run.extraFacets ?? [])];
    run.inheritedChanges = new Map();
    for (const [key, name, changes] of deserialize(run.parentChanges, this.source) as ParentChanges) {
      const facet = facets.find((candidate) => candidate.key === key && candidate.facet === name);
      if (facet?.write(changes)) run.inheritedChanges.set(facet, changes);
    }
    run.parentChanges = undefined;
  }
}

function tryListChanges(facet: TrackedFacet): FacetChange[] {
  try {
    return facet.listChanges();
  } catch {
    // Its buffer was transferred.
    return [];
  }
}
