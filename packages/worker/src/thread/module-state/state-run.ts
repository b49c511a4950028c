import { isDeepStrictEqual } from "node:util";
import type { SerializedValue, TsworkerError } from "@tsworker/protocol";
import { getValueAtPath } from "@tsworker/serialization";
import type { LoadedManifest } from "./load-manifest.ts";
import { UNANALYZED_CACHE, type CacheFill, type FacetChange, type TrackedFacet } from "./tracked-facet.ts";

/** The view of module state that one task, one setup or one actor has. */
export class StateRun {
  manifest: LoadedManifest;
  /** Its writes, while another run has the thread. */
  suspendedChanges: [TrackedFacet, FacetChange[]][] | undefined = undefined;
  /** For a subtask: its parent's writes, which it starts from. */
  parentChanges: SerializedValue = undefined;
  inheritedChanges: Map<TrackedFacet, FacetChange[]> | undefined = undefined;
  /** Captured empty variables, and the objects of read-only segments that it has received as arguments. */
  extraFacets: Set<TrackedFacet> | undefined = undefined;
  args: unknown[] | undefined = undefined;
  /** Set if it has used a value that could not be sent. */
  error: TsworkerError | undefined = undefined;

  constructor(manifest: LoadedManifest) {
    this.manifest = manifest;
  }

  addFacet(facet: TrackedFacet): void {
    (this.extraFacets ??= new Set()).add(facet);
  }

  describeCacheFill(location: string): CacheFill {
    if (location === UNANALYZED_CACHE) {
      const reachedHashes = new Map<string, string>();
      this.hasOtherBindings(reachedHashes);
      return { location, fingerprint: "", argumentValues: [], reachedHashes };
    }
    const { fingerprint, argumentPaths } = this.manifest.caches.get(location)!;
    return { location, fingerprint, argumentValues: argumentPaths.map((path) => getValueAtPath(this.args, path)) };
  }

  /** Whether this run must not see a cache. One that its code does not use is left alone. */
  isStaleCache({ location, fingerprint, argumentValues, reachedHashes }: CacheFill): boolean {
    if (reachedHashes) return this.hasOtherBindings(reachedHashes);
    const { caches, carried, reset } = this.manifest;
    const holder = location.replace(/\*$/, "");
    if (!caches.has(location))
      return reset.has(location) || [location, `${holder}/`, `${holder}#`].some((used) => carried.has(used));
    const current = this.describeCacheFill(location);
    return (
      current.fingerprint !== fingerprint ||
      (argumentValues.length + current.argumentValues.length > 0 &&
        !isDeepStrictEqual(current.argumentValues, argumentValues))
    );
  }

  /** Whether a binding of this run differs from its hash in `hashes`. Those that `hashes` lacks are added to it. */
  private hasOtherBindings(hashes: Map<string, string>): boolean {
    return this.manifest.entries.some(
      ({ loaded }) => loaded && hashes.getOrInsert(loaded.bindingKey, loaded.hash) !== loaded.hash,
    );
  }
}
