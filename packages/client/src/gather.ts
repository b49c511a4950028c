import { invalidOption } from "@tsworker/protocol";
import { Future } from "./future.ts";
import { Mailbox } from "./mailbox.ts";
import type { Results } from "./types.ts";

export function futuresIn(futures: Iterable<unknown>, name: string): Future<unknown>[] {
  const list = Array.from(requireIterable(futures, name));
  const index = list.findIndex((item) => !(item instanceof Future));
  if (index >= 0) throw invalidOption(`${name}[${index}]`, list[index], "give a future");
  return list as Future<unknown>[];
}

export function requireIterable<T>(items: T, name: string, { orAsync = false } = {}): T {
  if (Symbol.iterator in Object(items) || (orAsync && Symbol.asyncIterator in Object(items))) return items;
  throw invalidOption(name, items, "give an array or another iterable");
}

/** A promise for each future would cost more than a small task does. */
export function gather(futures: Future<unknown>[]): Promise<unknown[]> {
  return new Promise((resolve, reject) => {
    const values = new Array<unknown>(futures.length);
    let left = futures.length;
    const store = (index: number, value: unknown): void => {
      if (value instanceof Promise) return void value.then((loaded) => store(index, loaded), reject);
      values[index] = value;
      if (--left === 0) resolve(values);
    };
    if (left === 0) resolve(values);
    futures.forEach((future, index) => future.watch(() => store(index, future.outcome())));
  });
}

export async function* asCompleted<F extends Future<unknown>>(futures: F[]): Results<{ index: number; future: F }> {
  const ready = new Mailbox<{ index: number; future: F }>();
  futures.forEach((future, index) => future.watch(() => ready.put({ index, future }), false));
  for (let left = futures.length; left > 0; left--) {
    if (ready.isEmpty) await ready.arrival();
    yield ready.take();
  }
}
