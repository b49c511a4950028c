// Module state that has no ordinary properties to walk: proxies, promises, weak collections, native and package objects.
import t from "tap";
import { runComparisonScript } from "./support/local-comparison.ts";

const resolvePackage = (name: string): string => JSON.stringify(import.meta.resolve(name));

t.test("a task sees the script's changes to proxies, promises and built-in objects", async (t) => {
  const library = `
export const config = new Proxy({ steps: 1 }, { get: (target, key) => target[key] ?? "unset" });
export const getSteps = () => [config.steps, config.other];
export const holder = {};
export const readHolder = () => holder.proxy.value;
let modelPromise;
export const loadModel = (name = "default") => (modelPromise ??= Promise.resolve({ name }));
export const getModelName = async () => (await loadModel()).name;
export const ready = new Promise((resolve) => setTimeout(resolve, 100, { value: 1 }));
export const readReady = async () => (await ready).value;
const { promise: gate, resolve: resolveGate } = Promise.withResolvers();
export const openGate = () => resolveGate(), waitForGate = () => gate;
export const readFailure = () => holder.failure.catch((error) => error.message);
export const query = new URLSearchParams("a=1"), headers = new Headers({ a: "1" });
export const readRequest = () => [String(query), [...headers]];
export let controller = new AbortController();
export const resetController = () => { controller = new AbortController(); };
export const readSignal = () => [controller.signal.aborted, controller.signal.reason];
export const target = new EventTarget();
export function dispatchStep(value) {
  const detail = { value };
  for (const _ of [1, 2]) target.dispatchEvent(new CustomEvent("step", { detail }));
  return detail.value;
}
export const formats = new Map([["number", new Intl.NumberFormat("en-US")], ["date", new Intl.DateTimeFormat("en-US")]]);
export const formatAll = () => [...formats.values()].map((format) => format.format(1234.5));
export const rows = [1, 2];
export const getColumns = () => rows.columns;`;
  await runComparisonScript(
    t,
    { "library.mjs": library },
    `import * as library from "./library.mjs";
import { config, holder, query, headers, target, formats, rows } from "./library.mjs";
for (config.steps of [500, 7]) await assertSameAsLocal(library.getSteps);
await assertSameAsLocal((passed) => passed === config && passed.steps, config);
holder.proxy = new Proxy({ value: 2 }, { get: (object, key) => 2 * object[key] });
await assertSameAsLocal(library.readHolder);
const model = await library.loadModel("large");
await assertSameAsLocal(library.getModelName);
model.name = "larger";
await assertSameAsLocal(library.getModelName);
(await library.ready).value = 9;
await assertSameAsLocal(library.readReady);
library.openGate();
await assertSameAsLocal(library.waitForGate);
await (holder.failure = Promise.reject(new Error("no model"))).catch(() => {});
await assertSameAsLocal(library.readFailure);
for (const value of ["2", "3"]) {
  query.set("a", value);
  headers.set("b", value);
  await assertSameAsLocal(library.readRequest);
}
for (const change of [() => {}, () => library.controller.abort("stop"), library.resetController]) {
  change();
  await assertSameAsLocal(library.readSignal);
}
target.addEventListener("step", (event) => void (event.detail.value *= 3));
target.addEventListener("step", (event) => void (event.detail.value += 1), { once: true });
await assertSameAsLocal(library.dispatchStep, 1);
await assertSameAsLocal(library.dispatchStep, 1);
formats.set("number", new Intl.NumberFormat("de-DE", { style: "currency", currency: "EUR" }));
formats.set("date", new Intl.DateTimeFormat("sv", { dateStyle: "full", timeZone: "Asia/Tokyo" }));
await assertSameAsLocal(library.formatAll);
await assertSameAsLocal(library.getColumns);
rows.columns = ["a"];
await assertSameAsLocal(library.getColumns);
delete rows.columns;
await assertSameAsLocal(library.getColumns);`,
  );
});

