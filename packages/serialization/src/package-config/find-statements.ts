import type { AnyNode, CallExpression } from "acorn";
import { fullAncestor } from "acorn-walk";
import type { Variable } from "eslint-scope";
import { isTopLevel, getPropertyKey, type ImportBinding, type ModuleRequest, type Syntax } from "../analysis/syntax.ts";
import { getSpecifierPattern } from "./computed-imports.ts";
import {
  containsNode,
  isEvaluatedForEffect,
  isFunctionNode,
  isPropertyWriter,
  unwrapExpression,
} from "./expressions.ts";
import { isComputingName, isConfiguringName, isReportingName } from "./names.ts";
import { BindingResolver, getModuleRequest, isRequireCall } from "./resolve-binding.ts";

const MAX_TEXT_LENGTH = 120;

/** What a statement does to an import. Whether that import is a package is decided later. */
export type ImportEffect =
  /** With `pattern`, the specifier is computed, and matches that regular expression. */
  | { kind: "import"; target: ModuleRequest; pattern?: string }
  /** `keys` limits the write to those properties of `target`, provided that `target` has them. */
  | { kind: "write"; target: ImportBinding; keys: string[] | undefined }
  /** `target` is passed to a function that may add methods to it, as in `installPlugin(dayjs)`. */
  | { kind: "extend"; target: ImportBinding }
  | { kind: "call"; target: ImportBinding; keys: string[] | undefined; isConfiguring: boolean };

export type ProjectStatement = ImportEffect & {
  text: string;
  /** The source offset after which it cannot run again, or undefined if it is in a function. */
  finalOffset: number | undefined;
  /** It is written inside the argument of `client.setup`, and so runs only on workers. */
  isInSetup: boolean;
  isConditional: boolean;
};

/** The statements of a project file that may configure one of its imports. */
export function findStatements(source: string, syntax: Syntax): ProjectStatement[] {
  const resolver = new BindingResolver(syntax);
  const { variables } = resolver;
  const statements: ProjectStatement[] = [];
  const isLocal = (node: AnyNode): boolean => variables.has(node) && !isTopLevel(syntax, variables.get(node)!);
  fullAncestor(syntax.program, (node, _state, ancestors) => {
    for (const effect of listEffects(node, ancestors, resolver)) {
      statements.push({
        ...effect,
        text: formatStatement(source.slice(node.start, node.end)),
        finalOffset: getFinalOffset(ancestors),
        isInSetup: ancestors.some((ancestor, index) => isFunctionNode(ancestor) && isSetupCall(ancestors[index - 1]!)),
        isConditional: ancestors.some((ancestor) => {
          const condition = getCondition(ancestor);
          return condition !== undefined && containsNode(condition, isLocal);
        }),
      });
    }
  });
  return statements;
}

function listEffects(node: AnyNode, ancestors: AnyNode[], resolver: BindingResolver): ImportEffect[] {
  const request = getModuleRequest(node);
  if (request) {
    const isBare = isLoadedForEffect(ancestors, resolver.variables);
    return isBare ? [{ kind: "import", target: request }] : [];
  }
  if (node.type === "ImportExpression" || isRequireCall(node))
    return listComputedImportEffects(ancestors, resolver.variables);
  if (node.type === "CallExpression") return listCallEffects(node, ancestors, resolver);
  const isUpdate = node.type === "UpdateExpression" || (node.type === "UnaryExpression" && node.operator === "delete");
  const written = node.type === "AssignmentExpression" ? node.left : isUpdate ? node.argument : undefined;
  if (written?.type !== "MemberExpression") return [];
  const key = getPropertyKey(written);
  // The object is resolved first, since an assignment to a property that holds an import leaves that import alone.
  const owner = resolver.resolveBinding(written.object);
  if (owner && key !== undefined)
    return [{ kind: "write", target: { ...owner, path: [...owner.path, key] }, keys: undefined }];
  // With a computed key, any property of the nearest known object may be the one.
  for (let member: AnyNode = written.object; ; member = member.object) {
    const target = resolver.resolveBinding(member);
    if (target) return [{ kind: "write", target, keys: undefined }];
    if (member.type !== "MemberExpression") return [];
  }
}

