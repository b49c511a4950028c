import { types } from "node:util";
import type { DataShape } from "../analysis/find-writes.ts";

export interface MeasuredData extends DataShape {
  /** The number of items and properties, with 64 bytes of a buffer counted as one. */
  entryCount: number;
  /** It has no functions, accessors or instances of the user's classes. */
  isPlain: boolean;
}

const BYTES_PER_ENTRY = 64;
const PLAIN_PROTOTYPES = new Set<unknown>([Object.prototype, Array.prototype, Map.prototype, Set.prototype, null]);

export function measureData(root: unknown): MeasuredData {
  const data = { depth: 0, objectKeys: new Set<string>(), entryCount: 0, isPlain: true };
  const visited = new Set<object>();
  let level: object[] = [];
  const addChild = (value: unknown): boolean => {
    data.entryCount += 1;
    if (Object(value) !== value) return false;
    if (visited.has(value as object)) data.depth = Infinity;
    else level.push(value as object);
    visited.add(value as object);
    return true;
  };
  for (addChild(root); level.length > 0; data.depth += 1) {
    const objects = level;
    level = [];
    for (const object of objects) {
      if (ArrayBuffer.isView(object)) data.entryCount += object.byteLength / BYTES_PER_ENTRY;
      else if (types.isProxy(object) || !PLAIN_PROTOTYPES.has(Object.getPrototypeOf(object))) data.isPlain = false;
      else if (Array.isArray(object) || object instanceof Set) object.forEach(addChild);
      else if (object instanceof Map) object.forEach((value, key) => [addChild(key), addChild(value)]);
      else
        for (const key of Object.keys(object)) {
          const descriptor = Object.getOwnPropertyDescriptor(object, key)!;
          if (!("value" in descriptor)) data.isPlain = false;
          else if (addChild(descriptor.value)) data.objectKeys.add(key);
        }
    }
  }
  return data;
}
