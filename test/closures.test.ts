import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import t from "tap";
import { currentTask } from "tsworker";
import { localCluster } from "./support/local.ts";
import { script } from "./support/processes.ts";
import { failureOf, range, tempFolder } from "./support/setup.ts";

const { cluster, client } = await localCluster(t, { cores: 1 });

let model;
let loads;
let once;
const loadModel = () => {
  loads = (loads ?? 0) + 1;
  model = { weight: 3 };
};

await t.test("a change to anything captured fails, naming the variable", async () => {
  let total = 0;
  let seed = 1;
  const [rows, config, visited, grid] = [[], { deep: { n: 1 } }, new Set(), new Float64Array(100_000)];
  const random = () => (seed = (seed * 48_271) % 2_147_483_647);
  class Registry {
    static count = 0;
  }
  const cases = {
    total: (x) => (total += x),
    rows: (x) => rows.push(x),
    config: () => config.deep.n++,
    visited: (x) => void visited.add(x),
    grid: (x) => (grid[99_999] = x),
    seed: () => random(),
    random: () => (random.calls = 1),
    "Registry.count": () => Registry.count++,
  };
  for (const [name, task] of Object.entries(cases)) {
    for (const error of await Promise.all(client.map(task, [1, 2, 3]).map(failureOf))) {
      assert.equal(error.code, "CAPTURE_CHANGED");
      assert.ok(error.message.includes(`captured variable ${name}.`), error.message);
    }
  }
  assert.equal((await failureOf(client.submit((callback) => callback(1), cases.total))).code, "CAPTURE_CHANGED");
});

await t.test("only the task that changes a large captured value fails", async () => {
  const table = range(2000).map((id) => ({ id }));
  const futures = client.map((x) => (x === 1500 ? table[0].id++ : table[0].id), range(2000));
  const outcomes = await Promise.allSettled(futures);
  assert.equal(outcomes.splice(1500, 1)[0].reason.code, "CAPTURE_CHANGED");
  assert.deepEqual(outcomes, Array(1999).fill({ status: "fulfilled", value: 0 }));
});

await t.test("an empty top-level variable is one cache for every function and task in a thread", async () => {
  const predict = (x) => {
    if (!model) loadModel();
    return [model.weight * x, loads];
  };
  assert.deepEqual(await client.submit(predict, 1), [3, 1]);
  assert.deepEqual(await client.gather(client.map((x) => predict(x + 1), [1, 2])), [
    [6, 1],
    [9, 1],
  ]);
});

await t.test("caches from different calls of a factory, or turns of a loop, stay apart", async () => {
  const once = () => {
    let value;
    return (first) => (value ??= first);
  };
  const [a, b] = [once(), once()];
  assert.deepEqual(await client.submit(() => [a(1), b(2), a(3)]), [1, 2, 1]);
  assert.deepEqual(await client.gather(range(3).map((x) => client.submit(once(), x))), [0, 1, 2]);
});

await t.test("functions and classes that share a variable or an object still do on the worker", async () => {
  const NIL = {};
  let depth = 0;
  let filled;
  class Tree {
    root = NIL;
    fill() {
      filled = 1;
    }
  }
  const read = () => depth;
  const nested = () => [(depth++, read()), depth--, new Tree().root === NIL, (new Tree().fill(), filled)];
  assert.deepEqual(await client.submit(nested), [1, 1, true, 1]);
  class Leaf {
    parent = NIL;
    isRoot() {
      return this.parent === NIL;
    }
  }
  const leaf = new Leaf();
  assert.equal(await client.submit(() => leaf.isRoot()), true);
  const counter = await client.submit(() => {
    let count = 0;
    return { up: () => ++count, read: () => count };
  });
  assert.deepEqual([counter.up(), counter.read()], [1, 1]);
});

await t.test("a class keeps its constants and what was attached to it", async () => {
  class Colour {
    static RED = new Colour();
    static [Symbol.for("tag")] = 5;
  }
  Colour.prototype[Symbol.toPrimitive] = () => 7;
  const seen = await client.submit(
    (given) => [given === Colour.RED, Colour[Symbol.for("tag")], +given, given],
    Colour.RED,
  );
  assert.deepEqual(seen.slice(0, 3), [true, 5, 7]);
  assert.equal(seen[3], Colour.RED);
});

