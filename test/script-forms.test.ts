import assert from "node:assert/strict";
import t from "tap";
import { project, start } from "./support/processes.ts";
import { until } from "./support/setup.ts";

const FILES = {
  "package.json": `{ "type": "module" }`,
  "node_modules/sums/package.json": `{ "name": "sums", "version": "1.0.0", "type": "module", "main": "index.js" }`,
  "node_modules/sums/index.js": `
    export const settings = { initial: 0 };
    export const sum = (values) => values.reduce((total, value) => total + value, settings.initial);`,
  "model.ts": `
    export const config = { steps: 10 };
    export const Mode = { FAST: {} };
    export const simulate = (value: number): number => value * config.steps;`,
  "lazy.ts": `
    import { config } from "./model.ts";
    let offset: number = 0;
    export class Reading { #value = 1; get value(): number { return this.#value; } }
    export const setOffset = (value: number): void => void (offset = value);
    export const getSteps = (): number => config.steps + offset;`,
  "legacy.cjs": `exports.config = { steps: 10 }; exports.simulate = (value) => value * exports.config.steps;`,
};

/** Runs Node in a new project, and returns the lines that it prints. */
async function runNode(t, args, { files = {}, input = "" } = {}) {
  const { child, ended } = start(t, process.execPath, args, { cwd: project(t, { ...FILES, ...files }) });
  child.stdin.end(input);
  const { code, stdout, stderr } = await ended;
  assert.equal(code, 0, stdout + stderr);
  return stdout.trim().split("\n");
}

t.jobs = 2;

t.test("a task in the REPL uses the current definitions, imports and automatic built-in modules", async (t) => {
  const { child, output, ended } = start(t, process.execPath, ["--interactive"], { cwd: project(t, FILES) });
  const waitForPrompt = () => until("the REPL prompts", () => output.stdout.endsWith("> "));
  const evaluateLine = async (line) => {
    output.stdout = "";
    child.stdin.write(`${line}\n`);
    await waitForPrompt();
    return output.stdout.slice(0, -2).trim();
  };
  await waitForPrompt();
  await evaluateLine(`const { LocalCluster, currentTask } = await import("tsworker")`);
  await evaluateLine(`const cluster = new LocalCluster({ cores: 1 }), client = await cluster.client()`);
  for (const [line, expected] of [
    [`function task() { return offset + 1; }`, `'ReferenceError: offset is not defined'`],
    [`let offset = 1`, `2`],
    [`offset = 10`, `11`],
    [`function task() { return offset * 2; }`, `20`],
    [`function helper() { return 1; }; task = () => helper()`, `1`],
    [`function helper() { return 2; }`, `2`],
    [`var Shape = class { area() { return 1; } }; task = () => new Shape().area()`, `1`],
    [`Shape = class { area() { return offset; } }`, `10`],
    [`class Point { #x = 3; get x() { return this.#x; } }; task = () => new Point().x`, `3`],
    [`Point = class { x = 4; }`, `4`],
    [`let awaited = await Promise.resolve(7); task = () => awaited`, `7`],
    [`awaited = await Promise.resolve(8)`, `8`],
    [`undeclared = { count: 1 }; task = () => undeclared.count`, `1`],
    [`undeclared.count++`, `2`],
    [
      `task = () => [path.extname("a.ts"), fs.existsSync("model.ts"), os.EOL, util.format("%d", 1)]`,
      `[ '.ts', true, '\\n', '1' ]`,
    ],
    [`task = () => crypto.randomUUID().length + require("./legacy.cjs").simulate(1)`, `46`],
    [`const sums = await import("sums"); task = () => sums.sum([40, 2])`, `42`],
    [`const { sum } = await import("sums"); task = () => sum([1, 2])`, `3`],
    [`const model = await import("./model.ts"); task = () => model.simulate(2)`, `20`],
    [`model.config.steps = 500`, `1000`],
    [`const { config, simulate, Mode } = model; config.steps = 3; task = () => simulate(config.steps)`, `9`],
    [`const mode = Mode.FAST; task = () => mode === model.Mode.FAST`, `true`],
    [`task = async () => (await import("./model.ts")).simulate(5)`, `15`],
    [`task = () => currentTask().attempt`, `1`],
  ]) {
    await evaluateLine(line);
    assert.equal(await evaluateLine(`await client.submit(task).catch(String)`), expected, line);
  }
  await evaluateLine(`var count = 0, rows = [], table`);
  await evaluateLine(`var awaitedCount = await 0`);
  for (const write of ["count += 1", "rows.push(1)", "awaitedCount = 1", "undeclared.count = 5"])
    assert.equal(
      await evaluateLine(`await client.submit(() => { ${write}; }).catch(({ code }) => code)`),
      `'CAPTURE_CHANGED'`,
      write,
    );
  assert.equal(await evaluateLine(`await client.submit(() => (table ??= [count, 7])[1])`), "7");
  await evaluateLine(`sums.settings.initial = 100`);
  assert.match(
    await evaluateLine(`await client.submit(() => sum([1])).catch(String)`),
    /sums\.settings\.initial = 100.*setup/,
  );
  await evaluateLine(`await client.setup(() => { sums.settings.initial = 100; })`);
  assert.equal(await evaluateLine(`await client.submit(() => sum([1]))`), "101");
  await evaluateLine(`await cluster.close()`);
  child.stdin.end();
  assert.equal((await ended).code, 0);
});

