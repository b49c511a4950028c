import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import { Socket } from "node:net";
import { join } from "node:path";
import * as fc from "fast-check";
import t from "tap";
import { registerCodec } from "tsworker";
import { localCluster } from "./support/local.ts";
import { linesOf } from "./support/processes.ts";
import { failureOf, range, tempFolder } from "./support/setup.ts";
import { note } from "./support/tasks.ts";

const { cluster, client } = await localCluster(t, { cores: 1 });
const echo = (value) => client.submit((given) => given, value);

let stash;

class Point {
  static made = "static";
  constructor(x, y) {
    this.x = x;
    this.y = y;
  }
  get length() {
    return Math.hypot(this.x, this.y);
  }
  scaled(factor) {
    return new Point(this.x * factor, this.y * factor);
  }
}

await t.test("generated values come back strictly equal", async () => {
  const leaves = [
    fc.double(),
    fc.bigInt({ min: -(2n ** 200n), max: 2n ** 200n }),
    fc.string({ unit: fc.nat(0xffff).map((code) => String.fromCharCode(code)), maxLength: 300, size: "max" }),
    fc.date({ noInvalidDate: true }),
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    fc.webUrl().map((url) => new URL(url)),
    fc.tuple(fc.double(), fc.double()).map(([x, y]) => new Point(x, y)),
    fc.string().map((message) => Object.assign(new RangeError(message), { code: 7 })),
    fc.constantFrom(undefined, null, true, -0, /a.b/gisu),
  ];
  const anything = fc.anything({
    values: leaves,
    key: fc.oneof(fc.string(), fc.constantFrom("__proto__", "constructor", "toJSON", "0", "\ud800")),
    ...{
      withBoxedValues: true,
      withMap: true,
      withSet: true,
      withNullPrototype: true,
      withSparseArray: true,
      withTypedArray: true,
    },
  });
  const property = fc.asyncProperty(anything, async (value) => assert.deepStrictEqual(await echo(value), value));
  await fc.assert(property, { seed: 20270104, numRuns: 1500 });
});

await t.test("cycles, shared references and a list a million long keep their shape", async () => {
  const shared = { n: 1 };
  const value = { a: shared, map: new Map([[shared, shared]]) };
  value.self = value;
  const copy = await echo(value);
  assert.ok(copy.self === copy && copy.map.get(copy.a) === copy.a);
  let depth = 0;
  for (let link = await echo(range(1e6).reduce((next) => ({ next }), null)); link; link = link.next) depth += 1;
  assert.equal(depth, 1e6);
});

await t.test("odd corners of arrays, dates, errors and objects survive", async () => {
  const values = [
    /(?<word>b)/.exec("abc"),
    Object.assign(range(1000), { extra: 1 }),
    [...range(1000), -0, NaN, 0.1],
    Object.assign(range(1000), { 1001: 1 }),
    Object.assign(new Float32Array(2), { unit: "m" }),
    Object.fromEntries(range(70_000).map((index) => [`k${index}`, index])),
    new AggregateError([new TypeError("a")], "many", { cause: 1 }),
    new DataView(new ArrayBuffer(8), 2, 4),
    new URLSearchParams("a=1&a=2"),
    new Float16Array([0.5, -0, NaN]),
    "\ufeffstarts with a byte-order mark".repeat(5),
    "x".repeat(5e6),
  ];
  for (const value of values) assert.deepStrictEqual(await echo(value), value);
  assert.ok(Number.isNaN((await echo(new Date(NaN))).getTime()));
  assert.equal((await echo(Object.defineProperty({}, "hidden", { value: 1 }))).hidden, 1);
  assert.equal((await echo(new DOMException("late", "TimeoutError"))).name, "TimeoutError");
});

