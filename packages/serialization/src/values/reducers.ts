import { arrowVectorReducer } from "./arrow-vectors.ts";
import { builtinObjectReducer } from "./builtin-objects.ts";
import { listenerArrayReducer, onceListenerReducer } from "./event-emitters.ts";
import { ReducedValue, type Reducer } from "./reduced-value.ts";

const reducers: Reducer[] = [builtinObjectReducer, arrowVectorReducer, listenerArrayReducer, onceListenerReducer];

let reducersByPrototype = new WeakMap<object, Reducer[]>();

/** Stands for the null prototype, which cannot be a key. */
const NULL_KEY = {};

/** For the classes of packages that depend on this one. Every thread must register the same reducers. */
export function registerReducer(reducer: Reducer): void {
  reducers.push(reducer);
  reducersByPrototype = new WeakMap();
}

/** Undefined if no reducer applies to `value`. */
export function reduceValue(value: object): ReducedValue | undefined {
  if (value instanceof ReducedValue) return value;
  const prototype = Object.getPrototypeOf(value) as object | null;
  for (const reducer of reducersByPrototype.get(prototype ?? NULL_KEY) ?? findReducers(prototype)) {
    const reduced = reducer.reduce(value);
    if (reduced) return new ReducedValue(reducer.name, reduced.args, reduced.objectId);
  }
  return undefined;
}

function findReducers(prototype: object | null): Reducer[] {
  const matching = reducers.filter((reducer) => reducer.matchesPrototype(prototype));
  reducersByPrototype.set(prototype ?? NULL_KEY, matching);
  return matching;
}

export function getReducer(name: string): Reducer {
  const reducer = reducers.find((candidate) => candidate.name === name);
  if (!reducer) throw new TypeError(`This version of tsworker has no reducer named "${name}".`);
  return reducer;
}
