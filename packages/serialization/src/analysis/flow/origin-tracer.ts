import type { AnyNode, ObjectExpression } from "acorn";
import type { Variable } from "eslint-scope";
import { asNode, getPropertyKey } from "../syntax.ts";
import { getChild, getProperty, isTooDeep, markVisited, wrapSource, type AbstractValue } from "./abstract-value.ts";
import {
  CALLBACK_METHOD,
  isPrimitiveMethod,
  READ_ONLY_FUNCTION,
  RETURNS_ELEMENT,
  RETURNS_PRIMITIVE,
  TYPED_ARRAY,
} from "./builtins.ts";
import {
  getDirectCalls,
  getGlobalName,
  getParent,
  getReturnedExpressions,
  getVariable,
  isCall,
  isFunction,
  isInertLiteral,
  isWriteTarget,
  usesArguments,
  type CallNode,
  type FunctionNode,
} from "./syntax-index.ts";
import type { ValueFlow } from "./value-flow.ts";

const PRIMITIVE_EXPRESSION = /^(Literal|TemplateLiteral|(Binary|Unary|Update)Expression)$/;

/**
 * Follows the objects of the data backwards to the expressions that allocate them, and starts the forward flow there,
 * which finds their other aliases. An object of unknown origin is reported as an escape.
 */
export class OriginTracer {
  private readonly flow: ValueFlow;
  private readonly resolveImport: (node: AnyNode) => AnyNode | undefined;
  private readonly visited = new Map<AnyNode | Variable, Set<string>>();

  constructor(flow: ValueFlow, resolveImport: OriginTracer["resolveImport"]) {
    this.flow = flow;
    this.resolveImport = resolveImport;
  }

  /** `node` may evaluate to `value`. With `isOwned`, its result goes only into an object that is already tracked. */
  trace(node: AnyNode, value: AbstractValue, isOwned = false): void {
    if (PRIMITIVE_EXPRESSION.test(node.type) || !this.flow.mayBeObject(value)) return;
    if (!markVisited(this.visited, node, value)) return;
    if (isTooDeep(value)) return this.flow.reportEscape(node, value);
    if (node.type === "MemberExpression" && isWriteTarget(node)) return this.traceTarget(node, value);
    const imported = this.resolveImport(node);
    if (imported) return this.trace(imported, value);
    const variable = getVariable(node);
    if (variable) return this.traceVariable(variable, value);
    if (/^(undefined|NaN|Infinity)$/.test(getGlobalName(node) ?? "")) return;
    switch (node.type) {
      case "ArrayExpression":
        if (!this.addOrigin(node, "array", value, isOwned)) return;
        for (const element of node.elements) if (element) this.trace(element, getChild(value), true);
        return;
      case "ObjectExpression":
        return this.addOrigin(node, "object", value, isOwned) ? this.traceProperties(node, value) : undefined;
      case "SpreadElement":
        return this.traceElements(node.argument, value);
      case "MemberExpression":
        for (const holder of getHolders(getPropertyKey(node), value)) this.trace(node.object, holder);
        return;
      case "ChainExpression":
        return this.trace(node.expression, value);
      case "SequenceExpression":
        return this.trace(node.expressions.at(-1)!, value);
      case "ConditionalExpression":
        return [node.consequent, node.alternate].forEach((branch) => this.trace(branch, value));
      case "LogicalExpression":
        return [node.left, node.right].forEach((operand) => this.trace(operand, value));
      case "AssignmentExpression":
        return node.operator === "=" ? this.trace(node.right, value) : this.flow.reportEscape(node, value);
      case "CallExpression":
      case "NewExpression":
        return this.traceCall(node, value) ? undefined : this.flow.reportEscape(node, value);
      default:
        return this.flow.reportEscape(node, value);
    }
  }

  traceVariable(variable: Variable, value: AbstractValue): void {
    if (!markVisited(this.visited, variable, value)) return;
    const writes = variable.references.filter((reference) => reference.isWrite());
    // Reassigning a top-level variable that holds the root replaces all of the data.
    if (value.kind === "data" && value.level === 0 && asNode(variable.scope.block).type === "Program")
      for (const { identifier, init } of writes) if (!init) this.flow.reportWrite(asNode(identifier), value);
    if (variable.defs.length === 0) this.flow.reportEscape(asNode(variable.scope.block), value);
    for (const { type, name } of variable.defs) {
      const imported = this.resolveImport(asNode(name));
      if (imported) return this.trace(imported, value);
      if (type === "Parameter") this.traceTarget(asNode(name), value);
      else if (type !== "Variable") this.flow.reportEscape(asNode(name), value);
    }
    for (const { identifier } of writes) this.traceTarget(asNode(identifier), value);
  }

