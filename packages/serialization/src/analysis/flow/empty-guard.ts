import type { AnyNode } from "acorn";
import type { Variable } from "eslint-scope";
import { asNode, contains } from "../syntax.ts";
import { getParent, getScript, getVariable, isFunction } from "./syntax-index.ts";

/** Whether `node` runs, within its own function, only after `variable` was found empty, as in a lazy loader. */
export function isUnderEmptyGuard(node: AnyNode, variable: Variable): boolean {
  for (let child = node, parent; (parent = getParent(child)) && !isFunction(parent); child = parent) {
    if (parent.type === "AssignmentExpression" && /^(\?\?|\|\|)=$/.test(parent.operator))
      if (parent.right === child && getVariable(parent.left) === variable) return true;
    if (parent.type === "IfStatement" && parent.consequent === child && getEmptiness(parent.test, variable) === true)
      return !suspendsAfterAssignment(child, variable);
    if (
      parent.type === "BlockStatement" &&
      parent.body.some((other) => other.end <= child.start && returnsIfFilled(other, variable))
    )
      return !suspendsAfterAssignment(parent, variable);
  }
  return false;
}

/** True if `test` holds only while `variable` is empty, and false if it holds whenever that is an object. */
function getEmptiness(test: AnyNode, variable: Variable): boolean | undefined {
  if (getVariable(test) === variable) return false;
  if (test.type === "UnaryExpression")
    return (test.operator === "!" && getVariable(test.argument) === variable) || undefined;
  if (test.type !== "BinaryExpression" || getVariable(test.left) !== variable) return undefined;
  const { start, end } = test.right;
  const isEmptyLiteral = /^(null|undefined|void 0)$/.test(getScript(test).source.slice(start, end));
  return isEmptyLiteral && /^[=!]=/.test(test.operator) ? test.operator.startsWith("=") : undefined;
}

function returnsIfFilled(statement: AnyNode, variable: Variable): boolean {
  if (statement.type !== "IfStatement" || getEmptiness(statement.test, variable) !== false) return false;
  const { consequent } = statement;
  return (consequent.type === "BlockStatement" ? consequent.body[0] : consequent)?.type === "ReturnStatement";
}

/** Other code could then see the value while it is still being filled. */
function suspendsAfterAssignment(region: AnyNode, variable: Variable): boolean {
  const assignment = variable.references.find(
    (reference) => reference.isWrite() && contains(region, asNode(reference.identifier)),
  );
  if (!assignment) return true;
  return /\b(await|yield)\b/.test(
    getScript(region).source.slice(getParent(asNode(assignment.identifier))!.end, region.end),
  );
}
