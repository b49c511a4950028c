import { EventEmitter } from "node:events";
import type { AnyNode, CallExpression, Class, Function as FunctionNode, NewExpression } from "acorn";
import { full, recursive } from "acorn-walk";
import { parseFunction } from "./class-syntax.ts";
import { inspectFunction, lookUpVariable } from "./inspector.ts";

/** Built-in functions whose effects, if any, no program observes. */
const HARMLESS_CALLEE = new RegExp(
  [
    /^(?:[\w$.]+\.)?(?:random(?:UUID|Bytes|Int)|hrtime(?:\.bigint)?)$/,
    /^(?:Math|Number|String|Date|JSON|Promise|Temporal|Buffer|\w*Array)\.[\w.]+$/,
    /^Object\.(?:keys|values|entries|fromEntries|create|is|hasOwn)$/,
    /^(?:Symbol|String|Number|Boolean|BigInt|Array|isNaN|isFinite|parse(?:Int|Float)|structuredClone|performance\.now)$/,
  ]
    .map(({ source }) => source)
    .join("|"),
);
const HARMLESS_CLASS = /^(?:(?:Weak)?(?:Map|Set)|\w*Array(?:Buffer)?|\w*Error|Date|RegExp|URL\w*|Text\w+|Intl\.\w+)$/;

/** Built-in functions that modify only their first argument. */
const MUTATOR = /^(?:Object\.(?:assign|freeze|seal|definePropert(?:y|ies)|setPrototypeOf)|Error\.captureStackTrace)$/;

const isPureByFunction = new WeakMap<object, boolean>([[EventEmitter, true]]);

export interface Effect {
  source: string;
  /** For an assignment, what it assigns to. */
  target?: string;
}

/** Lists the expressions in one function or class that may have a side effect. It errs towards listing one. */
export class EffectFinder {
  private readonly fn: object;
  private readonly source: string;
  private effects: Effect[] = [];
  private locals = new Set<string>();
  /** The parameters that hold `INERT_VALUE`, whose methods do nothing. */
  private inertNames = new Set<string>();
  private isConstructor = true;

  constructor(fn: object) {
    this.fn = fn;
    this.source = Function.prototype.toString.call(fn);
  }

  findInInitializers({ body }: Class): Effect[] {
    this.reset([]);
    for (const member of body.body)
      if (member.type === "PropertyDefinition" && !member.static && member.value) this.visit(member.value);
    return this.effects;
  }