  /** Starts the forward flow at an allocation. Returns false if an object of `kind` cannot be `value`. */
  private addOrigin(node: AnyNode, kind: AbstractValue["kind"], value: AbstractValue, isOwned = false): boolean {
    const isNamed = value.kind !== "data" && value.key !== undefined && !/^\d+$/.test(value.key);
    if (value.kind !== "data" && value.kind !== kind && !isNamed) return false;
    if (!isOwned) this.flow.flowFrom(node, value);
    return kind === "object" || !isNamed;
  }

  private traceProperties(literal: ObjectExpression, value: AbstractValue): void {
    if (value.kind !== "data" && !isInertLiteral(literal)) return this.flow.reportEscape(literal, value);
    for (const property of literal.properties) {
      if (property.type === "SpreadElement") this.traceChildren(property.argument, getChild(value));
      else
        for (const child of getProperty(value, getPropertyKey(property), this.flow.shape.objectKeys))
          this.trace(property.value, child, true);
    }
  }

  private traceChildren(container: AnyNode, child: AbstractValue): void {
    for (const holder of getHolders(undefined, child)) this.trace(container, holder);
  }

  private traceElements(iterable: AnyNode, element: AbstractValue): void {
    for (const value of getIterables(element)) this.trace(iterable, value);
  }

  /** Traces what is assigned or bound to `target`. */
  private traceTarget(target: AnyNode, value: AbstractValue): void {
    const parent = getParent(target);
    if (!parent || !this.flow.mayBeObject(value)) return;
    if (isFunction(parent)) return this.traceParameter(parent, target, value);
    switch (parent.type) {
      case "VariableDeclarator":
        return parent.init ? this.trace(parent.init, value) : this.traceTarget(getParent(parent)!, value);
      case "AssignmentExpression":
        return this.trace(parent.right, value);
      case "AssignmentPattern":
        this.trace(parent.right, value);
        return this.traceTarget(parent, value);
      case "ForOfStatement":
        return parent.await ? this.flow.reportEscape(target, value) : this.traceElements(parent.right, value);
      case "Property":
        return getHolders(getPropertyKey(parent), value).forEach((holder) =>
          this.traceTarget(getParent(parent)!, holder),
        );
      case "ArrayPattern":
        return getIterables(value).forEach((iterable) => this.traceTarget(parent, iterable));
      case "RestElement":
      case "CatchClause":
        return this.flow.reportEscape(target, value);
      default:
        return;
    }
  }

  private traceParameter(fn: FunctionNode, parameter: AnyNode, value: AbstractValue): void {
    const index = fn.params.findIndex((other) => other === parameter);
    const [calls, parent] = [getDirectCalls(fn), getParent(fn)];
    if (usesArguments(fn)) return this.flow.reportEscape(parameter, value);
    if (calls?.every((call) => call.arguments.every(({ type }) => type !== "SpreadElement")))
      return calls.forEach((call) => call.arguments[index] && this.trace(call.arguments[index], value));
    if (isCall(parent) && !fn.id && index <= 1) {
      const { callee, arguments: args } = parent;
      const key = getPropertyKey(callee) ?? "";
      if (getGlobalName(callee) === "Array.from" && args[1] === fn)
        return index === 0 ? this.traceItems(args[0]!, value) : undefined;
      const isItemCallback = args[0] === fn && CALLBACK_METHOD.test(key) && !/^(reduce|sort|toSorted)/.test(key);
      if (isItemCallback && callee.type === "MemberExpression" && this.flow.resolver.isBuiltin(callee.object))
        return index === 0 || key === "forEach" ? this.traceCollection(callee.object, value) : undefined;
    }
    this.flow.reportEscape(parameter, value);
  }

  /** Traces the first argument of `Array.from`, which is iterable or array-like. */
  private traceItems(source: AnyNode, item: AbstractValue): void {
    if (
      source.type === "ObjectExpression" &&
      source.properties.every((property) => getPropertyKey(property) === "length")
    )
      return;
    this.traceElements(source, item);
    if (!this.flow.resolver.isBuiltin(source)) this.traceChildren(source, item);
  }

