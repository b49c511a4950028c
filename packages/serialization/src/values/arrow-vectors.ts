import type { Reducer } from "./reduced-value.ts";

interface Vector {
  data: unknown[];
  memoize(): Vector;
}

type VectorClass = new (data: unknown[]) => Vector;

/**
 * An Apache Arrow `Vector` holds closures and has generated prototypes, so it is constructed again from its chunks.
 * Tables, record batches, schemas and chunks are ordinary instances.
 */
export const arrowVectorReducer: Reducer = {
  name: "arrow-vector",
  matchesPrototype: (prototype) => findVectorClass(prototype) !== undefined,
  reduce(value) {
    const vectorClass = findVectorClass(Object.getPrototypeOf(value) as object | null);
    return { args: [vectorClass, (value as Vector).data, Object.hasOwn(value, "isMemoized")] };
  },
  create: () => ({}),
  finish(value, args) {
    const [Vector, data, isMemoized] = args as [VectorClass, unknown[], boolean];
    const vector = isMemoized ? new Vector(data).memoize() : new Vector(data);
    Object.setPrototypeOf(value, Object.getPrototypeOf(vector) as object);
    Object.defineProperties(value, Object.getOwnPropertyDescriptors(vector));
  },
};

/** By shape, since the package is no dependency and only its recent versions tag their classes. */
function findVectorClass(prototype: object | null): VectorClass | undefined {
  if (prototype === null) return undefined;
  const isVector = ["memoize", "unmemoize", "getChildAt", "ArrayType"].every((key) => Object.hasOwn(prototype, key));
  return isVector
    ? (prototype.constructor as VectorClass)
    : findVectorClass(Object.getPrototypeOf(prototype) as object | null);
}
