import type { SerializedValue } from "@tsworker/protocol";
import { Future } from "../future.ts";
import type { Eventual } from "./eventual.ts";

/** A settled future's outcome as it travels. A listener is called once that is here, also if it has to be fetched. */
export function payloadOf(future: Future<unknown>): Eventual<SerializedValue> {
  const { state } = future;
  let isHere = false;
  let onFetched = (): void => void (isHere = true);
  future.listen(() => onFetched());
  if (isHere) return future.payload;
  return new Promise((resolve, reject) => {
    onFetched = () => (future.state === state ? resolve(future.payload) : reject(new Error("its result was lost")));
  });
}

/** Has a fulfilled future let go of its result, and read it again whenever something asks for it. */
export function leaveOnDisk(future: Future<unknown>, read: () => Uint8Array): Future<unknown> {
  let cached = future.payload instanceof Uint8Array ? new WeakRef(future.payload) : undefined;
  return Object.defineProperty(future, "payload", {
    get: () => cached?.deref() ?? (cached = new WeakRef(read())).deref(),
    set: (value: SerializedValue) => void Object.defineProperty(future, "payload", { value, writable: true }),
  });
}

const PINS = Symbol("pins");

type Pinned = Future<unknown> & { [PINS]?: { count: number; isReleased: boolean } };

/** Puts off `future.release()` until `unpin`, for the sake of a task that the scheduler has yet to see. */
export function pin(future: Pinned): void {
  (future[PINS] ??= { count: 0, isReleased: false }).count += 1;
  future.release = releaseUnlessPinned;
}

export function unpin(future: Pinned): void {
  const pins = future[PINS]!;
  if (--pins.count === 0 && pins.isReleased) future.release();
}

function releaseUnlessPinned(this: Pinned): void {
  const pins = this[PINS]!;
  pins.isReleased = pins.count > 0;
  if (pins.count === 0) Future.prototype.release.call(this);
}
