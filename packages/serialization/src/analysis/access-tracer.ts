// Follows a task's code once, in the order of execution, through both branches of each condition and into each call.
import type { AnyNode, CallExpression, Function as FunctionNode, NewExpression } from "acorn";
import {
  ARGUMENTS,
  ENVIRONMENT_PREFIX,
  getLocation,
  TRUTHINESS,
  UNKNOWN_LOCATION,
  type Guard,
  type Read,
  type Write,
} from "./access-trace.ts";
import type { FunctionAnalysis } from "./analyze-function.ts";
import { getPropertyKey } from "./syntax.ts";
import { classifyTest, createGuard, type EmptyTest } from "./trace-guards.ts";
import {
  getLastStatement,
  getMemberName,
  getReturnedExpression,
  getWriteKind,
  isGetter,
  isLookup,
  listChildNodes,
} from "./trace-syntax.ts";
import {
  deduplicate,
  derive,
  findDeclaringFrame,
  isCachedFrame,
  isRead,
  listAliases,
  listReads,
  type Callable,
  type Frame,
  type Value,
} from "./trace-values.ts";

/** These bound the time for a large program, at the cost of missing some accesses. */
const MAX_VISITS_PER_FUNCTION = 8;
const MAX_PATH_LENGTH = 8;
const MAX_CALL_DEPTH = 60;

const ITEM_METHODS = /^(get|at|has|find|findLast|getOrInsert\w*)$/;
const APPENDING_METHODS = /^(push|unshift|add|pop|shift|splice|reverse|copyWithin)$/;
const SEEDING_METHODS = /seed|reset|init/i;

export class AccessTracer {
  private readonly entries: FunctionAnalysis[];
  private readonly getLabels: (analysis: FunctionAnalysis) => Map<string, string> | undefined;
  private readonly functionsByLocation = new Map<string, Callable[]>();
  private readonly visitCounts = new Map<AnyNode, number>();
  private readonly lastResults = new Map<AnyNode, Value>();
  private readonly callStack = new Set<AnyNode>();
  private readonly observed: Read[] = [];
  private readonly writes: Write[] = [];
  private conditions: Value = [];
  private guards: Guard[] = [];
  private time = 0;

  /** `functions` lists each reachable function under each location that holds it. */
  constructor(
    entries: FunctionAnalysis[],
    functions: [location: string, FunctionAnalysis][],
    getLabels: AccessTracer["getLabels"],
  ) {
    this.entries = entries;
    this.getLabels = getLabels;
    for (const [location, analysis] of functions)
      this.addFunction(location, { node: analysis.node, analysis, outer: undefined });
  }

  trace(): { observed: Read[]; writes: Write[] } {
    const args = Array.from({ length: MAX_PATH_LENGTH }, (_, index) => this.read([ARGUMENTS, String(index)]));
    for (const analysis of this.entries) {
      if (analysis.isClass || this.visitCounts.has(analysis.node)) continue;
      const result = this.invoke(
        { node: analysis.node, analysis, outer: undefined },
        analysis.usesThis ? this.read(["this"]) : [],
        args,
      );
      this.observed.push(...listReads(result));
    }
    return { observed: this.observed, writes: this.writes };
  }

  private addFunction(location: string, callable: Callable): void {
    const known = this.functionsByLocation.getOrInsert(location, []);
    if (known.some(({ node }) => node === callable.node)) return;
    known.push(callable);
    if (callable.node.type !== "ClassDeclaration" && callable.node.type !== "ClassExpression") return;
    for (const member of callable.node.body.body)
      if (member.type !== "StaticBlock" && member.value && /Function/.test(member.value.type))
        this.addFunction(getMemberName(member.key, member.computed), { ...callable, node: member.value });
  }

