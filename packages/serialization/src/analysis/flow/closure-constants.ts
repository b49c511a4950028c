import type { AnyNode } from "acorn";
import type { Variable } from "eslint-scope";
import { REBUILT_MARK } from "../../closures/descriptors.ts";
import { SerializationError } from "../../values/serialization-error.ts";
import { analyzeFunction } from "../analyze-function.ts";
import { inspectFunction, lookUpVariable, type FunctionInternals } from "../inspector.ts";
import { getScriptById } from "../script.ts";
import { asNode, contains, getPropertyKey } from "../syntax.ts";
import {
  getParent,
  getScript,
  getVariable,
  indexScript,
  isConstant,
  isDynamicScope,
  isFunction,
  usesArguments,
} from "./syntax-index.ts";

/** A function's syntax with the current values of its free variables. */
export interface InspectedClosure {
  node: AnyNode;
  scopes: FunctionInternals["scopes"];
}

/** Undefined if the source of `fn` is not available. */
export function inspectClosureSyntax(fn: object): InspectedClosure | undefined {
  const { location, scopes } = inspectFunction(fn);
  const script = location && getScriptById(location.scriptId);
  if (!script) return undefined;
  try {
    indexScript(script);
    return { node: analyzeFunction(script, location, Function.prototype.toString.call(fn)).node, scopes };
  } catch (error) {
    if (error instanceof SerializationError) return undefined;
    throw error;
  }
}

/** The value of `helper`, or of `(0, module.helper)` as compilers write it. Undefined unless it can never change. */
export function evaluateConstant(node: AnyNode, closure: InspectedClosure, getters: object[] = []): unknown {
  if (node.type === "SequenceExpression") return evaluateConstant(node.expressions.at(-1)!, closure, getters);
  if (node.type !== "MemberExpression") {
    const variable = getVariable(node);
    return variable && isFixedCapture(variable, closure.node) && lookUpVariable(closure.scopes, variable.name)?.value;
  }
  const object = evaluateConstant(node.object, closure, getters);
  const key = getPropertyKey(node) ?? evaluateConstant(node.property, closure, getters);
  if (Object(object) !== object || typeof key !== "string") return undefined;
  const descriptor: { configurable?: boolean; writable?: boolean; value?: unknown; get?: object } | undefined =
    Object.getOwnPropertyDescriptor(object, key);
  if (!descriptor || descriptor.configurable || descriptor.writable) return undefined;
  if (!descriptor.get) return descriptor.value;
  // esbuild exports through getters such as `() => helper` and `() => from[key]`.
  const getter = getters.includes(descriptor.get) ? undefined : inspectClosureSyntax(descriptor.get);
  if (getter?.node.type !== "ArrowFunctionExpression") return undefined;
  return evaluateConstant(getter.node.body, getter, [...getters, descriptor.get]);
}

function isFixedCapture(variable: Variable, fn: AnyNode): boolean {
  const [definition] = variable.defs;
  // The exporting module may reassign an import.
  if (!definition || definition.type === "ImportBinding" || contains(fn, asNode(definition.name))) return false;
  const script = getScript(fn);
  // The wrapper of a deserialized function sets each variable once, before the first call.
  if (script.source.startsWith(REBUILT_MARK))
    return !variable.references.some((reference) => reference.isWrite() && contains(fn, asNode(reference.identifier)));
  const declaration = asNode(definition.node);
  if (!isConstant(variable) || indexScript(script).some(isDynamicScope)) return false;
  if (isFunction(declaration)) return definition.type !== "Parameter" || !usesArguments(declaration);
  // A `var` in a loop is initialized repeatedly.
  const statement = getParent(declaration)!;
  return statement.type !== "VariableDeclaration" || statement.kind !== "var" || isInFunctionBody(statement);
}

function isInFunctionBody(statement: AnyNode): boolean {
  const block = getParent(statement)!;
  return block.type === "Program" || (block.type === "BlockStatement" && isFunction(getParent(block)!));
}
