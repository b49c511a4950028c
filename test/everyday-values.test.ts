import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { transformSync } from "esbuild";
import t from "tap";
import { Client, currentTask, registerCodec } from "tsworker";
import typescript from "typescript";
import { localCluster } from "./support/local.ts";
import { project, start } from "./support/processes.ts";
import { failureOf, range } from "./support/setup.ts";

const { cluster, client } = await localCluster(t, { cores: 1 });
const echo = (value) => client.submit((received) => received, value);

/** Runs `main.mjs` in `directory` against the cluster, and returns the JSON that it prints. */
async function runMain(t, directory, env = {}) {
  const options = { cwd: directory, env: { CONNECTION: cluster.connectionFile, ...env } };
  const { code, stdout, stderr } = await start(t, process.execPath, ["main.mjs"], options).ended;
  assert.equal(code, 0, stderr);
  return { output: JSON.parse(stdout), stderr };
}

class Account {
  #balance;
  #history = [];
  constructor(balance) {
    if (balance < 0) throw new RangeError("balance is negative");
    this.#balance = balance;
  }
  deposit(amount) {
    this.#record(amount);
    this.#balance += amount;
    return this;
  }
  #record(entry) {
    this.#history.push(entry);
  }
  get state() {
    return [this.#balance, this.#history];
  }
}

await t.test("private fields are copied as arguments, captures and results", async () => {
  const account = new Account(1).deposit(2);
  const result = await client.submit((received) => received.deposit(4), account);
  assert.ok(result instanceof Account);
  assert.deepEqual(result.state, [7, [2, 4]]);
  assert.deepEqual(await client.submit(() => account.state), [3, [2]]);
  assert.deepEqual((await client.submit(() => new Account(5))).deposit(1).state, [6, [1]]);
  assert.equal((await failureOf(client.submit(() => void account.deposit(1)))).code, "CAPTURE_CHANGED");
  const accounts = await echo(range(2000).map((balance) => new Account(balance)));
  assert.deepEqual(
    accounts.map(({ state }) => state[0]),
    range(2000),
  );
});

