// Two native handles of one class look alike, so only the execution of a setter shows that a variable has a new one.
import type { Profiler } from "node:inspector";
import type { AnyNode } from "acorn";
import { findNodeAt } from "acorn-walk";
import { postToInspector } from "../analysis/inspector.ts";
import { getScriptById, type Script } from "../analysis/script.ts";
import { asNode, contains } from "../analysis/syntax.ts";
import type { Binding } from "./bindings.ts";

const CREATING_EXPRESSION = /^(Call|New|Await)Expression$/;

const verdicts = new WeakMap<object, boolean>();

/** Whether the initializer of `binding` creates a value, and a function that always replaces it has stored `value`. */
export function isReplacedBySetter(binding: Binding, value: object): boolean {
  return verdicts.getOrInsertComputed(value, () => hasSetterRun(binding));
}

function hasSetterRun({ declaration, script }: Binding): boolean {
  const declarator = declaration?.defs[0] && asNode(declaration.defs[0].node);
  if (!script || declarator?.type !== "VariableDeclarator" || !CREATING_EXPRESSION.test(declarator.init?.type ?? ""))
    return false;
  const setters = declaration!.references
    .filter((reference) => reference.isWrite() && reference.from.variableScope !== declaration!.scope.variableScope)
    .map(({ from, identifier }) => ({ fn: asNode(from.variableScope.block), target: asNode(identifier) }))
    .filter(({ fn, target }) => isAlwaysAssigned(fn, target) && !isNamedAtLoad(fn, script));
  if (setters.length === 0) return false;
  const executedEnds = listExecutedFunctionEnds(script);
  return setters.some(({ fn }) => executedEnds.has(fn.end));
}

function isAlwaysAssigned(fn: AnyNode, target: AnyNode): boolean {
  const body = "body" in fn ? asNode(fn.body) : fn;
  for (const statement of body.type === "BlockStatement" ? body.body : [body]) {
    const expression = statement.type === "ExpressionStatement" ? statement.expression : statement;
    if (expression.type === "AssignmentExpression" && expression.left === target) return expression.operator === "=";
    if (statement.type === "IfStatement" && findNodeAt(statement, undefined, undefined, "ReturnStatement"))
      return false;
  }
  return false;
}

/** A call that the module makes as it loads is also made on the worker. */
function isNamedAtLoad(fn: AnyNode, { syntax }: Script): boolean {
  const exportLists = syntax.program.body.filter((node) => node.type === "ExportNamedDeclaration" && !node.declaration);
  return syntax.references.some(({ resolved, from, identifier, init }) => {
    const definition = resolved?.defs[0] && asNode(resolved.defs[0].node);
    return (
      !init &&
      definition !== undefined &&
      contains(definition, fn) &&
      asNode(from.variableScope.block) === syntax.program &&
      !exportLists.some((list) => contains(list, asNode(identifier)))
    );
  });
}

/** The engine knows which functions have run even when no coverage is being recorded. */
function listExecutedFunctionEnds(script: Script): Set<number> {
  const { result } = postToInspector<Profiler.GetBestEffortCoverageReturnType>("Profiler.getBestEffortCoverage");
  const fileName = script.path.slice(script.path.lastIndexOf("/") + 1);
  return new Set(
    result
      .filter(({ url }) => url.endsWith(fileName) || url.endsWith(encodeURI(fileName)))
      .filter(({ scriptId }) => getScriptById(scriptId) === script)
      .flatMap(({ functions }) => functions.map(({ ranges }) => ranges[0]!))
      .filter(({ count, startOffset }) => count > 0 && startOffset > 0)
      .map(({ endOffset }) => endOffset),
  );
}
