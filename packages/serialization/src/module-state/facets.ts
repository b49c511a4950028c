// Every mutable aspect of an object is read as a flat list, so that one piece of code can compare, send and restore it.
import { types } from "node:util";
import { isPromisePending } from "../analysis/internal-slots.ts";
import { readPrivateFields, writePrivateField } from "../analysis/private-fields.ts";
import type { Cell } from "../analysis/variable-accessor.ts";
import { hasOnlyIndexKeys } from "../values/properties.ts";
import { ABORT_FACET, ENTRIES_FACET, LISTENERS_FACET, SETTINGS_FACET } from "./opaque-facets.ts";
import { ALL_WEAK_ENTRIES_FACET, STATE_WEAK_ENTRIES_FACET } from "./weak-facets.ts";

export type FacetName = keyof typeof FACETS;

export interface Facet<Target = never> {
  /** The number of list items for each entry. If it is more than 1, the first item is the entry's key. */
  stride: number;
  read(target: Target): unknown[];
  write(target: Target, items: unknown[]): void;
  /** As comparing with `read`, without allocating. */
  matches?(target: Target, items: unknown[]): boolean;
}

/** The contents of one facet of `target` at some moment. */
export interface FacetSnapshot {
  facet: FacetName;
  target: object;
  items: unknown[];
}

/** The value of a cell for a property that does not exist. */
export const ABSENT = Symbol("absent");

const [ENUMERABLE, WRITABLE, CONFIGURABLE, ACCESSOR] = [1, 2, 4, 8];
const ORDINARY_PROPERTY = ENUMERABLE | WRITABLE | CONFIGURABLE;

/** Every function has these, and its source defines them. */
const FUNCTION_KEYS = new Set<PropertyKey>(["length", "name", "prototype", "arguments", "caller"]);

/** Entries of key, attributes, value or getter, and setter. */
function createPropertiesFacet<Target>(
  getHolder: (target: Target) => object,
  listKeys: (holder: object) => PropertyKey[],
): Facet<Target> {
  return {
    stride: 4,
    read: (target) => readProperties(getHolder(target), listKeys(getHolder(target))),
    write(target, items) {
      const holder = getHolder(target);
      const keys = listKeys(holder);
      // Properties are redefined from the first difference on, since their order is observable.
      let sameCount = 0;
      while (sameCount < keys.length && keys[sameCount] === items[4 * sameCount]) sameCount += 1;
      for (const key of keys.slice(sameCount)) Reflect.deleteProperty(holder, key);
      for (let index = 0; index < items.length; index += 4) {
        const [key, flags, value, set] = items.slice(index, index + 4) as [PropertyKey, number, never, never];
        Reflect.defineProperty(holder, key, {
          enumerable: (flags & ENUMERABLE) > 0,
          configurable: (flags & CONFIGURABLE) > 0,
          ...(flags & ACCESSOR ? { get: value, set } : { value, writable: (flags & WRITABLE) > 0 }),
        });
      }
    },
    matches(target, items) {
      const holder = getHolder(target) as Record<PropertyKey, unknown>;
      let enumerableCount = 0;
      for (let index = 0; index < items.length; index += 4) {
        const [key, flags] = [items[index] as PropertyKey, items[index + 1] as number];
        if (flags & ENUMERABLE && typeof key === "string") enumerableCount += 1;
        if (!(flags & ACCESSOR)) {
          if (!Object.is(holder[key], items[index + 2])) return false;
        } else if (!areItemsEqual(readProperties(holder, [key]), items.slice(index, index + 4))) return false;
      }
      // Listing all keys of each function would take longer than the rest of a submit.
      if (typeof target === "function") return Object.keys(holder).length === enumerableCount;
      const keys = listKeys(holder);
      return 4 * keys.length === items.length && keys.every((key, index) => key === items[4 * index]);
    },
  };
}

export const FACETS = {
  cell: {
    stride: 2,
    read: (cell: Cell) => [null, cell.value],
    write: (cell: Cell, [, value]) => void Reflect.set(cell, "value", value),
    matches: (cell: Cell, items) => Object.is(cell.value, items[1]),
  },
  properties: createPropertiesFacet((target: object) => target, listOwnKeys),
  prototype: createPropertiesFacet(
    (userClass: { prototype: object }) => userClass.prototype,
    (prototype) => Reflect.ownKeys(prototype),
  ),
  private: {
    stride: 2,
    read: (target: object) => readPrivateFields(target).flat(),
    write(target: object, items) {
      for (let index = 0; index < items.length; index += 2)
        writePrivateField(target, items[index] as string, items[index + 1]);
    },
  },
  array: {
    stride: 1,
    read: (array: unknown[]) =>
      Array.from({ length: array.length }, (_, index) => (index in array ? array[index] : ABSENT)),
    write(array: unknown[], items) {
      Reflect.set(array, "length", items.length);
      items.forEach((item, index) =>
        item === ABSENT ? Reflect.deleteProperty(array, index) : Reflect.set(array, index, item),
      );
    },
    matches: (array: unknown[], items) =>
      array.length === items.length &&
      items.every((item, index) => (item === ABSENT ? !(index in array) : Object.is(item, array[index]))),
  },
  map: {
    stride: 2,
    read(map: Map<unknown, unknown>) {
      const items: unknown[] = [];
      Map.prototype.forEach.call(map, (value, key) => items.push(key, value));
      return items;
    },
    write(map: Map<unknown, unknown>, items) {
      Map.prototype.clear.call(map);
      for (let index = 0; index < items.length; index += 2) Map.prototype.set.call(map, items[index], items[index + 1]);
    },
  },
  set: {
    stride: 1,
    read: (set: Set<unknown>): unknown[] => [...Set.prototype.values.call(set)],
    write(set: Set<unknown>, items) {
      Set.prototype.clear.call(set);
      for (const item of items) Set.prototype.add.call(set, item);
    },
  },
  bytes: {
    stride: 1,
    read: (target: ArrayBufferView | ArrayBuffer) => [viewBytes(target).slice()],
    write: (target: ArrayBufferView | ArrayBuffer, [bytes]) => viewBytes(target).set(bytes as Uint8Array),
    matches: (target: ArrayBufferView | ArrayBuffer, [bytes]) =>
      Buffer.compare(viewBytes(target), bytes as Uint8Array) === 0,
  },
  date: {
    stride: 1,
    read: (date: Date) => [Date.prototype.getTime.call(date)],
    write: (date: Date, [time]) => void Date.prototype.setTime.call(date, time as number),
  },
  url: {
    stride: 1,
    read: ({ href }: URL) => [href],
    write: (url: URL, [href]) => void (url.href = href as string),
  },
  query: {
    stride: 1,
    read: (query: URLSearchParams) => [String(query)],
    write(query: URLSearchParams, [text]) {
      for (const name of [...query.keys()]) query.delete(name);
      for (const [name, value] of new URLSearchParams(text as string)) query.append(name, value);
    },
  },
  weak: STATE_WEAK_ENTRIES_FACET,
  settings: SETTINGS_FACET,
  entries: ENTRIES_FACET,
  abort: ABORT_FACET,
  listeners: LISTENERS_FACET,
  // The rest are never sent. They tell the script when to capture a segment again.
  allWeak: ALL_WEAK_ENTRIES_FACET,
  pending: {
    stride: 1,
    read: (value: Promise<unknown> | AbortSignal) => [
      types.isPromise(value) ? isPromisePending(value) : !value.aborted,
    ],
    write: () => undefined,
  },
} satisfies Record<string, Facet>;

