import { createConstants } from "./constants.ts";
import { Project } from "./project.ts";
import { createFactoryFeature, createPrototypeFeature, createStateFeature } from "./state-features.ts";
import { createTask } from "./tasks.ts";
import {
  createCacheFeature,
  createLostWriteFeature,
  createScratchFeature,
  createSequenceFeature,
  createStatisticsFeature,
} from "./write-features.ts";

const WEIGHTED_FEATURES = [
  [14, createStateFeature],
  [2, createPrototypeFeature],
  [1, createFactoryFeature],
  [3, createCacheFeature],
  [1, createStatisticsFeature],
  [1, createScratchFeature],
  [2, createSequenceFeature],
  [1, createLostWriteFeature],
].flatMap(([weight, createFeature]) => Array(weight).fill(createFeature));

/**
 * Generates the project of `seed`: its module sources, the `declarations` and `steps` of its script, and its `cases`.
 * The steps use `client0`, `client1`, `recordCall` and `waitForOutcomes`, which the caller defines.
 */
export function generateProject(seed) {
  const project = new Project(seed);
  const { random, script } = project;
  const steps = [];
  const cases = [];
  const secondClientProbability = random.pickItem([0, 0, 0.5]);
  const awaitProbability = random.pickItem([0, 0.4, 1]);
  // Few distinct inputs, so that tasks hit the cache entries of earlier tasks.
  const drawInput = () => random.drawInteger(1, 3);
  const pickClient = () => (random.drawBoolean(secondClientProbability) ? "client1" : "client0");

  /** Registers the cases of a call that returns `futureCount` futures and runs `runCount` times. */
  function renderRecord(call, { kinds, expectation, describe, isDependency }, futureCount = 1, runCount = 1) {
    const label = `${seed}.${cases.length}`;
    for (let index = 0; index < futureCount * runCount; index++)
      cases.push({ seed, label, index, kinds: [...new Set(kinds)], expectation, isDependency });
    return `recordCall("${label}", ${futureCount}, () => ${call}${describe ? `, ${describe}` : ""})`;
  }

  /** `callee` must be synchronous and read-only, because the oracle calls it in the replay of later cases. */
  function submitDependency(callee, kinds, describe) {
    const name = project.createName("future", script);
    const call = `${client}.submit(${callee}, ${drawInput()})`;
    steps.push(`const ${name} = ${renderRecord(call, { kinds, expectation: "value", describe, isDependency: true })};`);
    return name;
  }

  const features = random.createList(2, 5, () => random.pickItem(WEIGHTED_FEATURES)(project));
  const readOnlyProbes = features.flatMap(({ probes }) => probes).filter((probe) => probe.isReadOnly);
  const constants = createConstants(project);
  const tasks = random.createList(3, 6, () => createTask(project, { features, constants, submitDependency }));

  let client;
  for (let callCount = random.drawInteger(8, 14); callCount > 0; callCount--) {
    const task = random.pickItem(tasks);
    const renderMutation = (value) => (task.mutations.length > 0 ? random.pickItem(task.mutations)(value) : "");
    const addMutations = (maxCount) =>
      steps.push(...random.createList(0, maxCount, () => renderMutation(project.createValue())));
    client = pickClient();
    const argument = task.parameter ? `, ${task.parameter.renderArgument()}` : "";
    const renderCall = (method, input) => `${client}.${method}(${task.callee}, ${input}${argument})`;
    addMutations(2);

    const form = random.pickItem(["submit", "submit", "submit", "map", "map", "loop", "future"]);
    if (form === "map") {
      const inputs = random.createList(2, 4, drawInput);
      steps.push(`${renderRecord(renderCall("map", `[${inputs.join(", ")}]`), task, inputs.length)};`);
    } else if (form === "loop") {
      const values = random.createList(2, 3, () => project.createValue());
      const record = renderRecord(renderCall("submit", drawInput()), task, 1, values.length);
      steps.push(`for (const value of [${values.join(", ")}]) { ${renderMutation("value")} ${record}; }`);
    } else if (form === "future" && task.expectation === "value" && readOnlyProbes.length > 0) {
      const probe = random.pickItem(readOnlyProbes);
      const future = submitDependency(`(x) => ${probe.render(script, "x")}`, probe.kinds);
      addMutations(1);
      const kinds = [...task.kinds, "future as argument"];
      steps.push(`${renderRecord(renderCall("submit", future), { ...task, kinds })};`);
    } else steps.push(`${renderRecord(renderCall("submit", drawInput()), task)};`);

    // A mutation directly after the call must not reach the task.
    if (random.drawBoolean(0.3)) addMutations(1);
    if (random.drawBoolean(awaitProbability)) steps.push("await waitForOutcomes();");
  }
  steps.push("await waitForOutcomes();", ...features.map((feature) => feature.finalStatement));

  return {
    seed,
    format: script.format,
    directoryName: project.directoryName,
    modules: new Map(project.files.map((file) => [file.fileName, file.renderSource()])),
    declarations: script.renderSource(),
    steps: steps.filter(Boolean).join("\n"),
    cases,
  };
}