const COMMONJS_SOURCE = `
  const { LocalCluster } = require("tsworker");
  const { extname } = require("node:path");
  const { config, simulate } = require("./legacy.cjs");
  let offset = 1;
  var scale = 2;
  function addOffset(value) { return value * scale + offset; }
  (async () => {
    await using cluster = new LocalCluster({ cores: 1 });
    const client = await cluster.client();
    const { sum } = await import("sums");
    for (offset of [1, 2]) {
      config.steps = offset * 100;
      console.log(await client.submit(() => addOffset(simulate(sum([1, 2]))) + extname("a.ts")));
    }
  })();`;

const MODULE_SOURCE = `
  import { extname } from "node:path";
  import { sum } from "sums";
  import { LocalCluster } from "tsworker";
  import { config, simulate } from "./model.ts";
  let offset = 1;
  const addOffset = (value) => value * 2 + offset;
  await using cluster = new LocalCluster({ cores: 1 });
  const client = await cluster.client();
  for (offset of [1, 2]) {
    config.steps = offset * 100;
    console.log(await client.submit(() => addOffset(simulate(sum([1, 2]))) + extname("a.ts")));
  }`;

for (const [name, args, input] of [
  ["node -e", ["-e", COMMONJS_SOURCE]],
  ["CommonJS on stdin", [], COMMONJS_SOURCE],
  ["node --input-type=module -e", ["--input-type=module", "-e", MODULE_SOURCE]],
  ["TypeScript on stdin", [], MODULE_SOURCE.replace("(value)", "(value: number)")],
]) {
  t.test(`${name} runs a task that uses its variables and imports`, async (t) => {
    assert.deepEqual(await runNode(t, args, { input }), ["601.ts", "1202.ts"]);
  });
}

t.test("tests under node --test share a cluster", async (t) => {
  const source = `
    import assert from "node:assert/strict";
    import { after, before, test } from "node:test";
    import { LocalCluster } from "tsworker";
    import { config, Mode, simulate } from "./model.ts";
    let cluster: LocalCluster, client: any;
    before(async () => (client = await (cluster = new LocalCluster({ cores: 1 })).client()));
    after(() => cluster.close());
    const double = (value: number): number => simulate(value) * 2;
    test("state", async () => {
      config.steps = 500;
      assert.equal(await client.submit(double, 1), 1000);
    });
    test("identity", async () => assert.equal(await client.submit(() => Mode.FAST), Mode.FAST));`;
  const lines = await runNode(t, ["--test", "--test-reporter=tap"], { files: { "model.test.ts": source } });
  assert.ok(lines.includes("# pass 2"), lines.join("\n"));
});