  private invoke(callable: Callable, self: Value, args: Value[]): Value {
    const { node, analysis, outer } = callable;
    const visitCount = this.visitCounts.get(node) ?? 0;
    if (this.callStack.has(node) || this.callStack.size > MAX_CALL_DEPTH || visitCount >= MAX_VISITS_PER_FUNCTION)
      return derive([...(this.lastResults.get(node) ?? []), ...args.flat()]);
    this.visitCounts.set(node, visitCount + 1);
    this.callStack.add(node);
    const { conditions, guards } = this;
    const frame: Frame = {
      analysis,
      outer,
      locals: new Map(),
      self: node.type === "ArrowFunctionExpression" && outer ? outer.self : self,
      result: [],
      cacheLocation: guards.at(-1)?.locations[0],
      hasReturned: false,
    };
    if (node.type === "ClassDeclaration" || node.type === "ClassExpression") {
      for (const member of node.body.body) {
        if (member.type === "PropertyDefinition" && !member.static)
          frame.result.push(...derive(this.evaluate(member.value, frame)));
        if (member.type === "MethodDefinition" && member.kind === "constructor")
          frame.result.push(...this.invoke({ ...callable, node: member.value }, [], args));
      }
    } else {
      const { params, body } = node as FunctionNode;
      params.forEach((parameter, index) =>
        this.assign(
          parameter,
          parameter.type === "RestElement" ? derive(args.slice(index).flat()) : (args[index] ?? []),
          frame,
          true,
        ),
      );
      frame.result.push(...this.evaluate(body, frame));
    }
    [this.conditions, this.guards] = [conditions, guards];
    this.callStack.delete(node);
    frame.hasReturned = true;
    const result = deduplicate(frame.result);
    this.lastResults.set(node, result);
    return result;
  }

