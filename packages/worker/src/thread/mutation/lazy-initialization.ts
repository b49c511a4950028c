import { getPackageRoot, getScriptById, inspectFunction } from "@tsworker/serialization";
import { areEqualExceptProperties, hasPlainPrototype, type ObjectState } from "./object-state.ts";

/** A nested object may as well be a collection's storage, so only its key tells that it is a cache. */
const CACHE_KEY = /cache|memo(?!ry)/i;

/** An object's recorded state, with the object through which it was first reached. */
export interface SnapshotEntry {
  object: object;
  state: ObjectState;
  parent: SnapshotEntry | undefined;
}

const isPackageByPrototype = new WeakMap<object, boolean>();

/**
 * Whether the change from `entry.state` to `current` is an npm package's object caching what it computed on a read:
 * a getter replaced by its value, or an empty field filled in the instance itself or in one of its caches.
 */
export function isLazyInitialization(entry: SnapshotEntry, current: ObjectState): boolean {
  let [owner, isInCache] = [entry, false];
  for (; hasPlainPrototype(owner.object) && owner.parent; owner = owner.parent) {
    const { keys, values } = owner.parent.state;
    isInCache ||= CACHE_KEY.test(String(keys[values.indexOf(owner.object)]));
  }
  const { state } = entry;
  if (!areEqualExceptProperties(state, current) || !isPackageInstance(owner.state)) return false;
  const mayFillFields = owner === entry || isInCache;
  const currentValues = new Map(current.keys.map((key, index) => [key, current.values[index]]));
  const isPreserved = (key: PropertyKey, index: number): boolean => {
    const value = state.values[index];
    if (!currentValues.has(key)) return false;
    if (Object.is(value, currentValues.get(key)) || state.accessorKeys?.includes(key)) return true;
    // Apache Arrow marks a count that it has not computed yet with -1.
    return mayFillFields && (value === null || value === undefined || (key === "_nullCount" && value === -1));
  };
  return state.keys.every(isPreserved) && (mayFillFields || current.keys.length === state.keys.length);
}

function isPackageInstance({ prototype }: ObjectState): boolean {
  if (prototype === null) return false;
  return isPackageByPrototype.getOrInsertComputed(prototype, () => {
    const constructor: unknown = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
    const location = typeof constructor === "function" ? inspectFunction(constructor).location : undefined;
    const script = location && getScriptById(location.scriptId);
    return script !== undefined && getPackageRoot(script.path) !== undefined;
  });
}
