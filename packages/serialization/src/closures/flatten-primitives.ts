import { types } from "node:util";

/** Checkpoint keys depend on these limits. */
export const MAX_DEPTH = 5;
const MAX_ENTRIES = 10_000;
const MAX_ITEMS = 100;

/** Stands for an object all of whose keys are listed, so that any other is known to be missing. */
export const WHOLE = Symbol("whole");

/** The primitives near the top of a value, by their path as JSON. */
export function flattenPrimitives(root: unknown, maxEntries = MAX_ENTRIES): Map<string, unknown> {
  const primitives = new Map<string, unknown>();
  const targets: [string[], unknown][] = [[[], root]];
  for (const [path, value] of targets) {
    if (Object(value) !== value) primitives.set(JSON.stringify(path), value);
    else if (path.length < MAX_DEPTH && targets.length < maxEntries && !types.isProxy(value)) {
      const { entries, isWhole } = listEntries(value as object, maxEntries - targets.length);
      for (const [key, part] of entries) targets.push([[...path, key], part]);
      if (isWhole) primitives.set(JSON.stringify(path), WHOLE);
    }
  }
  return primitives;
}

function listEntries(value: object, maxCount: number): { entries: [string, unknown][]; isWhole: boolean } {
  if (types.isMap(value) || types.isSet(value)) return { entries: [["size", value.size]], isWhole: false };
  if (Array.isArray(value) || types.isTypedArray(value)) {
    const items = Array.prototype.slice.call(value, 0, Math.min(maxCount, MAX_ITEMS)) as unknown[];
    return { entries: [["length", value.length], ...Object.entries(items)], isWhole: false };
  }
  const keys = listKeys(value);
  // Compilers export through getters. Any other is the user's own code, which must not run unasked.
  const isExports = Object.hasOwn(value, "__esModule");
  const readable = keys
    .slice(0, maxCount)
    .filter((key) => isExports || "value" in Object.getOwnPropertyDescriptor(value, key)!);
  const isWhole = readable.length === keys.length && Object.getPrototypeOf(value) === Object.prototype;
  return { entries: readable.map((key) => [key, Reflect.get(value, key)]), isWhole };
}

/** A module that is still loading, in a cycle or behind an `await`, throws for the exports that it lacks. */
function listKeys(value: object): string[] {
  try {
    return Object.keys(value);
  } catch {
    return [];
  }
}
