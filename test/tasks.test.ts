import assert from "node:assert/strict";
import { join } from "node:path";
import { threadId } from "node:worker_threads";
import t from "tap";
import { connect, currentTask, TsworkerError } from "tsworker";
import { localCluster } from "./support/local.ts";
import { linesOf } from "./support/processes.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { blockUntil, note, sleep } from "./support/tasks.ts";

const { cluster, client } = await localCluster(t, { cores: 2, processes: 2 });

const boom = () => {
  throw new RangeError("boom");
};

await t.test("submit runs a function on a worker, with its arguments and what it captures", async () => {
  const offset = 10;
  const future = client.submit((a, b) => ({ sum: a + b + offset, pid: process.pid }), 1, 2);
  assert.equal(future.status, "pending");
  const { sum, pid } = await future;
  assert.equal(sum, 13);
  assert.notEqual(pid, process.pid);
  assert.equal(future.status, "fulfilled");
});

await t.test("map keeps the order of 100,000 items, and passes shared arguments to each", async () => {
  const results = await client.gather(client.map((x, factor) => x * factor, range(100_000), 3));
  assert.deepEqual(
    results,
    range(100_000).map((x) => x * 3),
  );
  assert.deepEqual(await client.gather(client.map((x) => x, [])), []);
  assert.deepEqual(await client.gather(client.map((x) => x.length, new Set(["a", "bc"]))), [1, 2]);
});

await t.test("a loop of submit gives each closure the values of its own moment", async () => {
  let current = 0;
  const futures = range(200).map((index) => {
    current = index % 3;
    return client.submit(() => current);
  });
  assert.deepEqual(
    await client.gather(futures),
    range(200).map((index) => index % 3),
  );
});

await t.test("arguments are copied at submit", async () => {
  const rows = [1];
  const future = client.submit((given) => given.length, rows);
  rows.push(2);
  assert.equal(await future, 1);
});

await t.test("futures in arrays and plain objects arrive as values, pending or long settled", async () => {
  const [old, fresh] = [client.submit(() => ({ n: 1 })), client.submit(() => 2)];
  (await old).n = 99;
  await sleep(100);
  const later = client.submit(() => sleep(50).then(() => 3));
  const nested = await client.submit((value) => value, { list: [old, [fresh]], later });
  assert.deepEqual(nested, { list: [{ n: 1 }, [2]], later: 3 });
  assert.deepEqual(await client.gather(client.map((x, y) => x + y, [fresh, 5], later)), [5, 8]);
});

await t.test("a chain of 2,000 and a fan-in of 20,000 finish", async () => {
  const chain = range(2000).reduce((last) => client.submit((x) => x + 1, last), client.scatter(0));
  assert.equal(await chain, 2000);
  const parts = client.map((x) => x, range(20_000));
  assert.equal(await client.submit((all) => all.reduce((a, b) => a + b), parts), (20_000 * 19_999) / 2);
});

await t.test("a captured future can be awaited in the task, and its failure caught there", async () => {
  const [good, bad] = [client.submit(() => [20]), client.submit(boom)];
  const results = client.map(
    async (x) => (await good).pop() + x + (await bad.catch((error) => error.message)),
    [1, 2, 3],
  );
  assert.deepEqual(await client.gather(results), ["21boom", "22boom", "23boom"]);
});

await t.test("a failure passes to dependents, but settled() carries on past it", async () => {
  const failed = client.submit(boom);
  const dependent = client.submit(
    (x) => x,
    client.submit((x) => x, failed),
  );
  assert.deepEqual(await failureOf(dependent), await failureOf(failed));
  const outcomes = [failed.settled(), client.submit(() => 1).settled()];
  const expected = [
    { status: "rejected", reason: await failureOf(failed) },
    { status: "fulfilled", value: 1 },
  ];
  assert.deepEqual(await client.submit((all) => all, outcomes), expected);
  assert.deepEqual(await client.gather(outcomes), expected);
});

await t.test("an error arrives with its class, fields, cause, and the user's file and line", async () => {
  const here = Number(/tasks\.test\.ts:(\d+)/.exec(new Error().stack)[1]);
  const future = client.submit(() => {
    throw Object.assign(new TypeError("outer", { cause: new Error("inner") }), { code: "E_X", handle: new WeakMap() });
  });
  const error = await failureOf(future);
  assert.ok(error instanceof TypeError);
  assert.deepEqual([error.message, error.code, error.cause.message], ["outer", "E_X", "inner"]);
  assert.match(error.handle, /WeakMap/);
  assert.match(error.stack, new RegExp(`^TypeError: outer\\n {4}at .*tasks\\.test\\.ts:${here + 2}:`));
  assert.doesNotMatch(error.stack, /dist\/thread/);
  assert.match((await failureOf(client.submit(() => Buffer.alloc(-1)))).stack, /^RangeError \[ERR_OUT_OF_RANGE\]: /);
});

await t.test("Node's own errors, and things that are no errors, arrive as thrown", async () => {
  const missing = await failureOf(client.submit(async () => (await import("node:fs")).readFileSync("/no/such/file")));
  assert.deepEqual([missing.code, missing.path], ["ENOENT", "/no/such/file"]);
  assert.equal((await failureOf(client.submit(() => Buffer.alloc(-1)))).code, "ERR_OUT_OF_RANGE");
  assert.equal((await failureOf(client.submit(() => AbortSignal.abort().throwIfAborted()))).name, "AbortError");
  assert.ok((await failureOf(client.submit(() => assert.equal(1, 2)))) instanceof assert.AssertionError);
  for (const thrown of [null, undefined, "text", { plain: true }]) {
    assert.deepEqual(await failureOf(client.submit((value) => Promise.reject(value), thrown)), thrown);
  }
});

