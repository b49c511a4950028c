/**
 * Declares a function in `file`, in a random syntactic form. The result's `getCallee(file)` is an expression for the
 * function, which does not use `this`.
 */
export function declareFunction(project, file, prefix, { parameters, body, isAsync = false }) {
  const modifier = isAsync ? "async " : "";
  const signature = `(${parameters}) { ${body} }`;
  const arrow = `${modifier}(${parameters}) => { ${body} }`;
  const declareNamed = () => [file.declareBinding(prefix, (name) => `${modifier}function ${name}${signature}`), ""];
  const declareArrow = () => [file.declareConstant(prefix, arrow), ""];
  const [binding, member] = project.random.pickItem([
    declareNamed,
    declareNamed,
    declareArrow,
    declareArrow,
    () => [file.declareConstant(prefix, `{ ${modifier}run${signature} }`), ".run"],
    () => [file.declareConstant(prefix, `[${arrow}]`), "[0]"],
    () => [file.declareBinding(prefix, (name) => `class ${name} { static ${modifier}run${signature} }`), ".run"],
    () => [file.declareConstant(prefix, `${file.declareConstant("factory", `() => ${arrow}`).name}()`), ""],
  ])();
  return { rank: file.rank, getCallee: (caller) => `${caller.getReference(binding)}${member}` };
}

/** Declares a function of `x` with this `body`, and returns the part of a probe that calls it. */
export function declareProbe(project, file, prefix, body) {
  const { rank, getCallee } = declareFunction(project, file, prefix, { parameters: "x", body });
  return { rank, render: (caller, input) => `${getCallee(caller)}(${input})` };
}

/** Moves `probe` behind up to five calls, in files of increasing rank. */
export function wrapInCalls(project, probe) {
  for (let depth = project.random.pickItem([0, 0, 1, 1, 2, 3, 5]); depth > 0; depth--) {
    const file = project.pickFile(probe.rank, 0.1);
    probe = { ...probe, ...declareProbe(project, file, "compute", `return ${probe.render(file, "x")} + 1;`) };
  }
  return probe;
}
