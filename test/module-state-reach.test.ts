import t from "tap";
import { runComparisonScript } from "./support/local-comparison.ts";

t.test("a file descriptor is never sent as a number", (t) =>
  runComparisonScript(
    t,
    {
      "a.txt": "a",
      "b.txt": "bb",
      "files.mjs": `import fs, { openSync as open } from "node:fs";
        const locate = (name) => new URL(name, import.meta.url);
        const getSize = (handle) => fs.fstatSync(handle).size;
        const eager = open(locate("a.txt"));
        export const readEager = () => getSize(eager);
        let lazy;
        export const readLazy = () => getSize((lazy ??= open(locate("b.txt"))));
        class Reader {
          #file;
          constructor(file) { this.#file = file; this.limit = 5; }
          read() { return [getSize(this.#file), this.limit]; }
        }
        const reader = new Reader(open(locate("b.txt")));
        export const readInstance = () => reader.read();
        const createReader = (name) => { const source = open(locate(name)); return () => getSize(source); };
        export const readClosure = createReader("a.txt");
        const inputs = ["a.txt", "b.txt"].map((name) => open(locate(name)));
        export const readArray = () => inputs.map(getSize);
        const frozen = Object.freeze({ input: open(locate("b.txt")) });
        export const readFrozen = () => getSize(frozen.input);
        const table = new Map();
        export function readTable(name) {
          if (!table.has(name)) table.set(name, open(locate(name)));
          return getSize(table.get(name));
        }
        let current = open(locate("a.txt"));
        export function assign(name) { current = open(locate(name)); }
        export function reopen(name) { fs.closeSync(current); assign(name); }
        export const readCurrent = () => getSize(current);`,
    },
    `import fs from "node:fs";
    import * as files from "./files.mjs";
    for (let round = 0; round < 2; round++) {
      for (const name of ["readEager", "readLazy", "readInstance", "readClosure", "readArray", "readFrozen", "readCurrent"])
        await assertSameAsLocal(files[name]);
      await assertSameAsLocal(files.readTable, "a.txt");
    }
    files.reopen("b.txt");
    await assert.rejects(client.submit(files.readCurrent), { code: "NOT_SERIALIZABLE", message: /current: it is a file descriptor/ });
    client.setup(() => { files.assign("b.txt"); });
    const captured = fs.openSync(import.meta.filename);
    await assertRejected("NOT_SERIALIZABLE", () => fs.fstatSync(captured).size);
    await assertSameAsLocal(files.readCurrent);`,
  ),
);

t.test("a host fact that is mixed with the clock or a random id is the script's", (t) =>
  runComparisonScript(
    t,
    {
      "paths.mjs": `import os, { homedir } from "node:os";
        import { mkdtempSync } from "node:fs";
        import { join } from "node:path";
        const run = { id: crypto.randomUUID() };
        const createName = () => new Date().toISOString();
        const values = {
          output: join(os.tmpdir(), "run-" + Date.now()),
          results: join(homedir(), run.id),
          log: os.hostname() + createName(),
          seed: Math.random() + process.pid,
          cache: join(os.tmpdir(), "cache"),
          scratch: mkdtempSync(join(import.meta.dirname, "scratch-")),
        };
        export const getValues = () => values;
        const pid = process.pid;
        export const hasOwnPid = () => pid === process.pid;`,
    },
    `import { getValues, hasOwnPid } from "./paths.mjs";
    await assertSameAsLocal(getValues);
    await assertSameAsLocal(hasOwnPid);`,
  ),
);

t.test("a module that only the task loads sees the script's state", (t) =>
  runComparisonScript(
    t,
    {
      "config.mjs": `export const config = { scale: 1 };`,
      "model.mjs": `import { config } from "./config.mjs";
        const initialScale = config.scale;
        export default (x) => [x * config.scale, initialScale, globalThis.offset];`,
      "settings.cjs": `exports.steps = 1;`,
      "solver.cjs": `const { steps } = require("./settings.cjs"); exports.getSteps = () => steps;`,
      "api.cjs": `exports.solve = (name) => require("./" + name + ".cjs").getSteps();`,
      "literal.mjs": `export const getUnit = () => unit;`,
      "unused.mjs": `import { isMainThread } from "node:worker_threads";
        export const options = { level: 1 };
        if (!isMainThread) throw new Error("unused.mjs was loaded on a worker");`,
    },
    `import { config } from "./config.mjs";
    import settings from "./settings.cjs";
    import api from "./api.cjs";
    import "./unused.mjs";
    globalThis.unit = "m";
    await assertSameAsLocal(async () => (await import("./literal.mjs")).getUnit());
    [config.scale, settings.steps, globalThis.offset] = [3, 500, 7];
    const runModel = async (name, x) => (await import("./" + name + ".mjs")).default(x);
    await assertSameAsLocal(runModel, "model", 2);
    config.scale = 4;
    await assertSameAsLocal(runModel, "model", 2);
    await assertSameAsLocal(api.solve, "solver");`,
  ),
);

