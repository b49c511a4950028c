import type { AnyNode } from "acorn";
import type { Variable } from "eslint-scope";
import { PUBLIC_API } from "../../closures/descriptors.ts";
import { asNode, contains, getImportBinding, getPropertyKey } from "../syntax.ts";
import {
  isPrimitiveMethod,
  READ_ONLY_FUNCTION,
  RETURNS_COPY,
  RETURNS_PRIMITIVE,
  RETURNS_RECEIVER,
  TYPED_ARRAY,
} from "./builtins.ts";
import {
  getDirectCalls,
  getGlobalName,
  getReturnedExpressions,
  getVariable,
  isCall,
  isConstant,
  isFunction,
  isNameHelperCall,
  usesArguments,
  type FunctionNode,
} from "./syntax-index.ts";

const BUILTIN_FACTORY = /^(Array(\.from|\.of)?|Map|Set|Object\.(keys|values|entries)|\w+\d+(Clamped)?Array(\.from)?)$/;
const CLIENT_FACTORY = /^(\w*Cluster|Client|client|with|connect|currentTask)$/;

export interface ResolverOptions {
  /** Only variables declared inside this node are resolved. */
  boundary?: AnyNode;
  /** A variable that is known to hold plain data. */
  dataVariable?: Variable | undefined;
  /** The expression that defines what `node` reads from a module, if it reads an export that is never replaced. */
  resolveImport?: (node: AnyNode) => AnyNode | undefined;
}

/** Answers what an expression must be, where the flow analysis answers what it may be. */
export class DefinitionResolver {
  private readonly options: ResolverOptions;
  private readonly definitions = new Map<AnyNode, AnyNode[]>();
  private readonly builtinNodes = new Map<AnyNode, boolean>();

  constructor(options: ResolverOptions) {
    this.options = options;
  }

  /** The expressions that create all values of `node`. One that cannot be resolved further stands for itself. */
  getDefinitions(node: AnyNode): AnyNode[] {
    if (!this.definitions.has(node)) {
      // The answer to a recursive query.
      this.definitions.set(node, [node]);
      const sources = this.getSources(node);
      if (sources) this.definitions.set(node, [...new Set(sources.flatMap((source) => this.getDefinitions(source)))]);
    }
    return this.definitions.get(node)!;
  }

  resolveFunctions(node: AnyNode): FunctionNode[] | undefined {
    const definitions = this.getDefinitions(node);
    return definitions.length > 0 && definitions.every(isFunction) ? definitions : undefined;
  }

  /** Whether `node` is a primitive, or a collection or promise whose methods are the language's own. */
  isBuiltin(node: AnyNode): boolean {
    if (!this.builtinNodes.has(node)) {
      this.builtinNodes.set(node, false);
      const isBuiltin = this.getDefinitions(node).every((definition) => this.createsBuiltin(definition));
      this.builtinNodes.set(node, isBuiltin);
    }
    return this.builtinNodes.get(node)!;
  }

  isTypedArray(node: AnyNode): boolean {
    return this.getDefinitions(node).every(
      (definition) => isCall(definition) && TYPED_ARRAY.test(getGlobalName(definition.callee) ?? ""),
    );
  }

  /** Whether `node` is a tsworker client, or a part of the API that creates one. */
  isClient(node: AnyNode, ancestors: AnyNode[] = []): boolean {
    if (ancestors.includes(node)) return false;
    const isClient = (operand: AnyNode): boolean => this.isClient(operand, [...ancestors, node]);
    return this.getDefinitions(node).every((definition) => {
      if (definition.type === "AwaitExpression") return isClient(definition.argument);
      if (definition.type === "MemberExpression")
        return CLIENT_FACTORY.test(getPropertyKey(definition) ?? "") && isClient(definition.object);
      if (isCall(definition))
        return (
          this.resolveFunctions(definition.callee)?.flatMap(getReturnedExpressions).every(isClient) ??
          isClient(definition.callee)
        );
      const variable = getVariable(definition);
      const binding = variable && getImportBinding(variable);
      return binding?.specifier === PUBLIC_API && binding.path.every((key) => CLIENT_FACTORY.test(key));
    });
  }