await t.test("Temporal values arrive exactly and key a checkpoint", { skip: !globalThis.Temporal }, async (t) => {
  const values = [
    new Temporal.Instant(-1_234_567_890_123_456_789n),
    Temporal.PlainDate.from("-000005-02-28[u-ca=gregory]"),
    new Temporal.PlainTime(1, 2, 3, 4, 5, 6),
    new Temporal.PlainDateTime(2024, 2, 29, 23, 59, 59, 0, 0, 1),
    Temporal.Duration.from({ weeks: -2, minutes: -90, milliseconds: -1500 }),
    Temporal.ZonedDateTime.from("2024-10-27T02:30+01:00[Europe/Berlin]"),
    Temporal.ZonedDateTime.from("1970-01-01T12:00[Africa/Monrovia]"),
    new Temporal.PlainYearMonth(-5, 3, "iso8601", 17),
    new Temporal.PlainMonthDay(2, 29, "iso8601", 2000),
  ];
  const describe = (value) => [
    value.constructor,
    value.toString({ calendarName: "always" }),
    value.epochNanoseconds,
    value.milliseconds,
  ];
  const saving = client.with({ checkpoint: tempFolder(t) });
  for (const sender of [client, saving])
    assert.deepStrictEqual((await sender.submit((all) => all, values)).map(describe), values.map(describe));
  const { PlainDate } = Temporal;
  const days = (date) => new PlainDate(2024, 1, 1).until(date).days;
  assert.deepEqual(
    [await saving.submit(days, new PlainDate(2024, 1, 3)), await saving.submit(days, new PlainDate(2024, 1, 4))],
    [2, 3],
  );
});

await t.test("a QuotaExceededError keeps its class and amounts, in a checkpoint too", async (t) => {
  const make = () => [new QuotaExceededError("full", { quota: 1, requested: 2.5 }), new QuotaExceededError()];
  const describe = ({ constructor, message, quota, requested }) => [constructor, message, quota, requested];
  const saving = client.with({ checkpoint: tempFolder(t) });
  for (const sender of [client, saving, saving])
    assert.deepStrictEqual((await sender.submit(make)).map(describe), make().map(describe));
});

await t.test("a task may use `using`, and a SuppressedError arrives with both errors", async () => {
  const error = await failureOf(
    client.submit(async () => {
      await using stack = new AsyncDisposableStack();
      stack.defer(() => Promise.reject(new RangeError("second")));
      throw new TypeError("first");
    }),
  );
  assert.ok(error instanceof SuppressedError);
  assert.deepEqual([String(error.suppressed), String(error.error)], ["TypeError: first", "RangeError: second"]);
});

await t.test("a view that follows its buffer's length still does", async () => {
  const buffer = new ArrayBuffer(8, { maxByteLength: 32 });
  const views = [
    new Uint16Array(buffer),
    new Uint16Array(buffer, 0, 4),
    new DataView(buffer, 2),
    new DataView(buffer, 2, 6),
    new Uint8Array(buffer, 8),
    new Uint8Array(buffer, 8, 0),
  ];
  const copy = await echo({ buffer, views });
  copy.buffer.resize(16);
  assert.deepEqual(
    copy.views.map(({ byteLength }) => byteLength),
    [16, 8, 14, 6, 8, 0],
  );
});

await t.test("raw JSON is refused, and a WebAssembly error or an object with a stack keeps its class", async () => {
  assert.throws(() => echo({ id: JSON.rawJSON("1") }), { code: "NOT_SERIALIZABLE", message: /\.id: it is raw JSON/ });
  const error = await failureOf(client.submit(() => new WebAssembly.Module(new Uint8Array(1))));
  assert.ok(error instanceof WebAssembly.CompileError);
  const traced = {};
  Error.captureStackTrace(traced);
  assert.equal((await echo(traced)).stack, traced.stack);
});

await t.test("a view carries only its own bytes, unless it shares them with another", async () => {
  const buffer = new ArrayBuffer(1024);
  assert.equal((await echo(new Uint8Array(buffer, 100, 10))).buffer.byteLength, 10);
  const [bytes, words] = await echo([new Uint8Array(buffer, 9, 20), new Uint32Array(buffer, 12, 2)]);
  bytes[3] = 7;
  assert.equal(words[0], 7);
  const whole = await echo({ buffer, view: new Float64Array(buffer, 16, 1) });
  assert.ok(whole.view.buffer === whole.buffer && whole.view.byteOffset === 16);
});

