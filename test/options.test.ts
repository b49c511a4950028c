import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { pbkdf2Sync } from "node:crypto";
import { join } from "node:path";
import { threadId } from "node:worker_threads";
import t from "tap";
import { currentTask } from "tsworker";
import { localCluster } from "./support/local.ts";
import { isAlive, linesOf } from "./support/processes.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { blockUntil, note, sleep, spin } from "./support/tasks.ts";

delete process.env.OMP_NUM_THREADS;
const { client: one } = await localCluster(t, { cores: 1 });
const { client: four } = await localCluster(t, {
  cores: 4,
  memory: "4GiB",
  resources: { license: 2 },
  env: { MKL_NUM_THREADS: "7" },
});

/** The most tasks that were running at once. */
async function peak(t, client, count) {
  const file = join(tempFolder(t), "log");
  await client.gather(client.map(async () => note(file, 1) ?? (await sleep(100)) ?? note(file, -1), range(count)));
  let running = 0;
  return Math.max(...linesOf(file).map((change) => (running += Number(change))));
}

await t.test("retries run a failing task again after growing delays, and then give up", async () => {
  const flaky = () =>
    currentTask().attempt < 3 ? Promise.reject(new Error(`attempt ${currentTask().attempt}`)) : "done";
  const startMs = Date.now();
  assert.equal(await one.with({ retries: 2 }).submit(flaky), "done");
  assert.ok(Date.now() - startMs >= 290);
  assert.equal((await failureOf(one.with({ retries: 1 }).submit(flaky))).message, "attempt 2");
});

await t.test("higher priority runs first, and after waits without passing values", async (t) => {
  const [gate, log] = ["gate", "log"].map((name) => join(tempFolder(t), name));
  const blocker = one.with({ priority: 9 }).submit(blockUntil, gate);
  const low = one.with({ priority: -1 }).submit((...args) => note(...args), log, "low");
  const futures = [
    one.with({ priority: 5, after: [low] }).submit((...args) => note(...args), log, "after low"),
    one.submit((...args) => note(...args), log, "plain"),
    one.with({ priority: 1 }).submit((...args) => note(...args), log, "high"),
  ];
  await one.status();
  note(gate);
  await one.gather([blocker, ...futures]);
  assert.deepEqual(linesOf(log), ["high", "plain", "low", "after low"]);
  const failed = one.submit(() => Promise.reject(new Error("first")));
  assert.equal((await failureOf(one.with({ after: failed }).submit(() => 1))).message, "first");
});

await t.test("cancel aborts a task's signal, and leaves its thread alone if it then stops", async (t) => {
  const log = join(tempFolder(t), "log");
  const before = await one.submit(() => threadId);
  const future = one.submit(async () => {
    note(log, "started");
    await new Promise((resolve) => currentTask().signal.addEventListener("abort", resolve));
    note(log, currentTask().signal.reason.code);
  });
  const dependent = one.submit((x) => x, future);
  await until("it starts", () => linesOf(log).length === 1);
  future.cancel();
  assert.equal((await failureOf(future)).code, "CANCELLED");
  assert.equal((await failureOf(dependent)).code, "CANCELLED");
  assert.equal(await one.submit(() => threadId), before);
  assert.deepEqual(linesOf(log), ["started", "CANCELLED"]);
});

await t.test("cancel ends a busy loop with its thread, and the next task runs", async (t) => {
  const log = join(tempFolder(t), "log");
  const pid = await one.submit(() => process.pid);
  const future = one.submit(() => note(log) ?? spin());
  await until("it starts", () => linesOf(log).length === 1);
  future.cancel();
  assert.equal(await one.submit(() => process.pid), pid);
});

await t.test(
  "cancel ends a task stuck in native code with its process, and neighbours run again unblamed",
  async (t) => {
    const [gate, log] = ["gate", "log"].map((name) => join(tempFolder(t), name));
    const neighbour = four.submit(() => blockUntil(gate) ?? currentTask().attempt);
    const stuck = four.submit(() => note(log, process.pid) ?? pbkdf2Sync("", "", 2 ** 31 - 1, 64, "sha512"));
    const [pid] = await until("it starts", () => linesOf(log).length === 1 && linesOf(log));
    stuck.cancel();
    await until("its process is gone", () => !isAlive(pid));
    note(gate);
    assert.equal(await neighbour, 2);
  },
);

