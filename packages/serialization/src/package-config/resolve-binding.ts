import type { AnyNode, Function as FunctionNode } from "acorn";
import { fullAncestor } from "acorn-walk";
import type { Variable } from "eslint-scope";
import {
  asNode,
  findModuleRequests,
  getImportBinding,
  getPropertyKey,
  type ImportBinding,
  type ModuleRequest,
  type Syntax,
} from "../analysis/syntax.ts";
import { findPatternPath, indexVariables, isFunctionNode, listValueSources, unwrapExpression } from "./expressions.ts";

/** Bounds the search through variables that are assigned from each other, as in `node = node.next`. */
const MAX_VARIABLE_VISITS = 64;

/** Stands for a key that only the running script knows. */
const ANY_KEY = Symbol("any key");

type Path = (string | typeof ANY_KEY)[];

/** Follows expressions of one file back to its imports, through variables, literals, parameters and return values. */
export class BindingResolver {
  readonly variables: Map<AnyNode, Variable>;
  private readonly parents = new Map<AnyNode, AnyNode>();
  private readonly returnedExpressions = new Map<AnyNode, AnyNode[]>();
  /** The variables on the path of the current search. */
  private readonly activeVariables = new Set<Variable>();
  private visitCount = 0;

  constructor(syntax: Syntax) {
    this.variables = indexVariables(syntax);
    fullAncestor(syntax.program, (node, _state, ancestors) => {
      const parent = ancestors.at(-2);
      if (parent) this.parents.set(node, parent);
      if (node.type !== "ReturnStatement" || !node.argument) return;
      const owner = ancestors.findLast(isFunctionNode);
      if (owner) this.returnedExpressions.getOrInsert(owner, []).push(node.argument);
    });
  }

  /** An import that `expression` may evaluate to. */
  resolveBinding(expression: AnyNode): ImportBinding | undefined {
    this.visitCount = 0;
    return this.resolvePath(expression, []);
  }

  private resolvePath(expression: AnyNode, path: Path): ImportBinding | undefined {
    const node = unwrapExpression(expression);
    const request = getModuleRequest(node);
    if (request) return appendPath({ ...request, path: [], interop: false }, path);
    const [key, ...rest] = path;
    if (node.type === "MemberExpression")
      return this.resolvePath(node.object, [getPropertyKey(node) ?? ANY_KEY, ...path]);
    if (node.type === "ConditionalExpression") return this.resolveFirst([node.consequent, node.alternate], path);
    if (node.type === "LogicalExpression") return this.resolveFirst([node.left, node.right], path);
    if (node.type === "CallExpression") return this.resolveFirst(this.listResults(node.callee, node.arguments), path);
    if (node.type === "ArrayExpression" && key !== undefined) {
      const elements = node.elements.filter((_, index) => key === ANY_KEY || key === String(index));
      return this.resolveFirst(elements, rest);
    }
    if (node.type === "ObjectExpression" && key !== undefined)
      return findFirst(node.properties.toReversed(), (property) => {
        if (property.type === "SpreadElement") return this.resolvePath(property.argument, path);
        return key === ANY_KEY || getPropertyKey(property) === key ? this.resolvePath(property.value, rest) : undefined;
      });
    const variable = this.variables.get(node);
    if (!variable) return undefined;
    const imported = getImportBinding(variable);
    if (imported) return appendPath(imported, path);
    if (this.activeVariables.has(variable) || ++this.visitCount > MAX_VARIABLE_VISITS) return undefined;
    this.activeVariables.add(variable);
    const binding = this.resolveVariable(variable, path);
    this.activeVariables.delete(variable);
    return binding;
  }

  private resolveFirst(expressions: (AnyNode | null)[], path: Path): ImportBinding | undefined {
    return findFirst(expressions, (expression) => (expression ? this.resolvePath(expression, path) : undefined));
  }