await t.test("an error from a task's timer fails that task and no other", async () => {
  const stray = client.submit(() => new Promise(() => setTimeout(boom, 5)));
  const dropped = client.submit(() => new Promise(() => void Promise.reject(new Error("dropped"))));
  assert.equal((await failureOf(stray)).message, "boom");
  assert.equal((await failureOf(dropped)).message, "dropped");
});

await t.test("gather rejects on the first failure without waiting, and cancels nothing", async (t) => {
  const gate = join(tempFolder(t), "gate");
  const slow = client.submit(blockUntil, gate);
  assert.equal((await failureOf(client.gather([slow, client.submit(boom)]))).message, "boom");
  note(gate);
  assert.equal(await slow, undefined);
});

await t.test("one long task among tiny ones delays neither those before it nor those behind it", async (t) => {
  const gate = join(tempFolder(t), "gate");
  const futures = client.map((x) => (x === 15_000 ? blockUntil(gate) : x), range(30_000));
  const others = futures.filter((_, index) => index !== 15_000);
  assert.deepEqual(
    await client.gather(others),
    range(30_000).filter((x) => x !== 15_000),
  );
  assert.deepEqual((await client.status()).tasks.running, 1);
  note(gate);
  await futures[15_000];
});

await t.test("status counts waiting, queued and running tasks", async (t) => {
  const gate = join(tempFolder(t), "gate");
  const before = (await cluster.status()).tasks;
  const futures = client.map((file) => blockUntil(file), Array(5).fill(gate));
  const last = client.submit(boom, futures);
  await until("two run", async () => (await client.status()).tasks.running === 2);
  assert.deepEqual((await cluster.status()).tasks, { ...before, waiting: 1, queued: 3, running: 2 });
  note(gate);
  await failureOf(last);
  assert.deepEqual((await cluster.status()).tasks, { ...before, done: before.done + 5, failed: before.failed + 1 });
});

await t.test("a dropped or released future's task still runs", async (t) => {
  const file = join(tempFolder(t), "ran");
  client.submit(note, file);
  const released = client.submit(note, file);
  released.release();
  await until("both have run", () => linesOf(file).length === 2 && released.status !== "pending");
  assert.match((await failureOf(released)).message, /released/);
  assert.equal((await failureOf(client.submit((x) => x, released))).code, "CANCELLED");
});

await t.test("releasing a future does not disturb a gather that has its value", async () => {
  const [quick, slow] = [client.submit(() => [1]), client.submit(() => sleep(100))];
  const gathering = client.gather([quick, slow]);
  await quick;
  quick.release();
  assert.deepEqual(await gathering, [[1], undefined]);
});

await t.test("after and signal add to those of an earlier with()", async () => {
  const [failed, fine] = [client.submit(boom), client.submit(() => 1)];
  assert.equal(
    (
      await failureOf(
        client
          .with({ after: failed })
          .with({ after: fine })
          .submit(() => 1),
      )
    ).message,
    "boom",
  );
  const aborted = client.with({ signal: AbortSignal.abort() }).with({ signal: new AbortController().signal });
  assert.equal((await failureOf(aborted.submit(() => 1))).code, "CANCELLED");
});

await t.test("a second client works beside the first, and closing it cancels only its own tasks", async () => {
  const other = await connect(cluster.connectionFile);
  assert.equal(
    await client.submit(
      (x) => x + 1,
      other.submit(() => 1),
    ),
    2,
  );
  const abandoned = other.submit(() => new Promise(() => undefined));
  await other.close();
  const error = await failureOf(abandoned);
  assert.ok(error instanceof TsworkerError);
  assert.equal(error.code, "CANCELLED");
  assert.equal((await failureOf(other.submit(() => 1))).code, "CANCELLED");
  assert.deepEqual(await client.gather(client.map((x) => x, range(10))), range(10));
});

await t.test("currentTask describes the running task, and only works in one", async () => {
  const { workers } = await client.status();
  const seen = await client.submit(async () => {
    await sleep(1);
    const { id, attempt, signal, worker, gpus } = currentTask();
    return { id: typeof id, attempt, aborted: signal.aborted, worker, gpus, inThread: threadId > 0 };
  });
  assert.ok(workers.some(({ id }) => id === seen.worker));
  assert.deepEqual(seen, { id: "number", attempt: 1, aborted: false, worker: seen.worker, gpus: [], inThread: true });
  assert.throws(currentTask, /only inside a task/);
});

await t.test("misuse is refused at once, by name", async () => {
  const refused = (call, message) => assert.throws(call, { code: "INVALID_OPTION", message });
  refused(() => client.submit(42), /must be a function/);
  refused(() => client.map((x) => x, 42), /items 42/);
  refused(() => client.gather([1]), /futures\[0\]/);
  refused(() => client.with({ retires: 1 }), /Did you mean "retries"/);
  refused(() => client.with({ timeout: 0 }), /timeout 0/);
  refused(() => client.with({ memory: 1024 }), /with a unit/);
  refused(() => client.exec("ls", "-l"), /give an array/);
});

await t.test("an error with private members keeps its class, and what its getters gave", async () => {
  class HttpError extends Error {
    #status = 404;
    get status() {
      return this.#status;
    }
  }
  const error = await failureOf(client.submit(() => Promise.reject(new HttpError("gone"))));
  assert.deepEqual([error instanceof HttpError, error.status, error.message], [true, 404, "gone"]);
  // The side effect prevents a copy of the field.
  class Wordy extends RangeError {
    #word = setImmediate(String) && "no";
    toString() {
      return this.#word;
    }
  }
  assert.equal(String(await failureOf(client.submit(() => Promise.reject(new Wordy("far"))))), "RangeError: far");
});