await t.test("a 40 MB array makes the round trip", async () => {
  const data = Float64Array.from({ length: 5e6 }, (_, index) => index);
  assert.deepStrictEqual(await echo(data), data);
});

await t.test("instances arrive with their methods, in both directions", async () => {
  class Tagged extends Map {
    describe() {
      return `${this.size} entries`;
    }
  }
  const seen = await client.submit(
    (point) => [point instanceof Point, point.length, Point.made, point.scaled(2)],
    new Point(3, 4),
  );
  assert.deepStrictEqual(seen, [true, 5, "static", new Point(6, 8)]);
  assert.equal((await echo(new Tagged([[1, 2]]))).describe(), "1 entries");
  const made = await client.submit(
    () =>
      new (class Born {
        twice() {
          return 2;
        }
      })(),
  );
  assert.equal(made.twice(), 2);
  assert.equal(await client.submit((born) => born.twice(), made), 2);
});

await t.test("an error of the user's class is an instance of it in the script", async () => {
  class Diverged extends Error {
    name = "Diverged";
    step = 12;
  }
  const error = await failureOf(client.submit(() => Promise.reject(new Diverged("too large"))));
  assert.ok(error instanceof Diverged);
  assert.deepEqual([error.name, error.step, error.message], ["Diverged", 12, "too large"]);
});

