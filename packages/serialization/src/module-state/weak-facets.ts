// WeakMaps and WeakSets as lists of key and value. The value of a WeakSet's member is `true`.
import { listWeakKeys } from "../analysis/internal-slots.ts";
import { listFieldNames } from "../analysis/private-fields.ts";
import { isWeakStore, readWeakField, writeWeakField, type WeakStore } from "../analysis/weak-fields.ts";
import type { Facet } from "./facets.ts";

/** A snapshot keeps its keys alive, so a larger collection counts as a cache and stays the worker's own. */
const MAX_SENT_WEAK_ENTRIES = 1000;

const stateKeys = new WeakSet<WeakKey>();
const oversizedCollections = new WeakSet<object>();

/** On a worker, only the entries with such a key are tracked. The others belong to objects that tasks created. */
export function registerStateKey(key: WeakKey): void {
  stateKeys.add(key);
}

/** False for the private fields of a class, which are sent with each instance, and for an oversized collection. */
export function isSentWeakCollection(collection: WeakStore): boolean {
  if (isWeakStore(collection) || oversizedCollections.has(collection)) return false;
  if (listKeys(collection).length > MAX_SENT_WEAK_ENTRIES) oversizedCollections.add(collection);
  return !isWeakStore(collection) && !oversizedCollections.has(collection);
}

export const ALL_WEAK_ENTRIES_FACET = createWeakFacet(() => true);
export const STATE_WEAK_ENTRIES_FACET = createWeakFacet((key) => stateKeys.has(key));

function createWeakFacet(isTracked: (key: WeakKey) => boolean): Facet<WeakStore> {
  const listTrackedKeys = (collection: WeakStore): object[] => listKeys(collection).filter(isTracked);
  return {
    stride: 2,
    read: (collection) => listTrackedKeys(collection).flatMap((key) => [key, readWeakField(collection, key)]),
    write(collection, items) {
      for (const key of listTrackedKeys(collection)) collection.delete(key);
      for (let index = 0; index < items.length; index += 2)
        writeWeakField(collection, items[index] as object, items[index + 1]);
    },
    matches(collection, items) {
      for (let index = 0; index < items.length; index += 2) {
        const key = items[index] as object;
        if (!collection.has(key) || !Object.is(readWeakField(collection, key), items[index + 1])) return false;
        stateKeys.add(key);
      }
      return 2 * listTrackedKeys(collection).length <= items.length;
    },
  };
}

function listKeys(collection: WeakStore): object[] {
  if (isWeakStore(collection)) return [];
  const keys = listWeakKeys(collection) as object[];
  // Listing the fields of an instance registers the stores of its classes.
  if (typeof keys[0] === "object") listFieldNames(keys[0]);
  return isWeakStore(collection) ? [] : keys;
}
