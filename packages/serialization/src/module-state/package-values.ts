import { EventEmitter } from "node:events";
import { types } from "node:util";
import { getVariableValue, inspectFunction } from "../analysis/inspector.ts";
import { getScriptById } from "../analysis/script.ts";
import { describeHiddenState } from "../closures/private-state.ts";
import { classifyScript } from "../modules/classify.ts";
import { FACETS, getAtomFacet } from "./facets.ts";
import { getContainerType } from "./node-types.ts";

/** A generator or a formatter has a few closures. A schema or a logger has hundreds, and caches that change with use. */
const MAX_TRACKED_CLOSURES = 12;
const MAX_TRACKED_OBJECTS = 100_000;
const MAX_INSPECTED_FUNCTIONS = 300;

export interface PackageValueScan {
  /** It is small and plain enough to be compared and copied. */
  isTrackable: boolean;
  /** The user's functions inside it, such as the one that it memoizes. Their variables are module state. */
  userFunctions: object[];
}

/** Looks through a value that a package or Node created. `isExported` tells the functions that go by reference. */
export function scanPackageValue(root: object, isExported: (fn: object) => boolean): PackageValueScan {
  const isCache = !types.isProxy(root) && ["get", "set", "has"].every((name) => name in root);
  const scan: PackageValueScan = { isTrackable: !isCache, userFunctions: [] };
  const objects = new Set<unknown>([root]);
  let [closureCount, functionCount] = [0, 0];
  for (const value of objects as Set<object>) {
    if (objects.size > MAX_TRACKED_OBJECTS || functionCount > MAX_INSPECTED_FUNCTIONS)
      return { ...scan, isTrackable: false };
    if (types.isProxy(value) || value === globalThis || value === process || ArrayBuffer.isView(value)) {
      scan.isTrackable &&= ArrayBuffer.isView(value);
      continue;
    }
    const children = FACETS.properties.read(value);
    scan.isTrackable &&= children.filter((child) => typeof child === "function").length <= MAX_TRACKED_CLOSURES;
    if (typeof value === "function") {
      functionCount += 1;
      const { location, scopes, bound } = inspectFunction(value);
      const script = location && getScriptById(location.scriptId);
      if (script && classifyScript(script) !== "package") scan.userFunctions.push(value);
      if ((script ? classifyScript(script) !== "package" : !bound) || (scan.isTrackable && isExported(value))) continue;
      scan.isTrackable &&= ++closureCount <= MAX_TRACKED_CLOSURES;
      // The outer two scopes are the file and the global object.
      for (const scope of scopes.slice(0, -2).slice(0, 1))
        children.push(...Object.keys(scope).map((name) => getVariableValue(scope, name)));
      if (bound) children.push(bound.target, bound.self, ...bound.args);
    } else {
      const container = getContainerType(value);
      scan.isTrackable &&= container
        ? !(value instanceof EventEmitter) && !hasHiddenState(value, container.prototypes)
        : getAtomFacet(value) !== undefined;
      if (container?.type === "map" || container?.type === "set" || container?.type === "array")
        for (const item of FACETS[container.type].read(value as never)) children.push(item);
    }
    for (const child of children) if (Object(child) === child) objects.add(child);
  }
  return scan;
}

/** Whether the ordinary serializer rejects instances of these classes, as it does native handles. */
function hasHiddenState(value: object, prototypes: object[]): boolean {
  return (
    types.isExternal(value) ||
    prototypes.some(
      ({ constructor }) => typeof constructor === "function" && describeHiddenState(constructor) !== undefined,
    )
  );
}