await t.test("private fields survive inheritance, repeated names, cycles and built-in parents", async () => {
  class Savings extends Account {
    #balance = "shadow";
    #self = this;
    get own() {
      return [this.#balance, this.#self === this];
    }
  }
  class Registry extends Map {
    #label;
    constructor(label) {
      super([[1, 2]]);
      this.#label = label.trim();
    }
    get label() {
      return this.#label;
    }
  }
  class Overdrawn extends Error {
    #amount;
    constructor(amount) {
      super(`overdrawn by ${amount.toFixed(1)}`);
      this.#amount = amount;
    }
    get amount() {
      return this.#amount;
    }
  }
  class Money {
    static ZERO = new Money(0);
    #cents;
    constructor(cents) {
      this.#cents = cents;
      this.currency = "EUR";
      Object.freeze(this);
    }
    get cents() {
      return this.#cents;
    }
  }
  const [savings, registry, money] = await echo([new Savings(3), new Registry(" a ").set(3, 4), new Money(5)]);
  assert.deepEqual([savings.state[0], savings.own], [3, ["shadow", true]]);
  assert.deepEqual([registry.label, [...registry.keys()]], ["a", [1, 3]]);
  assert.deepEqual([money.cents, money.currency, Object.isFrozen(money)], [5, "EUR", true]);
  assert.equal(await client.submit(() => Money.ZERO.cents), 0);
  const error = await failureOf(client.submit(() => Promise.reject(new Overdrawn(2))));
  assert.deepEqual([error instanceof Overdrawn, error.message, error.amount], [true, "overdrawn by 2.0", 2]);
});

await t.test("copying an instance repeats no side effect of its constructor or initializers", async (t) => {
  const directory = project(t, {
    "model.mjs": `
      export const created = [];
      let nextId = 0;
      const allocateId = () => nextId++;
      export class Item {
        #id = nextId++;
        constructor({ name }) { console.error("constructed"); created.push(name); }
        get id() { return this.#id; }
      }
      export class Part extends Item {
        #serial = ++nextId;
        constructor(name) { super({ name }); console.error("derived"); }
        get serial() { return this.#serial; }
      }
      export class Ticket { #id = allocateId(); }`,
    "main.mjs": `
      import { connect } from "tsworker";
      import { created, Item, Part, Ticket } from "./model.mjs";
      await using client = await connect(process.env.CONNECTION);
      const [item, part] = await client.submit((received) => received, [new Item({ name: "a" }), new Part("b")]);
      const nextId = new Item({ name: "c" }).id;
      const message = await Promise.try(() => client.submit(String, new Ticket())).catch((error) => error.message);
      console.log(JSON.stringify({ ids: [item.id, part.id, part.serial, nextId], created, message }));`,
  });
  const { output, stderr } = await runMain(t, directory);
  assert.deepEqual(output.ids, [0, 1, 3, 3]);
  assert.deepEqual(output.created, ["a", "b", "c"]);
  assert.equal(stderr, "constructed\nconstructed\nderived\nconstructed\n");
  assert.match(output.message, /args\[0\]: it is a Ticket.*`allocateId\(\)`.*Move that into the constructor/);
});

await t.test("private fields that a compiler lowered to WeakMaps are copied", async (t) => {
  const source = `export class Counter {
    #count = 0;
    #add(step) { return (this.#count += step); }
    next() { return this.#add(1); }
  }`;
  const compilerOptions = { target: "ES2020", module: "ESNext" };
  const directory = project(t, {
    "esbuild.mjs": transformSync(source, { target: "es2020" }).code,
    "tsc.mjs": typescript.transpileModule(source, { compilerOptions }).outputText,
    "main.mjs": `
      import { connect } from "tsworker";
      import { Counter as First } from "./esbuild.mjs";
      import { Counter as Second } from "./tsc.mjs";
      await using client = await connect(process.env.CONNECTION);
      const advance = (counters) => counters.filter((counter) => counter.next());
      const counters = await client.submit(advance, advance([new First(), new Second()]));
      console.log(JSON.stringify(counters.map((counter) => counter.next())));`,
  });
  assert.deepEqual((await runMain(t, directory)).output, [3, 3]);
});

await t.test("a rejection names the private field, and an object that lacks its fields is rejected", async () => {
  assert.throws(() => echo(new Account(Promise.resolve())), /args\[0\]\.#balance: it is a promise/);
  assert.throws(() => echo(Object.create(Account.prototype)), /lacks the private fields/);
});

await t.test("getters and setters stay accessors", async () => {
  const scale = 10;
  const square = {
    side: 2,
    get area() {
      return [this.side ** 2 * scale];
    },
    set area([area]) {
      this.side = Math.sqrt(area / scale);
    },
  };
  const copy = await client.submit((shape) => Object.assign(shape, { area: [90] }), square);
  assert.deepEqual([copy.side, copy.area], [3, [90]]);
  copy.side = 4;
  assert.deepEqual(copy.area, [160]);
  assert.deepEqual(await client.submit(() => square.area), [40]);
});

await t.test("an EventEmitter subclass keeps its fields, options and listeners", async () => {
  class Simulation extends EventEmitter {
    log = [];
  }
  const simulation = new Simulation({ captureRejections: true }).setMaxListeners(3);
  assert.deepStrictEqual(await echo(simulation), simulation);
  simulation.on("step", function (step) {
    this.log.push(`on ${step}`);
  });
  simulation.once("step", function (step) {
    this.log.push(`once ${step}`);
  });
  const copy = await echo(simulation);
  copy.emit("step", 1);
  copy.emit("step", 2);
  assert.deepEqual([copy.log, copy.listenerCount("step")], [["on 1", "once 1", "on 2"], 1]);
});

await t.test("a unique symbol keeps its identity as a value and as a key", async () => {
  const [FAST, SLOW] = [Symbol("mode"), Symbol("mode")];
  assert.deepEqual(await client.gather(client.map((mode) => mode === FAST, [FAST, SLOW])), [true, false]);
  const value = { [FAST]: SLOW, map: new Map([[SLOW, Symbol()]]) };
  assert.deepStrictEqual(await echo(value), value);
  const created = client.submit(() => Symbol("created in a task"));
  assert.equal(await echo(await created), await created);
});

await t.test("a package's symbols and private fields are rejected", async (t) => {
  const directory = project(t, {
    "node_modules/store/index.js": `
      const STATE = Symbol("store.state");
      exports.create = () => ({ [STATE]: 1 });
      exports.Vault = class Vault { #secret = 1; };`,
    "main.mjs": `
      import { connect } from "tsworker";
      import store from "store";
      await using client = await connect(process.env.CONNECTION);
      const getMessage = (value) => Promise.try(() => client.submit(String, value)).catch((error) => error.message);
      console.log(JSON.stringify([await getMessage(store.create()), await getMessage(new store.Vault())]));`,
  });
  const [symbolMessage, fieldMessage] = (await runMain(t, directory)).output;
  assert.match(symbolMessage, /Symbol\(store\.state\), which belongs to store\..*threadLocal/);
  assert.match(fieldMessage, /#secret is private to a library.*registerCodec\(Vault/);
});

await t.test("futures in an Array subclass arrive as their values", async () => {
  class Row extends Array {}
  const row = Row.from([client.submit(() => 1), { nested: client.submit(() => 2) }]);
  assert.deepStrictEqual(await echo(row), Row.from([1, { nested: 2 }]));
});

await t.test("an Arrow vector is constructed again from its chunks", async (t) => {
  const directory = project(t, {
    // Like Apache Arrow's: a generated prototype, and an unexported subclass with closures over `this`.
    "node_modules/arrow/index.js": `
      class Vector {
        constructor(data) {
          this.data = data;
          this.length = data[0].values.length;
          Object.setPrototypeOf(this, generatedPrototype);
        }
        get ArrayType() {}
        getChildAt() {}
        memoize() { return Object.assign(new Vector(this.data), { isMemoized: true, unmemoize: () => this }); }
        unmemoize() { return this; }
      }
      const generatedPrototype = Object.create(Vector.prototype, {
        get: { value(index) { return this.data[0].values[index]; } },
      });
      exports.Vector = Vector;`,
    "main.mjs": `
      import { connect } from "tsworker";
      import arrow from "arrow";
      await using client = await connect(process.env.CONNECTION);
      const data = [{ values: Float64Array.of(4, 5) }];
      const table = { data, columns: [new arrow.Vector(data), new arrow.Vector(data).memoize()] };
      const [item, copy] = await client.submit((received) => [received.columns[1].get(1), received], table);
      const columns = copy.columns.map((column) => [column.get(0), column.length, column.data === copy.data, column.isMemoized]);
      console.log(JSON.stringify([item, ...columns]));`,
  });
  assert.deepEqual((await runMain(t, directory)).output, [5, [4, 2, true, null], [4, 2, true, true]]);
});

await t.test("a client stands for the client of the task that uses it", async () => {
  const sweep = { client, urgent: client.with({ retries: 1 }) };
  const double = (index) => sweep.client.submit((value) => 2 * value, index);
  assert.deepEqual(await client.gather(client.map(double, range(3))), [0, 2, 4]);
  const failOnce = () => assert.equal(currentTask().attempt, 2) ?? "retried";
  assert.equal(await client.submit(({ urgent }) => urgent.with({ name: "sub" }).submit(failOnce), sweep), "retried");
  assert.equal(await client.submit(() => sweep.client instanceof Client), true);
  const copy = await echo(sweep);
  assert.ok(copy.client === client && copy.urgent === sweep.urgent);
  const returned = await client.submit(() => ({ client: currentTask().client }));
  assert.equal(await returned.client.submit(() => 1), 1);
});

await t.test("built-in singletons and static methods are serialized by reference", async () => {
  const objects = [console, crypto, crypto.subtle, Math, JSON, process, process.stdout, performance, globalThis];
  const functions = [Uint8Array.from, Float64Array.prototype.sort, crypto.randomUUID, URL.canParse];
  for (const value of [...objects, ...functions, fs, fs.promises, path]) assert.equal(await echo(value), value);
  assert.equal(await client.submit(({ logger }) => logger === console, { logger: console }), true);
});

await t.test("frozen, sealed and non-extensible objects stay so", async () => {
  const copy = await echo([Object.freeze({ a: [1] }), Object.seal([1]), Object.preventExtensions({ a: 1 })]);
  assert.deepEqual(
    [...copy, copy[0].a].map((value) => [Object.isFrozen(value), Object.isSealed(value), Object.isExtensible(value)]),
    [
      [true, true, false],
      [false, true, false],
      [false, false, false],
      [false, false, true],
    ],
  );
});

await t.test("an object that wraps a native handle is rejected", async () => {
  const { ResolverFactory } = createRequire(import.meta.url)("oxc-resolver");
  const message = /args\[0\]\.resolver: it is a ResolverFactory, whose state is native.*threadLocal/;
  assert.throws(() => echo({ resolver: new ResolverFactory() }), { code: "NOT_SERIALIZABLE", message });
});

await t.test("a codec applies to what a factory returns, or its registration is rejected", async () => {
  const createFrame = (rows) => new Proxy({}, { get: (_, key) => ({ kind: "frame", rows: rows.slice() })[key] });
  const codec = { encode: (frame) => frame.rows, decode: (rows) => createFrame(rows) };
  assert.throws(() => registerCodec(createFrame, codec), { code: "INVALID_OPTION", message: /factory.*Add test/ });
  registerCodec(createFrame, { ...codec, test: (value) => value.kind === "frame" });
  const frame = createFrame([1]);
  assert.deepEqual((await client.submit(() => createFrame([...frame.rows, 2]))).rows, [1, 2]);

  const createSeries = (length) => ({ seriesLength: length, handle: new WeakMap() });
  createSeries.isSeries = (value) => "seriesLength" in value;
  registerCodec(createSeries, { encode: (series) => series.seriesLength, decode: (length) => createSeries(length) });
  assert.equal((await echo(createSeries(3))).seriesLength, 3);
  const series = createSeries(4);
  assert.equal(await client.submit(() => Object.values(series)[0]), 4);
});

await t.test("each kind of value is part of a checkpoint's key, and is saved or reported", async (t) => {
  const directory = project(t, {
    "main.mjs": `
      import { EventEmitter } from "node:events";
      import { connect } from "tsworker";
      const variant = Number(process.env.VARIANT);
      class Box { #value; constructor(value) { this.#value = value; } get value() { return this.#value; } }
      class Emitter extends EventEmitter { count = variant; }
      const [FIRST, SECOND] = [Symbol(), Symbol()];
      await using plain = await connect(process.env.CONNECTION);
      const client = plain.with({ checkpoint: "saved" });
      const args = {
        field: new Box(variant),
        getter: { get value() { return variant; } },
        emitter: new Emitter().once("step", () => 1),
        symbol: variant ? SECOND : FIRST,
        builtin: variant ? Math : JSON,
        client: { client: plain.with({ priority: variant }) },
      };
      const draws = {};
      await client.submit(() => String(FIRST) + String(SECOND));
      for (const [name, arg] of Object.entries(args))
        draws[name] = await client.submit((value) => [value === FIRST, Math.random()].join(), arg);
      const [draw, box, emitter, frozen, math] = await client.submit(
        () => [Math.random(), new Box([7]), new Emitter(), Object.freeze([{ a: 1 }]), Math],
      );
      const result = [draw, box.value, emitter.emit("none"), emitter.count, Object.isFrozen(frozen), math === Math];
      await client.submit(() => Symbol("result"));
      console.log(JSON.stringify({ draws, result }));`,
  });
  const first = await runMain(t, directory, { VARIANT: "0" });
  assert.deepEqual(first.output.result.slice(1), [[7], false, 0, true, true]);
  assert.match(first.stderr, /Symbol\(result\), which a later run could not identify/);
  assert.deepEqual((await runMain(t, directory, { VARIANT: "0" })).output, first.output);
  const { draws } = (await runMain(t, directory, { VARIANT: "1" })).output;
  for (const name of Object.keys(draws)) assert.notEqual(draws[name], first.output.draws[name], name);
});
