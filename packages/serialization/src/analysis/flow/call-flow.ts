import type { AnyNode, MemberExpression } from "acorn";
import { getPropertyKey } from "../syntax.ts";
import { getChild, getElements, wrapSource, wrapValue, type AbstractValue } from "./abstract-value.ts";
import {
  CALLBACK_METHOD,
  INSERTING_METHOD,
  isPrimitiveMethod,
  MUTATING_METHOD,
  READ_ONLY_FUNCTION,
  RETURNS_COPY,
  RETURNS_ELEMENT,
  RETURNS_PRIMITIVE,
  RETURNS_RECEIVER,
  TYPED_ARRAY,
} from "./builtins.ts";
import { getGlobalName, getThisExpressions, isNameHelperCall, type CallNode } from "./syntax-index.ts";
import type { ValueFlow } from "./value-flow.ts";

/** These serialize their arguments, and call no function among them in this process. */
const CLIENT_METHOD = /^(submit|map|stream|reduce|scatter)$/;

/** Follows `value` into `call`, a method call whose receiver it is. */
export function flowToReceiver(flow: ValueFlow, call: CallNode, method: MemberExpression, value: AbstractValue): void {
  const key = getPropertyKey(method) ?? "";
  if (value.kind === "object" || value.kind === "module") {
    const functions = flow.resolver.resolveFunctions(method);
    if (!functions) return flow.reportEscape(method, value);
    for (const node of functions.flatMap(getThisExpressions)) flow.flowFrom(node, value);
  } else if (value.kind === "promise" && /^(then|catch|finally)$/.test(key)) {
    const [callback] = call.arguments;
    if (key === "then") flowToCallback(flow, call, 0, [value.inner]);
    if (key !== "then" || !callback || !flow.resolver.resolveFunctions(callback)) flow.flowFrom(call, value);
  } else if (value.kind === "promise" || value.kind === "function") flow.reportEscape(method, value);
  else flowToCollectionMethod(flow, call, key, value);
}

function flowToCollectionMethod(flow: ValueFlow, call: CallNode, key: string, value: AbstractValue): void {
  const element = getChild(value);
  const copy = wrapValue("array", element);
  if (MUTATING_METHOD.test(key) && value.kind === "data") flow.reportWrite(call, value);
  if (INSERTING_METHOD.test(key))
    for (const argument of call.arguments) flow.reportInsertion?.(argument, value, element);
  if (CALLBACK_METHOD.test(key)) flowToCallback(flow, call, 0, getCallbackArguments(call, key, value));

  if (RETURNS_ELEMENT.test(key)) flow.flowFrom(call, element);
  else if (RETURNS_COPY.test(key)) flow.flowFrom(call, copy);
  else if (RETURNS_RECEIVER.test(key)) flow.flowFrom(call, value);
  else if (key === "entries") flow.flowFrom(call, wrapValue("array", copy));
  else if (key === "next") flow.flowFrom(call, wrapValue("object", element, "value"));
  else if (key === "flat" && call.arguments.length === 0) flowToFlattened(flow, call, element);
  else if (/^reduce(Right)?$/.test(key)) {
    if (!hasInitialValue(call)) flow.flowFrom(call, element);
  } else if (!RETURNS_PRIMITIVE.test(key) && !CALLBACK_METHOD.test(key) && !isPrimitiveMethod(key))
    flow.reportEscape(call, value);
}

function getCallbackArguments(call: CallNode, key: string, value: AbstractValue): (AbstractValue | undefined)[] {
  const element = getChild(value);
  if (key === "sort" || key === "toSorted") return [element, element];
  if (key.startsWith("reduce")) return [hasInitialValue(call) ? undefined : element, element, undefined, value];
  // The second argument of a Map's or Set's `forEach` callback is a key, which may be an object.
  return [element, key === "forEach" ? element : undefined, value];
}

function hasInitialValue(call: CallNode): boolean {
  return call.arguments.length > 1 && !hasSpread(call);
}

function hasSpread(call: CallNode): boolean {
  return call.arguments.some(({ type }) => type === "SpreadElement");
}

function flowToCallback(flow: ValueFlow, call: CallNode, index: number, values: (AbstractValue | undefined)[]): void {
  const callback = call.arguments[index];
  if (!callback || READ_ONLY_FUNCTION.test(getGlobalName(callback) ?? "")) return;
  values.forEach((value, parameterIndex) => value && flow.flowToParameter(callback, parameterIndex, value));
}

/** `call` returns an array that holds `value`, or its elements if it is an array. */
function flowToFlattened(flow: ValueFlow, call: CallNode, value: AbstractValue): void {
  flow.flowFrom(call, wrapValue("array", value));
  flow.flowFrom(call, wrapValue("array", getChild(value)));
}

