// The abstract values and call frames of the access tracer.
import type { AnyNode } from "acorn";
import type { Read } from "./access-trace.ts";
import type { FunctionAnalysis } from "./analyze-function.ts";

const MAX_VALUE_LENGTH = 64;

/** All that an expression may evaluate to, or be computed from. */
export type Value = (Read | Callable)[];

export interface Callable {
  node: AnyNode;
  analysis: FunctionAnalysis;
  /** The frame that created it. Undefined for a function that existed before the task. */
  outer: Frame | undefined;
}

export interface Frame {
  analysis: FunctionAnalysis;
  outer: Frame | undefined;
  locals: Map<string, Value>;
  self: Value;
  result: Value;
  /** The cache under whose guard it ran. Its variables live on in the closures that the cache holds. */
  cacheLocation: string | undefined;
  hasReturned: boolean;
}

export const isRead = (item: Read | Callable): item is Read => "path" in item;
export const listReads = (value: Value): Read[] => value.filter(isRead);
export const listAliases = (value: Value): Read[] => listReads(value).filter(({ isAlias }) => isAlias);
export const derive = (value: Value): Value =>
  value.map((item) => (isRead(item) && item.isAlias ? { ...item, isAlias: false } : item));

export function isCachedFrame({ hasReturned, cacheLocation }: Frame): boolean {
  return hasReturned && cacheLocation !== undefined;
}

export function findDeclaringFrame(frame: Frame | undefined, name: string): Frame | undefined {
  return !frame || frame.locals.has(name) ? frame : findDeclaringFrame(frame.outer, name);
}

/** Keeps the earliest read of each path. */
export function deduplicate(value: Value): Value {
  if (value.length < 2) return value;
  const items = new Map<unknown, Read | Callable>();
  for (const item of value) items.getOrInsert(isRead(item) ? `${item.isAlias} ${item.path.join()}` : item.node, item);
  return [...items.values()].slice(0, MAX_VALUE_LENGTH);
}
