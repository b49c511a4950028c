import { declareProbe } from "./functions.ts";
import { createStateFeature } from "./state-features.ts";

// Features whose probes write to state that outlives the call. state-features.ts describes their members.

/** A memo cache or a lazily loaded value, computed from state that the script may change. */
export function createCacheFeature(project) {
  const { random, script } = project;
  let input;
  do input = createStateFeature(project, { allowsTaskWrites: false });
  while (input.holder.rank === script.rank);
  const home = project.pickFile(input.holder.rank, 0);
  const compute = (key) => input.probes[0].render(home, key);
  const [kind, initializer, renderBody] = random.pickItem([
    [
      "memo cache",
      "new Map()",
      (cache) => `if (!${cache}.has(x)) ${cache}.set(x, ${compute("x")}); return ${cache}.get(x);`,
    ],
    ["memo cache", "{}", (cache) => `return (${cache}[x] ??= ${compute("x")});`],
    ["lazy value", "undefined", (cache) => `${cache} ??= { weight: ${compute("1")} }; return ${cache}.weight + x;`],
    ["lazy value", "null", (cache) => `if (${cache} === null) ${cache} = ${compute("1")}; return ${cache} + x;`],
  ]);
  const isCleared = random.drawBoolean(0.3);
  const { name } =
    isCleared || kind === "lazy value"
      ? home.declareVariable("cache", initializer)
      : home.declareConstant("cache", initializer);
  const probe = declareProbe(project, home, "getCached", renderBody(name));

  const mutations = [];
  if (random.drawBoolean()) mutations.push(() => `${probe.render(script, random.drawInteger(1, 3))};`);
  if (isCleared) {
    const clear = home.declareConstant("clearCache", `() => { ${name} = ${initializer}; }`);
    mutations.push(() => `${script.getReference(clear)}();`);
  }
  if (random.drawBoolean(0.4)) return { probes: [{ ...probe, kinds: [kind] }], mutations };
  // A cache stays on the worker, so an implementation may reject a task for which it would be stale.
  return {
    probes: [{ ...probe, kinds: [`${kind} with changing input`], expectation: "value or error" }],
    mutations: [...mutations, ...input.mutations],
  };
}

/** A counter that never reaches a result. */
export function createStatisticsFeature(project) {
  const home = project.pickModule();
  const update = project.random.pickItem([
    () => `${home.declareVariable("callCount", "0").name}++;`,
    () => `${home.declareConstant("statistics", "{ total: 0 }").name}.total += x;`,
    () => `${home.declareConstant("history", "[]").name}.push(x);`,
  ])();
  const probe = declareProbe(project, home, "countCall", `${update} return x * ${project.createValue()};`);
  return {
    probes: [{ ...probe, kinds: ["statistics"] }],
    mutations: [(value) => `${probe.render(project.script, value)};`],
  };
}

/** A buffer that each call overwrites before it reads it. */
export function createScratchFeature(project) {
  const { random } = project;
  const home = project.pickModule();
  const length = random.pickItem([4, 5000]);
  const renderLoop = (target) => `for (let index = 0; index < ${length}; index++) ${target}[index] = x + index;`;
  const [initializer, renderFill] = random.pickItem([
    [`new Float64Array(${length})`, renderLoop],
    [`new Array(${length}).fill(0)`, renderLoop],
    [`new Float64Array(${length})`, (target) => `${target}.fill(x);`],
    ["[]", (target) => `${target}.length = 0; ${target}.push(x, x + 1);`],
  ]);
  const { name } = home.declareConstant("scratch", initializer);
  const body = `${renderFill(name)} return ${name}.reduce((sum, item) => sum + item, 0);`;
  const probe = declareProbe(project, home, "useScratch", body);
  return {
    probes: [{ ...probe, kinds: ["scratch buffer"] }],
    mutations: [(value) => `${probe.render(project.script, value)};`],
  };
}

/** A seeded generator or an id counter, which tasks use with or without resetting it first. */
export function createSequenceFeature(project) {
  const { random, script } = project;
  const home = project.pickModule();
  const isGenerator = random.drawBoolean(0.6);
  const advance = (state) => (isGenerator ? `(${state} = (${state} * 48271) % 2147483647)` : `++${state}`);
  const renderMethods = (state) => `next() { return ${advance(state)}; }, reset(seed) { ${state} = seed; }`;
  const seed = project.createValue();
  const initializer = random.pickItem([
    () => `{ ${renderMethods(home.declareVariable("sequenceState", seed).name)} }`,
    () => `{ state: ${seed}, ${renderMethods("this.state")} }`,
    () => `${home.declareConstant("createSequence", `(state) => ({ ${renderMethods("state")} })`).name}(${seed})`,
  ])();
  const binding = home.declareConstant("sequence", initializer);
  const declareUse = (renderBody) => {
    const file = project.pickFile(home.rank, 0);
    return declareProbe(project, file, "draw", renderBody(file.getReference(binding)));
  };

  const carried = {
    ...declareUse((sequence) => `return ${sequence}.next() + x;`),
    kinds: [isGenerator ? "generator without reseeding" : "id counter"],
    expectation: "CAPTURE_CHANGED",
  };
  const createReseeded = () => ({
    ...declareUse((sequence) => `${sequence}.reset((x % 1000) + 1); return ${sequence}.next() + ${sequence}.next();`),
    kinds: ["reseeded generator"],
  });
  return {
    probes: isGenerator ? [createReseeded(), ...(random.drawBoolean() ? [carried] : [])] : [carried],
    mutations: [
      (value) => `${script.getReference(binding)}.reset(${value});`,
      () => `${script.getReference(binding)}.next();`,
    ],
  };
}

/** A variable that tasks write and the script reads in its `finalStatement`. */
export function createLostWriteFeature(project) {
  const { random, script } = project;
  const home = project.pickFile(0, 0.5);
  const variants = [
    () => [home.declareConstant("invalidRows", "[]"), (target) => `${target}.push(x);`, ".length"],
    () => [home.declareConstant("seen", "new Set()"), (target) => `${target}.add(x);`, ".size"],
    () => [home.declareConstant("summary", "{ total: 0 }"), (target) => `${target}.total += x + 1;`, ".total"],
  ];
  // A variable of a CommonJS module cannot be read directly by another file.
  if (home.isScript || home.format === "mjs")
    variants.push(
      () => [home.declareVariable("total", "0"), (target) => `${target} += x + 1;`, ""],
      () => [home.declareVariable("best", "undefined"), (target) => `${target} ??= x;`, ""],
    );
  const [binding, renderWrite, member] = random.pickItem(variants)();
  const file = binding.isReassigned ? home : project.pickFile(home.rank, 0.4);
  const probe = declareProbe(project, file, "recordRow", `${renderWrite(file.getReference(binding))} return x;`);
  const kinds = [`lost write to ${home.isScript ? "a captured" : "an imported"} variable`];
  return {
    probes: [{ ...probe, kinds, expectation: "CAPTURE_CHANGED" }],
    mutations: [],
    finalStatement: `console.log(${script.getReference(binding)}${member});`,
  };
}
