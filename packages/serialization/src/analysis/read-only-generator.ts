import { types } from "node:util";
import { full } from "acorn-walk";
import { SerializationError } from "../values/serialization-error.ts";
import type { FunctionAnalysis } from "./analyze-function.ts";
import { inspectClosure } from "./inspect-closure.ts";
import { readInternalProperties } from "./inspector.ts";

/** Syntax that may run other code, such as a constructor or an iterator. */
const CALLING_SYNTAX = /^(NewExpression|TaggedTemplateExpression|ForOfStatement|SpreadElement|ArrayPattern)$/;

/** Whether `source` is a generator whose code writes only to its own variables, and calls only `Math`. */
export function isReadOnlyGenerator(source: unknown): boolean {
  if (!types.isGeneratorObject(source)) return false;
  const [fn] = readInternalProperties(source, ["[[GeneratorFunction]]"]);
  try {
    const analysis = typeof fn === "function" ? inspectClosure(fn)?.analysis : undefined;
    return analysis !== undefined && !mayWrite(analysis);
  } catch (error) {
    if (error instanceof SerializationError) return false;
    throw error;
  }
}

function mayWrite({ node: root, script, freeVariables }: FunctionAnalysis): boolean {
  let isFound = freeVariables.some(({ isAssignedHere }) => isAssignedHere);
  full(root, (node) => {
    if (node.type === "AssignmentExpression") isFound ||= node.left.type !== "Identifier";
    else if (node.type === "UpdateExpression") isFound ||= node.argument.type !== "Identifier";
    else if (node.type === "UnaryExpression") isFound ||= node.operator === "delete";
    else if (node.type === "YieldExpression") isFound ||= node.delegate;
    else if (node.type === "ForInStatement") isFound ||= node.left.type === "MemberExpression";
    else if (node.type === "CallExpression")
      isFound ||= !/^Math\.\w+$/.test(script.source.slice(node.callee.start, node.callee.end));
    else isFound ||= CALLING_SYNTAX.test(node.type);
  });
  return isFound;
}
