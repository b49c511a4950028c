import { inspect } from "node:util";

/** One edge from an object to a value that it refers to. */
export type Step =
  string | number | { get: unknown } | { keyAt: number } | { variable: string } | { privateName: string };

/** The start of a path. For a list of one argument, `onlyItem` names that argument instead of the list. */
export type RootName = string | { onlyItem: string };

/** Keeps the path readable when the value is a million nodes down a linked list. */
const MAX_PRINTED_STEPS = 12;

/** Formats a path as an expression, such as `args[0].db.socket`. It starts at the last captured variable, if any. */
export function describePath(root: RootName, steps: Step[]): string {
  if (typeof root !== "string") return describePath(root.onlyItem, steps.slice(1));
  const variableIndex = steps.findLastIndex((step) => typeof step === "object" && "variable" in step);
  const parts = steps.slice(Math.max(variableIndex, 0)).map(describeStep);
  if (parts.length > MAX_PRINTED_STEPS) parts.splice(MAX_PRINTED_STEPS / 2, parts.length - MAX_PRINTED_STEPS, "…");
  return variableIndex < 0 ? root + parts.join("") : `the captured variable ${parts.join("")}`;
}

function describeStep(step: Step): string {
  if (typeof step === "number") return `[${step}]`;
  if (typeof step === "string")
    return /^[\p{ID_Start}_$]\p{ID_Continue}*$/u.test(step) ? `.${step}` : `[${inspect(step)}]`;
  if ("variable" in step) return step.variable;
  if ("privateName" in step) return `.${step.privateName}`;
  return "get" in step ? `.get(${inspect(step.get, { depth: -1 })})` : `.keys()[${step.keyAt}]`;
}