  private evaluate(node: AnyNode | null | undefined, frame: Frame): Value {
    switch (node?.type) {
      case undefined:
      case "Literal":
      case "Super":
        return [];
      case "Identifier":
        return this.evaluateName(node.name, frame);
      case "ThisExpression":
        return frame.self;
      case "MemberExpression": {
        const label =
          node.object.type === "Identifier" &&
          this.getLabels(frame.analysis)?.get(`${node.object.name}.${getPropertyKey(node)}`);
        if (label) return this.read([label]);
        if (
          getPropertyKey(node.object) === "env" &&
          node.object.type === "MemberExpression" &&
          node.object.object.type === "Identifier" &&
          node.object.object.name === "process"
        )
          return derive(this.read([ENVIRONMENT_PREFIX + getPropertyKey(node)]));
        const name = getMemberName(node.property, node.computed);
        const object = this.evaluate(node.object, frame);
        const accessors = (this.functionsByLocation.get(name) ?? []).filter(({ node: member, analysis }) =>
          isGetter(member, analysis),
        );
        const key = node.computed ? derive(this.evaluate(node.property, frame)) : [];
        return [
          ...this.extend(object, /^(length|size)$/.test(name) ? "#" : name),
          ...key,
          ...accessors.flatMap((getter) => this.invoke(getter, object, [])),
        ];
      }
      case "ArrowFunctionExpression":
      case "FunctionExpression":
      case "ClassExpression":
        return [{ node, analysis: frame.analysis, outer: frame }];
      case "FunctionDeclaration":
      case "ClassDeclaration":
        if (node.id) frame.locals.set(node.id.name, [{ node, analysis: frame.analysis, outer: frame }]);
        return [];
      case "CallExpression":
      case "NewExpression":
        return deduplicate(this.evaluateCall(node, frame));
      case "AssignmentExpression": {
        if (/^(\?\?|\|\|)=$/.test(node.operator)) {
          const current = this.evaluate(node.left, frame);
          return [
            ...current,
            ...this.runGuarded(createGuard(current, false), () =>
              this.assign(node.left, this.evaluate(node.right, frame), frame),
            ),
          ];
        }
        const current = node.operator === "=" ? [] : derive(this.evaluate(node.left, frame));
        const value = this.evaluate(node.right, frame);
        return this.assign(
          node.left,
          node.operator === "=" ? value : derive([...current, ...value]),
          frame,
          false,
          getWriteKind(node.right),
        );
      }
      case "UpdateExpression":
        return this.assign(node.argument, derive(this.evaluate(node.argument, frame)), frame);
      case "UnaryExpression": {
        if (node.operator === "delete") return this.assign(node.argument, [], frame, false, "evict");
        const value = derive(this.evaluate(node.argument, frame));
        return node.operator === "void" ? [] : value;
      }
      case "VariableDeclarator":
        this.assign(node.id, this.evaluate(node.init, frame), frame, true);
        return [];
      case "LogicalExpression": {
        const left = this.evaluate(node.left, frame);
        const test = this.classifyTest(node.left, frame);
        const guard =
          node.operator === "??"
            ? createGuard(left, false)
            : test?.isEmptyIfTrue === (node.operator === "&&")
              ? test.guard
              : undefined;
        return [...left, ...this.runGuarded(guard, () => this.evaluate(node.right, frame), left)];
      }
      case "IfStatement":
      case "ConditionalExpression":
        return this.evaluateBranches(node.test, node.consequent, node.alternate, frame);
      case "WhileStatement":
      case "DoWhileStatement":
        return this.evaluateBranches(node.test, node.body, undefined, frame);
      case "ForStatement":
        this.evaluate(node.init, frame);
        this.evaluateBranches(node.test, node.body, undefined, frame);
        this.evaluate(node.update, frame);
        return [];
      case "ForOfStatement":
      case "ForInStatement": {
        const collection = this.evaluate(node.right, frame);
        const pattern = node.left.type === "VariableDeclaration" ? node.left.declarations[0]!.id : node.left;
        this.assign(pattern, this.extend(collection, "*"), frame, true);
        this.runGuarded(undefined, () => this.evaluate(node.body, frame), this.extend(collection, "#"));
        return [];
      }
      case "SwitchStatement":
        this.runGuarded(
          undefined,
          () => node.cases.flatMap((branch) => this.evaluate(branch, frame)),
          this.evaluate(node.discriminant, frame),
        );
        return [];
      case "ReturnStatement":
      case "YieldExpression":
      case "ThrowStatement":
      case "BreakStatement":
      case "ContinueStatement": {
        const value = [...this.evaluate("argument" in node ? node.argument : undefined, frame), ...this.conditions];
        if (node.type === "ThrowStatement") this.observed.push(...listReads(value));
        else frame.result.push(...value);
        return [];
      }
      case "BlockStatement": {
        const { guards } = this;
        for (const statement of node.body.toSorted(
          (a, b) => Number(b.type === "FunctionDeclaration") - Number(a.type === "FunctionDeclaration"),
        ))
          this.evaluate(statement, frame);
        this.guards = guards;
        return [];
      }
      case "ExpressionStatement":
        this.evaluate(node.expression, frame);
        return [];
      case "SequenceExpression":
        return node.expressions.map((expression) => this.evaluate(expression, frame)).at(-1)!;
      case "AwaitExpression":
        return this.evaluate(node.argument, frame);
      case "ChainExpression":
        return this.evaluate(node.expression, frame);
      case "Property": {
        const value = this.evaluate(node.value, frame);
        for (const item of value) if (!isRead(item)) this.addFunction(getMemberName(node.key, node.computed), item);
        return value;
      }
      default:
        return deduplicate(derive(listChildNodes(node!).flatMap((child) => this.evaluate(child, frame))));
    }
  }

  private evaluateName(name: string, frame: Frame): Value {
    const owner = findDeclaringFrame(frame, name);
    const local = owner?.locals.get(name);
    if (local) return isCachedFrame(owner!) ? [...derive(local), ...this.read([owner!.cacheLocation!, name])] : local;
    const isFree = name === "globalThis" || frame.analysis.freeVariables.some((free) => free.name === name);
    return isFree ? this.read([this.getLabels(frame.analysis)?.get(name) ?? name]) : [];
  }

