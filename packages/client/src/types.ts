import type { Future } from "./future.ts";

/** Types that hold no futures that a task would see as values. */
type Opaque =
  | ((...args: never[]) => unknown)
  | Date
  | RegExp
  | Error
  | URL
  | ReadonlyMap<unknown, unknown>
  | ReadonlySet<unknown>
  | ArrayBuffer
  | ArrayBufferView;

/** What a task receives for an argument of type `T`: the same, with each future replaced by its value. */
export type Val<T> = T extends Future<infer V> ? V : T extends Opaque ? T : T extends object ? ValOfObject<T> : T;

/** What may be passed for a parameter of type `T`: the same, with a future in place of any part. */
export type Arg<T> = T | Future<T> | (T extends Opaque ? never : T extends object ? ArgForObject<T> : never);

// A plain array is spelled out, since mapping over a recursive one, such as JSON's, never ends.
type ValOfObject<T> = T extends readonly (infer Item)[]
  ? Item[] extends T
    ? Val<Item>[]
    : Vals<T>
  : // A mapped type would lose the private members of a class.
    { [K in keyof T]: T[K] } extends T
    ? Vals<T>
    : T;

type ArgForObject<T> = T extends readonly (infer Item)[]
  ? Item[] extends T
    ? readonly Arg<Item>[]
    : Args<T>
  : Args<T>;

export type Vals<A> = { [K in keyof A]: Val<A[K]> };
export type Args<P> = { [K in keyof P]: Arg<P[K]> };

/** Any value. Spelled this way so that an array literal is inferred as a tuple. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export type AnyArgument = {} | [] | null | undefined;

/** The values of an array or tuple of futures. */
export type Gathered<F extends readonly Future<unknown>[]> = { -readonly [K in keyof F]: Val<F[K]> };

export type Combine<T> = (left: T, right: T) => T | PromiseLike<T>;

export type Results<T> = AsyncGenerator<T, void, undefined>;

/** A handle on an instance of `T` that lives on a worker. Dispose of it to free its thread. */
export type Actor<T> = {
  [
    K in keyof T as K extends "then" | symbol ? never : T[K] extends (...args: never[]) => unknown ? K : never
  ]: T[K] extends (...args: infer P) => infer R ? (...args: Args<P>) => Future<Awaited<R>> : never;
} & Disposable &
  AsyncDisposable;
