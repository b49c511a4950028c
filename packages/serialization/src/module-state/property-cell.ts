import { readVariable } from "../analysis/inspector.ts";
import type { Cell } from "../analysis/variable-accessor.ts";
import { getValueAtPath } from "../modules/imports.ts";
import { ABSENT } from "./facets.ts";

/**
 * The property at `path` as a cell, whose value is `ABSENT` while it does not exist. Unless `callsGetter` is set, the
 * value of an accessor property is its getter, through which the variables behind it are reached.
 */
export function createPropertyCell(root: object, path: string[], callsGetter = false): Cell {
  const [holderPath, key] = [path.slice(0, -1), path.at(-1)!];
  const getHolder = (): Record<string, unknown> => Object(getValueAtPath(root, holderPath)) as Record<string, unknown>;
  const isAccessor = !callsGetter && "get" in (Object.getOwnPropertyDescriptor(getHolder(), key) ?? {});
  return {
    get value() {
      const holder = holderPath.length === 0 ? (root as Record<string, unknown>) : getHolder();
      if (isAccessor) return (Object.getOwnPropertyDescriptor(holder, key) as { get?: unknown } | undefined)?.get;
      const value = readVariable(holder, key)?.value;
      return value === undefined && !(key in holder) ? ABSENT : value;
    },
    set value(value) {
      if (value === ABSENT) Reflect.deleteProperty(getHolder(), key);
      else Reflect.set(getHolder(), key, value);
    },
  };
}