  private evaluateBranches(
    testNode: AnyNode | null | undefined,
    consequent: AnyNode,
    alternate: AnyNode | null | undefined,
    frame: Frame,
  ): Value {
    const tested = this.evaluate(testNode, frame);
    const condition = derive(testNode && isLookup(testNode) ? this.testTruthiness(tested) : tested);
    const test = testNode ? this.classifyTest(testNode, frame) : undefined;
    const values = [consequent, alternate].flatMap((branch, index) => {
      const isEmptyBranch = test?.isEmptyIfTrue === (index === 0);
      const returned = branch && getReturnedExpression(branch);
      if (
        test &&
        returned &&
        (returned.type === "Literal"
          ? returned.value !== null
          : returned.type === "UnaryExpression" && returned.operator !== "void")
      )
        test.guard.isValid = false;
      return this.runGuarded(isEmptyBranch ? test.guard : undefined, () => this.evaluate(branch, frame), condition);
    });
    // After `if (cached) return cached`, the rest of the block runs only while the cache is empty.
    if (test && !test.isEmptyIfTrue && getLastStatement(consequent).type === "ReturnStatement")
      this.guards = [...this.guards, test.guard];
    return /Statement$/.test(consequent.type) ? [] : [...values, ...condition];
  }

  private testTruthiness(value: Value): Value {
    return value.flatMap((item) => (isRead(item) && item.path.at(-1) !== "#" ? this.extend([item], TRUTHINESS) : item));
  }

  private classifyTest(node: AnyNode, frame: Frame): EmptyTest | undefined {
    return classifyTest(node, {
      evaluate: (operand) => this.evaluate(operand, frame),
      extend: (value, name) => this.extend(value, name),
    });
  }

  private runGuarded(guard: Guard | undefined, evaluate: () => Value, condition: Value = []): Value {
    const { guards, conditions } = this;
    if (guard) this.guards = [...guards, guard];
    this.conditions = deduplicate([...conditions, ...derive(listReads(condition))]);
    const value = evaluate();
    [this.guards, this.conditions] = [guards, conditions];
    return value;
  }