await t.test("what cannot travel is refused at submit, with its path", async () => {
  const cases = [
    [{ db: { socket: new Socket() } }, /args\[0\]\.db\.socket: it is a Socket.*threadLocal/],
    [[{ [EventEmitter.errorMonitor]: 1 }], /args\[0\]\[0\]: .* key Symbol\(events.errorMonitor\).* Node\.js/],
    [{ "odd key": EventEmitter.errorMonitor }, /args\[0\]\['odd key'\]: it is Symbol\(events/],
    [new Map([["job", Promise.resolve()]]), /args\[0\]\.get\('job'\): it is a promise/],
    [new AbortController(), /is private to a library.*threadLocal.*registerCodec\(AbortController/],
    [new WeakMap(), /it is a WeakMap/],
    [new Proxy({}, {}), /it is a Proxy/],
    [range(3).values(), /live Array Iterator/],
    [Object.create({ inherited: 1 }), /belongs to no class/],
    [new SharedArrayBuffer(8), /SharedArrayBuffer/],
    [cluster, /it is a cluster.*currentTask\(\)\.client/],
  ];
  for (const [value, message] of cases) assert.throws(() => echo(value), { code: "NOT_SERIALIZABLE", message });
  assert.throws(() => client.map((x) => x, [1, { f: new WeakMap() }]), /items\[1\]\.f/);
  assert.throws(() => client.map((x) => x, [1], 2, new WeakMap()), /args\[1\]/);
  assert.throws(() => echo(new Float64Array(2 ** 29 + 1)), { code: "LIMIT_EXCEEDED", message: /limit is 4 GiB/ });
  assert.deepEqual((await client.status()).tasks.queued, 0);
});

await t.test("a result that cannot travel fails its task, with its path", async () => {
  const error = await failureOf(client.submit(() => ({ rows: [Promise.resolve(1)] })));
  assert.equal(error.code, "NOT_SERIALIZABLE");
  assert.match(error.message, /result\.rows\[0\]/);
});

await t.test("a codec carries a class with hidden state both ways, and shows when a task changes it", async () => {
  class Counter {
    #count;
    constructor(count) {
      this.#count = count;
    }
    next() {
      return ++this.#count;
    }
    peek() {
      return this.#count;
    }
  }
  registerCodec(Counter, { encode: (counter) => counter.peek(), decode: (count) => new Counter(count) });
  const back = await client.submit(({ counter }) => new Counter(counter.next()), { counter: new Counter(1) });
  assert.ok(back instanceof Counter);
  assert.equal(back.peek(), 2);
  assert.equal((await client.submit(() => new Counter(5))).peek(), 5);
  const captured = new Counter(0);
  assert.equal((await failureOf(client.submit(() => captured.next()))).code, "CAPTURE_CHANGED");
});

await t.test("a task that changes a shared argument changes nobody else's copy", async () => {
  const push = (x, list) => list.push(x);
  assert.deepEqual(await client.gather(client.map(push, range(500), [0])), Array(500).fill(2));
  const scattered = client.scatter(range(10_000));
  assert.deepEqual(await client.gather(client.map(push, range(50), scattered)), Array(50).fill(10_001));
  assert.deepEqual(
    await client.gather(range(50).map((x) => client.submit(push, x, scattered))),
    Array(50).fill(10_001),
  );
});

await t.test(
  "however a task changes a large shared argument, the next one sees the original, and none runs twice",
  async (t) => {
    const log = join(tempFolder(t), "log");
    const bump = (row) => row.id++;
    const changes = [
      (x, rows) => rows[7].id++,
      (x, rows) => bump(rows[7]),
      (x, rows) => rows.reverse()[1992].id,
      (x, rows) => [rows.at(7).id, rows.forEach((row) => row.id++)][0],
      (x, rows) => [rows[7].id, rows.some((row, index, all) => all.shift())][0],
      (x, rows) => [rows[7].id, ([rows[7]] = [{ id: 0 }])][0],
      (x, rows) => [rows[7].id, ({ id: rows[7].id } = { id: 0 })][0],
      (x, rows) => [rows?.[7]?.id, delete rows?.[7]?.id][0],
      (x, rows) => [rows.mark ?? 7, (rows.mark = 0)][0],
      (x, rows) => [Object.isFrozen(rows) ? 0 : 7, Object.freeze(rows)][0],
      (x, [, , , , , , , row]) => row.id++,
      (x, rows) => {
        const alias = rows;
        for (const row of alias) if (row === rows[7]) return row.id++;
      },
    ];
    const rows = range(2000).map((id) => ({ id }));
    for (const shared of [rows, client.scatter(rows)]) {
      for (const change of changes)
        assert.deepEqual(await client.gather(client.map(change, range(3), shared)), [7, 7, 7], String(change));
    }
    const bytes = client.scatter(new Uint8Array(100_000));
    const writes = [
      (x, data) => new Uint8Array(data.buffer)[0]++,
      (x, data) => data.subarray(0)[0]++,
      (x, data) => data[0]++,
    ];
    for (const write of writes) assert.deepEqual(await client.gather(client.map(write, range(3), bytes)), [0, 0, 0]);
    const twice = range(3).map(() =>
      client.submit((read, { same }) => [read[0], same[0]++][0], bytes, { same: bytes }),
    );
    assert.deepEqual(await client.gather(twice), [0, 0, 0]);

    const rare = (x, shared) => note(log) ?? (x === 150 || x === 151 ? shared.reverse() : shared)[0].id;
    assert.deepEqual((await client.gather(client.map(rare, range(200), rows))).slice(149, 153), [0, 1999, 1999, 0]);
    assert.equal(linesOf(log).length, 200);
  },
);

await t.test(
  "a large argument that a cache, an actor or another item keeps is not the one that later tasks get",
  async (t) => {
    const { client } = await localCluster(t, { cores: 1 });
    const data = client.scatter(range(20_000));
    await client.submit((given) => void (stash ??= given), data);
    await client.submit((given) => void ((stash ??= given)[0] = 42), data);
    assert.equal(await client.submit((given) => given[0], data), 0);
    assert.equal(await client.reduce((given) => given.pop(), Array(200).fill(data), Math.min), 19_999);
    const actor = client.actor(
      class {
        swap(given) {
          if (this.kept) this.kept[0] = 99;
          return (this.kept = given)[0];
        }
      },
    );
    assert.deepEqual(await client.gather([actor.swap(data), actor.swap(data)]), [0, 0]);
  },
);
