import { Pairwise } from "./pairwise.ts";

type Combine = (left: unknown, right: unknown) => unknown;

/** Runs on a worker: maps one chunk of a reduction, and combines it. */
export async function foldChunk(items: unknown[], fn: (item: unknown) => unknown, combine: Combine): Promise<unknown> {
  const tree = new Pairwise<unknown>((left, right) =>
    isThenable(left) || isThenable(right)
      ? Promise.all([left, right]).then((pair) => combine(...pair))
      : combine(left, right),
  );
  for (const item of items) {
    const value = fn(item);
    tree.add(isThenable(value) ? await value : value, 1);
  }
  return tree.result();
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof value === "object" && value !== null && typeof (value as PromiseLike<unknown>).then === "function";
}
