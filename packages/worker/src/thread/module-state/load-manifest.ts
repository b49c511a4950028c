import { LRUCache } from "lru-cache";
import { decode } from "@tsworker/protocol";
import {
  after,
  all,
  Deserializer,
  getBindingKey,
  getStateArtifactKey,
  type CodeSource,
  type EncodedItem,
  type Manifest,
  type ManifestSegment,
  type SegmentRecord,
  type StateBlob,
} from "@tsworker/serialization";
import type { WorkerModuleLoader } from "../module-loader.ts";
import type { LoadedSegment } from "./state-heap.ts";

const MAX_CACHED_ENTRIES = 2000;
const MAX_CACHED_BYTES = 32 * 2 ** 20;

/** A manifest whose segments, and the code that they refer to, are in this thread. */
export interface LoadedManifest {
  hash: string;
  bytes: Uint8Array;
  entries: (ManifestSegment & { loaded: LoadedSegment | undefined })[];
  carried: Set<string>;
  reset: Set<string>;
  caches: Map<string, { fingerprint: string; argumentPaths: string[][]; mutableContents: string[] }>;
  capturedReads: string[];
  /** The loader's count when its segments were last loaded. Another module may make an optional one apply. */
  moduleCount: number | undefined;
  /** The number of entries that are loaded. */
  loadedCount: number;
  /** The ids of the modules that have prefetched entries. */
  prefetchedModuleIds: Set<string>;
}

export class ManifestLoader {
  private readonly source: CodeSource;
  private readonly modules: WorkerModuleLoader;
  private readonly manifests = createCache<LoadedManifest>();
  private readonly segments = createCache<LoadedSegment>();
  /** The tasks of one call pass the same blob. */
  private latest: { blob: StateBlob; manifest: LoadedManifest } | undefined;

  constructor(source: CodeSource, modules: WorkerModuleLoader) {
    this.source = source;
    this.modules = modules;
  }

  /** Returns a promise only if it has to wait. Call it after the task's other code has loaded. */
  load(blob: StateBlob): LoadedManifest | Promise<LoadedManifest> {
    const { latest } = this;
    return latest?.blob === blob && latest.manifest.moduleCount === this.modules.moduleCount
      ? latest.manifest
      : this.loadBlob(blob);
  }

  private loadBlob(blob: StateBlob): LoadedManifest | Promise<LoadedManifest> {
    const known = this.manifests.get(blob.hash);
    if (known) this.latest = { blob, manifest: known };
    if (known) return this.loadEntries(known);
    return after(this.fetchBlob(blob), () =>
      this.loadEntries(this.manifests.get(blob.hash) ?? this.decodeManifest(blob)),
    );
  }

  /** Loads the entries that apply to the modules which are loaded now. */
  loadEntries(manifest: LoadedManifest): LoadedManifest | Promise<LoadedManifest> {
    if (manifest.moduleCount === this.modules.moduleCount) return manifest;
    const entries = manifest.entries.filter(
      ({ loaded, isOptional, module }) => !loaded && (!isOptional || this.modules.isLoaded(module)),
    );
    const fetches = manifest.entries.map((entry) => (entry.isPrefetched ? this.fetchEntry(entry) : undefined));
    if (entries.length === 0 && !fetches.some(Boolean)) {
      manifest.moduleCount = this.modules.moduleCount;
      manifest.loadedCount = manifest.entries.filter(({ loaded }) => loaded).length;
    }
    const loads = entries.map((entry) => this.loadEntry(entry));
    return after(all([...fetches, ...loads]), () => this.loadEntries(manifest));
  }

  private decodeManifest(blob: StateBlob): LoadedManifest {
    const bytes = this.getBytes(blob);
    const { segments, carried, reset, caches, capturedReads } = decode(bytes) as Manifest;
    const manifest: LoadedManifest = {
      hash: blob.hash,
      bytes,
      entries: segments.map((segment) => ({ ...segment, loaded: undefined })),
      carried: new Set(carried),
      reset: new Set(reset),
      caches: new Map(
        caches.map(([location, fingerprint, argumentPaths, mutableContents]) => [
          location,
          { fingerprint, argumentPaths, mutableContents },
        ]),
      ),
      capturedReads,
      moduleCount: undefined,
      loadedCount: 0,
      prefetchedModuleIds: new Set(segments.flatMap(({ isPrefetched, module }) => (isPrefetched ? module.id : []))),
    };
    this.manifests.set(blob.hash, manifest);
    return manifest;
  }

  private loadEntry(entry: LoadedManifest["entries"][number]): Promise<unknown> | undefined {
    if ((entry.loaded = this.segments.get(entry.hash))) return undefined;
    return after(this.fetchEntry(entry), () => {
      const bytes = this.getBytes(entry);
      const record = decode(bytes) as SegmentRecord;
      return after(this.loadCode(record), () => {
        entry.loaded = { hash: entry.hash, bindingKey: getBindingKey(record.module, record.name), bytes, record };
        return void this.segments.set(entry.hash, entry.loaded);
      });
    });
  }

  private fetchEntry(entry: ManifestSegment): Promise<unknown> | undefined {
    const { registry, fetchCode } = this.source;
    return all([this.fetchBlob(entry), ...entry.artifactKeys.map((key) => registry.fetch(key, fetchCode))]);
  }

  private loadCode({ module, value, nodes }: SegmentRecord): Promise<unknown> | undefined {
    const deserializer = new Deserializer(undefined, this.source);
    const loads: (Promise<unknown> | undefined)[] = [
      after(deserializer.prepare({ kind: "imported", module, path: [] }), () => void this.modules.getExports(module)),
    ];
    const loadItem = (item: EncodedItem): void => {
      if (Array.isArray(item) && item[0] === "serialized") loads.push(new Deserializer(item[1], this.source).load());
    };
    loadItem(value);
    for (const [, , facets, details] of nodes) {
      for (const [, items] of facets) items.forEach(loadItem);
      for (const [, item] of details?.links ?? []) loadItem(item);
      if (details?.atom !== undefined) loadItem(["serialized", details.atom]);
      if (details?.closure) loads.push(deserializer.prepare(details.closure));
    }
    return all(loads);
  }

  private fetchBlob({ hash, bytes }: StateBlob): Promise<unknown> | undefined {
    return bytes ? undefined : this.source.registry.fetch(getStateArtifactKey(hash), this.source.fetchCode);
  }

  private getBytes({ hash, bytes }: StateBlob): Uint8Array {
    return bytes ?? this.source.registry.get(getStateArtifactKey(hash), "state").bytes;
  }
}

function createCache<Value extends { bytes: Uint8Array }>(): LRUCache<string, Value> {
  // An oversized entry is counted as smaller, since it is the one that must not be loaded again for each call.
  return new LRUCache({
    max: MAX_CACHED_ENTRIES,
    maxSize: MAX_CACHED_BYTES,
    sizeCalculation: ({ bytes }) => Math.min(bytes.length, MAX_CACHED_BYTES / 8),
  });
}
