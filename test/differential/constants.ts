import { declareFunction } from "./functions.ts";

const KEYS = ["FAST", "EXACT", "SAFE"];

/**
 * Declares three module-level values that only their identity distinguishes. `getMembers(file)` has their
 * expressions, and `classifier` is a function that returns the index of its argument among them.
 */
export function createConstants(project) {
  const { random } = project;
  const home = project.pickModule();
  const [kind, initializer] = random.pickEntry({
    "enum object": '{ name: "mode" }',
    "Symbol constant": 'Symbol("mode")',
    "class or function": random.pickItem(["class {}", "() => 0"]),
  });
  const declareMembers = (binding) => (file) => KEYS.map((key) => `${file.getReference(binding)}.${key}`);
  const literal = `{ ${KEYS.map((key) => `${key}: ${initializer}`).join(", ")} }`;
  const getMembers = random.pickItem([
    () => declareMembers(home.declareConstant("Mode", literal)),
    () => declareMembers(home.declareConstant("Mode", `Object.freeze(${literal})`)),
    () => {
      const fields = KEYS.map((key) => `static ${key} = ${initializer};`).join(" ");
      return declareMembers(home.declareBinding("Mode", (name) => `class ${name} { ${fields} }`));
    },
    () => {
      const bindings = KEYS.map((key) => home.declareConstant(key, initializer));
      return (file) => bindings.map((binding) => file.getReference(binding));
    },
  ])();

  const file = project.pickFile(home.rank);
  const members = getMembers(file);
  const body = random.pickItem([
    () => `return ${members.map((member, index) => `mode === ${member} ? ${index} : `).join("")}-1;`,
    () =>
      `switch (mode) { ${members.map((member, index) => `case ${member}: return ${index};`).join(" ")} } return -1;`,
    () => {
      const entries = members.map((member, index) => `[${member}, ${index}]`).join(", ");
      return `return ${file.declareConstant("indexes", `new Map([${entries}])`).name}.get(mode) ?? -1;`;
    },
  ])();
  const classifier = declareFunction(project, file, "classify", { parameters: "mode", body });
  return { kind, rank: home.rank, getMembers, classifier };
}
