import type { AnyNode } from "acorn";
import type { Script } from "../script.ts";
import { ROOT, wrapValue, type AbstractValue } from "./abstract-value.ts";
import { DefinitionResolver } from "./definition-resolver.ts";
import type { ModuleGraph } from "./module-graph.ts";
import { getModuleSyntax, isExportDefinition } from "./module-syntax.ts";
import { ProgramFlow } from "./program-flow.ts";
import { findAncestor, isFunction } from "./syntax-index.ts";

/** Whether no code can replace an export of the CommonJS module `script`, so that a call of one can be resolved. */
export function hasStableExports(graph: ModuleGraph, script: Script): boolean {
  for (const [node, name] of getModuleSyntax(script).exportedExpressions)
    if (name === undefined && findAncestor(node, isFunction)) return false;
  const flow = new ExportsFlow(graph);
  flow.flowToExports(script, wrapValue("module", ROOT));
  flow.run();
  return flow.isStable;
}

/** Tracks only the exports object, not what it holds. */
class ExportsFlow extends ProgramFlow {
  isStable = true;

  constructor(graph: ModuleGraph) {
    // By induction: the first replacement of an export happens while all methods of the object are the original ones.
    const resolver = new DefinitionResolver({ resolveImport: (node) => graph.resolveImport(node, () => true) });
    super({ depth: Infinity, objectKeys: undefined }, resolver, graph);
  }

  override mayBeObject(value: AbstractValue): boolean {
    return value.kind !== "data" && (value.kind === "module" || this.mayBeObject(value.inner));
  }

  override flowToParameter(callee: AnyNode, _index: number, value: AbstractValue): void {
    if (this.mayBeObject(value)) this.reportEscape(callee, value);
  }

  reportWrite(node: AnyNode): void {
    if (!isExportDefinition(node)) this.isStable = false;
  }

  reportEscape(_node: AnyNode, value: AbstractValue): void {
    if (this.mayBeObject(value)) this.isStable = false;
  }
}