export function takeSnapshot(facet: FacetName, target: object): FacetSnapshot {
  return { facet, target, items: FACETS[facet].read(target as never) };
}

export function isUnchanged({ facet: name, target, items }: FacetSnapshot): boolean {
  const facet: Facet = FACETS[name];
  try {
    return facet.matches?.(target as never, items) ?? areItemsEqual(facet.read(target as never), items);
  } catch {
    // It could be read before, so it has changed, as when its buffer was transferred.
    return false;
  }
}

/** Makes the target match the snapshot. False if that is impossible, as for a frozen object. */
export function restoreSnapshot(snapshot: FacetSnapshot): boolean {
  if (isUnchanged(snapshot)) return true;
  try {
    FACETS[snapshot.facet].write(snapshot.target as never, snapshot.items);
  } catch {
    return false;
  }
  return isUnchanged(snapshot);
}

/** The facet that holds the state of a built-in object which refers to no other objects. */
export function getAtomFacet(value: object): FacetName | undefined {
  if (ArrayBuffer.isView(value) || types.isArrayBuffer(value)) return "bytes";
  if (types.isDate(value)) return "date";
  if (value instanceof URLSearchParams) return "query";
  return types.isRegExp(value) ? "properties" : value instanceof URL ? "url" : undefined;
}

/** The entries of a facet whose stride is more than 1, by key. */
export function groupEntries(facet: FacetName, items: unknown[]): Map<unknown, unknown[]> {
  const { stride } = FACETS[facet];
  const entries = new Map<unknown, unknown[]>();
  for (let index = 0; index < items.length; index += stride)
    entries.set(items[index], items.slice(index, index + stride));
  return entries;
}

/** Whether the keys of `facet` are arbitrary values, as opposed to property names. */
export function isKeyedCollection(facet: FacetName): boolean {
  return facet === "map" || facet === "weak" || facet === "entries";
}

/** Whether the attributes in an entry of the "properties" facet are those of a non-configurable accessor. */
export function isFixedAccessor(flags: number): boolean {
  return (flags & (ACCESSOR | CONFIGURABLE)) === ACCESSOR;
}

/** The index of the value within an entry. */
export function getValueOffset(facet: FacetName): number {
  return FACETS[facet].stride >> 1;
}

export function areItemsEqual(items: unknown[] | undefined, others: unknown[] | undefined): boolean {
  if (!items || !others) return items === others;
  return items.length === others.length && items.every((item, index) => Object.is(item, others[index]));
}

function readProperties(holder: object, keys: PropertyKey[]): unknown[] {
  const items: unknown[] = [];
  for (const key of keys) {
    const descriptor: Partial<Record<keyof PropertyDescriptor, unknown>> = Object.getOwnPropertyDescriptor(
      holder,
      key,
    )!;
    const { enumerable, writable, configurable } = descriptor;
    const flags =
      enumerable && writable && configurable
        ? ORDINARY_PROPERTY
        : (enumerable ? ENUMERABLE : 0) | (writable ? WRITABLE : 0) | (configurable ? CONFIGURABLE : 0);
    if ("value" in descriptor) items.push(key, flags, descriptor.value, undefined);
    else items.push(key, flags | ACCESSOR, descriptor.get, descriptor.set);
  }
  return items;
}

function listOwnKeys(holder: object): PropertyKey[] {
  if (Array.isArray(holder))
    return hasOnlyIndexKeys(holder) ? [] : Reflect.ownKeys(holder).filter((key) => !/^(\d+|length)$/.test(String(key)));
  const keys = Reflect.ownKeys(holder);
  return typeof holder === "function"
    ? keys.filter((key) => !FUNCTION_KEYS.has(key) && key !== Symbol.hasInstance)
    : keys;
}

function viewBytes(target: ArrayBufferView | ArrayBuffer): Uint8Array {
  return ArrayBuffer.isView(target)
    ? new Uint8Array(target.buffer, target.byteOffset, target.byteLength)
    : new Uint8Array(target);
}
