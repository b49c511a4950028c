import type { AnyNode } from "acorn";
import type { Variable } from "eslint-scope";
import type { ImportKind } from "../../closures/descriptors.ts";
import type { Script } from "../script.ts";
import { asNode, getPropertyKey } from "../syntax.ts";
import {
  findAncestor,
  getCallOf,
  getGlobalName,
  getHelperName,
  getParent,
  getReturnedExpressions,
  getThisExpressions,
  getVariable,
  indexScript,
  isFunction,
  isWriteTarget,
} from "./syntax-index.ts";

/** How one script imports and exports, in ESM or in CommonJS as written by hand and as emitted by esbuild and tsc. */
export interface ModuleSyntax {
  /** By import or export declaration, `import()` or `require()`. The specifier is undefined if it is computed. */
  requests: Map<AnyNode, { via: ImportKind; specifier: string | undefined }>;
  /** Uses of `require` or `module` through which code could reach the exports of any module. */
  loaderEscapes: AnyNode[];
  /** CommonJS only: the expressions that evaluate to `module.exports`, except as a helper's or definition's target. */
  exportsReads: AnyNode[];
  /** CommonJS only: by expression, the name under which it is exported. Undefined stands for `module.exports` itself. */
  exportedExpressions: Map<AnyNode, string | undefined>;
  /** CommonJS only: the `require` calls whose exports are all re-exported. */
  starExports: AnyNode[];
}

const syntaxByScript = new WeakMap<Script, ModuleSyntax>();

export function getModuleSyntax(script: Script): ModuleSyntax {
  return syntaxByScript.getOrInsertComputed(script, () => {
    const syntax: ModuleSyntax = {
      requests: new Map(),
      loaderEscapes: [],
      exportsReads: [],
      exportedExpressions: new Map(),
      starExports: [],
    };
    const nodes = indexScript(script);
    for (const node of nodes) addRequest(syntax, node);
    for (const { identifier } of script.syntax.references)
      if (getParent(asNode(identifier)) && isLoaderEscape(asNode(identifier)))
        syntax.loaderEscapes.push(asNode(identifier));
    if (script.isModule) return syntax;
    const definitionTargets = new Set(nodes.flatMap((node) => addExport(syntax, node)));
    const identifiers = script.syntax.references.map(({ identifier }) => asNode(identifier));
    syntax.exportsReads = [...identifiers, ...nodes.filter(({ type }) => type === "MemberExpression")]
      .filter((node) => isExportsObject(node) && !isWriteTarget(node) && !definitionTargets.has(node))
      .concat(getThisExpressions(script.syntax.program));
    return syntax;
  });
}

export function isExportsObject(node: AnyNode): boolean {
  return /^(module\.)?exports$/.test(getGlobalName(node) ?? "");
}

/** Whether `target` is the `exports.name` of an assignment that defines an export while the module loads. */
export function isExportDefinition(target: AnyNode): boolean {
  const parent = getParent(target);
  if (target.type !== "MemberExpression" || parent?.type !== "AssignmentExpression") return false;
  const isPlainAssignment = parent.left === target && parent.operator === "=" && getPropertyKey(target) !== undefined;
  return isPlainAssignment && isExportsObject(target.object) && !findAncestor(target, isFunction);
}

export function getTopLevelVariable({ syntax }: Script, name: string): Variable | undefined {
  return syntax.scopes.findLast(({ block }) => asNode(block) === syntax.program)?.set.get(name);
}

/** The name under which the declaration of `variable` exports it, as in `export const name`. */
export function getDeclaredExportName({ defs, name }: Variable): string | undefined {
  for (const { type, node, parent } of defs) {
    const statement = type === "Parameter" ? undefined : getParent(asNode(parent ?? node));
    if (statement?.type === "ExportNamedDeclaration") return name;
    if (statement?.type === "ExportDefaultDeclaration") return "default";
  }
  return undefined;
}

/** The name in an import or export specifier. */
export function getSpecifierName(node: AnyNode): string {
  return node.type === "Identifier" ? node.name : String(getString(node));
}

function getString(node: AnyNode | undefined): string | undefined {
  return node?.type === "Literal" && typeof node.value === "string" ? node.value : undefined;
}

