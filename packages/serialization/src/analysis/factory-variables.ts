// Finds the variables that a factory function leaves to the closures that it returns.
import type { AnyNode } from "acorn";
import type { Variable } from "eslint-scope";
import { usesClient } from "../module-state/script-reads.ts";
import type { FreeVariable, FunctionAnalysis } from "./analyze-function.ts";
import { asNode, contains, getPropertyKey } from "./syntax.ts";

/** How one closure uses a variable that only closures can read, since the call that declared it has returned. */
export interface FactoryVariable {
  /** The offsets of this closure's references to it. */
  referenceOffsets: number[];
  /** The number of references in all closures. */
  referenceCount: number;
  /** It only ever holds an object that the factory created and did not pass on. */
  ownsObject: boolean;
}

const factoryVariables = new WeakMap<FreeVariable, FactoryVariable | undefined>();

export function getFactoryVariable(analysis: FunctionAnalysis, free: FreeVariable): FactoryVariable | undefined {
  return free.topLevel || free.declaredAt === undefined
    ? undefined
    : factoryVariables.getOrInsertComputed(free, () => analyzeVariable(analysis, free));
}

function analyzeVariable({ script, node }: FunctionAnalysis, free: FreeVariable): FactoryVariable | undefined {
  const { syntax, source } = script;
  const variable = syntax.references.find(
    ({ resolved }) => resolved?.name === free.name && asNode(resolved.identifiers[0])?.start === free.declaredAt,
  )?.resolved;
  if (!variable) return undefined;
  const { variableScope } = variable.scope;
  const factory = asNode(variableScope.block);
  if (!("async" in factory) || usesClient(script, factory)) return undefined;
  const factoryReads = variable.references
    .filter((reference) => reference.from.variableScope === variableScope && reference.isRead())
    .map(({ identifier }) => asNode(identifier));
  // A suspended function may read it after the task has run.
  if ((factory.async || factory.generator) && factoryReads.length > 0) return undefined;
  const closureReferences = new Set(
    variable.references.filter(({ from }) => from.variableScope !== variableScope).map(({ identifier }) => identifier),
  );
  return {
    referenceOffsets: [...closureReferences].map(asNode).flatMap((use) => (contains(node, use) ? [use.start] : [])),
    referenceCount: closureReferences.size,
    ownsObject: holdsOnlyNewObjects(variable) && factoryReads.every(({ end }) => /[.[]/.test(source.charAt(end))),
  };
}

function holdsOnlyNewObjects({ defs, references }: Variable): boolean {
  return (
    defs.every((definition) => definition.type === "Variable" && definition.node.id.type === "Identifier") &&
    references.every(({ writeExpr }) => !writeExpr || createsObject(asNode(writeExpr)))
  );
}

function createsObject(node: AnyNode): boolean {
  if (node.type !== "CallExpression") return /^((Object|Array|New)Expression|Literal)$/.test(node.type);
  if (node.callee.type !== "MemberExpression") return false;
  const method = getPropertyKey(node.callee) ?? "";
  return method === "fill" ? createsObject(node.callee.object) : /^(from|of|alloc|slice|map|create)$/.test(method);
}
