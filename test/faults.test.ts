import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { currentTask, LocalCluster } from "tsworker";
import { parentOf } from "./support/by-hand.ts";
import { localCluster } from "./support/local.ts";
import { isAlive, linesOf } from "./support/processes.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { blockUntil, note, sleep } from "./support/tasks.ts";

const { cluster, client } = await localCluster(t, { cores: 4, processes: 2 });

await t.test("killing workers in the middle of a map loses no result, and they are replaced", async () => {
  const futures = client.map((x) => (x % 200 === 0 ? sleep(5).then(() => x) : x), range(100_000));
  const victims = [];
  for (const index of [1000, 50_000]) {
    await futures[index];
    victims.push((await client.status()).workers.find(({ pid }) => !victims.includes(pid)).pid);
    process.kill(victims.at(-1), "SIGKILL");
  }
  assert.deepEqual(await client.gather(futures), range(100_000));
  await until(
    "two new workers are up",
    async () => (await client.status()).workers.filter(({ pid }) => !victims.includes(pid)).length === 2,
  );
});

for (const [how, crash, cause] of [
  ["its process", () => process.kill(process.pid, "SIGKILL"), /killed by SIGKILL/],
  ["its thread", () => process.exit(3), /exited with code: 3/],
]) {
  await t.test(`a task that always ends ${how} fails alone`, async () => {
    const futures = client.map((x) => (x === 40 ? crash() : x), range(100));
    const error = await failureOf(futures.splice(40, 1)[0]);
    assert.equal(error.code, "WORKER_CRASHED");
    assert.match(error.message, /3 times/);
    assert.match(error.message, cause);
    assert.deepEqual(
      await client.gather(futures),
      range(100).filter((x) => x !== 40),
    );
  });
}

await t.test("losing whole jobs counts against no task, and each is replaced", async (t) => {
  const [gate, log] = ["gate", "log"].map((name) => join(tempFolder(t), name));
  const future = client.submit(() => note(log, process.pid) ?? blockUntil(gate) ?? currentTask().attempt);
  for (const [index, signal] of ["SIGKILL", "SIGTERM", "SIGKILL", "SIGTERM"].entries()) {
    const pid = await until("it runs", () => linesOf(log)[index]);
    process.kill(parentOf(pid), signal);
    await until("its worker is gone", () => !isAlive(pid));
  }
  await until("it runs once more", () => linesOf(log)[4]);
  note(gate);
  assert.equal(await future, 5);
  assert.equal((await cluster.status()).jobs.filter(({ state }) => state === "ended").length, 4);
});

await t.test("a frozen worker is dropped and killed, but a busy one is not", async (t) => {
  const runDirectory = tempFolder(t);
  const { client } = await localCluster(t, { cores: 1, heartbeatTimeout: "2s", runDirectory });
  const busy = () => {
    for (const end = Date.now() + 5000; Date.now() < end;);
    return [currentTask().attempt, process.pid];
  };
  const [attempt, pid] = await client.submit(busy);
  assert.equal(attempt, 1);
  process.kill(pid, "SIGSTOP");
  assert.notEqual(await client.submit(() => process.pid), pid);
  assert.ok(!isAlive(pid));
  assert.match(readFileSync(join(runDirectory, "coordinator.log"), "utf8"), /silent for the heartbeatTimeout of 2 s/);
});

await t.test("workers that join later take over queued tasks, and shrinking lets running ones finish", async (t) => {
  const { cluster, client } = await localCluster(t, { cores: 1 });
  const [gate, log] = ["gate", "log"].map((name) => join(tempFolder(t), name));
  const futures = client.map((x) => note(log, process.pid) ?? blockUntil(gate) ?? x, range(20));
  await cluster.scale(3);
  await until("three have started", () => new Set(linesOf(log)).size === 3);
  await cluster.scale(1);
  assert.deepEqual((await cluster.status()).jobs.map(({ state }) => state).sort(), ["draining", "draining", "running"]);
  note(gate);
  assert.deepEqual(await client.gather(futures), range(20));
  assert.equal(linesOf(log).length, 20);
  await until("one worker is left", async () => (await cluster.status()).workers.length === 1);
});

await t.test("jobs that die at start-up reject the waiting work, with the last log's tail", async (t) => {
  const runDirectory = tempFolder(t);
  const cluster = new LocalCluster({ node: "/no/such/node", runDirectory });
  t.teardown(() => cluster.close());
  const client = await cluster.client();
  for (const error of await Promise.all([client.submit(() => 1), cluster.waitForWorkers(1)].map(failureOf))) {
    assert.equal(error.code, "WORKERS_NOT_STARTING");
    assert.match(error.message, /job local-3 \(exit code 127\).*job-local-3\.log[^]*\/no\/such\/node: No such file/);
  }
  assert.equal((await failureOf(client.submit(() => 1))).code, "WORKERS_NOT_STARTING");
  assert.equal(readdirSync(runDirectory).filter((name) => name.startsWith("job-local")).length, 3);
});

await t.test("if the coordinator dies, pending futures reject and the workers go", async (t) => {
  const { client } = await localCluster(t, { cores: 1, deathTimeout: "2s" });
  const pid = await client.submit(() => process.pid);
  const pending = client.submit(() => new Promise(() => undefined));
  const supervisor = parentOf(pid);
  process.kill(parentOf(supervisor), "SIGKILL");
  assert.equal((await failureOf(pending)).code, "CONNECTION_LOST");
  await until("the job is gone", () => !isAlive(pid) && !isAlive(supervisor));
});

await t.test("a parent that ends its thread after a subtask fails, and does not hang", async () => {
  const exit = async () => process.exit(await currentTask().client.submit(() => sleep(50).then(() => 4)));
  assert.match((await failureOf(client.submit(exit))).message, /3 times.*exited with code: 4/);
});

await t.test("of parents on one worker, only the one whose subtask kills it fails, and names that", async (t) => {
  const { client } = await localCluster(t, { cores: 2 });
  const leaf = (x) => (x === 0 ? process.kill(process.pid, "SIGKILL") : sleep(200).then(() => x));
  const [guilty, ...others] = client.map(async (x) => await currentTask().client.submit(leaf, x), range(3));
  assert.match((await failureOf(guilty)).message, /3 times.*subtask that ran there too: leaf/);
  assert.deepEqual(await client.gather(others), [1, 2]);
});

await t.test("suspects of several depths do not hold up the subtasks of others", async (t) => {
  const { client } = await localCluster(t, { cores: 4 });
  const started = join(tempFolder(t), "started");
  const stallOnce = () => currentTask().attempt === 1 && (note(started), sleep(600_000));
  const parents = client.map(async (x) => (await stallOnce(), await currentTask().client.submit(() => x)), [1, 2]);
  await until("the parents run", () => linesOf(started).length === 2);
  await client.submit(() => void currentTask().client.submit(stallOnce));
  await until("the subtask runs", () => linesOf(started).length === 3);
  const killer = client.submit(() => currentTask().attempt > 1 || process.kill(process.pid, "SIGKILL"));
  assert.deepEqual(await client.gather([...parents, killer]), [1, 2, true]);
});
