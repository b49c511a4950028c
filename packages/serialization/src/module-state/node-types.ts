// How the script and the worker both classify the objects in module state.
import { EventEmitter } from "node:events";
import { inspect, types } from "node:util";
import { getFunctionText } from "../analysis/script.ts";
import { inspectFunction } from "../analysis/inspector.ts";
import { readPromise, readProxyParts } from "../analysis/internal-slots.ts";
import { readPrivateFields } from "../analysis/private-fields.ts";
import { getThreadLocal } from "../closures/thread-local.ts";
import { computeHash } from "../modules/code-registry.ts";
import { builtinByPrototype } from "../values/builtins.ts";
import { serialize } from "../values/graph-writer.ts";
import { measureData } from "./data-shape.ts";
import type { FacetName } from "./facets.ts";
import { getIntlRecipe } from "./intl-objects.ts";
import {
  CLASS_LINK,
  FULFILLED_LINK,
  HANDLER_LINK,
  PROTOTYPE_LINK,
  REJECTED_LINK,
  TARGET_LINK,
  type NodeType,
} from "./state-format.ts";

const CONTAINER_TYPES = new Map<object | null, NodeType>([
  [Object.prototype, "object"],
  [null, "object"],
  [EventEmitter.prototype, "object"],
  [Array.prototype, "array"],
  [Map.prototype, "map"],
  [Set.prototype, "set"],
]);

const SIGNATURE_DEPTH = 4;

/** The type of an object whose state is all in its facets, and the prototypes between it and its built-in class. */
export function getContainerType(value: object): { type: NodeType; prototypes: object[] } | undefined {
  const prototypes: object[] = [];
  if (types.isProxy(value) || types.isModuleNamespaceObject(value)) return undefined;
  for (
    let prototype = Object.getPrototypeOf(value) as object | null;
    ;
    prototype = Object.getPrototypeOf(prototype) as object | null
  ) {
    const type = CONTAINER_TYPES.get(prototype);
    if (type) return { type, prototypes };
    if (builtinByPrototype.has(prototype) || types.isProxy(prototype)) return undefined;
    prototypes.push(prototype!);
  }
}

export function listFacets(type: NodeType, value: object, isClass: boolean, tracksProperties = false): FacetName[] {
  const facets: FacetName[] = type === "array" || type === "map" || type === "set" ? [type] : [];
  // Checking a collection for other keys costs as much as reading it, so that is optional.
  if (facets.length === 0 || tracksProperties || !CONTAINER_TYPES.has(Object.getPrototypeOf(value) as object))
    facets.push("properties");
  if (isClass) facets.push("prototype");
  if (readPrivateFields(value).length > 0) facets.push("private");
  return facets;
}

/** The link from an object to its class or prototype. An ordinary object or collection has none. */
export function getPrototypeLink(value: object): [name: string, target: object | null] | undefined {
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype !== null && prototype !== EventEmitter.prototype && CONTAINER_TYPES.has(prototype)) return undefined;
  const userClass: unknown = prototype && Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
  return typeof userClass === "function" && userClass.prototype === prototype
    ? [CLASS_LINK, userClass]
    : [PROTOTYPE_LINK, prototype];
}

/** The target and handler of a proxy, or the result of a promise. A pending promise has no link. */
export function listInternalLinks(value: object): [name: string, target: unknown][] {
  if (types.isProxy(value))
    return readProxyParts(value).map((part, index) => [index === 0 ? TARGET_LINK : HANDLER_LINK, part]);
  const [state, result] = readPromise(value);
  return state === "pending" ? [] : [[state === "fulfilled" ? FULFILLED_LINK : REJECTED_LINK, result]];
}

/** Equal for functions with the same source, and for objects whose classes have the same name. */
export function getTag(value: object): string {
  if (types.isProxy(value)) return "Proxy";
  if (typeof value !== "function") return String((Object.getPrototypeOf(value) as object | null)?.constructor?.name);
  return computeHash(getFunctionText(value));
}

/** A digest of what can be seen of a value that is not sent. Plain data is covered completely. */
export function computeSignature(value: object): string {
  const recipe = getIntlRecipe(value);
  if (recipe) return computeHash(JSON.stringify(recipe));
  const isPlain = measureData(value).isPlain;
  return computeHash(
    isPlain
      ? (serialize(value, "value") as Uint8Array)
      : inspect(value, { depth: SIGNATURE_DEPTH, customInspect: false }),
  );
}

/** The function that a bound function or a `threadLocal` getter calls, followed by the bound values. */
export function listWrappedValues(fn: object): unknown[] | undefined {
  const threadLocal = getThreadLocal(fn);
  if (threadLocal) return [threadLocal.create];
  const bound = Function.prototype.toString.call(fn).endsWith("{ [native code] }")
    ? inspectFunction(fn).bound
    : undefined;
  return bound && [bound.target, bound.self, ...bound.args];
}