await t.test("a cache that a setup fills inside a function is the one that tasks and subtasks read", async () => {
  const run = async (value) => {
    const own = await cluster.client();
    let loaded;
    own.setup(() => void (loaded = value));
    return own.submit(async () => [loaded, await currentTask().client.submit(() => loaded)]);
  };
  assert.deepEqual(await Promise.all([run(1), run(2)]), [
    [1, 1],
    [2, 2],
  ]);
  assert.equal(await client.submit(() => currentTask().client.submit(() => (once ??= 3))), 3);
});

await t.test("everyday things from Node travel", async () => {
  const [run, zip, encoder, { env }] = [promisify(execFile), promisify(gzip), new TextEncoder(), process];
  const task = async () => [
    (await run("echo", ["a"])).stdout,
    (await zip("a")).length,
    encoder.encode("é").length,
    env.HOME,
  ];
  assert.deepEqual(await client.submit(task), await task());
});

await t.test("an arrow function takes its `this` along, like any captured variable", async () => {
  class Runner {
    steps = 3;
    scale = (x) => this.steps * x;
    submitRead = () => client.submit(() => currentTask().client.submit(() => this.steps));
    submitWrite = () => client.submit(() => void this.steps++);
  }
  const runner = new Runner();
  runner.steps = 4;
  assert.equal(await runner.submitRead(), 4);
  assert.equal(await client.submit((copy) => ((copy.steps = 7), copy.scale(2)), runner), 14);
  await assert.rejects(runner.submitWrite(), { code: "CAPTURE_CHANGED", message: /captured variable this\./ });
});

await t.test("a class has the static private fields and prototype properties that it had at submit", async () => {
  class Store {
    static #state = { size: 1 };
    static resize(size) {
      Store.#state.size = size;
    }
    static getSize() {
      return Store.#state.size;
    }
  }
  Store.prototype.label = "a";
  Store.resize(5);
  const read = () => [Store.getSize(), new Store().label];
  assert.deepEqual(await client.submit(read), [5, "a"]);
  await assert.rejects(
    client.submit(() => void (Store.prototype.label = "b")),
    { code: "CAPTURE_CHANGED" },
  );
  assert.deepEqual(await client.submit(read), [5, "a"]);
});

await t.test("a function that cannot be read is refused at submit, with what to write instead", async () => {
  const connection = { pool: new WeakSet() };
  const helper = () => connection;
  const refused = (call, message) => assert.throws(call, { code: "NOT_SERIALIZABLE", message });
  refused(() => client.submit(() => helper()), /captured variable connection\.pool: it is a WeakSet/);
  refused(() => client.submit(() => cluster.status()), /captured variable cluster.*currentTask/);
  refused(() => client.submit(() => later), /captured variable later: it has no value yet/);
  const later = 1;
});

await t.test("a task that leaves a capture unreadable has changed it", async () => {
  const view = new DataView(new ArrayBuffer(8));
  const record = { size: 1 };
  const fail = () => assert.fail();
  await assert.rejects(async () => client.submit(() => view.buffer.transfer().byteLength), { code: "CAPTURE_CHANGED" });
  await assert.rejects(async () => client.submit(() => void Object.defineProperty(record, "size", { get: fail })), {
    code: "CAPTURE_CHANGED",
  });
  assert.deepEqual(
    await client.gather(client.map((_, shared) => shared.buffer.transfer().byteLength, [1, 2], view)),
    [8, 8],
  );
});

await t.test("an ES module that is required runs as the script loaded it", async (t) => {
  const files = {
    "lib.mts": `
      export const facts = (): unknown[] => [import.meta.url, import.meta.main, (function () { return this; })() === undefined, "old"];
      export const fail = (): never => { throw new Error("no"); };`,
    "seven.mjs": 'const seven = () => 7; export { seven as "module.exports" };',
    "user.cjs": `
      const { facts, fail } = require("./lib.mts");
      const seven = require("./seven.mjs");
      module.exports = { fail, all: () => [...facts(), seven()].join() };`,
  };
  const source = `
    import { writeFileSync } from "node:fs";
    import user from "./user.cjs";
    writeFileSync("lib.mts", "export const facts = () => ['new'];");
    await using cluster = new LocalCluster({ cores: 1 });
    const client = await cluster.client();
    console.log(await client.submit(() => user.all()));
    await client.submit(() => user.fail());`;
  const { folder, ended } = script(t, source, { files });
  const { stdout, stderr } = await ended;
  assert.equal(stdout, `file://${folder}/lib.mts,false,true,old,7\n`, stderr);
  assert.ok(stderr.includes(`${folder}/lib.mts:3:`), stderr);
  assert.doesNotMatch(stderr, /dist\/index/);
});

