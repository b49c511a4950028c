import type { CodeRegistry } from "../modules/code-registry.ts";
import { getClassById, getClassId } from "./class-tracker.ts";
import { requireFunction } from "./serializer.ts";

interface ThreadLocal {
  id: string;
  create: () => unknown;
}

const threadLocals = new WeakMap<object, ThreadLocal>();

/**
 * Returns a getter for a value that each thread creates for itself, on first use. The value is never sent or compared,
 * so it suits connections, loggers, compiled schemas and per-thread counters.
 */
export function threadLocal<T>(create: () => T): () => T {
  requireFunction(create, "The argument of threadLocal");
  const getter = createThreadLocalGetter(create, {});
  threadLocals.set(getter, { id: getClassId(getter), create });
  return getter;
}

/** The definition behind a getter that `threadLocal` returned. */
export function getThreadLocal(getter: object): ThreadLocal | undefined {
  return threadLocals.get(getter);
}

/** Every copy of the getter with this `id` shares one value in this thread. */
export function rebuildThreadLocal(registry: CodeRegistry, id: string, create: () => unknown): object {
  const original = getClassById(id);
  if (original) return original;
  const getter = createThreadLocalGetter(create, registry.threadLocalValues.getOrInsert(id, {}));
  threadLocals.set(getter, { id, create });
  return getter;
}

function createThreadLocalGetter<T>(create: () => T, storage: { value?: unknown }): () => T {
  return () => ("value" in storage ? storage.value : (storage.value = create())) as T;
}
