import { serializeErrorInfo } from "@tsworker/serialization";
import type { Future } from "./future.ts";
import type { Submitter } from "./submitter.ts";
import type { Settings } from "./task-options.ts";

const DISPOSED = serializeErrorInfo({ code: "CANCELLED", message: "The actor was disposed of before this call." });

/** Names that JavaScript itself probes for, and which must not become calls. */
const NOT_METHODS = new Set(["then", "toJSON", "constructor"]);

const freeWhenCollected = new FinalizationRegistry<() => void>((free) => free());

/**
 * An actor is a call whose tasks all go to one thread, in order. That thread builds the instance before
 * the first of them. Each task's arguments are the method's, followed by its name.
 */
export function createActor(submitter: Submitter, actorClass: object, args: unknown[], settings: Settings): object {
  const { session } = submitter;
  const call = submitter.define(
    { fn: actorClass, args, actor: { restart: settings.options.restart ?? false } },
    settings,
  );
  const free = releaser(submitter, call);
  // A call without a method, so that it is built now. If that fails, every later call says so.
  const state = { latest: submitter.start(call, null, settings), disposed: false };
  freeWhenCollected.register(state, free);

  const invoke = (method: string, methodArgs: unknown[]): Future<unknown> => {
    if (state.disposed) return session.settledFuture(true, DISPOSED);
    session.observe(built);
    const packed = submitter.packArgs([...methodArgs, method], "args");
    submitter.headers.refreshCall(call);
    return (state.latest = submitter.start(call, packed, settings));
  };
  const built = state.latest;
  const dispose = (): void => {
    state.disposed = true;
    free();
  };
  const members = {
    [Symbol.dispose]: dispose,
    [Symbol.asyncDispose]: () => {
      dispose();
      return new Promise<void>((resolve) => state.latest.listen(() => resolve(), false));
    },
  };
  return new Proxy(members, {
    get(target, key) {
      if (typeof key === "symbol") return Reflect.get(target, key) as unknown;
      return NOT_METHODS.has(key) ? undefined : (...methodArgs: unknown[]) => invoke(key, methodArgs);
    },
  });
}

/** Made apart, since a closure in `createActor` would keep the handle's state from being collected. */
function releaser(submitter: Submitter, call: number): () => void {
  return () => submitter.releaseCall(call);
}