function isCreateRequireCall(node: AnyNode | null | undefined): boolean {
  if (node?.type !== "CallExpression") return false;
  const callee = node.callee.type === "SequenceExpression" ? node.callee.expressions.at(-1)! : node.callee;
  return (callee.type === "Identifier" ? callee.name : getPropertyKey(callee)) === "createRequire";
}

function isRequire(node: AnyNode): boolean {
  const declaration = asNode(getVariable(node)?.defs[0]?.node) as AnyNode | undefined;
  if (declaration) return declaration.type === "VariableDeclarator" && isCreateRequireCall(declaration.init);
  return /^(module\.)?require$/.test(getGlobalName(node) ?? "") || isCreateRequireCall(node);
}

function addRequest({ requests }: ModuleSyntax, node: AnyNode): void {
  if (node.type === "CallExpression" && isRequire(node.callee))
    requests.set(node, { via: "require", specifier: getString(node.arguments[0]) });
  else if ("source" in node && node.source) requests.set(node, { via: "import", specifier: getString(node.source) });
}

function isLoaderEscape(identifier: AnyNode): boolean {
  if ((!isRequire(identifier) && getGlobalName(identifier) !== "module") || isWriteTarget(identifier)) return false;
  const parent = getParent(identifier)!;
  const isOnlyTested = (node: AnyNode): boolean =>
    /^(BinaryExpression|UnaryExpression|IfStatement)$/.test(getParent(node)!.type);
  if (parent.type === "VariableDeclarator") return parent.id !== identifier;
  if (parent.type !== "MemberExpression") return !getCallOf(identifier) && !isOnlyTested(identifier);
  if (getPropertyKey(parent) === "require") return !getCallOf(parent);
  return !/^(exports|resolve|id|filename|paths?)$/.test(getPropertyKey(parent) ?? "") && !isOnlyTested(parent);
}

/** Records what `node` exports, if anything. Returns the references to `module.exports` that only receive it. */
function addExport({ exportedExpressions, starExports }: ModuleSyntax, node: AnyNode): AnyNode[] {
  if (node.type === "AssignmentExpression") {
    if (getGlobalName(node.left) === "module.exports") exportedExpressions.set(node.right, undefined);
    else if (isExportDefinition(node.left) && !isUndefined(node.right))
      exportedExpressions.set(node.right, getPropertyKey(node.left));
  }
  if (node.type !== "CallExpression" || findAncestor(node, isFunction)) return [];
  const [first, second, third] = node.arguments;
  const addGetter = (getter: AnyNode, name: string | undefined): void => {
    if (isFunction(getter)) for (const value of getReturnedExpressions(getter)) exportedExpressions.set(value, name);
  };
  const helperName = getHelperName(node);
  if (helperName === "export" && second?.type === "ObjectExpression") {
    for (const property of second.properties)
      if (property.type === "Property") addGetter(property.value, getPropertyKey(property));
  } else if (helperName === "exportStar" && first && second && isExportsObject(second)) {
    starExports.push(first);
    return [second];
  } else if (helperName === "reExport" && second && third && isExportsObject(third)) {
    starExports.push(second);
    return [third];
  } else if (getGlobalName(node.callee) === "Object.defineProperty" && first && isExportsObject(first)) {
    const name = getString(second);
    if (name === undefined || third?.type !== "ObjectExpression") return [];
    for (const property of third.properties) {
      if (property.type !== "Property") return [];
      const { value } = property;
      if (getPropertyKey(property) === "value") exportedExpressions.set(value, name);
      // An accessor that is not a plain function of other variables may use the exports as `this`.
      else if (value.type !== "Literal" && (!isFunction(value) || getThisExpressions(value).length > 0)) return [];
      else if (getPropertyKey(property) === "get") addGetter(value, name);
    }
    return [first];
  }
  return [];
}

/** tsc declares exports with `exports.a = exports.b = void 0`. */
function isUndefined(node: AnyNode): boolean {
  if (node.type === "AssignmentExpression") return isUndefined(node.right);
  return node.type === "UnaryExpression" && node.operator === "void";
}
