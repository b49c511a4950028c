import type { AnyNode, CallExpression, NewExpression, ObjectExpression } from "acorn";
import type { Scope, Variable } from "eslint-scope";
import type { Script } from "../script.ts";
import { asNode, isReassigned, getPropertyKey } from "../syntax.ts";

export type FunctionNode = Extract<AnyNode, { params: unknown }>;
export type CallNode = CallExpression | NewExpression;

/** Properties that the language or a built-in function calls implicitly, with the object as `this`. */
const IMPLICITLY_CALLED_KEY = /^(toString|toLocaleString|valueOf|toJSON|then|__proto__)$/;

const parents = new WeakMap<AnyNode, AnyNode>();
const variables = new WeakMap<AnyNode, Variable>();
const functionScopes = new WeakMap<AnyNode, Scope>();
const scripts = new WeakMap<AnyNode, Script>();
const nodesByScript = new WeakMap<Script, AnyNode[]>();

/** Returns all reachable nodes of `script`. The other functions of this file take only nodes of indexed scripts. */
export function indexScript(script: Script): AnyNode[] {
  return nodesByScript.getOrInsertComputed(script, () => {
    const { program, scopes, references } = script.syntax;
    scripts.set(program, script);
    for (const scope of scopes) {
      if (scope.type === "function") functionScopes.set(asNode(scope.block), scope);
      // A class name is declared in two scopes, of which the outer one comes first.
      for (const variable of scope.variables)
        for (const identifier of variable.identifiers) variables.getOrInsert(asNode(identifier), variable);
    }
    for (const { identifier, resolved } of references) if (resolved) variables.set(asNode(identifier), resolved);
    const nodes: AnyNode[] = [program];
    for (const node of nodes) {
      for (const child of getChildren(node)) {
        parents.set(child, node);
        nodes.push(child);
      }
    }
    return nodes;
  });
}

function getChildren(node: AnyNode): AnyNode[] {
  // esbuild lists a module's exports in `0 && (module.exports = { ... })`, which never runs.
  if (node.type === "LogicalExpression" && node.operator === "&&" && node.left.type === "Literal" && !node.left.value)
    return [];
  return (Object.values(node) as unknown[])
    .flat()
    .filter((child): child is AnyNode => typeof (child as AnyNode | null)?.type === "string");
}

/** Undefined for the program and for unreachable code. */
export const getParent = (node: AnyNode): AnyNode | undefined => parents.get(node);

/** The variable that an identifier declares or refers to. Undefined for a global. */
export const getVariable = (node: AnyNode): Variable | undefined => variables.get(node);

export function getScript(node: AnyNode): Script {
  return scripts.get(node) ?? getScript(parents.get(node)!);
}

export function isFunction(node: AnyNode): node is FunctionNode {
  return "params" in node;
}

export function isCall(node: AnyNode | undefined): node is CallNode {
  return node?.type === "CallExpression" || node?.type === "NewExpression";
}

export function findAncestor(node: AnyNode, predicate: (ancestor: AnyNode) => boolean): AnyNode | undefined {
  const parent = parents.get(node);
  return !parent || predicate(parent) ? parent : findAncestor(parent, predicate);
}

/** The nodes under `root`, without those under a node for which `isOpaque` is true. */
export function listDescendants(root: AnyNode, isOpaque: (node: AnyNode) => boolean = () => false): AnyNode[] {
  const nodes = getChildren(root);
  for (const node of nodes) if (!isOpaque(node)) for (const child of getChildren(node)) nodes.push(child);
  return nodes;
}

export function getReturnedExpressions(fn: FunctionNode): AnyNode[] {
  if (fn.body.type !== "BlockStatement") return [fn.body];
  return listDescendants(fn, isFunction).flatMap((node) =>
    node.type === "ReturnStatement" && node.argument ? [node.argument] : [],
  );
}

/** The `this` expressions of a function or program. A class's computed keys count, so its fields do too. */
export function getThisExpressions(root: AnyNode): AnyNode[] {
  if (root.type === "ArrowFunctionExpression") return [];
  const bindsThis = (node: AnyNode): boolean => isFunction(node) && node.type !== "ArrowFunctionExpression";
  return listDescendants(root, bindsThis).filter(({ type }) => type === "ThisExpression" || type === "Super");
}

export function usesArguments(fn: AnyNode): boolean {
  return (functionScopes.get(fn)?.set.get("arguments")?.references.length ?? 0) > 0;
}

