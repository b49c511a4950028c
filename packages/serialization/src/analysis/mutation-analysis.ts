import type { AnyNode } from "acorn";
import type { Variable } from "eslint-scope";
import { getLevel, ROOT, type AbstractValue } from "./flow/abstract-value.ts";
import { evaluateConstant, inspectClosureSyntax, type InspectedClosure } from "./flow/closure-constants.ts";
import { DefinitionResolver } from "./flow/definition-resolver.ts";
import {
  getScript,
  getVariable,
  isDynamicScope,
  isFunction,
  listDescendants,
  type FunctionNode,
} from "./flow/syntax-index.ts";
import { ValueFlow } from "./flow/value-flow.ts";
import { asNode, contains } from "./syntax.ts";

/** The index of a parameter, or the name of a captured variable. */
export type ParameterOrVariable = number | string;

const depthCache = new WeakMap<object, Map<ParameterOrVariable, number>>();

/**
 * The number of levels of plain data in `source` that `fn` provably neither mutates nor lets escape.
 * Returning `table[i]` gives 1, returning `rows[i].x` gives 2, and a use that is not modelled gives 0.
 */
export function getReadOnlyDepth(fn: object, source: ParameterOrVariable): number {
  const depths = depthCache.getOrInsertComputed(fn, () => new Map<ParameterOrVariable, number>());
  if (!depths.has(source)) {
    // The answer to a recursive query.
    depths.set(source, 0);
    const closure = inspectClosureSyntax(fn);
    if (closure && !listDescendants(closure.node).some(isDynamicScope))
      depths.set(source, new FunctionFlow(closure, source).computeDepth());
  }
  return depths.get(source)!;
}

/** The flow of one parameter or captured variable inside one function. Whatever leaves the function escapes. */
class FunctionFlow extends ValueFlow {
  private readonly closure: InspectedClosure;
  private readonly source: ParameterOrVariable;
  private depth = Infinity;

  constructor(closure: InspectedClosure, source: ParameterOrVariable) {
    const { node } = closure;
    const parameter = typeof source === "number" && isFunction(node) ? node.params[source] : undefined;
    const resolver = new DefinitionResolver({ boundary: node, dataVariable: parameter && getVariable(parameter) });
    super({ depth: Infinity, objectKeys: undefined }, resolver);
    this.closure = closure;
    this.source = source;
  }

  computeDepth(): number {
    const { node } = this.closure;
    if (typeof this.source === "string") {
      for (const reference of getScript(node).syntax.references) {
        const identifier = asNode(reference.identifier);
        const isCaptured = reference.identifier.name === this.source && !this.isLocal(reference.resolved);
        if (isCaptured && reference.isRead() && contains(node, identifier)) this.flowFrom(identifier, ROOT);
      }
    } else if (isFunction(node)) this.bindParameter(node, this.source, ROOT);
    else return 0;
    this.run();
    return this.depth;
  }

  reportWrite(node: AnyNode, value: AbstractValue): void {
    this.reportEscape(node, value);
  }

  reportEscape(_node: AnyNode, value: AbstractValue): void {
    this.depth = Math.min(this.depth, getLevel(value));
  }

  override flowToVariable(variable: Variable, value: AbstractValue): void {
    if (this.isLocal(variable)) super.flowToVariable(variable, value);
    else this.reportEscape(this.closure.node, value);
  }

  protected override flowToReturn(fn: FunctionNode, value: AbstractValue): void {
    if (fn === this.closure.node) this.reportEscape(fn, value);
    else super.flowToReturn(fn, value);
  }

  protected override flowToUnknownCallee(callee: AnyNode, index: number, value: AbstractValue): void {
    const helper = value.kind === "data" && evaluateConstant(callee, this.closure);
    const helperDepth = typeof helper === "function" ? getReadOnlyDepth(helper, index) : 0;
    this.depth = Math.min(this.depth, getLevel(value) + helperDepth);
  }

  private isLocal(variable: Variable | null): boolean {
    const block = variable && asNode(variable.scope.block);
    return block !== null && block.type !== "Program" && contains(this.closure.node, block);
  }
}
