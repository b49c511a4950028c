import { declareFunction, declareProbe } from "./functions.ts";
import { createHolder } from "./holders.ts";

// A feature has `probes`, which tasks evaluate, and `mutations`, `(value) => statement`, which the script runs.
// A probe's `render(file, input)` is a non-negative integer expression, valid in files from its `rank` up.
// Its `expectation` is "value" (the default), "value or error" or "CAPTURE_CHANGED".

/** A value that the script, setters and side-effect imports change. */
export function createStateFeature(project, { allowsTaskWrites = true } = {}) {
  const { random, script } = project;
  const initialValue = project.createValue();
  const holder = createHolder(project, initialValue);
  const kinds = [...holder.kinds];

  if (holder.writeRank < script.rank && random.drawBoolean(0.25)) {
    kinds.push("side-effect import");
    const importer = project.pickFile(holder.writeRank + 1, 0.6);
    const file = project.createFile("register", importer.rank);
    file.addStatement(`${random.pickItem(holder.writes)(file, project.createValue())};`);
    importer.importForEffect(file);
    script.importForEffect(importer);
  }

  const mutations = holder.writes.map((write) => {
    const file = project.pickFile(holder.writeRank, 0.6);
    if (file.isScript) return (value) => `${write(script, value)};`;
    const setter = declareFunction(project, file, "update", { parameters: "value", body: `${write(file, "value")};` });
    return (value) => `${setter.getCallee(script)}(${value});`;
  });
  // State that equals its initial value again must still replace what the worker was sent before.
  const [firstMutation] = mutations;
  mutations.push(() => firstMutation(initialValue));

  const render = (file, input) => `(${holder.renderRead(file)} + ${input})`;
  const probes = [{ kinds, rank: holder.rank, render, isReadOnly: true }];
  if (allowsTaskWrites && random.drawBoolean(holder.isCaptured ? 0.4 : 0.2)) {
    const file = project.pickFile(holder.writeRank);
    const body = `${holder.writes[0](file, "(x + 1e9)")}; return ${holder.renderRead(file)};`;
    probes.push({
      ...declareProbe(project, file, "overwrite", body),
      kinds: [holder.isCaptured ? "write to captured state" : "write to module state"],
      expectation: holder.isCaptured ? "CAPTURE_CHANGED" : "value or error",
    });
    kinds.push("state that another task writes");
  }
  return { probes, mutations, holder };
}

/** A class whose method the script replaces or shadows. */
export function createPrototypeFeature(project) {
  const { random, script } = project;
  const home = project.pickModule();
  const method = `scale(x) { return x * this.weight + ${project.createValue()}; }`;
  const base = home.declareBinding("Base", (name) => `class ${name} { weight = 2; ${method} }`);
  const derived = home.declareBinding("Derived", (name) => `class ${name} extends ${base.name} {}`);
  const instance = random.drawBoolean() && home.declareConstant("shared", `new ${derived.name}()`);
  const getInstance = (file) => (instance ? file.getReference(instance) : `new ${file.getReference(derived)}()`);
  const getMethod = (binding) => `${script.getReference(binding)}.prototype.scale`;
  const createPatch = (binding) => (value) =>
    `${getMethod(binding)} = function (x) { return x + this.weight * ${value}; };`;
  const render = (file, input) => `${getInstance(file)}.scale(${input})`;
  return {
    probes: [{ kinds: ["patched prototype"], rank: home.rank, render, isReadOnly: true }],
    mutations: [createPatch(base), createPatch(derived), () => `delete ${getMethod(derived)};`],
  };
}

/** A closure that the script gets from a module's factory, and that shares a variable with that module. */
export function createFactoryFeature(project) {
  const { script } = project;
  const home = project.pickModule();
  const { name } = home.declareVariable("factor", project.createValue());
  const setter = home.declareConstant("setFactor", `(value) => { ${name} = value; }`);
  const factory = home.declareConstant("createScaler", `(offset) => (x) => x * ${name} + offset`);
  const renderScaler = (value) => `${script.getReference(factory)}(${value})`;
  const scaler = script.declareVariable("scaler", renderScaler(project.createValue()));
  const render = (_, input) => `${scaler.name}(${input})`;
  return {
    probes: [{ kinds: ["closure from a module's factory"], rank: script.rank, render, isReadOnly: true }],
    mutations: [
      (value) => `${script.getReference(setter)}(${value});`,
      (value) => `${scaler.name} = ${renderScaler(value)};`,
    ],
  };
}
