import t from "tap";
import { runComparisonScript } from "./support/local-comparison.ts";

t.jobs = 2;

t.test("a task sees its modules as the script had them at submit", (t) => {
  const files = {
    "model.mjs": `import { EventEmitter } from "node:events";
      export const config = { steps: 10 }, Mode = { FAST: {}, EXACT: {} }, bus = new EventEmitter();
      let rate = 1;
      export const setRate = (value) => void (rate = value);
      export const simulate = (x) => x * config.steps * rate;
      export const emitStep = (x) => { const step = { x }; bus.emit("step", step); return step.x; };
      export const scheduleWrite = () => void setTimeout(() => (config.steps = -1));`,
  };
  return runComparisonScript(
    t,
    files,
    `import { bus, config, emitStep, Mode, scheduleWrite, setRate, simulate } from "./model.mjs";
    const futures = [1, 2, 3].map((steps) => ((config.steps = steps), client.submit(simulate, 5)));
    assert.deepEqual(await client.gather(futures), [5, 10, 15]);
    setRate(7);
    await assertSameAsLocal(simulate, 1);
    await assertSameAsLocal((mode) => mode === Mode.FAST, Mode.FAST);
    assert.equal(await client.submit(() => Mode.EXACT), Mode.EXACT);
    bus.on("step", (step) => (step.x *= 3));
    await assertSameAsLocal(emitStep, 2);
    assert.equal(await client.submit(() => ((config.steps = 100), currentTask().client.submit(simulate, 1))), 700);
    await client.submit(scheduleWrite);
    await new Promise((resolve) => setTimeout(resolve, 50));
    await assertSameAsLocal(simulate, 1);`,
  );
});

t.test("caches, setups and thread-local values stay on the thread", (t) => {
  const files = {
    "model.mjs": `import { threadLocal } from "tsworker";
      export const config = { scale: 1 };
      let model, mode, weights;
      export const getModel = () => (model ??= { scale: config.scale, id: Math.random() });
      export const getMode = () => (mode ??= process.env.MODEL_MODE);
      export const loadWeights = () => void (weights = [Math.random()]);
      export const getWeight = () => weights[0];
      export const getCounter = threadLocal(() => ({ count: 0 }));
      const recent = new Map();
      export function getRecent(key) {
        if (recent.has(key)) { const value = recent.get(key); recent.delete(key); recent.set(key, value); return value; }
        const value = Math.random();
        recent.set(key, value);
        if (recent.size > 2) recent.delete(recent.keys().next().value);
        return value;
      }`,
  };
  return runComparisonScript(
    t,
    files,
    `import { config, getCounter, getMode, getModel, getRecent, getWeight, loadWeights } from "./model.mjs";
    const countDistinct = async (fn, items) => new Set(await client.gather(client.map(fn, items))).size;
    assert.equal(await countDistinct(() => getModel().id, [1, 2, 3]), 1);
    config.scale = 2;
    assert.equal(await client.submit(() => getModel().scale), 2);
    for (const mode of ["a", "b"]) assert.equal(await ((process.env.MODEL_MODE = mode), client.submit(getMode)), mode);
    assert.equal(await countDistinct(getRecent, [1, 2, 1, 3, 1]), 3);
    assert.deepEqual(await client.gather(client.map(() => ++getCounter().count, [0, 0, 0])), [1, 2, 3]);
    assert.equal(getCounter().count, 0);
    await client.setup(loadWeights);
    assert.equal(await countDistinct(() => getWeight(), [1, 2, 3]), 1);`,
  );
});

