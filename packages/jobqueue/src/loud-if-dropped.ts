import { messageOf } from "@tsworker/protocol";
import { warn } from "./coordinator/handle.ts";

/** `await` calls `then` only on a subclass, and that call is the sign that someone is looking. */
class Watched<T> extends Promise<T> {
  isObserved = false;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  override then<A = T, B = never>(
    onFulfilled?: ((value: T) => A | PromiseLike<A>) | null,
    onRejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isObserved = true;
    return super.then(onFulfilled, onRejected);
  }
}

/** For a call that is often not awaited. If it fails while nobody is looking, that is logged and the process goes on. */
export function loudIfDropped<T>(work: Promise<T>): Promise<T> {
  const watched = new Watched<T>((resolve, reject) => void work.then(resolve, reject));
  watched.catch((error: unknown) => {
    const isOwnClose = (error as { code?: unknown }).code === "CANCELLED";
    if (!watched.isObserved && !isOwnClose) warn(messageOf(error));
  });
  watched.isObserved = false;
  return watched;
}
