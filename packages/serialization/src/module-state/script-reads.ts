// A task's write to a variable is lost if the script itself goes on to read that variable.
import type { AnyNode } from "acorn";
import { fullAncestor } from "acorn-walk";
import type { Reference, Variable as DeclaredVariable } from "eslint-scope";
import type { FunctionAnalysis } from "../analysis/analyze-function.ts";
import type { Script } from "../analysis/script.ts";
import { asNode, getPropertyKey } from "../analysis/syntax.ts";
import { getReplLineCount } from "../package-config/repl-input.ts";

/** A read of `variable`, or of the properties at `path` under it, in code that drives the cluster. */
export interface DirectRead {
  variable: DeclaredVariable;
  path: string[];
  offset: number;
}

const CLIENT_CALL = /\.(submit|gather|client|stream|setup|scatter|actor)\(|client\w*\.(map|reduce|with)\(/i;

const readsByScript = new WeakMap<Script, DirectRead[]>();

export function usesClient({ source }: Script, { start, end }: AnyNode): boolean {
  return CLIENT_CALL.test(source.slice(start, end));
}

/** The reads in the top level of `script`, and in its functions that use a client. */
export function listDirectReads(script: Script): DirectRead[] {
  return readsByScript.getOrInsertComputed(script, () => {
    const { syntax, source } = script;
    const references = new Map<unknown, Reference>(
      syntax.references.map((reference) => [reference.identifier, reference]),
    );
    const isClientCall = (node: AnyNode): boolean =>
      node.type === "CallExpression" && CLIENT_CALL.test(source.slice(node.callee.start, node.callee.end + 1));
    const usesClientByOwner = new Map<AnyNode, boolean>();
    const reads: DirectRead[] = [];
    fullAncestor(syntax.program, (node, _, ancestors) => {
      const reference = references.get(node);
      if (!reference?.resolved || !reference.isRead() || reference.isWrite()) return;
      const owner = asNode(reference.from.variableScope.block);
      if (owner !== syntax.program && !usesClientByOwner.getOrInsertComputed(owner, () => usesClient(script, owner)))
        return;
      const path: string[] = [];
      let index = ancestors.length - 1;
      for (
        let parent;
        (parent = ancestors[index - 1])?.type === "MemberExpression" && parent.object === ancestors[index];
        index--
      )
        path.push(getPropertyKey(parent) ?? "");
      const [expression, user] = [ancestors[index]!, ancestors[index - 1]!];
      const isAssigned = user.type === "AssignmentExpression" && user.left === expression;
      // The client copies its arguments, and runs the functions among them elsewhere.
      const isSent = ancestors.some(
        (outer, depth) =>
          isClientCall(outer) &&
          depth < index &&
          !ancestors.slice(depth + 1, index).some(({ type }) => type === "CallExpression") &&
          ancestors[depth + 1] !== Reflect.get(outer, "callee"),
      );
      if (
        !isAssigned &&
        !isSent &&
        user.type !== "UpdateExpression" &&
        !("operator" in user && user.operator === "delete")
      )
        reads.push({ variable: reference.resolved, path, offset: node.start });
    });
    return reads;
  });
}

/**
 * Whether the global `name` is a variable that the script declared with `var`, or made in the REPL. Any later command may
 * read it. An empty one is left out, since a task may fill it as a cache.
 */
export function isScriptGlobal(name: string): boolean {
  const descriptor = Object.getOwnPropertyDescriptor(globalThis, name);
  if (descriptor?.value === undefined || descriptor.value === null) return false;
  return !descriptor.configurable || getReplLineCount() > 0;
}

/** As `listDirectReads`, less the reads inside `shippedFunctions`. */
export function listReadsOutside(script: Script, shippedFunctions: FunctionAnalysis[]): DirectRead[] {
  const nodes = shippedFunctions.filter((analysis) => analysis.script === script).map(({ node }) => node);
  return listDirectReads(script).filter(
    ({ offset }) => !nodes.some(({ start, end }) => start <= offset && offset < end),
  );
}