/** Follows `value` into `call`, of which it is `argument`, or an element if `argument` is spread. */
export function flowToArgument(flow: ValueFlow, call: CallNode, argument: AnyNode, value: AbstractValue): void {
  const { callee } = call;
  const name = getGlobalName(callee) ?? "";
  const index = hasSpread(call) ? -1 : call.arguments.findIndex((other) => other === argument);
  if (READ_ONLY_FUNCTION.test(name)) return;
  if (index === 0 && isNameHelperCall(call)) return flow.flowFrom(call, value);
  if (index >= 0 && flowToGlobalFunction(flow, call, name, index, value)) return;
  if (callee.type === "MemberExpression") {
    if (CLIENT_METHOD.test(getPropertyKey(callee) ?? "") && flow.resolver.isClient(callee.object)) return;
    if (flow.resolver.isBuiltin(callee.object) && flowToBuiltinMethod(flow, call, callee, index, value)) return;
  }
  if (index < 0) flow.reportEscape(argument, value);
  else flow.flowToParameter(callee, index, value);
}

/** Returns false if this use of the function `name` is not modelled. */
function flowToGlobalFunction(
  flow: ValueFlow,
  call: CallNode,
  name: string,
  index: number,
  value: AbstractValue,
): boolean {
  const [child, elements] = [getChild(value), getElements(value)];
  const secondArgument = call.arguments[1];
  const flowToResult = (results: AbstractValue[]): true => {
    for (const result of results) flow.flowFrom(call, result);
    return true;
  };
  if (name === "Array.from" || (name.endsWith(".from") && TYPED_ARRAY.test(name.slice(0, -".from".length)))) {
    if (index > 0) return index === 1 && value.kind === "function" && flowToResult([wrapValue("array", child)]);
    // An array-like object is read by index.
    const items = value.kind === "object" || value.kind === "module" ? [child] : elements;
    for (const item of items) flowToCallback(flow, call, 1, [item]);
    const isMapped = secondArgument && flow.resolver.resolveFunctions(secondArgument);
    return flowToResult(isMapped ? [] : items.map((item) => wrapValue("array", item)));
  }
  if (index > 0) return name === "Object.assign" && !flow.mayBeObject(child);
  switch (name) {
    case "JSON.stringify":
      // A replacer function receives every object.
      return (
        !secondArgument || flow.resolver.isBuiltin(secondArgument) || getGlobalName(secondArgument) === "undefined"
      );
    case "structuredClone":
      return !secondArgument;
    case "Object.values":
      return flowToResult([wrapValue("array", child)]);
    case "Object.entries":
      return flowToResult([wrapValue("array", wrapValue("array", child))]);
    case "Object.fromEntries":
      return flowToResult(elements.map((entry) => wrapValue("object", getChild(entry))));
    case "Map":
      return flowToResult(elements.map((entry) => wrapValue("map", getChild(entry))));
    case "Set":
      return flowToResult(elements.map((element) => wrapValue("array", element)));
    case "Object.assign":
      if (value.kind !== "data") return false;
      for (const source of call.arguments.slice(1))
        for (const kind of ["object", "array"] as const) flow.reportInsertion?.(source, value, wrapSource(kind, child));
      flow.reportWrite(call, value);
      return flowToResult([value]);
    case "Object.freeze":
      if (value.kind === "data") flow.reportWrite(call, value);
      return flowToResult([value]);
    default:
      return TYPED_ARRAY.test(name);
  }
}

/** Returns false if this argument of the method is not modelled. `index` is -1 if the call has a spread argument. */
function flowToBuiltinMethod(
  flow: ValueFlow,
  call: CallNode,
  method: MemberExpression,
  index: number,
  value: AbstractValue,
): boolean {
  const key = getPropertyKey(method) ?? "";
  const isReduce = /^reduce(Right)?$/.test(key);
  const result = index === 0 && value.kind === "function" ? value.inner : undefined;
  if (INSERTING_METHOD.test(key))
    flow.flowToContainer(method.object, wrapValue(key === "set" ? "map" : "array", value));
  else if (key === "concat") flowToFlattened(flow, call, value);
  else if (isReduce && (result ?? index === 1)) {
    flowToCallback(flow, call, 0, [result ?? value]);
    flow.flowFrom(call, result ?? value);
  } else if (result && key === "map") flow.flowFrom(call, wrapValue("array", result));
  else if (result && key === "flatMap") flowToFlattened(flow, call, result);
  else if (result && key === "then")
    flow.flowFrom(call, result.kind === "promise" ? result : wrapValue("promise", result));
  else return result ? CALLBACK_METHOD.test(key) : /^(includes|indexOf|lastIndexOf|has|get|delete|at|slice)$/.test(key);
  return true;
}
