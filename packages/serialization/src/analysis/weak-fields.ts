import { types } from "node:util";
import { inspectFunction, lookUpVariable } from "./inspector.ts";

/** How esbuild adds a lowered private member, and how tsc or a programmer does. */
const ADDS_THIS = /__privateAdd\(this, ([\w$]+)|([\w$]+)\.(?:set|add)\(this[,)]/g;

export type WeakStore = WeakMap<object, unknown> | WeakSet<object>;

const storesByClass = new WeakMap<object, Map<string, WeakStore>>();
const knownStores = new WeakSet<WeakStore>();

/** Whether `getWeakStores` has returned `collection` for some class. */
export function isWeakStore(collection: WeakStore): boolean {
  return knownStores.has(collection);
}

/** The WeakMaps and WeakSets in which a class keeps the state of its instances, by variable name. */
export function getWeakStores(userClass: object): Map<string, WeakStore> {
  return storesByClass.getOrInsertComputed(userClass, () => {
    const stores = new Map<string, WeakStore>();
    for (const [, lowered, name = lowered!] of Function.prototype.toString.call(userClass).matchAll(ADDS_THIS)) {
      const value = lookUpVariable(inspectFunction(userClass).scopes, name)?.value;
      if (types.isWeakMap(value) || types.isWeakSet(value)) stores.set(name, value);
    }
    for (const store of stores.values()) knownStores.add(store);
    return stores;
  });
}

/** Throws if `store` has no entry for `object`, as reading a missing private field does. */
export function readWeakField(store: WeakStore, object: object): unknown {
  if (!store.has(object)) throw new TypeError("The object has no entry in the store.");
  return "get" in store ? store.get(object) : true;
}

export function writeWeakField(store: WeakStore, object: object, value: unknown): void {
  if ("set" in store) store.set(object, value);
  else store.add(object);
}