function listCallEffects(call: CallExpression, ancestors: AnyNode[], resolver: BindingResolver): ImportEffect[] {
  const callee = unwrapExpression(call.callee);
  const bindings = call.arguments.map((argument) => resolver.resolveBinding(argument));
  if (isPropertyWriter(callee)) {
    const [, key] = call.arguments;
    const [target] = bindings;
    if (target && key?.type === "Literal")
      return [{ kind: "write", target: { ...target, path: [...target.path, String(key.value)] }, keys: undefined }];
    return target ? [{ kind: "write", target, keys: listLiteralKeys(call.arguments.slice(1)) }] : [];
  }
  const target = resolver.resolveBinding(callee);
  const exportedName = target?.path.findLast((key) => key !== "default");
  const name = exportedName ?? (callee.type === "Identifier" ? callee.name : getPropertyKey(callee)) ?? "";
  const isConfiguring = isConfiguringName(name);
  const isArrowBody = ancestors.at(-2)!.type === "ArrowFunctionExpression";
  // Without arguments, a function such as `dayjs.locale` only reads.
  const mayWrite =
    isEvaluatedForEffect(ancestors) ||
    (isConfiguring && call.arguments.length > 0 && (!isComputingName(name) || isArrowBody));
  if (isReportingName(name) || !mayWrite) return [];
  const effects: ImportEffect[] = [];
  if (target) effects.push({ kind: "call", target, keys: listLiteralKeys(call.arguments), isConfiguring });
  // `configure(Decimal)` in the project, or the default export of a plugin package.
  const isPlugin = target !== undefined && exportedName === undefined;
  if (isPlugin || (isConfiguring && isEvaluatedForEffect(ancestors, true)))
    for (const binding of bindings)
      if (binding)
        effects.push(
          isPlugin ? { kind: "extend", target: binding } : { kind: "write", target: binding, keys: undefined },
        );
  return effects;
}

function listComputedImportEffects(ancestors: AnyNode[], variables: Map<AnyNode, Variable>): ImportEffect[] {
  const [parent, node] = ancestors.slice(-2) as [AnyNode, AnyNode];
  const specifier = node.type === "ImportExpression" ? node.source : (node as CallExpression).arguments[0];
  // A function that returns the module may be called only to load it, as in `locales.map((name) => import(...))`.
  const isForEffect =
    isLoadedForEffect(ancestors, variables) ||
    isEvaluatedForEffect(getPropertyKey(parent) === "then" ? ancestors.slice(0, -2) : ancestors, true);
  if (!specifier || !isForEffect) return [];
  const via = node.type === "ImportExpression" ? "import" : "require";
  return [{ kind: "import", target: { via, specifier: "" }, pattern: getSpecifierPattern(specifier, variables) }];
}

function isLoadedForEffect(ancestors: AnyNode[], variables: Map<AnyNode, Variable>): boolean {
  const [parent, node] = ancestors.slice(-2) as [AnyNode, AnyNode];
  if (node.type === "ImportDeclaration") return node.specifiers.length === 0;
  // tsx compiles `import "x"` to `var import_x = require("x")`, and follows every `import()` with a `then`.
  if (parent.type === "VariableDeclarator")
    return (
      parent.id.type === "Identifier" &&
      parent.id.name.startsWith("import_") &&
      variables.get(parent.id)?.references.length === 1
    );
  const hasThen = getPropertyKey(parent) === "then";
  return isEvaluatedForEffect(hasThen ? ancestors.slice(0, -2) : ancestors);
}

function getFinalOffset(ancestors: AnyNode[]): number | undefined {
  const functions = ancestors.filter(isFunctionNode);
  if (functions.length === 0) return (ancestors.find(isLoop) ?? ancestors.at(-1)!).end;
  // tsx wraps a CommonJS module in a function that it calls at once. That has ended only when the module has.
  const [, , call, wrapper] = ancestors;
  const isWrapper =
    call?.type === "CallExpression" && call.callee === wrapper && !("async" in wrapper && wrapper.async);
  return isWrapper && functions.length === 1 && functions[0] === wrapper ? Infinity : undefined;
}

function isLoop({ type }: AnyNode): boolean {
  return /^(For|While|DoWhile)/.test(type);
}

function isSetupCall(node: AnyNode): boolean {
  return node.type === "CallExpression" && getPropertyKey(node.callee) === "setup" && node.arguments.length === 1;
}

function getCondition(node: AnyNode): AnyNode | undefined {
  if (node.type === "IfStatement" || node.type === "ConditionalExpression") return node.test;
  if (node.type === "SwitchStatement") return node.discriminant;
  return node.type === "LogicalExpression" ? node.left : undefined;
}

/** Undefined unless `args` is one object literal without computed keys. */
function listLiteralKeys(args: AnyNode[]): string[] | undefined {
  const keys =
    args.length === 1 && args[0]!.type === "ObjectExpression" ? args[0].properties.map(getPropertyKey) : undefined;
  return keys?.every((key) => key !== undefined) ? keys : undefined;
}

/** Removes what compilers add to the names of imports. */
export function removeImportPrefixes(source: string): string {
  return source
    .replace(/\(0, ?([\w$.]+)\)/g, "$1")
    .replace(/\bimport_([\w$]+?)\d*\.default\b/g, "$1")
    .replace(/\bimport_[\w$]+\./g, "");
}

function formatStatement(source: string): string {
  const text = removeImportPrefixes(source).replace(/\s+/g, " ").replace(/;$/, "");
  return text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}...` : text;
}