await t.test("a function comes back from a task with what it captured", async () => {
  const add = await client.submit((amount) => (x) => x + amount, 5);
  assert.equal(add(1), 6);
  assert.equal(await client.submit(add, 2), 7);
});

await t.test("a class that is sent again after its surroundings changed sees the new values", async () => {
  let rate = 1;
  class Price {
    gross() {
      return 10 * rate;
    }
  }
  const old = client.submit(() => new Price());
  rate = 2;
  assert.deepEqual(await client.submit((made) => [new Price().gross(), made instanceof Price], old), [20, true]);
});

await t.test("workers run the code that the script loaded, whatever becomes of the file", async (t) => {
  const source = (edit) => `
    import { writeFileSync } from "node:fs";
    import { version } from "./lib.mjs";
    writeFileSync("lib.mjs", 'export const version = () => "${edit}";');
    const client = await connect(${JSON.stringify(cluster.connectionFile)});
    console.log(version(), await client.submit(() => version()));`;
  const first = script(t, source("second"), { files: { "lib.mjs": 'export const version = () => "first";' } });
  assert.equal((await first.ended).stdout, "first first\n");
  const again = script(t, `await import(${JSON.stringify(`${first.folder}/main.mjs`)});`, { cwd: first.folder });
  assert.equal((await again.ended).stdout, "second second\n");
});

await t.test("the entry script never runs on a worker, even when a module imports it", async (t) => {
  const { ended } = script(
    t,
    `import { twice } from "./lib.mjs";
    export const factor = 2;
    const client = await connect(${JSON.stringify(cluster.connectionFile)});
    try { client.submit(twice, 1); } catch (error) { console.log(error.code, error.message); }`,
    { files: { "lib.mjs": 'import { factor } from "./main.mjs"; export const twice = (x) => x * factor;' } },
  );
  assert.match((await ended).stdout, /^NOT_SERIALIZABLE .*lib\.mjs imports the entry script/);
});

await t.test("a function that is submitted again sees each new value of what it captures", async () => {
  const fixed = { count: 0 };
  let assigned = 0;
  // eslint-disable-next-line prefer-const
  let evaluated = 0;
  const readers = [() => fixed.count, () => assigned, () => evaluated, () => declared];
  const seen = [];
  for (const round of [1, 2, 3]) {
    // eslint-disable-next-line no-var
    var declared = round;
    fixed.count = assigned = round;
    eval("evaluated = round");
    seen.push(await client.gather(readers.map((read) => client.submit(read))));
  }
  assert.deepEqual(seen.map(String), ["1,1,1,1", "2,2,2,2", "3,3,3,3"]);
});

await t.test("a name that a with statement supplies is read afresh too", async (t) => {
  const files = {
    "reader.cjs": "exports.readerOf = (box) => { const value = 0; with (box) return () => value; };",
  };
  const source = `
    import { readerOf } from "./reader.cjs";
    const client = await connect(${JSON.stringify(cluster.connectionFile)});
    const box = {};
    const read = readerOf(box);
    for (box.value of [1, 2]) console.log(await client.submit(read));`;
  assert.equal((await script(t, source, { files }).ended).stdout, "1\n2\n");
});

