/**
 * A value on which ordinary operations succeed and have no effect: each property, call and `new` yields the value
 * itself, it converts to 1, and it iterates over nothing.
 */
export const INERT_VALUE: object = new Proxy(function inert() {}.bind(undefined), {
  get: (_target, key) => {
    if (key === Symbol.toPrimitive) return () => 1;
    return key === Symbol.iterator ? () => [].values() : INERT_VALUE;
  },
  set: () => true,
  apply: () => INERT_VALUE,
  construct: () => INERT_VALUE,
});

/** A `new.target` whose instances inherit from `INERT_VALUE`, so that a constructor reaches none of its public methods. */
export function InertTarget(): void {}
InertTarget.prototype = INERT_VALUE;

/** More parameters than a constructor has. `length` does not count those that have defaults. */
const ARGUMENT_COUNT = 16;

export const createArguments = (value: unknown): unknown[] => new Array<unknown>(ARGUMENT_COUNT).fill(value);
