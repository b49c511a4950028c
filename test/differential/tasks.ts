import { declareFunction, wrapInCalls } from "./functions.ts";
import {
  createAliasedParameter,
  createConstantParameter,
  createDataParameter,
  createInstanceParameter,
} from "./parameters.ts";

/**
 * Composes a task `(x, argument?) => array` from the probes of one or two features. `describe` is the source of a
 * function that converts its result to JSON data in the script.
 */
export function createTask(project, { features, constants, submitDependency }) {
  const { random, script } = project;
  // At most one probe of each feature, because a reseeding probe would make an unseeded one deterministic.
  const selected = [...new Set(random.createList(1, random.pickItem([1, 2]), () => random.pickItem(features)))];
  const probes = selected.map((feature) => wrapInCalls(project, random.pickItem(feature.probes)));
  const expectation =
    ["CAPTURE_CHANGED", "value or error"].find((name) => probes.some((probe) => probe.expectation === name)) ?? "value";

  const holder = selected.find((feature) => feature.holder?.getPath)?.holder;
  const parameterFactories = [
    () => createConstantParameter(project, constants, submitDependency),
    () => createConstantParameter(project, constants, submitDependency),
    () => createDataParameter(project),
    () => createDataParameter(project),
    () => createInstanceParameter(project),
  ];
  if (holder) parameterFactories.push(() => createAliasedParameter(project, holder));
  const parameter = expectation === "value" && random.drawBoolean(0.4) && random.pickItem(parameterFactories)();
  const ending =
    expectation === "value"
      ? random.pickItem(["constant", "constant", "throw", ...Array(12).fill("return")])
      : "return";
  const parts = parameter ? [...probes, parameter] : probes;
  const minRank = Math.max(...parts.map(({ rank }) => rank), ending === "constant" ? constants.rank : 0);
  const file = project.pickFile(minRank, 0.45);

  const kinds = parts.flatMap((part) => part.kinds);
  const [statement, use] = parameter ? parameter.renderUse(file) : [""];
  const items = [...probes.map((probe) => probe.render(file, "x")), ...(use ? [use] : [])];
  let describe;
  if (ending === "constant") {
    kinds.push(`${constants.kind} as result`);
    items.unshift(`[${constants.getMembers(file).join(", ")}][x % 3]`);
    describe = `([mode, ...rest]) => [${constants.classifier.getCallee(script)}(mode), ...rest]`;
  }
  const result = `[${items.join(", ")}]`;
  const isAsync = random.drawBoolean(0.15);
  const body = [
    isAsync ? "await new Promise((resolve) => setImmediate(resolve));" : "",
    statement,
    ending === "throw" ? `throw new RangeError("Generated: " + ${result});` : `return ${result};`,
  ]
    .filter(Boolean)
    .join(" ");

  const parameters = parameter ? "x, argument" : "x";
  const callee =
    file.isScript && random.drawBoolean()
      ? `${isAsync ? "async " : ""}(${parameters}) => { ${body} }`
      : declareFunction(project, file, "task", { parameters, body, isAsync }).getCallee(script);
  const mutations = [...selected, parameter].flatMap((source) => source.mutations ?? []);
  return { callee, parameter, describe, mutations, kinds, expectation };
}
