import type { AnyNode, MemberExpression, ObjectExpression } from "acorn";
import type { Variable } from "eslint-scope";
import { asNode, getPropertyKey } from "../syntax.ts";
import {
  getChild,
  getElements,
  getLevel,
  getProperty,
  isTooDeep,
  markVisited,
  wrapValue,
  type AbstractValue,
} from "./abstract-value.ts";
import { flowToArgument, flowToReceiver } from "./call-flow.ts";
import type { DefinitionResolver } from "./definition-resolver.ts";
import {
  findAncestor,
  getCallOf,
  getGlobalName,
  getParent,
  getReads,
  getVariable,
  isCall,
  isConstant,
  isFunction,
  isHoistedFromBlock,
  isInertKey,
  isInertLiteral,
  isWriteTarget,
  usesArguments,
  type FunctionNode,
} from "./syntax-index.ts";

/** Properties that lead to the object's own memory, or to the methods that it inherits. */
const ALIASING_KEY = /^(buffer|constructor|__\w+__)$/;

/** Parents that at most test or convert their operand. */
const READ_ONLY_PARENT =
  /^(UnaryExpression|UpdateExpression|(Expression|If|While|DoWhile|For|ForIn|Switch)Statement|SwitchCase)$/;

/** The known limits of the tracked data. Undefined `objectKeys` means that any key may hold an object. */
export interface ShapeBounds {
  depth: number;
  objectKeys: ReadonlySet<string> | undefined;
}

/**
 * A flow-insensitive, context-insensitive escape analysis of one piece of plain data. It follows each reference
 * forwards, and reports every write and every use that it does not model.
 *
 * It assumes that built-in functions and methods are not replaced, and that no computed string key is an
 * `ALIASING_KEY` or names a method that is called implicitly, such as `toString`.
 */
export abstract class ValueFlow {
  readonly shape: ShapeBounds;
  readonly resolver: DefinitionResolver;
  private readonly visited = new Map<AnyNode | Variable, Set<string>>();
  private readonly worklist: [AnyNode, AbstractValue][] = [];

  constructor(shape: ShapeBounds, resolver: DefinitionResolver) {
    this.shape = shape;
    this.resolver = resolver;
  }

  /** `node` mutates `value`, and leaks no reference to it. */
  abstract reportWrite(node: AnyNode, value: AbstractValue, key?: string): void;

  /** `node` hands `value` to code that is not analyzed. */
  abstract reportEscape(node: AnyNode, value: AbstractValue): void;

  /** The value of `node` is stored in the tracked object `container`, in which it is `element`. */
  reportInsertion?(node: AnyNode, container: AbstractValue, element: AbstractValue): void;

  run(): void {
    for (let item; (item = this.worklist.pop());) this.visitUse(...item);
  }

  mayBeObject(value: AbstractValue): boolean {
    return getLevel(value) < this.shape.depth;
  }

  /** Records that the expression `node` may evaluate to `value`. */
  flowFrom(node: AnyNode, value: AbstractValue): void {
    if (!this.mayBeObject(value) || !getParent(node) || !markVisited(this.visited, node, value)) return;
    if (isTooDeep(value)) this.reportEscape(node, value);
    else this.worklist.push([node, value]);
  }

  flowToVariable(variable: Variable, value: AbstractValue): void {
    if (!markVisited(this.visited, variable, value)) return;
    // In sloppy mode, `arguments` aliases the parameters.
    const block = asNode(variable.scope.block);
    if (variable.defs[0]?.type === "Parameter" && usesArguments(block)) this.reportEscape(block, value);
    for (const read of getReads(variable)) this.flowFrom(read, value);
  }

  flowToPattern(pattern: AnyNode, value: AbstractValue): void {
    if (!this.mayBeObject(value)) return;
    const variable = getVariable(pattern);
    if (variable) return this.flowToVariable(variable, value);
    switch (pattern.type) {
      case "VariableDeclaration":
        return this.flowToPattern(pattern.declarations[0]!.id, value);
      case "AssignmentPattern":
        return this.flowToPattern(pattern.left, value);
      case "MemberExpression":
        return this.flowToProperty(pattern, value);
      case "ObjectPattern":
        for (const property of pattern.properties) {
          if (property.type === "RestElement")
            this.flowToPattern(property.argument, wrapValue("object", getChild(value)));
          else for (const child of this.readProperty(property, value)) this.flowToPattern(property.value, child);
        }
        return;
      case "ArrayPattern":
        for (const element of getElements(value)) {
          for (const target of pattern.elements) {
            if (target?.type === "RestElement") this.flowToPattern(target.argument, wrapValue("array", element));
            else if (target) this.flowToPattern(target, element);
          }
        }
        return;
      default:
        return this.reportEscape(pattern, value);
    }
  }