  private resolveVariable(variable: Variable, path: Path): ImportBinding | undefined {
    const [key, ...rest] = path;
    return (
      findFirst([...listValueSources(variable), ...this.listArguments(variable)], (source) => {
        const isIterated = this.parents.get(source.expression)?.type === "ForOfStatement";
        return this.resolvePath(source.expression, [
          ...(isIterated ? ([ANY_KEY] as const) : []),
          ...source.path,
          ...path,
        ]);
      }) ?? (key === undefined ? undefined : this.resolveFirst(this.listAssignedValues(variable, key), rest))
    );
  }

  /** The expressions that a call may return. */
  private listResults(calleeExpression: AnyNode, args: AnyNode[]): AnyNode[] {
    const callee = unwrapExpression(calleeExpression);
    if (callee.type === "MemberExpression") {
      const method = getPropertyKey(callee) ?? "";
      if (/^(freeze|seal)$/.test(method)) return args.slice(0, 1);
      // Configuration methods return their receiver, as in `dayjs.extend(utc).extend(timezone)`.
      return /^(extend|use|set|config|plugin)$/.test(method) ? [callee.object] : [];
    }
    const definition = this.variables.get(callee)?.defs[0];
    const declaration = definition?.type === "Parameter" ? undefined : definition && asNode(definition.node);
    const fn = declaration?.type === "VariableDeclarator" ? declaration.init : declaration;
    if (!fn || !isFunctionNode(fn) || this.visitCount++ > MAX_VARIABLE_VISITS) return [];
    const { body } = fn as FunctionNode;
    return body.type === "BlockStatement" ? (this.returnedExpressions.get(fn) ?? []) : [body];
  }

  /** What the calls in this file pass for a parameter. */
  private listArguments({ defs: [definition], name, scope }: Variable): { expression: AnyNode; path: string[] }[] {
    if (definition?.type !== "Parameter") return [];
    const fn = asNode(definition.node) as AnyNode & FunctionNode;
    const parent = this.parents.get(fn);
    const id = parent?.type === "VariableDeclarator" ? parent.id : fn.id;
    const callee = id?.type === "Identifier" ? scope.upper?.set.get(id.name) : undefined;
    return (callee?.references ?? []).flatMap(({ identifier }) => {
      const call = this.parents.get(asNode(identifier));
      if (call?.type !== "CallExpression" || call.callee !== asNode(identifier)) return [];
      return fn.params.flatMap((parameter, index) => {
        const [expression, path] = [call.arguments[index], findPatternPath(parameter, name)];
        return expression && path ? [{ expression, path }] : [];
      });
    });
  }

  /** The right sides of the assignments to the property `key` of `variable`. */
  private listAssignedValues({ references }: Variable, key: Path[number]): AnyNode[] {
    return references.flatMap(({ identifier }) => {
      const member = this.parents.get(asNode(identifier));
      if (member?.type !== "MemberExpression" || member.object !== asNode(identifier) || getPropertyKey(member) !== key)
        return [];
      const assignment = this.parents.get(member);
      return assignment?.type === "AssignmentExpression" && assignment.left === member ? [assignment.right] : [];
    });
  }
}

export function getModuleRequest(node: AnyNode): ModuleRequest | undefined {
  const [request] =
    isRequireCall(node) || /^Import(Declaration|Expression)$/.test(node.type) ? findModuleRequests(node) : [];
  return request && { via: request.via, specifier: request.specifier };
}

export function isRequireCall(node: AnyNode): boolean {
  return node.type === "CallExpression" && node.callee.type === "Identifier" && /^require\d*$/.test(node.callee.name);
}

function appendPath(binding: ImportBinding, path: Path): ImportBinding | undefined {
  return path.every((key) => key !== ANY_KEY) ? { ...binding, path: [...binding.path, ...path] } : undefined;
}

function findFirst<Item, Result>(items: Item[], resolve: (item: Item) => Result | undefined): Result | undefined {
  return items.values().map(resolve).find(Boolean);
}
