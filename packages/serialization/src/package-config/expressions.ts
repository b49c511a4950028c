import type { AnyNode } from "acorn";
import { full } from "acorn-walk";
import type { Variable } from "eslint-scope";
import { asNode, getPropertyKey, type Syntax } from "../analysis/syntax.ts";

/** An expression that gives a variable its value, and the property path that a destructuring pattern takes from it. */
export interface ValueSource {
  expression: AnyNode;
  path: string[];
}

/** The variable of each identifier that refers to one declared in `syntax`. */
export function indexVariables({ references }: Syntax): Map<AnyNode, Variable> {
  return new Map(references.flatMap(({ identifier, resolved }) => (resolved ? [[asNode(identifier), resolved]] : [])));
}

export function listValueSources(variable: Variable): ValueSource[] {
  const declarator = variable.defs[0] && asNode(variable.defs[0].node);
  return variable.references.flatMap(({ writeExpr, init }) => {
    if (!writeExpr) return [];
    const isDeclared = init && declarator?.type === "VariableDeclarator";
    const path = isDeclared ? findPatternPath(declarator.id, variable.name) : [];
    return path ? [{ expression: asNode(writeExpr), path }] : [];
  });
}

/** Removes `await`, `?.` and the `(0, fn)` that compilers put around an imported function. */
export function unwrapExpression(node: AnyNode): AnyNode {
  if (node.type === "SequenceExpression") return unwrapExpression(node.expressions.at(-1)!);
  if (node.type === "ChainExpression") return unwrapExpression(node.expression);
  return node.type === "AwaitExpression" ? unwrapExpression(node.argument) : node;
}

/** True if the result of the last of `ancestors` is discarded or, with `includesReturn`, returned as it is. */
export function isEvaluatedForEffect(ancestors: AnyNode[], includesReturn = false): boolean {
  const [parent, node] = ancestors.slice(-2) as [AnyNode, AnyNode];
  const isParentEffect = (): boolean => isEvaluatedForEffect(ancestors.slice(0, -1), includesReturn);
  if (parent.type === "ExpressionStatement") return true;
  if (parent.type === "UnaryExpression") return parent.operator === "void";
  if (parent.type === "ReturnStatement" || parent.type === "ArrowFunctionExpression") return includesReturn;
  if (parent.type === "SequenceExpression") return parent.expressions.at(-1) !== node || isParentEffect();
  if (parent.type === "LogicalExpression") return parent.right === node && isParentEffect();
  if (parent.type === "ConditionalExpression") return parent.test !== node && isParentEffect();
  return (parent.type === "AwaitExpression" || parent.type === "ChainExpression") && isParentEffect();
}

export function isFunctionNode(node: AnyNode): boolean {
  return node.type.includes("Function");
}

/** True for `Object.assign` and the other built-in functions that write to their first argument. */
export function isPropertyWriter(callee: AnyNode): boolean {
  if (callee.type !== "MemberExpression" || callee.object.type !== "Identifier") return false;
  return /^(Object\.(assign|definePropert(y|ies))|Reflect\.(set|defineProperty|deleteProperty))$/.test(
    `${callee.object.name}.${getPropertyKey(callee)}`,
  );
}

export function containsNode(root: AnyNode, predicate: (node: AnyNode) => boolean): boolean {
  let isFound = false;
  full(root, (node) => (isFound ||= predicate(node)));
  return isFound;
}

export function findPatternPath(pattern: AnyNode, name: string): string[] | undefined {
  if (pattern.type === "Identifier") return pattern.name === name ? [] : undefined;
  for (const property of pattern.type === "ObjectPattern" ? pattern.properties : []) {
    const [key, rest] = [
      getPropertyKey(property),
      property.type === "Property" && findPatternPath(property.value, name),
    ];
    if (key !== undefined && rest) return [key, ...rest];
  }
  return undefined;
}
