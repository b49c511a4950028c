/** Serializes an object as the arguments from which it can be recreated, like Python's `__reduce__`. */
export interface Reducer {
  /** Stored in checkpoints. */
  name: string;
  /** Whether `reduce` may apply to objects with this prototype. The result is cached. */
  matchesPrototype(prototype: object | null): boolean;
  /** Undefined if the reducer does not apply. `objectId` differs between runs, so checkpoints omit it. */
  reduce(value: object): { args: unknown[]; objectId?: string | undefined } | undefined;
  /** Objects among `args` may still be empty. */
  create(args: unknown[], objectId: string | undefined): object;
  /** Called when all objects of the graph are filled. Without it, `value` is not checked for mutation. */
  finish?(value: object, args: unknown[]): void;
}

/** The output of a reducer. Serializing it is equivalent to serializing the original object. */
export class ReducedValue {
  readonly reducerName: string;
  readonly args: unknown[];
  readonly objectId: string | undefined;

  constructor(reducerName: string, args: unknown[], objectId?: string) {
    this.reducerName = reducerName;
    this.args = args;
    this.objectId = objectId;
  }
}