  /** With `isInert`, the arguments and the prototype of `this` are inert. */
  findInConstructor({ body }: Class, { isInert = false, untilSuperCall = false }): Effect[] {
    const constructor = body.body.find((member) => member.type === "MethodDefinition" && member.kind === "constructor");
    if (constructor?.type !== "MethodDefinition") return [];
    const { params, body: block } = constructor.value;
    const statements = block.body;
    const superIndex = statements.findIndex((statement) => /\bsuper\s*\(/.test(this.getText(statement)));
    this.reset([constructor.value]);
    if (isInert) {
      this.inertNames = new Set(params.flatMap(listPatternNames));
      for (const name of listDeclaredNames(block, { orAssigned: true })) this.inertNames.delete(name);
      const hasFunctionField = body.body.some(
        (member) => member.type === "PropertyDefinition" && member.value?.type.includes("Function"),
      );
      if (!hasFunctionField) this.inertNames.add("this");
    }
    for (const node of [...params, ...(untilSuperCall ? statements.slice(0, superIndex + 1) : statements)])
      this.visit(node);
    return this.effects;
  }

  findInFunction(node: FunctionNode & AnyNode): Effect[] {
    this.reset([node]);
    this.isConstructor = false;
    for (const child of [...node.params, node.body]) this.visit(child);
    return this.effects;
  }

  private reset(declarations: AnyNode[]): void {
    this.effects = [];
    this.locals = new Set(declarations.flatMap((node) => listDeclaredNames(node)));
    this.inertNames = new Set();
  }

  private visit(root: AnyNode): void {
    const addNode = (node: AnyNode): void => void this.effects.push({ source: this.getText(node) });
    recursive(root, undefined, {
      Function: () => undefined,
      CallExpression: (node) => this.visitCall(node),
      NewExpression: (node) => this.visitCall(node),
      UpdateExpression: (node) => this.visitTarget(node.argument, node),
      AssignmentExpression: (node) => {
        this.visitTarget(node.left, node);
        this.visit(node.right);
      },
      UnaryExpression: (node) => (node.operator === "delete" ? addNode(node) : this.visit(node.argument)),
      // An exception abandons the object, so creating it does not count.
      ThrowStatement: () => undefined,
      TaggedTemplateExpression: addNode,
      ImportExpression: addNode,
      // These may not terminate on an inert argument.
      WhileStatement: addNode,
      DoWhileStatement: addNode,
      ForStatement: addNode,
    });
  }

  private visitTarget(node: AnyNode, assignment: AnyNode): void {
    const target = this.getText(node);
    const isOwnField = this.isConstructor && /^this\.#?[\w$]+$/.test(target);
    if (!isOwnField && !this.locals.has(target)) this.effects.push({ source: this.getText(assignment), target });
  }

  private visitCall(node: CallExpression | NewExpression): void {
    if (!this.isHarmlessCall(node)) return void this.effects.push({ source: this.getText(node) });
    if (node.callee.type === "MemberExpression") this.visit(node.callee);
    // A callback may be called at once.
    for (const argument of node.arguments) this.visit("params" in argument ? argument.body : argument);
  }

  private isHarmlessCall(node: CallExpression | NewExpression): boolean {
    const callee = this.getText(node.callee);
    const [root = "", ...path] = callee.split(/\??\./);
    if (callee === "super" || (node.type === "NewExpression" ? HARMLESS_CLASS : HARMLESS_CALLEE).test(callee))
      return true;
    if (MUTATOR.test(callee)) {
      const target = node.arguments[0]?.type;
      return target === "ObjectExpression" || target === "ArrayExpression" || target === "ThisExpression";
    }
    if (root === "this") return this.inertNames.has(root) && /^this\.[\w$]+$/.test(callee);
    if (this.inertNames.has(root)) return true;
    if (this.locals.has(root) || !/^[\w$.]+$/.test(callee)) return false;
    const variable = lookUpVariable(inspectFunction(this.fn).scopes, root)?.value;
    return isPure(path.reduce((value, key) => Reflect.get(Object(value), key) as unknown, variable));
  }

  private getText({ start, end }: AnyNode): string {
    return this.source.slice(start, end);
  }
}

function isPure(fn: unknown): boolean {
  if (typeof fn !== "function") return false;
  if (!isPureByFunction.has(fn)) {
    // A recursive function counts as impure.
    isPureByFunction.set(fn, false);
    isPureByFunction.set(fn, hasNoEffects(fn));
  }
  return isPureByFunction.get(fn)!;
}

function hasNoEffects(fn: object): boolean {
  if (HARMLESS_CLASS.test((fn as { name: string }).name) && Reflect.get(globalThis, (fn as () => void).name) === fn)
    return true;
  const node = parseFunction(fn);
  const finder = new EffectFinder(fn);
  if (node?.type !== "ClassExpression") return node !== undefined && finder.findInFunction(node).length === 0;
  return (
    finder.findInInitializers(node).length === 0 &&
    finder.findInConstructor(node, {}).length === 0 &&
    (!node.superClass || isPure(Object.getPrototypeOf(fn)))
  );
}

/** The variables that a pattern declares or assigns. */
function listPatternNames(pattern: AnyNode | null): string[] {
  if (pattern?.type === "Identifier") return [pattern.name];
  if (pattern?.type === "AssignmentPattern") return listPatternNames(pattern.left);
  if (pattern?.type === "RestElement") return listPatternNames(pattern.argument);
  if (pattern?.type === "Property") return listPatternNames(pattern.value);
  if (pattern?.type === "ArrayPattern") return pattern.elements.flatMap(listPatternNames);
  return pattern?.type === "ObjectPattern" ? pattern.properties.flatMap(listPatternNames) : [];
}

/** The variables that are declared anywhere under `root`, and with `orAssigned` also those that are assigned. */
function listDeclaredNames(root: AnyNode, { orAssigned = false } = {}): string[] {
  const patterns: AnyNode[] = [];
  full(root, (node) => {
    if (node.type === "VariableDeclarator") patterns.push(node.id);
    else if (node.type === "AssignmentExpression" && orAssigned) patterns.push(node.left);
    else if ("params" in node) patterns.push(...node.params);
  });
  return patterns.flatMap(listPatternNames);
}
