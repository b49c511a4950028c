import { getMemoCache, type ManifestSegment } from "@tsworker/serialization";
import type { AppliedSegment } from "./state-heap.ts";

/** By the label of each binding that holds the function, since those reach different state. */
const inputDigests = new WeakMap<object, Map<string, string>>();

/** Empties each function that a package has memoized, if the module state that its code reaches has changed. */
export function clearStaleMemoizers(segments: Map<AppliedSegment, ManifestSegment>): void {
  for (const [{ nodes, label }, { memoInputDigest }] of segments) {
    if (!memoInputDigest) continue;
    for (const { type, value, isAdopted } of nodes) {
      if (type !== "opaque" || !isAdopted) continue;
      const digests = inputDigests.getOrInsertComputed(value, () => new Map());
      if (digests.getOrInsert(label, memoInputDigest) !== memoInputDigest) getMemoCache(value)?.clear();
      digests.set(label, memoInputDigest);
    }
  }
}