  private evaluateCall(node: CallExpression | NewExpression, frame: Frame): Value {
    const callee = node.callee.type === "SequenceExpression" ? node.callee.expressions.at(-1)! : node.callee;
    const isMethod =
      callee.type === "MemberExpression" &&
      !(
        callee.object.type === "Identifier" &&
        this.getLabels(frame.analysis)?.has(`${callee.object.name}.${getPropertyKey(callee)}`)
      );
    const receiver = isMethod
      ? callee.object.type === "Super"
        ? frame.self
        : this.evaluate(callee.object, frame)
      : [];
    const name = isMethod ? getMemberName(callee.property, callee.computed) : "";
    const isIndirect = /^(call|apply|bind)$/.test(name);
    const target =
      isMethod && !isIndirect ? this.extend(receiver, name) : isMethod ? receiver : this.evaluate(callee, frame);
    const args = node.arguments.map((argument) => this.evaluate(argument, frame));
    const callables = [
      ...this.listCallables(target),
      ...(isMethod && !isIndirect ? (this.functionsByLocation.get(name) ?? []) : []),
    ];
    const [self = [], ...ownArgs] = isIndirect ? args : [receiver, ...args];
    const results = [...new Set(callables)].flatMap((callable) => this.invoke(callable, self, ownArgs));
    const isBuiltInName = name in Map.prototype || name in Set.prototype || name in Array.prototype;
    if (callables.length > 0 && !isBuiltInName)
      return [
        ...results,
        ...listReads(target).filter(({ isAlias }) => !isAlias),
        ...listAliases(target).map((read) => ({ ...read, path: [...read.path, "#"], isAlias: false })),
      ];

    const [firstArgument = [], secondArgument = []] = args;
    const inputs = derive([...(isMethod ? this.extend(receiver, "*") : []), ...args.flat()].filter(isRead));
    const items = isMethod && listReads(receiver).length > 0 ? this.extend(receiver, "*") : inputs;
    const runCallbacks = (): Value =>
      this.listCallables(args.flat()).flatMap((callback) =>
        this.invoke(
          callback,
          [],
          [
            [
              ...items,
              ...inputs.filter(
                (input) => !listReads(items).some(({ path }) => isRead(input) && path.join() === input.path.join()),
              ),
            ],
            items,
          ],
        ),
      );
    if (isMethod && callee.object.type === "Identifier" && callee.object.name === "Object" && name === "assign")
      return this.addWrites(this.extend(firstArgument, "*"), args.slice(1).flat(), [], "store");
    if (name.startsWith("getOrInsert")) {
      const value = this.runGuarded(createGuard(items, false), () =>
        this.addWrites(
          items,
          [
            ...derive(secondArgument),
            ...this.listCallables(secondArgument).flatMap((callback) => this.invoke(callback, [], [firstArgument])),
          ],
          firstArgument,
          "store",
        ),
      );
      return [...this.extend(receiver, "*"), ...derive(value)];
    }
    const computed = derive(runCallbacks());
    if (ITEM_METHODS.test(name))
      return [...results, ...this.extend(receiver, "*"), ...derive(firstArgument), ...computed];
    const stored = derive([...args.flat(), ...computed]);
    if (name === "set")
      this.addWrites(
        items,
        args.length > 1 ? secondArgument : firstArgument,
        args.length > 1 ? firstArgument : [],
        getWriteKind(node.arguments[1]) === "mark" ? "mark" : "store",
      );
    else if (name === "fill") this.addWrites(items, stored, [], "store");
    else if (name === "clear" || name === "delete") this.addWrites(items, [], [], "evict", name === "clear");
    else if (name === "sort" || APPENDING_METHODS.test(name)) {
      const firstIndex = this.writes.length;
      this.addWrites(items, [...stored, ...items], [], name === "add" ? "mark" : "store");
      for (const write of this.writes.slice(firstIndex)) write.method = name;
    } else if (SEEDING_METHODS.test(name)) this.addWrites(this.extend(receiver, "/"), stored, [], "store");
    // A method of a local object may store its arguments there, and a local function may be a promise's `resolve`.
    if (isMethod) this.addToLocal(callee.object, stored, frame);
    else if (callee.type === "Identifier" && findDeclaringFrame(frame, callee.name))
      this.observed.push(...listReads(stored));
    if (name === "set" || name === "fill") return [...results, ...receiver];
    return [
      ...results,
      ...derive(isMethod ? [...receiver, ...this.extend(receiver, "#")] : target).map((item) =>
        isRead(item) ? { ...item, time: ++this.time } : item,
      ),
      ...stored,
    ];
  }

  private listCallables(value: Value): Callable[] {
    return value.flatMap((item) =>
      isRead(item)
        ? (item.isAlias && item.path[0] !== ARGUMENTS && this.findFunctions(getLocation(item.path))) || []
        : item,
    );
  }

  private findFunctions(location: string): Callable[] | undefined {
    return (
      this.functionsByLocation.get(location) ??
      (location.endsWith("*") ? this.functionsByLocation.get(UNKNOWN_LOCATION) : undefined)
    );
  }

