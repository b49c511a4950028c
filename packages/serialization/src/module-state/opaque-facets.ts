// The parts of an opaque value that its public interface can read and write. The worker applies them to its own value.
import { types } from "node:util";
import { measureData } from "./data-shape.ts";
import type { Facet, FacetName } from "./facets.ts";

/** The interface of `Map`, as an LRU cache or `Headers` implements it. */
type Collection = Pick<Map<unknown, unknown>, "entries" | "set" | "delete">;

/** A node of the linked list in which Node's `EventTarget` keeps the listeners of one event type. */
interface ListenerNode {
  next?: ListenerNode;
  listener: () => void;
  once: boolean;
  capture: boolean;
}

const COLLECTION_METHODS = ["get", "has", "set", "delete", "entries"];
const OPTIONS_KEY = /^_?(opts|options|optionValues|config|settings|defaults|args|processedArgs)$/;
const LISTENERS_KEY = Reflect.ownKeys(new EventTarget()).find((key) => String(key) === "Symbol(kEvents)");

const settingPaths = new WeakMap<object, Set<string>>();

/** Adds dotted property paths to those that the "settings" facet of `value` covers. */
export function addSettingPaths(value: object, paths: string[]): void {
  for (const path of paths) settingPaths.getOrInsertComputed(value, () => new Set()).add(path);
}

/** The own properties of a package's object that hold its options as plain data, such as a parsed command line. */
export function listOptionKeys(value: object): string[] {
  return Object.keys(value).filter((key) => {
    const descriptor = OPTIONS_KEY.test(key) ? Object.getOwnPropertyDescriptor(value, key)! : {};
    return "value" in descriptor && measureData(descriptor.value).isPlain;
  });
}

/** The index of a facet never changes, so "settings", which may appear later, is the last. */
export function listOpaqueFacets(value: object): FacetName[] {
  if (types.isProxy(value)) return [];
  const settings: FacetName[] = settingPaths.has(value) ? ["settings"] : [];
  if (value instanceof AbortController) return ["abort", ...settings];
  if (Object.getPrototypeOf(value) === EventTarget.prototype) return ["listeners", ...settings];
  return isCollection(value) ? ["entries", ...settings] : settings;
}

/** The cache of a memoized function, as `fn.cache.clear()` or `fn.clear()` empties it. Its entries cannot be listed. */
export function getMemoCache(value: object): { clear(): void } | undefined {
  if (typeof value !== "function" || types.isProxy(value)) return undefined;
  const holders = [readPath(value, ["cache"]), value] as ({ clear(): void } | undefined)[];
  return holders.find((holder) => typeof holder?.clear === "function");
}

/** Entries of path and value. Objects other than options are omitted, since a getter may return a new one each time. */
export const SETTINGS_FACET: Facet<object> = {
  stride: 2,
  read: (target) =>
    [...(settingPaths.get(target) ?? [])].flatMap((path) => {
      const value = readPath(target, path.split("."));
      const isStored = OPTIONS_KEY.test(path) && Object.getOwnPropertyDescriptor(target, path)?.value === value;
      return Object(value) === value && !isStored ? [] : [path, value];
    }),
  write(target, items) {
    for (let index = 0; index < items.length; index += 2) {
      const names = (items[index] as string).split(".");
      if (!Object.is(readPath(target, names), items[index + 1]))
        Reflect.set(Object(readPath(target, names.slice(0, -1))) as object, names.at(-1)!, items[index + 1]);
    }
  },
  matches: (target, items) =>
    items.every(
      (path, index) => index % 2 === 1 || Object.is(readPath(target, (path as string).split(".")), items[index + 1]),
    ),
};

/** The order is ignored, since a lookup in an LRU cache changes it. */
export const ENTRIES_FACET: Facet<Collection> = {
  stride: 2,
  read: (collection) => [...collection.entries()].flat(),
  write(collection, items) {
    for (const [key] of [...collection.entries()]) collection.delete(key);
    // An LRU cache lists its most recent entry first.
    for (let index = items.length - 2; index >= 0; index -= 2) collection.set(items[index], items[index + 1]);
  },
  matches(collection, items) {
    const entries = new Map(collection.entries());
    return (
      2 * entries.size === items.length &&
      items.every((key, index) => index % 2 === 1 || Object.is(entries.get(key), items[index + 1]))
    );
  },
};

export const ABORT_FACET: Facet<AbortController> = {
  stride: 1,
  read: ({ signal }) => (signal.aborted ? [signal.reason as unknown] : []),
  write: (controller, items) => items.forEach((reason) => controller.abort(reason)),
};

/** Four items for each listener: event type, listener, `once` and `capture`. */
export const LISTENERS_FACET: Facet<EventTarget> = {
  stride: 1,
  read: (target) => listListeners(target).flat(),
  write(target, items) {
    for (const [type, listener, , capture] of listListeners(target))
      target.removeEventListener(type, listener, { capture });
    for (let index = 0; index < items.length; index += 4) {
      const [type, listener, once, capture] = items.slice(index, index + 4) as Listener;
      target.addEventListener(type, listener, { once, capture });
    }
  },
};

type Listener = [type: string, listener: () => void, once: boolean, capture: boolean];

function listListeners(target: EventTarget): Listener[] {
  const listeners: Listener[] = [];
  const listsByType = (LISTENERS_KEY && Reflect.get(target, LISTENERS_KEY)) as Map<string, ListenerNode> | undefined;
  for (const [type, head] of listsByType ?? [])
    for (let node = head.next; node; node = node.next) listeners.push([type, node.listener, node.once, node.capture]);
  return listeners;
}

function isCollection(value: object): boolean {
  try {
    if (!COLLECTION_METHODS.every((name) => typeof Reflect.get(value, name) === "function")) return false;
    // The `entries` of a remote store returns a promise, and must not be called.
    const { entries } = value as { entries: (this: object) => object };
    return !types.isAsyncFunction(entries) && Symbol.iterator in value && Symbol.iterator in entries.call(value);
  } catch {
    return false;
  }
}

/** Undefined if a getter throws, as that of a closed connection may. */
function readPath(root: object, names: string[]): unknown {
  try {
    return names.reduce((holder: unknown, name) => (holder as Record<string, unknown> | undefined)?.[name], root);
  } catch {
    return undefined;
  }
}
