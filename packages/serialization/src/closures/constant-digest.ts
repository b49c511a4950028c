// Digests that are equal for a small object and its unchanged copies, in every thread.
import { hash } from "node:crypto";
import { types } from "node:util";
import { hasUserSource } from "../analysis/globals.ts";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { getIntegrityLevel } from "../values/properties.ts";
import { SerializationError } from "../values/serialization-error.ts";
import { getPrivateFields } from "./private-state.ts";

/** These bound the time that a digest adds to a result. */
const MAX_PROPERTY_COUNT = 64;
const MAX_TOKEN_COUNT = 1024;
const MAX_STRING_LENGTH = 4096;

const BUILT_IN_PROTOTYPES = new Set<unknown>([
  null,
  ...[Object, Array, Map, Set, Date, RegExp].map(({ prototype }) => prototype as unknown),
]);

const isUserPrototype = new WeakMap<object, boolean>();

type Descriptor = Record<"value" | "get" | "set" | "enumerable", unknown>;

export interface ConstantContents {
  digest: string;
  /** The objects and symbols in it, which may differ from equal ones by identity. */
  references: (object | symbol)[];
  functions: object[];
}

/** Undefined if `root` is large, or has state that cannot be read. */
export function readConstant(root: object, registry: CodeRegistry): ConstantContents | undefined {
  const [tokens, functions, symbols] = [[] as string[], [] as object[], [] as symbol[]];
  const objects = new Map([[root, 0]]);
  for (const object of objects.keys()) {
    const parts = listParts(object, registry);
    if (!parts || tokens.length + parts.length > MAX_TOKEN_COUNT) return undefined;
    tokens.push(`${parts.length}`);
    for (const part of parts) {
      if (typeof part === "string" && part.length > MAX_STRING_LENGTH) return undefined;
      if (typeof part === "function") functions.push(part);
      if (typeof part === "symbol") symbols.push(part);
      const isObject = typeof part === "object" && part !== null;
      tokens.push(isObject ? `object ${objects.getOrInsert(part, objects.size)}` : getLeafToken(part));
    }
  }
  return { digest: digestTokens(tokens), references: [...objects.keys(), ...symbols], functions };
}

export function digestTokens(tokens: (string | undefined)[]): string {
  return hash("sha256", JSON.stringify(tokens), "base64").slice(0, 16);
}

/** Undefined if `value` has many properties, or is of a class with internal state. */
export function listSmallProperties(value: object): [key: string | symbol, Descriptor][] | undefined {
  if (types.isProxy(value) || !hasReadableState(value)) return undefined;
  if (Array.isArray(value) && value.length > MAX_PROPERTY_COUNT) return undefined;
  const keys = Reflect.ownKeys(value);
  if (keys.length > MAX_PROPERTY_COUNT + 1) return undefined;
  return keys.map((key) => [key, Object.getOwnPropertyDescriptor(value, key) as Descriptor]);
}

function listParts(value: object, registry: CodeRegistry): unknown[] | undefined {
  const properties = listSmallProperties(value);
  if (!properties || registry.codecs.findForInstance(value)) return undefined;
  const prototype = Object.getPrototypeOf(value) as object | null;
  const parts: unknown[] = [prototype?.constructor.name, Object.isExtensible(value) || getIntegrityLevel(value)];
  for (const [key, descriptor] of properties)
    parts.push(key, descriptor.enumerable, descriptor.value, descriptor.get, descriptor.set);
  if (types.isMap(value) || types.isSet(value)) {
    if (value.size > MAX_PROPERTY_COUNT) return undefined;
    for (const entry of value.entries()) parts.push(...entry);
  } else if (types.isDate(value)) parts.push(value.getTime());
  else if (types.isRegExp(value)) parts.push(value.source, value.flags);
  if (BUILT_IN_PROTOTYPES.has(prototype)) return parts;
  try {
    return [...parts, ...(getPrivateFields(value, false)?.flat() ?? [])];
  } catch (error) {
    if (error instanceof SerializationError) return undefined;
    throw error;
  }
}

function hasReadableState(value: object): boolean {
  const prototype = Object.getPrototypeOf(value) as object;
  if (BUILT_IN_PROTOTYPES.has(prototype)) return true;
  return isUserPrototype.getOrInsertComputed(prototype, () => {
    const userClass: unknown = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
    return typeof userClass === "function" && hasUserSource(userClass) && hasReadableState(prototype);
  });
}

function getLeafToken(value: unknown): string {
  if (typeof value === "function") return `function ${Function.prototype.toString.call(value)}`;
  return `${typeof value} ${Object.is(value, -0) ? "-0" : String(value)}`;
}
