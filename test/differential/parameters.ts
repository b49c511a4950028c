import { createShape } from "./shapes.ts";

// A task's optional second parameter, `argument`. `renderUse(file)` returns a statement and an expression for the
// task's body, and `renderArgument()` the expression that the script passes.

/** A module-level constant, passed directly, inside a container or as the result of another task. */
export function createConstantParameter(project, constants, submitDependency) {
  const { random, script } = project;
  const [wrap, path, acceptsFuture] = random.pickItem([
    [(member) => member, "argument", true],
    [(member) => `{ options: [${member}] }`, "argument.options[0]", true],
    [(member) => `new Map([["mode", ${member}]])`, 'argument.get("mode")', false],
  ]);
  const isFuture = acceptsFuture && random.drawBoolean(0.3);
  const kinds = [`${constants.kind} as argument`];
  return {
    kinds: isFuture ? [...kinds, "future as argument"] : kinds,
    rank: constants.classifier.rank,
    renderUse: (file) => ["", `${constants.classifier.getCallee(file)}(${path})`],
    renderArgument: () => {
      const members = constants.getMembers(script);
      if (!isFuture) return wrap(random.pickItem(members));
      const describe = `(result) => ${constants.classifier.getCallee(script)}(result)`;
      const callee = `(x) => [${members.join(", ")}][x % 3]`;
      return wrap(submitDependency(callee, [`${constants.kind} as result`], describe));
    },
  };
}

/** An object that the task both receives and reaches by name. */
export function createAliasedParameter(project, holder) {
  return {
    kinds: ["object both passed and captured"],
    rank: holder.rank,
    renderUse: (file) => ["", `argument === ${holder.getPath(file)}, ${holder.shape.read("argument")}`],
    renderArgument: () => holder.getPath(project.script),
  };
}

/** An instance of a module's class, which the task tests with `instanceof`. */
export function createInstanceParameter(project) {
  const home = project.pickModule();
  const body = "{ constructor(size) { this.size = size; } getArea() { return this.size ** 2; } }";
  const binding = project.random.drawBoolean()
    ? home.declareBinding("Shape", (name) => `class ${name} ${body}`)
    : home.declareConstant("Shape", `${home.declareConstant("defineShape", `() => class ${body}`).name}()`);
  return {
    kinds: ["instanceof"],
    rank: home.rank,
    renderUse: (file) => ["", `argument instanceof ${file.getReference(binding)}, argument.getArea()`],
    renderArgument: () => `new ${project.script.getReference(binding)}(${project.createValue()})`,
  };
}

/** Data of the script that the task may mutate, and that the script mutates between submits. */
export function createDataParameter(project) {
  const { random, script } = project;
  const shape = createShape(project, script, { mustBeObject: true });
  const { name } = script.declareConstant("data", shape.create(project.createValue()));
  const isMutated = random.drawBoolean(0.7);
  // The written value depends on the previous content, so a write that leaks changes the next result.
  const write =
    shape.incrementAll?.("argument") ??
    `const previous = ${shape.read("argument")}; ${shape.writes[0]("argument", "(previous + x)")};`;
  return {
    kinds: [isMutated ? "mutated argument" : "data argument", `shape: ${shape.kind}`],
    rank: 0,
    renderUse: () => [isMutated ? write : "", shape.read("argument")],
    renderArgument: () => name,
    mutations: shape.writes.map((renderWrite) => (value) => `${renderWrite(name, value)};`),
  };
}
