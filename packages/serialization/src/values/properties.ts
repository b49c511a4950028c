import { EventEmitter } from "node:events";
import { isDeepStrictEqual, types } from "node:util";
import { builtinByPrototype } from "./builtins.ts";
import { EMITTER_FLAG_KEYS } from "./event-emitters.ts";
import type { IntegrityLevel } from "./format.ts";

/** Up to this length, listing every index is the faster way to find an array's other keys. */
const MAX_LISTED_ARRAY_LENGTH = 32;

export function hasOnlyIndexKeys(array: unknown[]): boolean {
  return array.length <= MAX_LISTED_ARRAY_LENGTH
    ? Reflect.ownKeys(array).length <= array.length + 1
    : isDeepStrictEqual(array, Array.prototype.slice.call(array));
}

/** An object's own keys, except those that its built-in state covers. */
export function listExtraKeys(value: object): (string | symbol)[] {
  if (types.isTypedArray(value)) return hasNoExtraKeys(value) ? [] : Reflect.ownKeys(value).slice(value.length);
  const keys = Reflect.ownKeys(value);
  if (value instanceof TextEncoder) return keys.filter((key) => typeof key === "string");
  // Symbols are listed last.
  if (typeof keys.at(-1) === "symbol" && value instanceof EventEmitter)
    return keys.filter((key) => !EMITTER_FLAG_KEYS.includes(key as symbol));
  if (Array.isArray(value)) return keys.filter((key) => key !== "length");
  if (types.isStringObject(value)) return keys.slice(value.length).filter((key) => key !== "length");
  return keys;
}

/** Listing a typed array's keys would create a string for every index, so this compares it with a new view. */
function hasNoExtraKeys(view: NodeJS.TypedArray): boolean {
  const prototype = Object.getPrototypeOf(view) as object;
  const ViewClass = Reflect.get(globalThis, view[Symbol.toStringTag]) as Uint8ArrayConstructor;
  const newView = new ViewClass(view.buffer, view.byteOffset, view.length);
  return isDeepStrictEqual(
    view,
    prototype === ViewClass.prototype ? newView : Object.setPrototypeOf(newView, prototype),
  );
}

/** The prototypes of an object, up to and including the nearest built-in one. */
export function getPrototypeChain(value: object): (object | null)[] {
  const chain = [];
  let prototype: object | null = value;
  do {
    prototype = Object.getPrototypeOf(prototype) as object | null;
    chain.push(prototype);
  } while (!builtinByPrototype.has(prototype));
  return chain;
}

/** For an object that is not extensible. */
export function getIntegrityLevel(value: object): IntegrityLevel {
  return Object.isFrozen(value) ? "freeze" : Object.isSealed(value) ? "seal" : "preventExtensions";
}

/** Unlike assignment, this calls no setter and treats `__proto__` as an ordinary key. */
export function defineValue(target: object, key: PropertyKey, value: unknown, enumerable: boolean): void {
  const isFixed = Object.getOwnPropertyDescriptor(target, key)?.configurable === false;
  Object.defineProperty(target, key, isFixed ? { value } : { value, enumerable, writable: true, configurable: true });
}

export function defineAccessor(target: object, key: PropertyKey, [get, set]: unknown[], enumerable: boolean): void {
  Object.defineProperty(target, key, { get, set, enumerable, configurable: true } as PropertyDescriptor);
}