/** Direct `eval` and `with` defeat the static resolution of names. */
export function isDynamicScope(node: AnyNode): boolean {
  return node.type === "WithStatement" || (isCall(node) && getGlobalName(node.callee) === "eval");
}

export function getReads({ references }: Variable): AnyNode[] {
  return references.filter((reference) => reference.isRead()).map(({ identifier }) => asNode(identifier));
}

export function isConstant(variable: Variable): boolean {
  return variable.defs.length === 1 && !isReassigned(variable);
}

/** "Array" for the global `Array`, and "Array.from" for its member. */
export function getGlobalName(node: AnyNode): string | undefined {
  if (node.type === "Identifier") return variables.has(node) ? undefined : node.name;
  const objectName = node.type === "MemberExpression" && getGlobalName(node.object);
  return objectName ? `${objectName}.${getPropertyKey(node) ?? "*"}` : undefined;
}

/** The name of the compiler helper that `node` calls, such as "toESM" for `__toESM(...)` and `tslib.__toESM(...)`. */
export function getHelperName(node: AnyNode): string | undefined {
  if (node.type !== "CallExpression") return undefined;
  const callee = node.callee.type === "SequenceExpression" ? node.callee.expressions.at(-1)! : node.callee;
  return /^_+([a-zA-Z]+)\d*$/.exec(callee.type === "Identifier" ? callee.name : (getPropertyKey(callee) ?? ""))?.[1];
}

export function isNameHelperCall(node: AnyNode): boolean {
  return node.type === "CallExpression" && node.callee.type === "Identifier" && /^__name\d*$/.test(node.callee.name);
}

/** The call whose callee is `node`, also in `(a?.b)()`. */
export function getCallOf(node: AnyNode): CallNode | undefined {
  const parent = parents.get(node);
  if (parent?.type === "ChainExpression") return getCallOf(parent);
  return isCall(parent) && parent.callee === node ? parent : undefined;
}

/** Whether `node` is assigned to, updated or deleted. */
export function isWriteTarget(node: AnyNode): boolean {
  const parent = parents.get(node);
  switch (parent?.type) {
    case "ChainExpression":
      return isWriteTarget(parent);
    case "AssignmentExpression":
    case "AssignmentPattern":
    case "ForInStatement":
    case "ForOfStatement":
      return parent.left === node;
    case "UnaryExpression":
      return parent.operator === "delete";
    case "Property":
      return parent.value === node && parents.get(parent)!.type === "ObjectPattern";
    default:
      return /^(UpdateExpression|ArrayPattern|RestElement)$/.test(parent?.type ?? "");
  }
}

/** False if `key` is computed, or names a method that is called implicitly. */
export function isInertKey(key: string | undefined): key is string {
  return key !== undefined && !IMPLICITLY_CALLED_KEY.test(key);
}

/** Whether reading or converting the object runs no user code. `exempt` is a property that is known to be inert. */
export function isInertLiteral({ properties }: ObjectExpression, exempt?: AnyNode): boolean {
  return properties.every(
    (property) =>
      property === exempt ||
      (property.type === "Property" && property.kind === "init" && isInertKey(getPropertyKey(property))),
  );
}

/** All calls of `fn`, or undefined if it is exported or used as a value. */
export function getDirectCalls(fn: FunctionNode): CallNode[] | undefined {
  const immediateCall = getCallOf(fn);
  const expression = isNameHelperCall(parents.get(fn)!) ? parents.get(fn)! : fn;
  const declaration = fn.type === "FunctionDeclaration" ? fn : parents.get(expression)!;
  if (fn.type === "FunctionExpression" && fn.id && getReads(variables.get(fn.id)!).length > 0) return undefined;
  if (immediateCall) return [immediateCall];
  if (declaration.type !== "FunctionDeclaration" && declaration.type !== "VariableDeclarator") return undefined;
  const variable = declaration.id && variables.get(declaration.id);
  const statement = declaration === fn ? fn : parents.get(declaration)!;
  if (!variable || isHoistedFromBlock(variable) || parents.get(statement)!.type.startsWith("Export")) return undefined;
  const calls = getReads(variable)
    .filter((read) => parents.has(read) && !isNameHelperCall(parents.get(read)!))
    .map(getCallOf);
  return calls.every((call) => call !== undefined) ? calls : undefined;
}

/** In sloppy mode a function that a block declares is also visible outside it, which scope analysis does not model. */
export function isHoistedFromBlock({ defs, scope }: Variable): boolean {
  return defs[0]?.type === "FunctionName" && !scope.isStrict && /^(block|switch)$/.test(scope.type);
}
