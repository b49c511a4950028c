import { types } from "node:util";
import type { AnyNode, AssignmentExpression, CallExpression, Function as FunctionNode } from "acorn";
import { fullAncestor } from "acorn-walk";
import type { Variable } from "eslint-scope";
import { asNode, getPropertyKey, parseScript } from "../analysis/syntax.ts";
import {
  containsNode,
  indexVariables,
  isEvaluatedForEffect,
  isFunctionNode,
  isPropertyWriter,
  listValueSources,
  unwrapExpression,
} from "./expressions.ts";
import { isInternalStateName } from "./names.ts";
import { BOUND_RECEIVER, BOUND_TARGET, isObject, type AccessStep, type Probe, type StepReader } from "./probes.ts";

/** A public function reaches its write through a wrapper or two. Deeper calls are the package's general helpers. */
const MAX_CALL_DEPTH = 3;

/** Replaces the `#` of a private name, which is a syntax error outside its class. */
const PRIVATE_MARK = "ǂ";

const MUTATING_METHOD = /^(set|add|delete|clear|push|unshift|splice|pop|shift)$/;
const VOLATILE_VALUE = /\b(Date|performance\.now|hrtime|Math\.random)\b/;
const EMPTY_VALUE = /^(null|undefined|void 0|\{\s*\}|\[\s*\]|new [\w$.]+(\(\))?|Object\.create\(null\))$/;

/** A part of a package's state, with the steps that lead to it from the module's exports. */
export interface StateLocation {
  steps: AccessStep[];
  value: unknown;
}

export type StateWrite = StateLocation & Pick<Probe, "mode">;

export interface Invocation {
  callee: StateLocation;
  /** The locations that `this`, and each argument, may be. */
  receivers: StateLocation[];
  args: StateLocation[][];
  /** See `isConfiguringName`. */
  isConfiguring: boolean;
  depth: number;
}

interface ParsedFunction {
  source: string;
  node: FunctionNode;
  variables: Map<AnyNode, Variable>;
}

const parsedFunctions = new WeakMap<object, ParsedFunction | undefined>();

/**
 * The locations that a call of a package's function writes as configuration. Counters, caches and calls whose results
 * are used are left out, since they differ between the script and a worker in ordinary use.
 */
export function findWrites(invocation: Invocation, reader: StepReader): StateWrite[] {
  const { callee, receivers, isConfiguring, depth } = invocation;
  if (typeof callee.value !== "function" || types.isProxy(callee.value) || depth > MAX_CALL_DEPTH) return [];
  const parsed = parsedFunctions.getOrInsertComputed(callee.value, parseFunction);
  if (!parsed && reader.findScope(callee.value, BOUND_TARGET)) {
    const [target, receiver] = [BOUND_TARGET, BOUND_RECEIVER].map((variable) => ({
      steps: [...callee.steps, { variable }],
      value: reader.readStep(callee.value, { variable }),
    }));
    return findWrites({ ...invocation, callee: target!, receivers: [receiver!] }, reader);
  }
  const methodName = callee.steps.at(-1);
  const isMutator = typeof methodName === "string" && MUTATING_METHOD.test(methodName);
  const writes = parsed
    ? new FunctionWrites(parsed, invocation, reader).list()
    : toWrites(isMutator && (isConfiguring || depth === 0) ? receivers : [], "value");
  const isInternal = (step: AccessStep): boolean =>
    isInternalStateName(typeof step === "string" ? step : step.variable);
  return writes.filter(({ steps }) => !steps.some(isInternal));
}

class FunctionWrites {
  private readonly parsed: ParsedFunction;
  private readonly invocation: Invocation;
  private readonly reader: StepReader;

  constructor(parsed: ParsedFunction, invocation: Invocation, reader: StepReader) {
    this.parsed = parsed;
    this.invocation = invocation;
    this.reader = reader;
  }

  list(): StateWrite[] {
    const writes: StateWrite[] = [];
    fullAncestor(this.parsed.node as AnyNode, (node, _state, ancestors) => {
      // A callback runs during this call. Any other nested function is stored, and runs later.
      const isDeferred = (ancestor: AnyNode, index: number): boolean =>
        index > 0 && isFunctionNode(ancestor) && ancestors[index - 1]!.type !== "CallExpression";
      if (ancestors.some(isDeferred)) return;
      if (node.type === "AssignmentExpression" && this.isSetting(node)) writes.push(...this.listAssigned(node.left));
      if (node.type === "UnaryExpression" && node.operator === "delete" && this.invocation.isConfiguring)
        writes.push(...this.listAssigned(node.argument));
      if (node.type === "CallExpression" && isEvaluatedForEffect(ancestors, true))
        writes.push(...this.listCalled(node));
    });
    return writes;
  }

