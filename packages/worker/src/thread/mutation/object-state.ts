import { inspect, types } from "node:util";
import { readPrivateFields, Serializer, type CodeRegistry } from "@tsworker/serialization";

/** Up to this length, listing every index is the faster way to find an array's named properties. */
const MAX_SHORT_ARRAY_LENGTH = 16;

const NO_ELEMENTS: unknown[] = [];
const PLAIN_PROTOTYPES = new Set<unknown>([null, Object.prototype, Array.prototype, Map.prototype, Set.prototype]);

/** Everything that a task can change about one object, without the contents of the objects that it refers to. */
export interface ObjectState {
  prototype: object | null;
  isExtensible: boolean;
  /** Named properties and private fields. */
  keys: PropertyKey[];
  /** One for each of `keys`. That of an accessor property is its getter. */
  values: unknown[];
  accessorKeys: PropertyKey[] | undefined;
  /** Items, bytes or internal slots. This may be the object's own memory, so a snapshot must copy it. */
  elements: unknown[] | Uint8Array;
}

/** Calls no getter, since one may have effects or return a new object each time. */
export function readObjectState(object: object, registry: CodeRegistry): ObjectState {
  const prototype = Object.getPrototypeOf(object) as object | null;
  const isExtensible = Object.isExtensible(object);
  const state: ObjectState = {
    prototype,
    isExtensible,
    keys: [],
    values: [],
    accessorKeys: undefined,
    elements: NO_ELEMENTS,
  };
  const isInstance = !hasPlainPrototype(object);
  const codec = registry.codecs.findForInstance(object)?.codec;
  if (codec) {
    const bytes = new Serializer(registry).serialize([codec.encode(object)], "a codec's data") as Uint8Array;
    return { ...state, elements: new Uint8Array(bytes) };
  }
  if (prototype !== Object.prototype) state.elements = readElements(object);
  state.keys = listNamedKeys(object);
  for (const key of state.keys) {
    const descriptor: { value?: unknown; get?: unknown } = Object.getOwnPropertyDescriptor(object, key)!;
    const isAccessor = !("value" in descriptor);
    if (isAccessor) (state.accessorKeys ??= []).push(key);
    state.values.push(isAccessor ? descriptor.get : descriptor.value);
  }
  // A URL fills private fields when it is read, and its `href` already stands for them.
  if (!isInstance || isUrl(object)) return state;
  for (const [name, value] of readPrivateFields(object)) {
    state.keys.push(name);
    state.values.push(value);
  }
  return state;
}

export function isStateUnchanged(object: object, before: ObjectState, registry: CodeRegistry): boolean {
  // Most objects are records, for which reading descriptors would more than double the cost after each task.
  if (before.prototype === Object.prototype && !before.accessorKeys && before.elements.length === 0) {
    const { keys, values, isExtensible } = before;
    if (Object.getPrototypeOf(object) !== Object.prototype || Object.isExtensible(object) !== isExtensible)
      return false;
    if (!areElementsEqual(keys, Reflect.ownKeys(object))) return false;
    for (let index = 0; index < keys.length; index++)
      if (!Object.is(values[index], (object as Record<PropertyKey, unknown>)[keys[index]!])) return false;
    return true;
  }
  const after = readObjectState(object, registry);
  return (
    areEqualExceptProperties(before, after) &&
    areElementsEqual(before.keys, after.keys) &&
    areElementsEqual(before.values, after.values)
  );
}

export function areEqualExceptProperties(before: ObjectState, after: ObjectState): boolean {
  return (
    before.prototype === after.prototype &&
    before.isExtensible === after.isExtensible &&
    areElementsEqual(before.elements, after.elements)
  );
}

/** Whether reading `object` runs no user code, and all its methods are the language's own. */
export function isPlainData(object: object, { values, elements, accessorKeys }: ObjectState): boolean {
  const hasFunction = (items: unknown[]): boolean => items.some((item) => typeof item === "function");
  if (!hasPlainPrototype(object) || accessorKeys || hasFunction(values)) return false;
  return !Array.isArray(elements) || !hasFunction(elements);
}

/** False for a `Buffer`, whose `slice` returns a view. */
export function hasPlainPrototype(object: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(object);
  if (!types.isTypedArray(object)) return PLAIN_PROTOTYPES.has(prototype);
  const builtinClass = Reflect.get(globalThis, object[Symbol.toStringTag]) as { prototype: object } | undefined;
  return builtinClass?.prototype === prototype;
}

function listNamedKeys(object: object): PropertyKey[] {
  if (!Array.isArray(object) && !types.isTypedArray(object)) return Reflect.ownKeys(object);
  // Only `inspect` shows whether a long array has named properties without creating a string for every index.
  const options = { maxArrayLength: 0, depth: 0, breakLength: Infinity, customInspect: false };
  if (object.length > MAX_SHORT_ARRAY_LENGTH && /^[^,]*\.\.\. \d+ more items \]$/.test(inspect(object, options)))
    return [];
  const keys = Reflect.ownKeys(object);
  // Indices come first, followed by an array's `length`.
  return keys.slice(Array.isArray(object) ? keys.indexOf("length") + 1 : object.length);
}

function readElements(object: object): ObjectState["elements"] {
  if (Array.isArray(object)) return object as unknown[];
  if (ArrayBuffer.isView(object)) return viewBytes(object.buffer, object.byteOffset, object.byteLength);
  if (types.isArrayBuffer(object)) return viewBytes(object, 0, object.byteLength);
  if (types.isMap(object))
    return [...Map.prototype.keys.call(object), ...Map.prototype.values.call(object)] as unknown[];
  if (types.isSet(object)) return [...Set.prototype.values.call(object)] as unknown[];
  if (types.isDate(object)) return [Date.prototype.getTime.call(object)];
  return isUrl(object) ? [object.toString()] : NO_ELEMENTS;
}

function isUrl(object: object): object is URL | URLSearchParams {
  return object instanceof URL || object instanceof URLSearchParams;
}

/** A detached buffer has length 0 and cannot be viewed. */
function viewBytes(buffer: ArrayBufferLike, offset: number, length: number): Uint8Array {
  return length > 0 ? new Uint8Array(buffer, offset, length) : new Uint8Array();
}

function areElementsEqual(before: ObjectState["elements"], after: ObjectState["elements"]): boolean {
  if (before.length !== after.length) return false;
  if (before instanceof Uint8Array && after instanceof Uint8Array) return Buffer.compare(before, after) === 0;
  for (let index = 0; index < before.length; index++) if (!Object.is(before[index], after[index])) return false;
  return true;
}
