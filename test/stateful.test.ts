import assert from "node:assert/strict";
import { join } from "node:path";
import { threadId } from "node:worker_threads";
import t from "tap";
import { currentTask } from "tsworker";
import { localCluster } from "./support/local.ts";
import { linesOf } from "./support/processes.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { blockUntil, note, sleep, spin } from "./support/tasks.ts";

const { client } = await localCluster(t, { cores: 1 });
let table;

class Tally {
  #items;
  constructor(...items) {
    if (items[0] === "bad") throw new Error("bad start");
    this.#items = items;
  }
  async add(item, delayMs = 0) {
    if (delayMs) await sleep(delayMs);
    return this.#items.push(item);
  }
  list() {
    return this.#items;
  }
  crash() {
    process.kill(process.pid, "SIGKILL");
  }
  hang() {
    spin();
  }
}

const fib = async (n) => {
  if (n < 2) return n;
  const { client } = currentTask();
  const [a, b] = await client.gather([client.submit(fib, n - 1), client.submit(fib, n - 2)]);
  return a + b;
};

await t.test("tasks submit tasks, broadly and deeply, on one thread", async () => {
  assert.equal(await client.submit(fib, 12), 144);
  const descend = async (depth) => (depth === 0 ? 0 : 1 + (await currentTask().client.submit(descend, depth - 1)));
  assert.equal(await client.submit(descend, 500), 500);
});

await t.test("a subtask's closure carries its parent's variables and imports", async () => {
  const base = 100;
  const total = await client.submit(async (own) => {
    const { client } = currentTask();
    const parts = client.map((x) => sleep(1).then(() => x + own + base), [1, 2]);
    return client.reduce(
      (x) => x,
      parts,
      (a, b) => a + b,
    );
  }, 10);
  assert.equal(total, 223);
});

await t.test("subtasks end with a parent that is cancelled, and outlive one that returns", async (t) => {
  const [log, late] = ["log", "late"].map((name) => join(tempFolder(t), name));
  const parent = client.submit(() => currentTask().client.submit(() => note(log) ?? spin()));
  await until("the subtask starts", () => linesOf(log).length === 1);
  parent.cancel();
  await client.submit(() => void currentTask().client.submit(note, late));
  await until("the second subtask has run", () => linesOf(late).length === 1);
  assert.equal(linesOf(log).length, 1);
});

await t.test("a parent outlives a subtask that times out or that it cancels, on one core", async (t) => {
  const timingOut = () =>
    currentTask()
      .client.with({ timeout: 100 })
      .submit(spin)
      .catch(({ code }) => [code, currentTask().attempt]);
  assert.deepEqual(await client.submit(timingOut), ["TIMEOUT", 1]);
  const { client: fresh } = await localCluster(t, { cores: 1 });
  const cancelling = async () => {
    const { client } = currentTask();
    const endless = client.submit(() => new Promise(() => undefined));
    await Promise.race([endless, sleep(500)]);
    endless.cancel();
    return client.submit(() => "carried on");
  };
  assert.equal(await fresh.submit(cancelling), "carried on");
});

await t.test("a job that is draining still runs the subtasks of its own tasks", async (t) => {
  const { cluster, client } = await localCluster(t, { cores: 1 });
  const [gate, log] = ["gate", "log"].map((name) => join(tempFolder(t), name));
  const parent = client.submit(() => note(log) ?? blockUntil(gate) ?? currentTask().client.submit(() => "done"));
  await until("it starts", () => linesOf(log).length === 1);
  await cluster.scale(0);
  note(gate);
  assert.equal(await parent, "done");
});

await t.test("a task that waits for a subtask keeps its own copy of a shared argument", async () => {
  const task = async (x, list) => {
    list.push(x);
    await currentTask().client.submit(() => 1);
    return list;
  };
  assert.deepEqual(
    await client.gather(client.map(task, range(20), [])),
    range(20).map((x) => [x]),
  );
});

