import { types } from "node:util";
import { TsworkerError } from "@tsworker/protocol";
import { CLASS_LINK, getValueOffset, type ManifestSegment } from "@tsworker/serialization";
import type { LoadedManifest } from "./load-manifest.ts";
import { createRootLocation, getLocations, locateEntry, type NodeLocation } from "./node-locations.ts";
import type { AppliedSegment, StateHeap } from "./state-heap.ts";
import { ALL_ENTRIES, UNANALYZED_CACHE, type FacetChange, type TrackedFacet } from "./tracked-facet.ts";

/** A write is undone after its task, unless it fills a cache. It fails the task if undoing it would mislead. */
export type WriteVerdict =
  | { kind: "undo" }
  | { kind: "cache"; location: string; coversAllEntries: boolean }
  | { kind: "error"; error: TsworkerError };

export interface WriteSite {
  facet: TrackedFacet;
  holder: NodeLocation;
  isReadByScript: (key: unknown) => boolean;
  isCaptured: boolean;
  isFromPackage: boolean;
  /** The properties of an instance are fields, which code does not reach by computed keys. */
  isInstance: boolean;
}

/** `earlierEntry` is what `change` replaced. */
export function classifyWrite(
  { facet, holder, isReadByScript, isCaptured, isFromPackage, isInstance }: WriteSite,
  [key, entry]: FacetChange,
  earlierEntry: unknown[] | undefined,
  manifest: LoadedManifest,
): WriteVerdict {
  const written = locateEntry(holder, facet.facet, key);
  const name = `${isCaptured ? "captured" : "module"} variable ${written.path}`;
  if (isFromPackage && facet.facet === "entries") {
    const location = manifest.caches.has(`${holder.location}*`) ? `${holder.location}*` : UNANALYZED_CACHE;
    return { kind: "cache", location, coversAllEntries: true };
  }
  // An immutable object of a package may cache what it computes.
  if (isFromPackage && key !== ALL_ENTRIES && (earlierEntry?.[getValueOffset(facet.facet)] ?? null) === null)
    return { kind: "undo" };
  if (isReadByScript(key))
    return createError(
      `The task changed the ${name}. The script reads that variable, and would never see the change. Return the new value instead.`,
    );

  const contents =
    facet.facet === "cell" || (isInstance && written.location !== `${holder.location}*`) ? [] : [`${holder.location}*`];
  const cached = [written.location, ...contents].find((location) => manifest.caches.has(location));
  if (cached !== undefined) return { kind: "cache", location: cached, coversAllEntries: cached === contents[0] };

  const locations = [written.location, ...contents];
  for (let ancestor = written.parent; ancestor; ancestor = ancestor.parent) locations.push(`${ancestor.location}/`);
  const changesSize = facet.facet !== "cell" && earlierEntry?.length !== entry?.length;
  const isCarried =
    (changesSize && manifest.carried.has(`${holder.location}#`)) ||
    (!locations.some((location) => manifest.reset.has(location)) &&
      locations.some((location) => manifest.carried.has(location)));
  if (!isCarried || isPendingWork(entry?.[getValueOffset(facet.facet)])) return { kind: "undo" };
  return { kind: "error", error: createCarriedStateError(`the ${name}`) };
}

export function createCarriedStateError(name: string): TsworkerError {
  return new TsworkerError(
    "CAPTURE_CHANGED",
    `The task changed ${name}. Its result depends on the earlier value, and each thread has its own copy, so the values of a counter or a generator would repeat. ` +
      "Pass the value as an argument, reset it at the start of the task, use currentTask().random(), or keep one per thread with threadLocal(() => ...).",
  );
}

/** The tail of a promise chain and a timer hold no data that could repeat. */
function isPendingWork(value: unknown): boolean {
  return types.isPromise(value) || (typeof value === "object" && value !== null && "hasRef" in value);
}

function createError(message: string): WriteVerdict {
  return { kind: "error", error: new TsworkerError("CAPTURE_CHANGED", message) };
}

/** Finds `facet` in the active segments. One that is in none is a captured variable. */
export function locateWrite(
  heap: StateHeap,
  activeSegments: Map<AppliedSegment, ManifestSegment>,
  manifest: LoadedManifest,
  facet: TrackedFacet,
): WriteSite {
  const node = heap.nodesByValue.get(facet.target);
  const holders = [...activeSegments].flatMap(([segment, { scriptReads }]) => {
    const holder =
      segment.root === facet || node?.segments.includes(segment)
        ? getLocations(heap, segment).get(facet.target)
        : undefined;
    return holder ? [{ segment, holder, scriptReads }] : [];
  });
  if (holders.length === 0) {
    const name = String(facet.key).split("\0").at(-1)!;
    return {
      facet,
      holder: createRootLocation(name),
      isReadByScript: () => manifest.capturedReads.includes(name),
      isCaptured: true,
      isFromPackage: false,
      isInstance: false,
    };
  }
  const isReadByScript = (writtenKey: unknown): boolean =>
    holders.some(({ segment, holder, scriptReads }) => {
      const rootType = heap.nodesByValue.get(segment.root.scriptItems[1] as object)?.type;
      if (segment.root === facet || (rootType !== "object" && rootType !== "function")) return scriptReads.length > 0;
      // A bare use of a function or a class is a call, which reads none of its properties.
      return scriptReads.some((key) =>
        key === null ? rootType === "object" : key === locateEntry(holder, facet.facet, writtenKey).firstKey,
      );
    });
  return {
    facet,
    holder: holders[0]!.holder,
    isReadByScript,
    isCaptured: false,
    isFromPackage: node?.isFromPackage === true,
    isInstance: node?.links[0]?.[0] === CLASS_LINK,
  };
}