await t.test("a class in an unnamed default export is the module's own, and a filled collection is sent", async (t) => {
  const files = {
    "model.mjs": "export default class {}",
    "shapes.mjs": "class Ring {}\nexport default { round: { Ring }, Box: class {} };",
    "data.mjs": "export const rows = [], byName = new Map();",
  };
  const source = `import Model from "./model.mjs";
    import shapes from "./shapes.mjs";
    import { rows, byName } from "./data.mjs";
    await using cluster = new LocalCluster({ cores: 1 });
    const client = await cluster.client();
    const kinds = ([a, b, c]) => [a instanceof Model, b instanceof shapes.round.Ring, c instanceof shapes.Box];
    const make = () => [new Model(), new shapes.round.Ring(), new shapes.Box()];
    console.log(...(await client.submit(kinds, make())), ...kinds(await client.submit(make)));
    rows.push(5);
    byName.set("a", 1);
    for (const read of [() => rows[0], () => rows.join(), () => byName.get("a")])
      console.log(await client.submit(read).catch(({ code }) => code));`;
  const { stdout, stderr } = await script(t, source, { files }).ended;
  assert.equal(stdout, `${"true ".repeat(5)}true\n5\n5\n1\n`, stderr);
});

await t.test("a class that its module keeps to itself is still that module's own", async (t) => {
  const files = {
    "shapes.mjs": `class Ring {}
      class Flaw extends Error {}
      export const rings = { make: () => new Ring(), has: (shape) => shape instanceof Ring };
      export default Object.freeze({ flaws: [Flaw] });
      export const rows = Array.from({ length: 50 }, () => ({ a: 0, b: 0, c: 0, d: 0, at: Math.random() })), memo = new Map();`,
  };
  const source = `import shapes, { rings, rows, memo } from "./shapes.mjs";
    await using cluster = new LocalCluster({ cores: 1 });
    const client = await cluster.client();
    const made = await client.submit(() => [rings.make(), new shapes.flaws[0]()]);
    console.log(rings.has(made[0]), made[1] instanceof shapes.flaws[0], await client.submit((ring) => rings.has(ring), made[0]));
    const square = (x) => memo.get(x) ?? memo.set(x, x * x).get(x);
    rows[45].d = square(3);
    console.log(await client.submit(() => square(4) + rows[0].d), await client.submit(() => rows[45].d).catch(({ code }) => code));`;
  const { stdout, stderr } = await script(t, source, { files }).ended;
  assert.equal(stdout, "true true true\n16 9\n", stderr);
});

await t.test(
  "a module's wrapped function, and its classes from a loop, are not taken for their neighbours",
  async (t) => {
    const files = {
      "shop.mjs": `const doubled = (fn) => (x) => 2 * fn(x);
      const shop = { price: (x) => x + 1 };
      shop.price = doubled(shop.price);
      export default shop;
      export const sizes = [];
      while (sizes.length < 2) sizes.push(class { static size = sizes.length; });`,
    };
    const source = `import shop, { sizes } from "./shop.mjs";
    await using cluster = new LocalCluster({ cores: 1 });
    const client = await cluster.client();
    console.log(await client.submit(shop.price, 1), ...(await client.gather(client.map(({ size }) => size, sizes))));`;
    const { stdout, stderr } = await script(t, source, { files }).ended;
    assert.equal(stdout, "4 0 1\n", stderr);
  },
);

await t.test("a value that would bring a whole library along is refused, under the user's name for it", async (t) => {
  const parts = range(300).map((index) => `() => ${index}`);
  const files = {
    "node_modules/vast/index.js": `exports.make = (count) => { const parts = [${parts}].slice(0, count); return () => parts.length; };`,
  };
  const source = `import { make } from "vast";
    await using cluster = new LocalCluster({ cores: 1 });
    const client = await cluster.client();
    const [few, many] = [make(50), make(300)];
    console.log(await client.submit(() => few()));
    client.submit(() => many());`;
  const { stdout, stderr } = await script(t, source, { files }).ended;
  assert.equal(stdout, "50\n", stderr);
  assert.match(stderr, /captured variable many\.parts\[\d+\]: it would bring more than 200 functions that vast made/);
});

await t.test("process.env is copied as an argument, and so keys a checkpoint", async (t) => {
  const saving = client.with({ checkpoint: tempFolder(t) });
  t.teardown(() => delete process.env.STEPS);
  for (const steps of ["1", "2"]) {
    process.env.STEPS = steps;
    assert.equal(await saving.submit((env) => env.STEPS, process.env), steps);
  }
  const { env } = process;
  assert.equal(await client.submit(() => env === process.env), true);
});
