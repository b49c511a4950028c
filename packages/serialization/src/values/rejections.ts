import { types } from "node:util";
import { RECREATE_REMEDY } from "./serialization-error.ts";

const { isRawJSON } = JSON as JSON & { isRawJSON(this: void, value: unknown): boolean };

export const PROXY_REASON =
  "it is a Proxy, or an actor's handle. Send the data behind it or the future of a call, or create it with threadLocal(() => ...). " +
  "To copy what a factory returns, call registerCodec(factory, { test, encode, decode })";

/** Why an object that looks like one without a prototype cannot be serialized, if that is so. */
export function describeOpaqueObject(value: object): string | undefined {
  if (types.isExternal(value)) return `it is a native handle, which is valid in one thread only. ${RECREATE_REMEDY}`;
  return isRawJSON(value) ? "it is raw JSON. Send its text, and call JSON.rawJSON where it is needed" : undefined;
}

/** Why an object whose prototype belongs to no class cannot be serialized. */
export function describeClasslessObject(value: object): string {
  const tag = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (typeof Reflect.get(value, "next") === "function" && (Symbol.iterator in value || Symbol.asyncIterator in value))
    return `it is a live ${tag}. Collect its contents into an array`;
  const subject = tag === "Object" ? "its" : `it is a ${tag}, whose`;
  return `${subject} prototype belongs to no class. ${RECREATE_REMEDY}`;
}

/** A copy of `symbol` would not be the one that `owner` compares with. */
export function describeLibrarySymbol(symbol: symbol, owner: string): string {
  return `it is ${String(symbol)}, which belongs to ${owner}. Import it where it is used, and send a string instead`;
}

export function describeLibraryKey(value: object, key: symbol, owner: string): string {
  const className = (Object.getPrototypeOf(value) as Partial<object> | null)?.constructor?.name ?? "Object";
  const subject = className === "Object" ? "it" : `it is a ${className}, which`;
  return `${subject} has state under the key ${String(key)}, which belongs to ${owner}. ${RECREATE_REMEDY}`;
}