t.test("weak collections and the caches of packages follow the script's state", async (t) => {
  const library = `
import { LRUCache } from ${resolvePackage("lru-cache")};
import memoize from "memoizer";
import { DatabaseSync } from "node:sqlite";
export const KEY = {}, metadata = new WeakMap(), marked = new WeakSet();
export const readMetadata = (key = KEY) => [metadata.get(key), marked.has(key)];
const counts = new WeakMap();
export function countCalls() { counts.set(KEY, (counts.get(KEY) ?? 0) + 1); return counts.get(KEY); }
const visited = new WeakSet();
export function countNodes(node) { if (visited.has(node)) return 0; visited.add(node); return 1 + countNodes(node.next); }
const sizes = new WeakMap();
export class Box { constructor(size) { sizes.set(this, size); } get size() { return sizes.get(this); } }
export const growBox = (box) => new Box(box.size + 1);
export const config = { scale: 1 }, overrides = new LRUCache({ max: 5 });
export const lookUpOverride = (key) => overrides.get(key) ?? "default";
const weakCache = new WeakMap(), lruCache = new LRUCache({ max: 5 });
const memoCache = new LRUCache({ max: 5, memoMethod: (x) => x * config.scale });
export const scaleWithWeakMap = () => weakCache.getOrInsertComputed(KEY, () => config.scale);
export function scaleWithLru(x) { if (!lruCache.has(x)) lruCache.set(x, x * config.scale); return lruCache.get(x); }
export const scaleWithMemo = (x) => memoCache.memo(x);
export const scaleWithPackage = memoize((x) => x * config.scale);
export const getToken = memoize(() => crypto.randomUUID());
const databases = new LRUCache({ max: 2 });
export function queryDatabase(name) {
  if (!databases.has(name)) databases.set(name, new DatabaseSync(":memory:"));
  return databases.get(name).prepare("select 1 as a").get().a;
}`;
  const memoizer = `
class Store {
  #values = new Map();
  get(key) { return this.#values.get(key); }
  has(key) { return this.#values.has(key); }
  set(key, value) { this.#values.set(key, value); }
  clear() { this.#values.clear(); }
}
export default function memoize(compute) {
  const memoized = (key) => {
    if (!memoized.cache.has(key)) memoized.cache.set(key, compute(key));
    return memoized.cache.get(key);
  };
  memoized.cache = new Store();
  return memoized;
}`;
  await runComparisonScript(
    t,
    {
      "library.mjs": library,
      "node_modules/memoizer/package.json":
        '{ "name": "memoizer", "version": "1.0.0", "type": "module", "main": "index.js" }',
      "node_modules/memoizer/index.js": memoizer,
    },
    `import * as library from "./library.mjs";
import { KEY, metadata, marked, overrides, config } from "./library.mjs";
await assertSameAsLocal(library.readMetadata);
const key = {};
metadata.set(KEY, { unit: "m" }).set(key, 5);
marked.add(KEY);
await assertSameAsLocal(library.readMetadata);
await assertSameAsLocal(library.readMetadata, key);
metadata.delete(KEY);
await assertSameAsLocal(library.readMetadata);
await assertRejected("CAPTURE_CHANGED", library.countCalls);
const cycle = {};
await assertSameAsLocal(library.countNodes, (cycle.next = { next: cycle }));
assert.equal((await client.submit(library.growBox, new library.Box(1))).size, 2);
overrides.set("a", "b");
await assertSameAsLocal(library.lookUpOverride, "a");
overrides.clear();
await assertSameAsLocal(library.lookUpOverride, "a");
await client.setup(() => void overrides.set("a", "setup"));
assert.equal(await client.submit(library.lookUpOverride, "a"), "setup");
const scalers = [library.scaleWithWeakMap, library.scaleWithLru, library.scaleWithMemo, library.scaleWithPackage];
for (config.scale of [1, 2, 3]) for (const scale of scalers) assert.equal(await client.submit(scale, 1), config.scale, String(scale));
assert.equal(await client.submit(library.getToken), await client.submit(library.getToken));
library.queryDatabase("a");
await assertSameAsLocal(library.queryDatabase, "a");`,
  );
});

t.test("a worker's own handle takes the script's settings, and is not used in place of another", async (t) => {
  const library = `
import { DatabaseSync } from "node:sqlite";
import pino from ${resolvePackage("pino")};
import { createNumberClass } from "numbers";
import { Command } from ${resolvePackage("commander")};
export const program = new Command().option("--steps <count>", "step count", "1").option("--tags <tags...>").argument("[file]");
export const readCommandLine = () => [program.opts(), program.args];
export const log = pino({ level: "silent" });
export function getLevel() { log.debug("reading the level"); return log.level; }
export const Money = createNumberClass();
export const formatThird = () => new Money(1 / 3).format();
function openDatabase(value) {
  const opened = new DatabaseSync(":memory:");
  opened.exec("create table t as select " + value + " as a");
  return opened;
}
let database = openDatabase(1), unchanged = openDatabase(1);
export function switchDatabase(value) { database = openDatabase(value); }
export function switchUnchanged(value) { unchanged = openDatabase(value); }
const readRow = (source) => source.prepare("select a from t").get().a;
export const queryDatabase = () => readRow(database), queryUnchanged = () => readRow(unchanged);
const connection = new Promise((resolve) => setTimeout(() => resolve(openDatabase(3)), 100));
export const queryConnection = async () => readRow(await connection);
let lazyConnection;
export const queryLazily = async () => readRow(await (lazyConnection ??= Promise.resolve(openDatabase(4))));
function* generateIds() { for (let id = 0; ; id++) yield id; }
let ids = generateIds();
export const getNextId = () => ids.next().value, resetIds = () => void (ids = generateIds());`;
  const numbers = `
export function createNumberClass() {
  return class Decimal {
    static precision = 2;
    static set(options) { Object.assign(this, options); }
    constructor(value) { this.value = value; }
    format() { return this.value.toFixed(Decimal.precision); }
  };
}`;
  await runComparisonScript(
    t,
    {
      "library.mjs": library,
      "node_modules/numbers/package.json":
        '{ "name": "numbers", "version": "1.0.0", "type": "module", "main": "index.js" }',
      "node_modules/numbers/index.js": numbers,
    },
    `import * as library from "./library.mjs";
import { log, Money, program } from "./library.mjs";
for (const args of [["in.csv", "--steps", "500"], ["--tags", "a", "b"]]) {
  program.parse(args, { from: "user" });
  await assertSameAsLocal(library.readCommandLine);
}
await assertSameAsLocal(library.getLevel);
log.level = "fatal";
await assertSameAsLocal(library.getLevel);
for (const precision of [5, 8]) {
  Money.set({ precision });
  await assertSameAsLocal(library.formatThird);
}
await assertSameAsLocal(library.queryUnchanged);
for (const query of [library.queryConnection, library.queryLazily]) {
  await query();
  await assertSameAsLocal(query);
  await assertSameAsLocal(query);
}
library.switchDatabase(2);
await assertRejected("NOT_SERIALIZABLE", library.queryDatabase);
await client.setup(() => library.switchDatabase(2));
await assertSameAsLocal(library.queryDatabase);
await assertRejected("NOT_SERIALIZABLE", library.getNextId);
assert.equal(await client.submit(() => (library.resetIds(), library.getNextId())), 0);`,
  );
});
