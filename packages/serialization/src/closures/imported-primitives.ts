import { types } from "node:util";
import { flattenPrimitives, WHOLE } from "./flatten-primitives.ts";
import type { FreeVariable } from "../analysis/analyze-function.ts";

/** Enough for any object of settings, while a large table costs each submit next to nothing. */
const MAX_ENTRIES = 200;

/** A function that fills a collection by itself takes it for a cache, and expects nothing of it. */
const FILLING_METHODS = /^(set|add|push|unshift|getOrInsert\w*)$/;

/** The primitives that a function reads from an import, which are part of its checkpoint key. */
export function listPrimitivesRead(imported: unknown, { members }: FreeVariable): [path: string[], value: unknown][] {
  const found = new Map<string, [string[], unknown]>();
  const add = (start: string[], value: unknown): void => {
    for (const [key, primitive] of flattenPrimitives(value, MAX_ENTRIES)) {
      const path = [...start, ...(JSON.parse(key) as string[])];
      if (primitive !== WHOLE && typeof primitive !== "symbol") found.set(JSON.stringify(path), [path, primitive]);
    }
  };
  const isFilled = (path: string[]): boolean =>
    members.some(
      (other) => FILLING_METHODS.test(other[path.length] ?? "") && path.every((key, at) => key === other[at]),
    );

  for (const member of members) {
    let [value, depth] = [imported, 0];
    for (; depth < member.length && Object(value) === value; depth++) {
      const [holder, path, key] = [value as object, member.slice(0, depth), member[depth]!];
      if (isCollection(holder) && !isFilled(path)) {
        // A method may read any part of it, and an item may be there only because its length differs.
        if (typeof Reflect.get(holder, key) === "function") add(path, holder);
        else if ("length" in holder) add([...path, "length"], holder.length);
      }
      // Getters are a module's exports at the first step, and beyond it the user's own code, or a collection's size.
      if (depth > 0 && key !== "size" && !isData(holder, key)) break;
      value = Reflect.get(holder, key);
    }
    if (typeof value !== "function" && (depth === member.length || Object(value) !== value))
      add(member.slice(0, depth), value);
  }
  return [...found.values()];
}

function isCollection(value: object): boolean {
  return Array.isArray(value) || types.isTypedArray(value) || types.isMap(value) || types.isSet(value);
}

function isData(target: object, key: string): boolean {
  return !(key in target) || "value" in (Object.getOwnPropertyDescriptor(target, key) ?? {});
}
