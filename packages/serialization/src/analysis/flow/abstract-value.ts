/** Bounds on the abstract domain, so that a loop over a linked list or `x = [x]` reaches a fixed point. */
const MAX_LEVEL = 8;
const MAX_WRAPPER_COUNT = 5;

/** What an expression may evaluate to: a part of the tracked data, or another object that leads to one. */
export type AbstractValue = Data | Wrapper;

/** An object of the tracked data, `level` references or more below its root. */
interface Data {
  kind: "data";
  level: number;
}

/**
 * An object that is not part of the data. "array" includes Sets, iterators and Map entries, "module" is a namespace
 * or `module.exports`, and a "function" returns `inner`. `key` is the property that holds `inner`, if it is known.
 */
interface Wrapper {
  kind: "array" | "map" | "object" | "module" | "function" | "promise";
  key: string | undefined;
  inner: AbstractValue;
  /** The data takes objects from this wrapper, so whatever is stored in it may become part of the data. */
  isSource: boolean;
}

export const ROOT: AbstractValue = { kind: "data", level: 0 };

export function wrapValue(kind: Wrapper["kind"], inner: AbstractValue, key?: string): AbstractValue {
  return { kind, key, inner, isSource: false };
}

export function wrapSource(kind: Wrapper["kind"], inner: AbstractValue, key?: string): AbstractValue {
  return { kind, key, inner, isSource: true };
}

export function getLevel(value: AbstractValue): number {
  return value.kind === "data" ? value.level : getLevel(value.inner);
}

export function getValueId(value: AbstractValue): string {
  if (value.kind === "data") return String(value.level);
  return `${value.kind}${JSON.stringify([value.key, value.isSource])}${getValueId(value.inner)}`;
}

export function isTooDeep(value: AbstractValue, limit = MAX_WRAPPER_COUNT): boolean {
  return value.kind !== "data" && (limit === 0 || isTooDeep(value.inner, limit - 1));
}

/** What `value` holds, under any key. */
export function getChild(value: AbstractValue): AbstractValue {
  return value.kind === "data" ? { kind: "data", level: Math.min(value.level + 1, MAX_LEVEL) } : value.inner;
}

/** What `value[key]` may be. An undefined `key` is computed; undefined `objectKeys` means that any key holds objects. */
export function getProperty(
  value: AbstractValue,
  key: string | undefined,
  objectKeys: ReadonlySet<string> | undefined,
): AbstractValue[] {
  const isIndex = key === undefined || /^\d+$/.test(key);
  switch (value.kind) {
    case "data":
      return isIndex || (objectKeys?.has(key) ?? true) ? [getChild(value)] : [];
    case "array":
      return isIndex ? [value.inner] : [];
    case "object":
    case "module":
      return key === undefined || value.key === undefined || key === value.key ? [value.inner] : [];
    default:
      return [];
  }
}

/** What iterating over `value` may yield. A Map yields new entry pairs, which are not a level of the data. */
export function getElements(value: AbstractValue): AbstractValue[] {
  const child = getChild(value);
  if (value.kind === "data") return [child, wrapValue("array", child)];
  if (value.kind === "map") return [wrapValue("array", child)];
  return value.kind === "array" ? [child] : [];
}

/** Records `value` for `key`, and returns false if it was already recorded. */
export function markVisited<Key>(visited: Map<Key, Set<string>>, key: Key, value: AbstractValue): boolean {
  const ids = visited.getOrInsertComputed(key, () => new Set<string>());
  return ids.size < ids.add(getValueId(value)).size;
}
