// What the access tracer reads from syntax alone.
import type { AnyNode } from "acorn";
import type { Write } from "./access-trace.ts";
import type { FunctionAnalysis } from "./analyze-function.ts";
import { getPropertyKey } from "./syntax.ts";

export function getWriteKind(value: AnyNode | undefined): Write["kind"] {
  if (value && value.type !== "Literal" ? isEmptyLiteral(value) : value?.type === "Literal" && value.value === null)
    return "evict";
  return value?.type === "Literal" && value.value === true ? "mark" : "store";
}

export function getMemberName(key: AnyNode, isComputed: boolean): string {
  if (key.type === "PrivateIdentifier") return `#${key.name}`;
  if (key.type === "Literal" && typeof key.value === "string") return key.value;
  return !isComputed && key.type === "Identifier" ? key.name : "*";
}

export function isEmptyLiteral(node: AnyNode): boolean {
  if (node.type === "Literal") return !node.value || node.value === "undefined";
  return node.type === "Identifier"
    ? node.name === "undefined"
    : node.type === "UnaryExpression" && node.operator === "void";
}

/** Whether evaluating `node` only reads. */
export function isLookup(node: AnyNode): boolean {
  if (node.type === "ChainExpression") return isLookup(node.expression);
  return node.type === "CallExpression"
    ? /^(get|has)$/.test(getPropertyKey(node.callee) ?? "")
    : node.type === "Identifier" || node.type === "MemberExpression";
}

export function isGetter(node: AnyNode, { script }: FunctionAnalysis): boolean {
  return /\bget\s+#?[\w$]+\s*$/.test(script.source.slice(Math.max(0, node.start - 80), node.start));
}

export function getLastStatement(node: AnyNode): AnyNode {
  return node.type === "BlockStatement" && node.body.length > 0 ? getLastStatement(node.body.at(-1)!) : node;
}

export function getReturnedExpression(branch: AnyNode): AnyNode | undefined {
  const last = getLastStatement(branch);
  return last.type === "ReturnStatement" ? (last.argument ?? undefined) : last.type === "Literal" ? last : undefined;
}

export function listChildNodes(node: AnyNode): AnyNode[] {
  return Object.values(node)
    .flat()
    .filter((child): child is AnyNode => typeof (child as AnyNode | null)?.type === "string");
}
