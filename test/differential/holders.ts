import { createShape } from "./shapes.ts";

/**
 * Declares a value in a random location. `renderRead(file)` and each of `writes`, `(file, value) => expression`, are
 * valid in files from `rank` and `writeRank` up. `getPath(file)` exists if the value keeps its identity.
 */
export function createHolder(project, initialValue) {
  const { random, script } = project;
  const home = project.pickFile(0, 0.15);
  const shape = createShape(project, home);
  const initializer = shape.create(initialValue);
  const reassign = (path, value) => `${path} = ${shape.create(value)}`;
  const allWrites = [...shape.writes, reassign];

  const exposePath = (getPath, isAssignable = true) => ({
    renderRead: (file) => shape.read(getPath(file)),
    writes: (isAssignable && !shape.isLocalToFile ? allWrites : shape.writes).map(
      (write) => (file, value) => write(getPath(file), value),
    ),
  });
  const renderMethods = (path, modifier, separator) =>
    [`read() { return ${shape.read(path)}; }`]
      .concat(allWrites.map((write, index) => `write${index}(value) { ${write(path, "value")}; }`))
      .map((method) => `${modifier}${method}`)
      .join(separator);
  const exposeMethods = (binding) => ({
    renderRead: (file) => `${file.getReference(binding)}.read()`,
    writes: allWrites.map((_, index) => (file, value) => `${file.getReference(binding)}.write${index}(${value})`),
  });
  const declareClass = (body) => home.declareBinding("Store", (name) => `class ${name} { ${body} }`);

  const createConstant = () => {
    const binding = home.declareConstant("state", shape.isPrimitive ? `{ value: ${initializer} }` : initializer);
    if (shape.isPrimitive) return exposePath((file) => `${file.getReference(binding)}.value`);
    const getPath = (file) => file.getReference(binding);
    return { ...exposePath(getPath, false), getPath };
  };
  const holders = {
    constant: createConstant,
    "reassigned variable": () => {
      if (home.format === "cjs" && !home.isScript) {
        const binding = home.declareExportsProperty("state", initializer);
        return exposePath((file) => file.getReference(binding));
      }
      const binding = home.declareVariable("state", initializer);
      const setter = home.declareConstant("setState", `(value) => { ${reassign(binding.name, "value")}; }`);
      const { renderRead, writes } = exposePath((file) => file.getReference(binding), false);
      const renderAssignment = (file, value) =>
        file === home ? reassign(binding.name, value) : `${file.getReference(setter)}(${value})`;
      return { renderRead, writes: [...writes, renderAssignment] };
    },
    "unexported variable": () => {
      const { name } = home.declareVariable("state", initializer);
      const getter = home.declareConstant("getState", `() => ${shape.read(name)}`);
      const setters = allWrites.map((write) =>
        home.declareBinding("setState", (setter) => `function ${setter}(value) { ${write(name, "value")}; }`),
      );
      return {
        renderRead: (file) => `${file.getReference(getter)}()`,
        writes: setters.map((setter) => (file, value) => `${file.getReference(setter)}(${value})`),
      };
    },
    "factory closure": () => {
      const factory = home.declareConstant("createStore", `(state) => ({ ${renderMethods("state", "", ", ")} })`);
      // The second store has the same source and different state.
      const stores = [initializer, shape.create(1)].map((state) =>
        home.declareConstant("store", `${factory.name}(${state})`),
      );
      const [first, second] = stores.map(exposeMethods);
      return { ...first, renderRead: (file) => `(${first.renderRead(file)} + 2 * ${second.renderRead(file)})` };
    },
    "static field": () => {
      const binding = declareClass(`static current = ${initializer};`);
      return exposePath((file) => `${file.getReference(binding)}.current`);
    },
    "static #private field": () =>
      exposeMethods(declareClass(`static #state = ${initializer}; ${renderMethods("this.#state", "static ", " ")}`)),
    "prototype property": () => {
      const binding = declareClass("");
      home.addStatement(`${binding.name}.prototype.defaults = ${initializer};`);
      return {
        ...exposePath((file) => `${file.getReference(binding)}.prototype.defaults`),
        renderRead: (file) => shape.read(`new ${file.getReference(binding)}().defaults`),
      };
    },
    singleton: () => {
      const { name } = declareClass(`state = ${initializer}; ${renderMethods("this.state", "", " ")}`);
      return exposeMethods(home.declareConstant("singleton", `new ${name}()`));
    },
    globalThis: () => {
      const name = project.createName("global", script);
      const owner = home.isScript || random.drawBoolean() ? home : undefined;
      if (owner) owner.addStatement(`globalThis.${name} = ${initializer};`);
      else {
        // The readers do not import the file that defines the property.
        const file = project.createFile("defineGlobal", script.rank);
        const create = home.declareConstant("createGlobal", `() => (${initializer})`);
        file.addStatement(`globalThis.${name} = ${file.getReference(create)}();`);
        script.importForEffect(file);
      }
      const path = random.pickItem([name, `globalThis.${name}`]);
      const isImported = owner !== undefined && !owner.isScript;
      const getPath = (file) => {
        if (isImported) file.importForEffect(home);
        return path;
      };
      return { ...exposePath(getPath), ...(!isImported && { rank: 0, writeRank: script.rank }), isCaptured: false };
    },
  };
  if (!home.isScript)
    holders["lazy singleton"] = () => {
      const { name } = home.declareVariable("instance", "undefined");
      const getter = home.declareConstant("getInstance", `() => (${name} ??= { state: ${initializer} })`);
      return exposePath((file) => `${file.getReference(getter)}().state`);
    };

  const [kind, create] = random.drawBoolean(0.2) ? ["constant", createConstant] : random.pickEntry(holders);
  const kinds = [`holder: ${kind}`, `shape: ${shape.kind}`, ...(home.isScript ? ["state of the script"] : [])];
  return { kinds, shape, rank: home.rank, writeRank: home.rank, isCaptured: home.isScript, ...create() };
}