  /** Passes `value` as argument `index` of whichever function `callee` evaluates to. */
  flowToParameter(callee: AnyNode, index: number, value: AbstractValue): void {
    if (!this.mayBeObject(value)) return;
    const functions = this.resolver.resolveFunctions(callee);
    if (!functions) return this.flowToUnknownCallee(callee, index, value);
    for (const fn of functions) this.bindParameter(fn, index, value);
  }

  /** Stores a value in the object `container`, which becomes `wrapper`. */
  flowToContainer(container: AnyNode, wrapper: AbstractValue): void {
    if (this.resolver.isTypedArray(container)) return;
    // All aliases of an object that a variable's initializer allocates are reached from that variable.
    const variable = getVariable(container);
    const declaration = variable && isConstant(variable) ? asNode(variable.defs[0]!.node) : undefined;
    const isDeclarator = declaration?.type === "VariableDeclarator" && declaration.id.type === "Identifier";
    if (isDeclarator && declaration.init && isAllocation(declaration.init)) this.flowToVariable(variable!, wrapper);
    else this.reportEscape(container, wrapper);
  }

  protected bindParameter(fn: FunctionNode, index: number, value: AbstractValue): void {
    const parameter = fn.params[index] ?? fn.params.at(-1);
    if (usesArguments(fn)) this.reportEscape(fn, value);
    else if (parameter?.type === "RestElement") this.flowToPattern(parameter.argument, wrapValue("array", value));
    else if (parameter && index < fn.params.length) this.flowToPattern(parameter, value);
  }

  protected flowToUnknownCallee(callee: AnyNode, _index: number, value: AbstractValue): void {
    this.reportEscape(callee, value);
  }

  protected flowToProperty(target: MemberExpression, value: AbstractValue): void {
    const key = getPropertyKey(target);
    if (isInertKey(key) && !/^\d+$/.test(key) && !this.resolver.isBuiltin(target.object))
      return this.flowToContainer(target.object, wrapValue("object", value, key));
    const isIndex = key === undefined || /^\d+$/.test(key);
    if (!isIndex) return this.reportEscape(target, value);
    this.flowToContainer(target.object, wrapValue(this.resolver.isBuiltin(target.object) ? "array" : "object", value));
  }

  protected flowToReturn(fn: FunctionNode, value: AbstractValue): void {
    const variable = fn.id ? getVariable(fn.id) : undefined;
    if (fn.generator || (variable && isHoistedFromBlock(variable))) return this.reportEscape(fn, value);
    const result = fn.async && value.kind !== "promise" ? wrapValue("promise", value) : value;
    if (variable) this.flowToVariable(variable, wrapValue("function", result));
    if (!variable || fn.type === "FunctionExpression") this.flowFrom(fn, wrapValue("function", result));
  }

  /** Follows `value` from the expression `node` into its parent. */
  protected visitUse(node: AnyNode, value: AbstractValue): void {
    const parent = getParent(node)!;
    if (READ_ONLY_PARENT.test(parent.type)) return;
    switch (parent.type) {
      case "MemberExpression":
        return parent.object === node ? this.visitMember(parent, value) : undefined;
      case "CallExpression":
      case "NewExpression":
        if (parent.callee !== node) return flowToArgument(this, parent, node, value);
        if (value.kind !== "function") return;
        // The new object leads back to the function through `constructor`.
        return parent.type === "NewExpression" ? this.reportEscape(node, value) : this.flowFrom(parent, value.inner);
      case "VariableDeclarator":
        return this.flowToPattern(parent.id, value);
      case "AssignmentPattern":
        return this.flowToPattern(parent.left, value);
      case "AssignmentExpression":
        if (!/^(&&|\|\||\?\?)?=$/.test(parent.operator)) return;
        if (parent.right === node) this.flowToPattern(parent.left, value);
        return this.flowFrom(parent, value);
      case "ChainExpression":
        return this.flowFrom(parent, value);
      case "AwaitExpression":
        return this.flowFrom(parent, value.kind === "promise" ? value.inner : value);
      case "LogicalExpression":
        return parent.operator === "&&" && parent.left === node ? undefined : this.flowFrom(parent, value);
      case "ConditionalExpression":
        return parent.test === node ? undefined : this.flowFrom(parent, value);
      case "SequenceExpression":
        return parent.expressions.at(-1) === node ? this.flowFrom(parent, value) : undefined;
      case "BinaryExpression": {
        // A user's class may define `Symbol.hasInstance`.
        const isUserTest = parent.operator === "instanceof" && !/^[A-Z]\w+$/.test(getGlobalName(parent.right) ?? "");
        return isUserTest ? this.reportEscape(node, value) : undefined;
      }
      case "TemplateLiteral":
        return getParent(parent)!.type === "TaggedTemplateExpression" ? this.reportEscape(node, value) : undefined;
      case "ForOfStatement":
        for (const element of getElements(value))
          this.flowToPattern(parent.left, parent.await && element.kind === "promise" ? element.inner : element);
        return;
      case "ArrayExpression":
        return this.flowFrom(parent, wrapValue("array", value));
      case "SpreadElement":
        return this.visitSpread(parent, value);
      case "Property": {
        if (parent.value !== node) return;
        const literal = getParent(parent) as ObjectExpression;
        if (!isInertLiteral(literal)) return this.reportEscape(node, value);
        return this.flowFrom(literal, wrapValue("object", value, getPropertyKey(parent)));
      }
      case "ArrowFunctionExpression":
        return this.flowToReturn(parent, value);
      case "ReturnStatement": {
        const fn = findAncestor(parent, isFunction) as FunctionNode | undefined;
        return fn && this.flowToReturn(fn, value);
      }
      default:
        return this.reportEscape(node, value);
    }
  }

