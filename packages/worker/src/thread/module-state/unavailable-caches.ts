import { FACETS, getValueOffset, groupEntries } from "@tsworker/serialization";
import type { LoadedManifest } from "./load-manifest.ts";
import { getLocations, locateEntry } from "./node-locations.ts";
import type { AppliedSegment, StateHeap } from "./state-heap.ts";
import { ALL_ENTRIES, type FacetChange, type TrackedFacet } from "./tracked-facet.ts";
import { isUnavailable } from "./unavailable-value.ts";

type CacheReset = [TrackedFacet, FacetChange, location: string];

/** The cache entries of `segment` that hold an unavailable value at any depth, each with the change that empties it. */
export function findUnavailableCaches(
  heap: StateHeap,
  segment: AppliedSegment,
  manifest: LoadedManifest,
): CacheReset[] {
  const locations = getLocations(heap, segment);
  const isIncomplete = (value: unknown, visited = new Set<unknown>()): boolean => {
    const node = heap.nodesByValue.get(value as object);
    if (!node || node.isAdopted || visited.has(value)) return false;
    visited.add(value);
    const children = [
      ...node.facets.flatMap(({ scriptItems }) => scriptItems),
      ...node.links.map(([, target]) => target),
    ];
    return isUnavailable(value) || children.some((child) => isIncomplete(child, visited));
  };
  return segment.facets.flatMap((facet) => {
    const holder = locations.get(facet.target);
    if (!holder || FACETS[facet.facet].stride === 1) return [];
    const offset = getValueOffset(facet.facet);
    return [...groupEntries(facet.facet, facet.scriptItems)].flatMap(([key, entry]): CacheReset[] => {
      if (!isIncomplete(entry[offset])) return [];
      const contents = `${holder.location}*`;
      if (facet.facet !== "cell" && manifest.caches.has(contents)) return [[facet, [ALL_ENTRIES, []], contents]];
      const { location } = locateEntry(holder, facet.facet, key);
      return manifest.caches.has(location)
        ? [[facet, [key, entry.with(offset, facet.moduleEntries?.get(key)?.[offset])], location]]
        : [];
    });
  });
}