await t.test("an actor runs its calls in order, waits for their arguments, and frees its thread", async (t) => {
  const { client } = await localCluster(t, { cores: 2 });
  const tally = client.actor(
    Tally,
    client.submit(() => "start"),
  );
  assert.equal(tally.then, undefined);
  tally.add("slow", 50);
  tally.add(client.submit(() => sleep(100).then(() => "late")));
  const failing = tally.add(client.submit(() => Promise.reject(new Error("no value"))));
  for (const index of range(2000)) tally.add(index);
  assert.deepEqual(await tally.list(), ["start", "slow", "late", ...range(2000)]);
  assert.equal((await failureOf(failing)).message, "no value");
  assert.match((await failureOf(tally.missing())).message, /no method missing/);

  const wide = client.with({ cores: 2 }).submit(() => "ran");
  assert.equal(await client.submit(() => "narrow"), "narrow");
  assert.equal(wide.status, "pending");
  await tally[Symbol.asyncDispose]();
  assert.equal(await wide, "ran");
  assert.match((await failureOf(tally.list())).message, /disposed/);
});

await t.test("an actor whose constructor throws rejects every call with that error", async () => {
  const tally = client.actor(Tally, "bad");
  for (const call of [tally.list(), tally.list()]) assert.equal((await failureOf(call)).message, "bad start");
  tally[Symbol.dispose]();
});

await t.test("a lost actor rejects its calls, and is rebuilt only with restart", async () => {
  const fragile = client.actor(Tally);
  const errors = await Promise.all([fragile.crash(), fragile.list()].map(failureOf));
  for (const { code, message } of [...errors, await failureOf(fragile.list())]) {
    assert.equal(code, "WORKER_CRASHED");
    assert.match(message, /Tally lost its state.*SIGKILL.*restart: true/);
  }
  const sturdy = client.with({ restart: true, timeout: "1s" }).actor(Tally, 1);
  for (const [method, code] of [
    ["crash", "WORKER_CRASHED"],
    ["hang", "TIMEOUT"],
  ]) {
    assert.equal(await sturdy.add(2), 2);
    assert.equal((await failureOf(sturdy[method]())).code, code);
    assert.deepEqual(await sturdy.list(), [1]);
  }
  sturdy[Symbol.dispose]();
});

await t.test(
  "setup, code and scattered values given with no worker up reach every thread that comes later",
  async (t) => {
    const { cluster, client } = await localCluster(t, { cores: 2 });
    const log = join(tempFolder(t), "log");
    await cluster.scale(0);
    const weights = client.scatter(range(50_000));
    client.setup(async () => {
      table = await weights;
      note(log, `${process.pid} ${threadId}`);
    });
    const futures = client.map((x, shared) => sleep(100).then(() => table[x] + shared[x]), range(16), weights);
    await cluster.scale(2);
    assert.deepEqual(
      await client.gather(futures),
      range(16).map((x) => 2 * x),
    );
    assert.equal(await client.submit(() => currentTask().client.submit(() => table.length)), 50_000);
    assert.equal(new Set(linesOf(log)).size, linesOf(log).length);
    client.setup(() => Promise.reject(new Error("no driver")));
    assert.equal((await failureOf(client.submit(() => 1))).message, "no driver");
  },
);

await t.test("an actor keeps clear of a waiting parent, and its subtasks neither hang nor stall a drain", async (t) => {
  const { cluster, client } = await localCluster(t, { cores: 2 });
  const gate = join(tempFolder(t), "gate");
  const wait = () => (note(`${gate}-waiting`, 1), blockUntil(gate));
  const parent = client.submit(async () => (await currentTask().client.submit(wait), threadId));
  class Asker {
    thread = () => threadId;
    ask = () => void (this.answer = currentTask().client.submit(() => 42));
    take = () => this.answer;
    askAndTake = () => currentTask().client.submit(() => 42);
  }
  await until("the parent waits", () => linesOf(`${gate}-waiting`).length);
  await using actor = client.actor(Asker);
  const thread = await actor.thread();
  note(gate, 1);
  assert.notEqual(thread, await parent);

  await actor.ask();
  assert.match((await failureOf(actor.take())).message, /has returned. Await its futures before/);
  await cluster.scale(0);
  await until("the job drains", async () => (await cluster.status()).jobs[0].state === "draining");
  assert.equal(await actor.askAndTake(), 42);
});