t.test("each item of a generator gets the state that the generator left", (t) =>
  runComparisonScript(
    t,
    { "model.mjs": `export const config = { scale: 1 }; export const scale = (x) => [x * config.scale];` },
    `import { config, scale } from "./model.mjs";
    function* sweep() {
      for (let index = 0; index < 3000; index++) {
        if (index % 701 === 0 || index < 3) config.scale = index + 2;
        yield index;
      }
    }
    async function* sweepAsync() { yield* sweep(); }
    const concatenate = (left, right) => [...left, ...right];
    const expected = sweep().map(scale).toArray();
    assert.deepEqual(await client.gather(client.map(scale, sweep())), expected);
    for (const createSource of [sweep, sweepAsync]) {
      assert.deepEqual(await Array.fromAsync(client.stream(scale, createSource())), expected);
      assert.deepEqual(await client.reduce(scale, createSource(), concatenate), expected.flat());
    }

    // A change that the script makes after the call reaches no item.
    function* repeat() { for (let index = 0; index < 500; index++) yield 1; }
    async function* repeatAsync() { yield* repeat(); }
    function* delegate() { yield* repeat(); }
    for (const createSource of [repeat, delegate, repeatAsync]) {
      const totals = [2, 3].map((value) => {
        config.scale = value;
        return client.reduce(scale, createSource(), concatenate);
      });
      config.scale = 9;
      assert.deepEqual(await client.gather(totals), [Array(500).fill(2), Array(500).fill(3)]);
    }`,
  ),
);

t.test("globals under any key, and variables that eval reads", (t) =>
  runComparisonScript(
    t,
    {
      "state.mjs": `const [REGISTERED, UNIQUE] = [Symbol.for("app.state"), Symbol("app")];
        globalThis[REGISTERED] ??= { steps: 1 };
        globalThis[UNIQUE] = { steps: 1 };
        export const getStates = () => [globalThis[REGISTERED], globalThis[UNIQUE]];
        export const getGlobal = (key) => globalThis[key];
        const root = globalThis;
        export const getAliased = () => root.aliased;`,
      "formula.mjs": `import { sqrt } from "./math.mjs";
        export const parameters = { g: 1 };
        let factor = 1;
        export const setFactor = (value) => { factor = value; };
        export const evaluate = (formula) => eval(formula);`,
      "math.mjs": `export const sqrt = Math.sqrt;`,
    },
    `import { getStates, getGlobal, getAliased } from "./state.mjs";
    import { parameters, setFactor, evaluate } from "./formula.mjs";
    globalThis.aliased = 3;
    await assertSameAsLocal(getAliased);
    for (const state of getStates()) state.steps = 500;
    await assertSameAsLocal(getStates);
    await assertSameAsLocal(getGlobal, "app.limit");
    globalThis["app.limit"] = 5;
    await assertSameAsLocal(getGlobal, "app.limit");
    delete globalThis["app.limit"];
    await assertSameAsLocal(getGlobal, "app.limit");
    parameters.g = 16;
    setFactor(3);
    await assertSameAsLocal(evaluate, "sqrt(parameters.g) * factor");
    const offset = 2;
    await assertSameAsLocal((x) => eval("x + offset"), 1);`,
  ),
);

t.test("patches of built-ins, also after an earlier submit", (t) =>
  runComparisonScript(
    t,
    {},
    `const stringify = (x) => JSON.stringify({ x });
    await assertSameAsLocal(stringify, new Date(5));
    const original = Date.prototype.toJSON;
    Date.prototype.toJSON = function () { return this.getTime(); };
    await assertSameAsLocal(stringify, new Date(5));
    Date.prototype.toJSON = original;
    await assertSameAsLocal(stringify, new Date(5));
    BigInt.prototype.toJSON = function () { return this.toString(); };
    await assertSameAsLocal(stringify, 3n);
    for (const type of [Float64Array, RegExp]) type.prototype.toJSON = function () { return String(this); };
    await assertSameAsLocal(stringify, [Float64Array.of(1, 2), /a/]);
    Object.defineProperty(Array.prototype, "last", { get() { return this.at(-1); }, set(item) { this[this.length - 1] = item; } });
    await assertSameAsLocal(() => { const items = [1, 2]; items.last += 5; return [items.last, Object.keys(Array.prototype)]; });
    const prototype = Number.prototype;
    prototype[Symbol.iterator] = function* () { for (let index = 0; index < this; index++) yield index; };
    await assertSameAsLocal((count) => [...count], 3);
    Math.TAU = 2 * Math.PI;
    await assertSameAsLocal(() => Math.TAU);`,
  ),
);