  private traceCollection(collection: AnyNode, element: AbstractValue): void {
    for (const kind of ["array", "map"] as const) this.trace(collection, wrapSource(kind, element));
  }

  /** Returns false if `callee` is not known. */
  private traceResults(callee: AnyNode | undefined, value: AbstractValue): boolean {
    if (!this.flow.mayBeObject(value) || (callee && READ_ONLY_FUNCTION.test(getGlobalName(callee) ?? ""))) return true;
    const functions = callee && this.flow.resolver.resolveFunctions(callee);
    if (!functions?.every((fn) => !fn.async && !fn.generator)) return false;
    for (const result of functions.flatMap(getReturnedExpressions)) this.trace(result, value);
    return true;
  }

  /** Returns false if the call is not modelled. */
  private traceCall(call: CallNode, value: AbstractValue): boolean {
    const { callee, arguments: args } = call;
    const name = getGlobalName(callee) ?? "";
    const [[first, second], child] = [args, getChild(value)];
    const { resolver } = this.flow;
    if (args.some(({ type }) => type === "SpreadElement") && name) return READ_ONLY_FUNCTION.test(name);
    if (TYPED_ARRAY.test(name.replace(/\.(from|of)$/, ""))) {
      this.addOrigin(call, "array", value);
      // A typed array shares its memory with an ArrayBuffer that its constructor is given.
      return name.includes(".") || !first || getPropertyKey(first) === "length" || resolver.isBuiltin(first);
    }
    switch (name) {
      case "JSON.parse":
      case "structuredClone":
        this.flow.flowFrom(call, value);
        return !second;
      case "Object.freeze":
        if (first) this.trace(first, value);
        return true;
      case "Array":
        if (this.addOrigin(call, "array", value)) for (const argument of args) this.trace(argument, child);
        return true;
      case "Array.from":
        if (!this.addOrigin(call, "array", value) || !first) return true;
        if (!second) this.traceItems(first, child);
        return !second || this.traceResults(second, child);
      case "Set":
        if (this.addOrigin(call, "array", value) && first) this.traceElements(first, child);
        return true;
      case "Map":
      case "Object.fromEntries":
        if (this.addOrigin(call, name === "Map" ? "map" : "object", value) && first)
          this.traceElements(first, wrapSource("array", child));
        return true;
      case "Object.keys":
      case "Object.values":
        if (this.addOrigin(call, "array", value) && first && name === "Object.values") this.traceChildren(first, child);
        return true;
    }
    if (callee.type === "MemberExpression" && resolver.isBuiltin(callee.object))
      return this.traceMethod(call, callee.object, getPropertyKey(callee) ?? "", value);
    return call.type === "CallExpression" && this.traceResults(callee, value);
  }

  private traceMethod(call: CallNode, receiver: AnyNode, key: string, value: AbstractValue): boolean {
    const child = getChild(value);
    const [first] = call.arguments;
    if (RETURNS_ELEMENT.test(key)) this.traceCollection(receiver, value);
    else if (/^(sort|reverse|fill|set|add)$/.test(key)) this.trace(receiver, value);
    else if (!RETURNS_PRIMITIVE.test(key) && this.addOrigin(call, "array", value)) {
      if (key === "map") return this.traceResults(first, child);
      if (key === "flatMap")
        return this.traceResults(first, child) && this.traceResults(first, wrapSource("array", child));
      if (!/^(slice|concat|filter|toSorted|toReversed|keys|values|toArray)$/.test(key)) return isPrimitiveMethod(key);
      this.traceCollection(receiver, child);
      for (const argument of key === "concat" ? call.arguments : [])
        for (const source of [child, wrapSource("array", child)]) this.trace(argument, source);
    }
    return true;
  }
}

/** The objects whose property `key` is `child`. */
function getHolders(key: string | undefined, child: AbstractValue): AbstractValue[] {
  const object = wrapSource("object", child, key);
  return key === undefined || /^\d+$/.test(key) ? [object, wrapSource("array", child)] : [object];
}

/** The objects that yield `element`. If it is an entry pair, a Map holds its contents. */
function getIterables(element: AbstractValue): AbstractValue[] {
  const array = wrapSource("array", element);
  return element.kind === "data" || element.kind === "array" ? [array, wrapSource("map", getChild(element))] : [array];
}