t.test("scratch state and statistics are undone without an error", (t) => {
  const files = {
    "model.mjs": `const pool = [], samples = [3, 1, 2], entries = new Map();
      export function usePool(x) { const vector = pool.pop() ?? { x: 0 }; vector.x = x; pool.push(vector); return vector.x * 2; }
      export const getMedian = () => samples.sort()[1];
      export function countHits(x) {
        const entry = entries.get(x);
        if (entry) { entry.hitCount++; return entry.value; }
        entries.set(x, { value: x * 2, hitCount: 0 });
        return x * 2;
      }
      class Table { rows = [{ id: 1 }]; hitCount = 0; get(index) { this.hitCount++; return this.rows[index].id; } }
      const table = new Table();
      export const readId = () => table.get(0);
      let chain = Promise.resolve();
      export function runSerially(x) { const result = chain.then(() => x * 2); chain = result.then(() => {}); return result; }
      let state = 1, spare = null;
      const draw = () => (state = (state * 48271) % 2147483647);
      function drawPair() { if (spare !== null) { const value = spare; spare = null; return value; } spare = draw(); return draw(); }
      export const runReseeded = (seed) => ((state = seed), drawPair());`,
  };
  return runComparisonScript(
    t,
    files,
    `import * as model from "./model.mjs";
    for (const name of ["usePool", "getMedian", "countHits", "readId"])
      for (const x of [1, 1, 2]) await assertSameAsLocal(model[name], x);
    assert.deepEqual(await client.gather(client.map(model.runSerially, [1, 2])), [2, 4]);
    assert.deepEqual(await client.gather(client.map(model.runReseeded, [4, 4])), Array(2).fill(model.runReseeded(4)));`,
  );
});

t.test("a write that would be lost, or that would repeat on each thread, fails", (t) => {
  const files = {
    "model.mjs": `export const totals = { sum: 0 };
      let lastId = 0, instance, closure, modelPromise;
      export const getNextId = () => ++lastId;
      class Generator { state = 1; next() { return (this.state = (this.state * 48271) % 2147483647); } }
      export const drawFromInstance = () => (instance ??= new Generator()).next();
      function createGenerator(state) { return () => (state = (state * 48271) % 2147483647); }
      export function drawFromClosure() { closure ??= createGenerator(1); return closure(); }
      const loadModel = () => (modelPromise ??= Promise.resolve({ weight: 0 }));
      export const train = async () => ++(await loadModel()).weight;
      const rows = new Map();
      function getRow(key) { if (!rows.has(key)) rows.set(key, [1]); return rows.get(key); }
      export function appendToRow() { const row = getRow("a"); row.push(0); return row.length; }`,
  };
  return runComparisonScript(
    t,
    files,
    `import { appendToRow, drawFromClosure, drawFromInstance, getNextId, totals, train } from "./model.mjs";
    await assertRejected("CAPTURE_CHANGED", () => void (totals.sum += 1));
    assert.equal(totals.sum, 0);
    await assertRejected("CAPTURE_CHANGED", getNextId);
    // The task that creates a value has changed nothing that it found.
    for (const fn of [drawFromInstance, drawFromClosure, train, appendToRow]) {
      const first = await client.submit(fn);
      await assertRejected("CAPTURE_CHANGED", fn);
      assert.equal(first, await fn());
    }`,
  );
});

t.test("a task with a future has the current state, and a script's class has the module's objects", (t) => {
  const files = {
    "data.cjs": `const rows = Array(2000).fill(1);
      exports.rows = rows; exports.Mode = { FAST: {} }; exports.getCount = () => rows.length;`,
    "other.cjs": `const { rows } = require("./data.cjs"); exports.append = () => rows.push(1); exports.getSize = () => rows.length;`,
  };
  return runComparisonScript(
    t,
    files,
    `import { getCount, Mode } from "./data.cjs";
    import { append, getSize } from "./other.cjs";
    const names = new Map([[Mode.FAST, "fast"]]);
    class Names { static get(mode) { return names.get(mode); } }
    await assertSameAsLocal((mode) => Names.get(mode), Mode.FAST);
    await assertSameAsLocal(getSize);
    append();
    assert.equal(await client.submit(() => getCount(), client.submit(() => 0)), 2001);`,
  );
});

t.test("a large table that is loaded lazily follows the script, and no task's write to it lasts", (t) => {
  const files = {
    "table.mjs": `let table;
      function build(value) { const rows = []; for (let id = 0; id < 3000; id++) rows.push({ value }); return rows; }
      export const getTable = () => (table ??= build(1));
      export const reload = (value) => void (table = Array.from({ length: 3000 }, () => ({ value })));
      export const readRow = (index) => getTable()[index].value;`,
  };
  return runComparisonScript(
    t,
    files,
    `import { readRow, reload } from "./table.mjs";
    for (const load of [() => {}, () => readRow(0), () => reload(5)]) {
      load();
      await assertSameAsLocal(readRow, 2999);
    }
    await client.submit(reload, 9);
    await assertSameAsLocal(readRow, 0);`,
  );
});
