import type { AnyNode } from "acorn";
import { getPropertyKey } from "../syntax.ts";
import { CALLBACK_METHOD } from "./builtins.ts";
import type { DefinitionResolver } from "./definition-resolver.ts";
import { findAncestor, getDirectCalls, getGlobalName, getParent, isCall, isFunction } from "./syntax-index.ts";

/** Whether `node` runs only synchronously under a top-level statement of its script, or under a node that `isGuarded`. */
export function isLoadTimeCode(
  node: AnyNode,
  resolver: DefinitionResolver,
  isGuarded?: (node: AnyNode) => boolean,
  callers: AnyNode[] = [],
): boolean {
  if (isGuarded?.(node)) return true;
  const fn = findAncestor(node, (other) => isFunction(other) || (other.type === "PropertyDefinition" && !other.static));
  if (!fn || callers.includes(fn)) return true;
  if (!isFunction(fn) || fn.async || fn.generator) return false;
  const parent = getParent(fn)!;
  const calls = !fn.id && isSynchronousCallback(fn, resolver) ? [parent] : getDirectCalls(fn);
  return (
    calls !== undefined &&
    calls.length > 0 &&
    calls.every((call) => isLoadTimeCode(call, resolver, isGuarded, [...callers, fn]))
  );
}

function isSynchronousCallback(fn: AnyNode, resolver: DefinitionResolver): boolean {
  const call = getParent(fn);
  if (!isCall(call) || call.callee.type !== "MemberExpression") return false;
  if (getGlobalName(call.callee) === "Array.from") return call.arguments[1] === fn;
  const [key, receiver] = [getPropertyKey(call.callee) ?? "", call.callee.object];
  const isLazy = /^(map|flatMap|filter)$/.test(key) && mayBeIterator(receiver, resolver);
  return call.arguments[0] === fn && CALLBACK_METHOD.test(key) && resolver.isBuiltin(receiver) && !isLazy;
}

/** `node` is known to be built-in. */
function mayBeIterator(node: AnyNode, resolver: DefinitionResolver): boolean {
  return resolver.getDefinitions(node).some((definition) => {
    if (!isCall(definition) || definition.callee.type !== "MemberExpression") return false;
    const { callee } = definition;
    if (getGlobalName(callee.object) === "Object") return false;
    return (
      /^(keys|values|entries|matchAll)$/.test(getPropertyKey(callee) ?? "") || mayBeIterator(callee.object, resolver)
    );
  });
}
