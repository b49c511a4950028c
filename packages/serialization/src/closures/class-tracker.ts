import { randomUUID } from "node:crypto";
import type { ModuleReference, ClassByValue, Variable } from "./descriptors.ts";

/** Functions, classes and codecs that need no reading, since it is known where they came from. */
export const referenceCache = new WeakMap<object, ModuleReference | ClassByValue>();

/** What rebuilt functions import. In their source these are mere variables, so a subtask's closure is matched by value. */
export const importedValues = new WeakMap<object, ModuleReference>();

/** The scopes in which rebuilt functions find their caches and live imports, so that a subtask's closure gets the same. */
export const rebuiltScopes = new WeakMap<object, Variable[]>();

/** The ids of copies of module objects, so that the script gets its own object back if a copy returns unchanged. */
export const copiedObjectIds = new WeakMap<object, number>();

/** The rebuilt closures whose variables a task may write to, so that their source does not describe them. */
export const writableClosures = new WeakSet<object>();

const THIS_THREAD = randomUUID();
const origins = new WeakMap<object, string>();
const originals = new Map<string, WeakRef<object>>();
const forgetOriginal = new FinalizationRegistry<string>((origin) => originals.delete(origin));
let nextNumber = 0;

/** A name for a class or codec that all its copies share, in every process. */
export function getClassId(value: object): string {
  let origin = origins.get(value);
  if (origin === undefined) {
    origin = `${THIS_THREAD}:${nextNumber++}`;
    origins.set(value, origin);
    originals.set(origin, new WeakRef(value));
    forgetOriginal.register(value, origin);
  }
  return origin;
}

export function getClassById(origin: string): object | undefined {
  return originals.get(origin)?.deref();
}

/**
 * Marks a rebuilt class as a copy. One thread may hold several, since a class is sent anew when what it
 * captures has changed, and `instanceof` must not tell them apart.
 */
export function markAsCopy(copy: object, origin: string): void {
  origins.set(copy, origin);
  if (Reflect.get(copy, Symbol.hasInstance) !== Function.prototype[Symbol.hasInstance]) return;
  Object.defineProperty(copy, Symbol.hasInstance, { value: hasInstanceOfAnyCopy, configurable: true });
}

export function hasInstanceOfAnyCopy(this: object, value: unknown): boolean {
  if (Function.prototype[Symbol.hasInstance].call(this, value)) return true;
  const origin = origins.get(this);
  let link = origin !== undefined && Object(value) === value ? (value as object | null) : null;
  while (link && (link = Object.getPrototypeOf(link) as object | null))
    if (origins.get(link.constructor) === origin) return true;
  return false;
}