t.test("a module that a task imports before the script does sees the script's state", async (t) => {
  const source = `
    import { LocalCluster } from "tsworker";
    import { config } from "./model.ts";
    await using cluster = new LocalCluster({ cores: 1 });
    const client = await cluster.client();
    const getSteps = async () => (await import("./lazy.ts")).getSteps();
    config.steps = 42;
    console.log(await client.submit(getSteps));
    const lazy = await import("./lazy.ts");
    lazy.setOffset(100);
    console.log(await client.submit(getSteps), await client.submit(lazy.getSteps));
    console.log(await client.submit((reading) => reading instanceof lazy.Reading && reading.value, new lazy.Reading()));`;
  assert.deepEqual(await runNode(t, ["main.js"], { files: { "main.js": source } }), ["42", "142 142", "1"]);
});

t.test("a module runs as it was loaded after its file and its dependencies are deleted or edited", async (t) => {
  const variants = ["deleted", "edited"].flatMap((change) =>
    ["mjs", "ts", "cjs", "cts"].map((extension) => [change, extension]),
  );
  const files = {};
  for (const [change, extension] of variants) {
    const directory = `${change}-${extension}`;
    const type = extension.endsWith("ts") ? ": number" : "";
    const isCommonJs = extension.startsWith("c");
    files[`${directory}/base.json`] = `{ "base": 1 }`;
    files[`${directory}/factor.${extension}`] =
      `${isCommonJs ? "exports." : "export const "}getFactor = ()${type} => 2;`;
    files[`${directory}/task.${extension}`] = isCommonJs
      ? `const { base } = require("./base"), { getFactor } = require("./factor.${extension}");
         exports.scale = (value${type}) => value * getFactor() + base;`
      : `import data from "./base.json" with { type: "json" };
         import { getFactor } from "#${directory}/factor";
         export const scale = (value${type}) => value * getFactor() + data.base;`;
  }
  const imports = variants.map(([change, extension]) => [
    `#${change}-${extension}/*`,
    `./${change}-${extension}/*.${extension}`,
  ]);
  files["package.json"] = JSON.stringify({ type: "module", imports: Object.fromEntries(imports) });
  files["main.js"] = `
    import { globSync, rmSync, writeFileSync } from "node:fs";
    import { LocalCluster } from "tsworker";
    ${variants.map(([change, extension], index) => `import { scale as scale${index} } from "./${change}-${extension}/task.${extension}";`).join("\n")}
    for (const directory of globSync("deleted-*")) rmSync(directory, { recursive: true });
    for (const file of globSync("edited-*/*")) writeFileSync(file, file.endsWith(".json") ? '{ "base": 9 }' : "syntax error");
    await using cluster = new LocalCluster({ cores: 1 });
    const client = await cluster.client();
    ${variants.map((_, index) => `console.log(await client.submit(scale${index}, 3), await client.submit(() => scale${index}(4)));`).join("\n")}`;
  assert.deepEqual(
    await runNode(t, ["main.js"], { files }),
    variants.map(() => "7 9"),
  );
});

t.test("a CommonJS module whose source was garbage collected keeps its exports after its file changes", async (t) => {
  const files = {
    "constants.cjs": `module.exports = { weights: [1, 2] };`,
    "double.cjs": `exports.double = (value) => value * 2;`,
    "index.cjs": `module.exports = { ...require("./constants.cjs"), ...require("./double.cjs"), epoch: new Date(5) };`,
    "task.cjs": `
      const library = require("./index.cjs");
      const doubled = library.weights.map(library.double);
      exports.describe = () => [...doubled, library.double(4), library.epoch.getTime()].join();`,
    "main.js": `
      import { rmSync, writeFileSync } from "node:fs";
      import { LocalCluster } from "tsworker";
      import { describe } from "./task.cjs";
      rmSync("constants.cjs");
      writeFileSync("index.cjs", "throw new Error('edited')");
      await gc({ type: "major", execution: "async", flavor: "last-resort" });
      await using cluster = new LocalCluster({ cores: 1 });
      console.log(await (await cluster.client()).submit(describe));`,
  };
  assert.deepEqual(await runNode(t, ["--expose-gc", "main.js"], { files }), ["2,4,8,5"]);
});
