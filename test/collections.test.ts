import assert from "node:assert/strict";
import { join } from "node:path";
import t from "tap";
import { localCluster } from "./support/local.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { blockUntil, note, sleep } from "./support/tasks.ts";

const { client } = await localCluster(t, { cores: 2 });
const isIdle = async () =>
  Object.values((await client.status()).tasks)
    .slice(0, 3)
    .every((count) => count === 0);

async function collect(results) {
  const all = [];
  for await (const result of results) all.push(result);
  return all;
}

function* count(limit, onPull = () => undefined) {
  for (let index = 0; index < limit; index++) yield (onPull(), index);
}

await t.test("asCompleted yields futures as they settle, failed ones too", async (t) => {
  const gate = join(tempFolder(t), "gate");
  const futures = [client.submit(blockUntil, gate), client.submit(() => Promise.reject(new Error("no")))];
  const seen = [];
  for await (const { index, future } of client.asCompleted(futures)) {
    seen.push([index, future.status, future === futures[index]]);
    note(gate);
  }
  assert.deepEqual(seen, [
    [1, "rejected", true],
    [0, "fulfilled", true],
  ]);
});

await t.test("stream keeps the order of 200,000 items", async () => {
  assert.deepEqual(await collect(client.stream((x) => x + 1, count(200_000))), range(200_001).slice(1));
  assert.deepEqual(await collect(client.stream((x) => x, [])), []);
  assert.deepEqual(await collect(client.stream((x) => x + 1, [client.submit(() => 1)])), [2]);
});

await t.test("an unordered stream lets results overtake a slow one", async (t) => {
  const gate = join(tempFolder(t), "gate");
  const seen = [];
  for await (const x of client.stream((x) => (x === 0 && blockUntil(gate), x), count(100), { ordered: false })) {
    if (seen.push(x) === 99) note(gate);
  }
  assert.deepEqual([seen.at(-1), new Set(seen).size], [0, 100]);
});

await t.test("stream pulls only as fast as results are consumed", async () => {
  let [pulled, consumed, furthestAhead] = [0, 0, 0];
  for await (const x of client.stream(
    (x) => x,
    count(Infinity, () => pulled++),
  )) {
    furthestAhead = Math.max(furthestAhead, pulled - ++consumed);
    await sleep(10);
    if (x === 50) break;
  }
  assert.ok(furthestAhead <= 16, `it was ${furthestAhead} items ahead`);
});

await t.test("a stream delivers results while its source waits for them", async () => {
  let acknowledge;
  async function* source() {
    for (const item of range(3)) {
      const acknowledged = new Promise((resolve) => (acknowledge = resolve));
      yield item;
      await acknowledged;
    }
  }
  const seen = [];
  for await (const x of client.stream((x) => x, source())) acknowledge(seen.push(x));
  assert.deepEqual(seen, [0, 1, 2]);
});

await t.test("leaving a stream cancels what is outstanding, and closes its source", async () => {
  let closed = false;
  function* source() {
    try {
      yield* count(Infinity);
    } finally {
      closed = true;
    }
  }
  for await (const x of client.stream((x) => (x === 0 ? x : new Promise(() => undefined)), source()))
    if (x === 0) break;
  await until("nothing is left", async () => closed && (await isIdle()));
  assert.equal(await client.submit(() => 1), 1);
});

await t.test("a signal ends a stream whose source is idle", async () => {
  const controller = new AbortController();
  async function* source() {
    yield 1;
    await new Promise(() => undefined);
  }
  const results = client.with({ signal: controller.signal }).stream((x) => x, source());
  await results.next();
  controller.abort();
  await assert.rejects(results.next(), { code: "CANCELLED" });
});

await t.test("a stream throws a task's or its source's error after the results before it", async () => {
  function* broken() {
    yield* count(5);
    throw new Error("source");
  }
  const failing = client.stream((x) => (x < 5 ? x : Promise.reject(new Error("task"))), count(50));
  for (const [results, message] of [
    [failing, "task"],
    [client.stream((x) => x, broken()), "source"],
  ]) {
    const seen = [];
    await assert.rejects(
      async () => {
        for await (const x of results) seen.push(x);
      },
      { message },
    );
    assert.deepEqual(seen, range(5));
  }
});

await t.test("reduce keeps the order of its items, for every count and for async functions", async () => {
  for (const length of [1, 2, 3, 7, 64, 1001]) {
    assert.equal(
      await client.reduce(
        (x) => `${x},`,
        count(length),
        (a, b) => a + b,
      ),
      `${range(length).join()},`,
    );
  }
  assert.equal(
    await client.reduce(
      async (x) => `${x},`,
      count(500),
      async (a, b) => a + b,
    ),
    `${range(500).join()},`,
  );
});

await t.test("reduce gives the same floating-point sum however the work was cut", async () => {
  const pairwise = (from, to) => {
    const half = 2 ** Math.ceil(Math.log2(to - from) - 1);
    return to - from === 1 ? Math.sin(from) : pairwise(from, from + half) + pairwise(from + half, to);
  };
  assert.equal(await client.reduce(Math.sin, count(1_000_003), (a, b) => a + b), pairwise(0, 1_000_003));
});

await t.test("reduce copies each item as it is pulled, and its future can be an argument at once", async () => {
  function* reused() {
    const row = { n: 0 };
    for (; row.n < 5000; row.n++) yield row;
  }
  const total = client.reduce(
    ({ n }) => n,
    reused(),
    (a, b) => a + b,
  );
  assert.equal(await client.submit((sum) => 2 * sum, total), 5000 * 4999);
});

await t.test("a reduce that fails, is cancelled or is empty rejects, and stops pulling", async () => {
  const add = (a, b) => a + b;
  const failing = client.reduce((x) => (x === 5000 ? Promise.reject(new Error("bad item")) : x), count(Infinity), add);
  assert.equal((await failureOf(failing)).message, "bad item");
  const endless = client.reduce((x) => x, count(Infinity), add);
  const dependent = client.submit((x) => x, endless);
  endless.cancel();
  assert.equal((await failureOf(dependent)).code, "CANCELLED");
  assert.match((await failureOf(client.reduce((x) => x, [], add))).message, /empty/);
  assert.match((await failureOf(client.reduce((x) => x, [1, new WeakMap()], add))).message, /items\[1\]/);
  await until("nothing is left", isIdle);
});

await t.test("reduce takes a collection as it is at the call", async () => {
  const add = (a, b) => a + b;
  const rows = range(100).map(() => ({ n: 1, later: client.submit(() => 1) }));
  const [bytes, set] = [Buffer.alloc(100, 1), new Set(range(100))];
  const totals = [
    client.reduce(({ n, later }) => n + later, rows, add),
    client.reduce((x) => x, bytes, add),
    client.reduce((x) => x, set, add),
  ];
  for (const row of rows.splice(0)) row.n = 0;
  bytes.fill(0);
  set.clear();
  assert.deepEqual(await client.gather(totals), [200, 100, 4950]);
});