  private visitSpread(spread: AnyNode, value: AbstractValue): void {
    const parent = getParent(spread)!;
    if (parent.type === "ObjectExpression") {
      const copy = wrapValue("object", getChild(value), value.kind === "data" ? undefined : value.key);
      if (isInertLiteral(parent, spread)) this.flowFrom(parent, copy);
      else if (this.mayBeObject(copy)) this.reportEscape(spread, copy);
      return;
    }
    for (const element of getElements(value).filter((element) => this.mayBeObject(element))) {
      if (isCall(parent)) flowToArgument(this, parent, spread, element);
      else this.flowFrom(parent, wrapValue("array", element));
    }
  }

  private visitMember(member: MemberExpression, value: AbstractValue): void {
    const call = getCallOf(member);
    if (isWriteTarget(member)) this.visitWrite(member, value);
    else if (call?.type === "CallExpression") flowToReceiver(this, call, member, value);
    else if (isTag(member)) this.reportEscape(member, value);
    const parent = getParent(member)!;
    const isRead = !isWriteTarget(member) || (parent.type === "AssignmentExpression" && parent.operator !== "=");
    if (isRead) for (const child of this.readProperty(member, value)) this.flowFrom(member, child);
  }

  private visitWrite(target: MemberExpression, value: AbstractValue): void {
    const [key, parent] = [getPropertyKey(target), getParent(target)!];
    const children = getProperty(value, key, this.shape.objectKeys);
    const isPrimitive = !/^(AssignmentExpression|.*Pattern|Property|RestElement|ForOfStatement)$/.test(parent.type);
    const source = parent.type === "AssignmentExpression" ? parent.right : target;
    if (!isPrimitive) for (const child of children) this.reportInsertion?.(source, value, child);
    if (value.kind === "data" || (value.kind === "module" && children.length > 0)) this.reportWrite(target, value, key);
    else if (!isPrimitive && this.mayInstallMethod(target, source, value)) this.reportEscape(target, value);
  }

  /** Whether assigning `source` may give `wrapper` a method that is called without a call that can be resolved. */
  private mayInstallMethod(target: MemberExpression, source: AnyNode, wrapper: AbstractValue): boolean {
    const key = getPropertyKey(target);
    if (this.resolver.isBuiltin(source)) return false;
    if (key === undefined)
      return (
        /^Symbol\./.test(getGlobalName(target.property) ?? "") || this.resolver.getDefinitions(source).some(isFunction)
      );
    return wrapper.kind === "object" || wrapper.kind === "module" ? !isInertKey(key) : !/^\d+$/.test(key);
  }

  private readProperty(access: AnyNode, value: AbstractValue): AbstractValue[] {
    const key = getPropertyKey(access);
    const isAlias = value.kind === "function" ? key !== "name" && key !== "length" : ALIASING_KEY.test(key ?? "");
    if (isAlias) this.reportEscape(access, value);
    return getProperty(value, key, this.shape.objectKeys);
  }
}

function isTag(node: AnyNode): boolean {
  const parent = getParent(node)!;
  return parent.type === "ChainExpression" ? isTag(parent) : parent.type === "TaggedTemplateExpression";
}

function isAllocation(node: AnyNode): boolean {
  if (node.type === "ObjectExpression") return isInertLiteral(node);
  return (
    node.type === "ArrayExpression" || (isCall(node) && /^(Array|Map|Set)$/.test(getGlobalName(node.callee) ?? ""))
  );
}
