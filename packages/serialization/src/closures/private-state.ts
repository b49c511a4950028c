import { assertInitializable } from "../analysis/blank-instance.ts";
import { listClasses, listDeclaringClasses, listPrivateMembers } from "../analysis/class-syntax.ts";
import { inspectFunction } from "../analysis/inspector.ts";
import { listFieldNames, readPrivateFields } from "../analysis/private-fields.ts";
import { getScriptById } from "../analysis/script.ts";
import { getWeakStores } from "../analysis/weak-fields.ts";
import { getPackageRoot } from "../modules/installed-packages.ts";
import { isEntryScript } from "../modules/resolve.ts";
import { formatCodecRemedy, RECREATE_REMEDY, SerializationError } from "../values/serialization-error.ts";

const WEAK_REMEDY = "keep a cache in threadLocal(() => ...), or move the class that uses it into an imported module";

/** The built-in classes for which there is a better remedy than to recreate the value. */
const REASONS_BY_CLASS = new Map<unknown, string>([
  [Promise, "it is a promise. Await it first, or pass a future"],
  [WeakMap, `it is a WeakMap, whose entries cannot be listed. Use a Map, ${WEAK_REMEDY}`],
  [WeakSet, `it is a WeakSet, whose entries cannot be listed. Use a Set, ${WEAK_REMEDY}`],
  [WeakRef, "it is a WeakRef. Send the result of its deref()"],
  [SharedArrayBuffer, "it is a SharedArrayBuffer, which workers cannot share. Send a typed array that views it"],
]);

const reasonCache = new WeakMap<object, string | undefined>();
const prototypesWithoutPrivateState = new WeakSet<object>();

/** Why the instances of this class cannot be copied, with a remedy. Undefined if they can. */
export function describeHiddenState(userClass: object): string | undefined {
  return reasonCache.getOrInsertComputed(userClass, findHiddenState);
}

/**
 * The private fields to serialize, or undefined if no class of `instance` has private members. With `isOptional`, it
 * is also undefined if they cannot be copied.
 */
export function getPrivateFields(instance: object, isOptional: boolean): [string, unknown][] | undefined {
  const prototype = Object.getPrototypeOf(instance) as object;
  if (prototypesWithoutPrivateState.has(prototype)) return undefined;
  const names = listFieldNames(instance);
  if (names.length === 0 && listDeclaringClasses(prototype).length === 0)
    return void prototypesWithoutPrivateState.add(prototype);
  if (isOptional && listClasses(prototype).some(describeHiddenState)) return undefined;
  const fields = readPrivateFields(instance);
  // An entry in a WeakMap may be absent, but a `#` field may not.
  if (names.every((name) => !name.startsWith("#") || fields.some(([fieldName]) => fieldName === name))) return fields;
  if (isOptional) return undefined;
  throw new SerializationError("it lacks the private fields of its class. Create it with new, or send plain data");
}

function findHiddenState(userClass: object): string | undefined {
  const reason = REASONS_BY_CLASS.get(userClass);
  if (reason) return reason;
  const { name } = userClass as { name: string };
  const source = Function.prototype.toString.call(userClass);
  if (source.endsWith("{ [native code] }"))
    return `it is a ${name}, whose state is native and cannot be read. ${RECREATE_REMEDY}`;
  const member = listPrivateMembers(userClass).find(({ isStatic }) => !isStatic);
  if (!member && getWeakStores(userClass).size === 0) return undefined;
  if (!isUserClass(userClass))
    return `it is a ${name}, whose ${member?.name ?? "state"} is private to a library. ${formatCodecRemedy(name)}`;
  if (!member) return undefined;
  try {
    assertInitializable(userClass);
    return undefined;
  } catch (error) {
    if (!(error instanceof SerializationError)) throw error;
    return `it is a ${name}, and ${error.message}, or call registerCodec(${name}, { encode, decode })`;
  }
}

function isUserClass(userClass: object): boolean {
  const { location } = inspectFunction(userClass);
  const path = location && getScriptById(location.scriptId)?.path;
  if (path === undefined || path.startsWith(`${import.meta.dirname}/`)) return false;
  return getPackageRoot(path) === undefined || isEntryScript(path);
}
