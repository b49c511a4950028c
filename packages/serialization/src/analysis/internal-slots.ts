// The state of built-in objects that JavaScript does not expose.
import { inspect } from "node:util";
import { readInternalProperties } from "./inspector.ts";

export type PromiseState = "pending" | "fulfilled" | "rejected";

const proxyParts = new WeakMap<object, [target: unknown, handler: unknown]>();

/** Both are null for a proxy that was already revoked at the first call. */
export function readProxyParts(proxy: object): [target: unknown, handler: unknown] {
  return proxyParts.getOrInsertComputed(
    proxy,
    () => readInternalProperties(proxy, ["[[Target]]", "[[Handler]]"]) as [unknown, unknown],
  );
}

export function readPromise(promise: object): [state: PromiseState, result: unknown] {
  return readInternalProperties(promise, ["[[PromiseState]]", "[[PromiseResult]]"]) as [PromiseState, unknown];
}

/** Much faster than `readPromise`. Unlike `then`, it does not mark a rejection as handled. */
export function isPromisePending(promise: object): boolean {
  return /^[^{]*\{\s*<pending>/.test(inspect(promise, { depth: 0, customInspect: false, colors: false }));
}

/** The keys of a WeakMap or the members of a WeakSet, in no defined order. */
export function listWeakKeys(collection: object): WeakKey[] {
  const [entries] = readInternalProperties(collection, ["[[Entries]]"]);
  return Array.from((entries ?? []) as ArrayLike<{ key?: WeakKey; value: WeakKey }>, ({ key, value }) => key ?? value);
}
