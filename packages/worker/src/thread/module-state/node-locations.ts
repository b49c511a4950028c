import { inspect } from "node:util";
import { FACETS, isKeyedCollection, type FacetName } from "@tsworker/serialization";
import type { AppliedSegment, StateHeap, StateNode } from "./state-heap.ts";
import { ALL_ENTRIES } from "./tracked-facet.ts";

/** Where a segment holds an object. Locations are written as in the effect analysis. */
export interface NodeLocation {
  location: string;
  parent: NodeLocation | undefined;
  /** The property of the binding's value under which it lies. */
  firstKey: unknown;
  /** As the user would write it. */
  path: string;
}

const locationsBySegment = new WeakMap<AppliedSegment, Map<unknown, NodeLocation>>();

export function createRootLocation(name: string): NodeLocation {
  return { location: name, parent: undefined, firstKey: undefined, path: name };
}

/** The location of each object and cell in `segment`. Only a write or an error needs them. */
export function getLocations(heap: StateHeap, segment: AppliedSegment): Map<unknown, NodeLocation> {
  return locationsBySegment.getOrInsertComputed(segment, () => {
    const root = createRootLocation(segment.label);
    const locations = new Map<unknown, NodeLocation>([[segment.root.target, root]]);
    const addChild = (value: unknown, createLocation: () => NodeLocation): void => {
      if (heap.nodesByValue.has(value as object) && !locations.has(value)) locations.set(value, createLocation());
    };
    addChild(segment.root.scriptItems[1], () => root);
    for (const [value, parent] of locations) {
      const node = heap.nodesByValue.get(value as object);
      for (const { facet, scriptItems } of node?.facets ?? []) {
        const { stride } = FACETS[facet];
        scriptItems.forEach((item, index) =>
          addChild(item, () => locateEntry(parent, facet, stride > 1 ? scriptItems[index - (index % stride)] : index)),
        );
      }
      for (const [name, target] of node?.links ?? [])
        addChild(target, () =>
          name.startsWith("[[")
            ? parent
            : {
                location: name,
                parent: parent.parent ? undefined : parent,
                firstKey: name,
                path: `${name} (captured by ${parent.path})`,
              },
        );
    }
    return locations;
  });
}

/** The location of the entry with this key. */
export function locateEntry(holder: NodeLocation, facet: FacetName, key: unknown): NodeLocation {
  if (facet === "cell") return holder;
  const isNamed = typeof key === "string" && !isKeyedCollection(facet);
  const step = key === ALL_ENTRIES ? "" : isNamed ? `.${key}` : `[${inspect(key, { depth: -1 })}]`;
  return {
    location: isNamed ? key : `${holder.location}*`,
    parent: holder,
    firstKey: holder.firstKey ?? key,
    path: holder.path + step,
  };
}

export function describeNodePath(heap: StateHeap, { segments: [segment], value }: StateNode): string {
  return (segment && getLocations(heap, segment).get(value)?.path) ?? "that the task used";
}