  /** Returns the assigned value. */
  private assign(
    target: AnyNode,
    value: Value,
    frame: Frame,
    isDeclaration = false,
    kind: Write["kind"] = "store",
  ): Value {
    switch (target.type) {
      case "Identifier": {
        const owner = isDeclaration ? frame : findDeclaringFrame(frame, target.name);
        if (!owner || isCachedFrame(owner))
          return this.addWrites(this.evaluateName(target.name, frame), value, [], kind === "mark" ? "store" : kind);
        owner.locals.set(
          target.name,
          deduplicate([...(isDeclaration ? [] : [...owner.locals.get(target.name)!, ...this.conditions]), ...value]),
        );
        return value;
      }
      case "MemberExpression": {
        const isTruncation = getPropertyKey(target) === "length";
        const targets = isTruncation
          ? this.extend(this.evaluate(target.object, frame), "*")
          : this.evaluate(target, frame);
        this.addToLocal(target.object, value, frame);
        const keys =
          target.computed && isLookup(target.property)
            ? this.evaluate(target.property, frame)
            : listReads(targets).filter(({ isAlias }) => !isAlias);
        return this.addWrites(
          targets,
          value,
          keys,
          isTruncation ? "evict" : kind === "mark" && !target.computed ? "store" : kind,
          isTruncation,
        );
      }
      case "ObjectPattern":
        for (const part of target.properties)
          this.assign(
            part.type === "Property" ? part.value : part,
            part.type === "Property" ? this.extend(value, getMemberName(part.key, part.computed)) : value,
            frame,
            isDeclaration,
          );
        return value;
      case "ArrayPattern":
        for (const part of target.elements) if (part) this.assign(part, this.extend(value, "*"), frame, isDeclaration);
        return value;
      case "AssignmentPattern":
        return this.assign(target.left, [...value, ...this.evaluate(target.right, frame)], frame, isDeclaration);
      case "RestElement":
        return this.assign(target.argument, derive(value), frame, isDeclaration);
      default:
        return value;
    }
  }

  private addToLocal(node: AnyNode, value: Value, frame: Frame): void {
    if (node.type === "MemberExpression") return this.addToLocal(node.object, value, frame);
    const owner = node.type === "Identifier" ? findDeclaringFrame(frame, node.name) : undefined;
    const current = node.type === "Identifier" ? owner?.locals.get(node.name) : undefined;
    const stored = derive([...value, ...this.conditions]);
    if (current && listAliases(current).every(({ path }) => path[0] === ARGUMENTS))
      owner!.locals.set((node as { name: string }).name, deduplicate([...current, ...stored]));
    else if (node.type === "ThisExpression" && frame.self.length === 0) frame.result.push(...stored);
  }

  private addWrites(targets: Value, value: Value, keys: Value, kind: Write["kind"], clearsAll = false): Value {
    const sources = listReads([...value, ...this.conditions]);
    for (const { path } of listAliases(targets)) {
      if (path[0] === ARGUMENTS) continue;
      const location = getLocation(path);
      for (const item of value) if (!isRead(item)) this.addFunction(location, item);
      const readsItself = listReads(value).some(
        (source) => source.path[0] !== ARGUMENTS && getLocation(source.path) === location,
      );
      const resets = clearsAll
        ? [location, `${location.slice(0, -1)}#`, `${location.slice(0, -1)}/`]
        : readsItself || (kind === "evict" && location.endsWith("*"))
          ? []
          : [location.replace(/^\/$/, `${getLocation(path.slice(0, -1))}/`)];
      // Moving an entry within its collection, as an LRU cache does on a hit, stores nothing new.
      const isMove =
        location.endsWith("*") &&
        keys.length > 0 &&
        listAliases(value).some((source) => source.path.join() === path.join()) &&
        this.writes.some((write) => write.kind === "evict" && write.path.join() === path.join());
      this.writes.push({
        kind: isMove ? "evict" : kind,
        path,
        time: ++this.time,
        sources,
        keys: listReads(keys),
        guards: this.guards,
        resets,
      });
    }
    return value;
  }

  private read(path: string[]): Value {
    return [{ path, time: ++this.time, isAlias: true }];
  }

  /** The value of a property of `value`. */
  private extend(value: Value, name: string): Value {
    return value.map((item) => {
      if (!isRead(item) || !item.isAlias || item.path.length >= MAX_PATH_LENGTH) return item;
      return { path: item.path[0] === "globalThis" ? [name] : [...item.path, name], time: ++this.time, isAlias: true };
    });
  }
}