  private getSources(node: AnyNode): AnyNode[] | undefined {
    const imported = this.options.resolveImport?.(node);
    if (imported) return [imported];
    switch (node.type) {
      case "Identifier":
        return this.getVariableSources(getVariable(node));
      case "ChainExpression":
        return [node.expression];
      case "SequenceExpression":
        return node.expressions.slice(-1);
      case "AssignmentExpression":
        return node.operator === "=" ? [node.right] : undefined;
      case "ConditionalExpression":
        return [node.consequent, node.alternate];
      case "CallExpression": {
        if (isNameHelperCall(node)) return node.arguments.slice(0, 1);
        const callees = this.resolveFunctions(node.callee);
        return callees?.every((fn) => !fn.async && !fn.generator) ? callees.flatMap(getReturnedExpressions) : undefined;
      }
      default:
        return undefined;
    }
  }

  private getVariableSources(variable: Variable | undefined): AnyNode[] | undefined {
    const { boundary, dataVariable } = this.options;
    if (!variable || variable === dataVariable || !isConstant(variable) || getImportBinding(variable)) return undefined;
    const [declaration, identifier] = [asNode(variable.defs[0]!.node), asNode(variable.identifiers[0])];
    if (boundary && (declaration === boundary || !contains(boundary, declaration))) return undefined;
    if (declaration.type === "VariableDeclarator")
      return declaration.id === identifier && declaration.init ? [declaration.init] : undefined;
    if (!isFunction(declaration)) return undefined;
    if (declaration.id === identifier) return [declaration];
    const index = declaration.params.findIndex((parameter) => parameter === identifier);
    const calls = index < 0 || usesArguments(declaration) ? undefined : getDirectCalls(declaration);
    if (calls?.some((call) => call.arguments.some(({ type }) => type === "SpreadElement"))) return undefined;
    return calls?.flatMap((call) => call.arguments[index] ?? []);
  }

  private createsBuiltin(node: AnyNode): boolean {
    if (/^(Literal|TemplateLiteral|(Array|Binary|Unary|Update|Import)Expression)$/.test(node.type)) return true;
    const variable = getVariable(node);
    if (variable) return variable === this.options.dataVariable && isConstant(variable);
    if (!isCall(node)) return false;
    const { callee } = node;
    const name = getGlobalName(callee) ?? "";
    if (BUILTIN_FACTORY.test(name) || READ_ONLY_FUNCTION.test(name) || isFileRead(callee)) return true;
    if (name === "JSON.parse") return node.arguments.length === 1;
    // tsc compiles `import()` to `Promise.resolve().then(...)`.
    if (name === "Promise.resolve") return node.arguments.length === 0;
    const key = getPropertyKey(callee) ?? "";
    const returnsBuiltin =
      [RETURNS_PRIMITIVE, RETURNS_COPY, RETURNS_RECEIVER, /^(map|flatMap|flat|entries|then)$/].some((pattern) =>
        pattern.test(key),
      ) || isPrimitiveMethod(key);
    return returnsBuiltin && callee.type === "MemberExpression" && this.isBuiltin(callee.object);
  }
}

/** Whether `callee` is `readFileSync` of `node:fs`. */
function isFileRead(callee: AnyNode, key?: string): boolean {
  if (callee.type === "SequenceExpression") return isFileRead(callee.expressions.at(-1)!);
  if (callee.type === "MemberExpression") return isFileRead(callee.object, key ?? getPropertyKey(callee) ?? "");
  const variable = getVariable(callee);
  const binding = variable && getImportBinding(variable);
  return /^(node:)?fs$/.test(binding?.specifier ?? "") && (key ?? binding?.path.at(-1)) === "readFileSync";
}