await t.test("a timeout ends the programs that a task started itself, in whatever process group", async (t) => {
  const log = join(tempFolder(t), "log");
  const line = `timeout 600 sh -c 'echo $$ >> ${log}; sleep 600'; echo`;
  const limited = four.with({ timeout: "1s" });
  const errors = await Promise.all(
    [limited.submit(() => execSync(line)), limited.exec("sh", ["-c", line])].map(failureOf),
  );
  assert.deepEqual([...errors.map(({ code }) => code), linesOf(log).length], ["TIMEOUT", "TIMEOUT", 2]);
  await until("they are gone", () => !linesOf(log).some(isAlive));
});

await t.test("a signal cancels all its tasks, and those that had not started never do", async (t) => {
  const log = join(tempFolder(t), "log");
  const controller = new AbortController();
  const cancellable = one.with({ signal: controller.signal });
  const futures = cancellable.map(() => note(log) ?? spin(), range(1000));
  await until("one starts", () => linesOf(log).length === 1);
  controller.abort();
  const errors = await Promise.all([...futures, cancellable.submit(() => 1)].map(failureOf));
  assert.deepEqual(new Set(errors.map(({ code }) => code)), new Set(["CANCELLED"]));
  await one.submit(() => 1);
  assert.equal(linesOf(log).length, 1);
});

await t.test(
  "timeout counts running time per attempt, names the task, and spares its neighbours in a batch",
  async () => {
    const limited = one.with({ timeout: "500ms", name: "solver" });
    const futures = limited.map((x) => (x === 700 ? spin() : x), range(1000));
    const error = await failureOf(futures.splice(700, 1)[0]);
    assert.equal(error.code, "TIMEOUT");
    assert.match(error.message, /solver.*500 ms/);
    assert.equal((await one.gather(futures)).length, 999);
    assert.equal(
      await limited.with({ retries: 1 }).submit(() => (currentTask().attempt === 1 ? sleep(9000) : "second")),
      "second",
    );
  },
);

await t.test("reservations bound how many tasks run at once", async (t) => {
  assert.equal(await peak(t, four, 12), 4);
  assert.equal(await peak(t, four.with({ cores: 2 }), 6), 2);
  assert.equal(await peak(t, four.with({ memory: "3GiB" }), 3), 1);
  assert.equal(await peak(t, four.with({ resources: { license: 1 } }), 6), 2);
});

await t.test("cores tells child programs how many threads to use, unless the user did", async () => {
  const read = () => execSync("echo $OMP_NUM_THREADS $MKL_NUM_THREADS").toString().trim();
  assert.equal(await four.with({ cores: 3 }).submit(read), "3 7");
  assert.deepEqual(await four.gather(four.map(read, range(4))), Array(4).fill("1 7"));
});

await t.test("a task's programs get the user's settings for the allocator, and not the worker's", async (t) => {
  const read = () => execSync("echo $GLIBC_TUNABLES").toString().trim();
  const { client } = await localCluster(t, { cores: 1, env: { GLIBC_TUNABLES: "glibc.malloc.arena_max=2" } });
  assert.equal(await client.submit(read), "glibc.malloc.arena_max=2");
  assert.equal(await one.submit(read), process.env.GLIBC_TUNABLES ?? "");
});

await t.test("a wide task is not starved by a queue of narrow ones", async () => {
  const narrow = four.map((x) => sleep(25 + (x % 7) * 5), range(2000));
  await narrow[5];
  await four.with({ cores: 4 }).submit(() => 1);
  assert.ok(narrow.filter(({ status }) => status === "pending").length > 1800);
  for (const future of narrow) future.cancel();
});

await t.test("a reservation that no worker can meet is refused with both amounts", async () => {
  const error = await failureOf(four.with({ cores: 8 }).submit(() => 1));
  assert.equal(error.code, "UNSATISFIABLE");
  assert.match(error.message, /8 cores.*4 cores/);
  assert.equal((await failureOf(four.with({ resources: { licence: 1 } }).submit(() => 1))).code, "UNSATISFIABLE");
});

await t.test("each GPU has a process that sees only it, and one thread for all its tasks", async (t) => {
  const { client } = await localCluster(t, { cores: 4, gpus: 2, env: { CUDA_VISIBLE_DEVICES: "3,5" } });
  const where = () => sleep(30).then(() => `${currentTask().gpus} ${process.env.CUDA_VISIBLE_DEVICES} ${threadId}`);
  const seen = [...new Set(await client.gather(client.with({ gpus: 1 }).map(where, range(12))))];
  assert.deepEqual(seen.map((text) => text.slice(0, 3)).sort(), ["3 3", "5 5"]);
});