  private isSetting({ operator, left, right }: AssignmentExpression): boolean {
    const { source, node, variables } = this.parsed;
    const [target, value] = [left, right].map(({ start, end }) => source.slice(start, end)) as [string, string];
    const isCumulative = containsNode(right, ({ start, end }) => source.slice(start, end) === target);
    if (operator !== "=" || VOLATILE_VALUE.test(value)) return false;
    if (isCumulative && right.type === "BinaryExpression") return false;
    // A setter that empties a variable invalidates a cache.
    if (EMPTY_VALUE.test(value)) return this.invocation.isConfiguring && node.params.length === 0;
    if (this.invocation.isConfiguring) return true;
    // A variable that the function goes on to use, such as a parser's input, is scratch state.
    const isLaterWork = (part: AnyNode): boolean =>
      part.start >= right.end &&
      (/^(For|While|DoWhile)/.test(part.type) || (part.type === "CallExpression" && part.callee.type === "Identifier"));
    if (containsNode(node as AnyNode, isLaterWork)) return false;
    if (node.params.length === 0) return this.invocation.depth === 0 && right.type === "Literal";
    const isParameter = (part: AnyNode): boolean => variables.get(part)?.defs[0]?.type === "Parameter";
    return containsNode(right, isParameter) && !(isCumulative && right.type === "CallExpression");
  }

  private listAssigned(target: AnyNode): StateWrite[] {
    if (target.type === "ObjectPattern")
      return target.properties.flatMap((part) => (part.type === "Property" ? this.listAssigned(part.value) : []));
    if (target.type === "AssignmentPattern") return this.listAssigned(target.left);
    if (target.type === "Identifier" && this.parsed.variables.has(target)) return [];
    if (target.type !== "MemberExpression" || getPropertyKey(target) !== undefined)
      return toWrites(this.resolve(target), "value");
    return this.invocation.isConfiguring ? toWrites(this.resolveContainer(target.object), "value") : [];
  }

  private listCalled(call: CallExpression): StateWrite[] {
    const { isConfiguring, depth } = this.invocation;
    let callee = unwrapExpression(call.callee);
    let args = call.arguments.map((argument) => this.resolve(argument));
    if (isPropertyWriter(callee)) return toWrites(args[0] ?? [], "value");
    let receivers = callee.type === "MemberExpression" ? this.resolve(callee.object) : [];
    if (callee.type === "MemberExpression" && /^(call|apply)$/.test(getPropertyKey(callee) ?? ""))
      [callee, receivers, args] = [callee.object, args[0] ?? [], args.slice(1)];
    const callees = this.resolve(callee);
    // A function that the caller supplied is a plugin, and may extend whatever it is given.
    if (callees.length === 0) return isConfiguring ? toWrites(args.flat(), "members") : [];
    return callees.flatMap((location) =>
      findWrites({ callee: location, receivers, args, isConfiguring, depth: depth + 1 }, this.reader),
    );
  }

  private resolveContainer(node: AnyNode): StateLocation[] {
    const locations = this.resolve(node);
    return locations.length > 0 || node.type !== "MemberExpression" ? locations : this.resolveContainer(node.object);
  }

  /** The locations that `expression` may evaluate to, regardless of control flow. */
  private resolve(expression: AnyNode, visited: Variable[] = []): StateLocation[] {
    const { callee, receivers, args } = this.invocation;
    const node = unwrapExpression(expression);
    const appendStep = ({ steps, value }: StateLocation, step: AccessStep): StateLocation[] =>
      isObject(value) ? [{ steps: [...steps, step], value: this.reader.readStep(value, step) }] : [];
    if (node.type === "ThisExpression") return receivers;
    if (node.type === "LogicalExpression")
      return [node.left, node.right].flatMap((part) => this.resolve(part, visited));
    if (node.type === "ConditionalExpression")
      return [node.consequent, node.alternate].flatMap((part) => this.resolve(part, visited));
    if (node.type === "MemberExpression") {
      const key = getPropertyKey(node)?.replace(PRIVATE_MARK, "#");
      return key === undefined ? [] : this.resolve(node.object, visited).flatMap((owner) => appendStep(owner, key));
    }
    if (node.type !== "Identifier") return [];
    const variable = this.parsed.variables.get(node);
    if (!variable)
      return this.reader.findScope(callee.value as object, node.name)
        ? appendStep(callee, { variable: node.name })
        : [];
    if (visited.includes(variable)) return [];
    const parameterIndex = this.parsed.node.params.findIndex(
      (parameter) => parameter === asNode(variable.identifiers[0]),
    );
    const aliased = listValueSources(variable).flatMap(({ expression: source, path }) =>
      path.reduce(
        (owners, key) => owners.flatMap((owner) => appendStep(owner, key)),
        this.resolve(source, [...visited, variable]),
      ),
    );
    return [...(args[parameterIndex] ?? []), ...aliased];
  }
}

function toWrites(locations: StateLocation[], mode: Probe["mode"]): StateWrite[] {
  return locations.flatMap((location) =>
    mode === "members" && !isObject(location.value) ? [] : { ...location, mode },
  );
}

/** Undefined for a native or bound function, and for a class. */
function parseFunction(fn: object): ParsedFunction | undefined {
  // `import.meta` is a syntax error outside a module.
  const text = Function.prototype.toString
    .call(fn)
    .replace(/(?<=\.)#(?=\w)/g, PRIVATE_MARK)
    .replaceAll("import.meta", "import_meta");
  for (const source of [`(${text})`, `({${text}})`]) {
    let syntax;
    try {
      syntax = parseScript(source, false);
    } catch {
      continue;
    }
    const node = asNode(
      syntax.scopes.find(({ type, block }) => type === "function" && isFunctionNode(asNode(block)))?.block,
    );
    return text.startsWith("class")
      ? undefined
      : { source, node: node as FunctionNode, variables: indexVariables(syntax) };
  }
  return undefined;
}
