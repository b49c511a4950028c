/** Work that comes back this fast is too small to hide the trip to a worker, and this slow too large to share well. */
const TOO_QUICK_MS = 50;
const TOO_SLOW_MS = 400;

/** What a stream or a reduction may have on its way at once. */
export const BYTES_IN_FLIGHT = 64 * 2 ** 20;

export type Source<T> = Iterable<T> | AsyncIterable<T>;

/** Undefined if the source does not say. */
export function lengthOf(items: Source<unknown>): number | undefined {
  const { length, size } = Object(items) as { length?: unknown; size?: unknown };
  return [length, size].find((count): count is number => Number.isSafeInteger(count));
}

/** Pulls items one by one. `take` returns a promise to pause the pulling, and false to end it. `onResume` follows a pause. */
export async function feed<T>(
  items: Source<T>,
  take: (item: T) => Promise<boolean> | boolean,
  onResume?: () => void,
): Promise<void> {
  if (Symbol.asyncIterator in Object(items)) {
    for await (const item of items) {
      const goOn = take(item);
      if (!(await goOn)) return;
      if (goOn !== true) onResume?.();
    }
    return;
  }
  // `for await` would cost a promise for each item, and would await the futures among them.
  for (const item of items as Iterable<T>) {
    const goOn = take(item);
    if (goOn === true) continue;
    if (!(await goOn)) return;
    onResume?.();
  }
}

/** The next size of a window or a chunk, given how long one of the present size took. */
export function resize(
  size: number,
  elapsedMs: number,
  bytes: number,
  { maxSize, maxBytes }: { maxSize: number; maxBytes: number },
): number {
  if (elapsedMs > TOO_SLOW_MS || bytes > maxBytes) return Math.max(1, size / 2);
  return elapsedMs < TOO_QUICK_MS && 2 * bytes <= maxBytes ? Math.min(maxSize, 2 * size) : size;
}
