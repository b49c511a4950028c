import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import t from "tap";
import { LocalCluster } from "tsworker";
import { parentOf, peakMemoryOf } from "./support/by-hand.ts";
import { localCluster } from "./support/local.ts";
import { isAlive, tsworker } from "./support/processes.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";

const MIB = 2 ** 20;
const block = (fill, mib) => new Uint8Array(mib * MIB).fill(fill);
const pidsOf = async (client) => (await client.status()).workers.map(({ pid }) => pid);
const settling = (futures) => until("they settle", () => futures.every(({ status }) => status !== "pending"));
const filesIn = (folder) =>
  readdirSync(folder).flatMap((name) => readdirSync(join(folder, name)).map((file) => join(folder, name, file)));

await t.test("results beyond memory spill to private files, which go when nothing needs them", async (t) => {
  const scratchDirectory = join(tempFolder(t), "not/there/yet");
  const { cluster, client } = await localCluster(t, { cores: 1, memory: "200MiB", scratchDirectory });
  const pids = await pidsOf(client);
  const futures = client.map((x) => block(x, 4), range(80));
  await settling(futures);
  const files = filesIn(scratchDirectory);
  assert.ok(files.length > 50, `only ${files.length} were spilled`);
  assert.deepEqual([statSync(dirname(files[0])).mode & 0o777, statSync(files[0]).mode & 0o777], [0o700, 0o600]);
  assert.deepEqual(await client.gather(client.map((given) => given.at(-1), futures)), range(80));
  assert.deepEqual(await futures[3], block(3, 4));
  assert.deepEqual(await pidsOf(client), pids);

  const other = await cluster.client();
  const others = other.map((x) => block(x, 4), range(20));
  await settling(others);
  await client.close();
  await until("the first client's files are gone", () => filesIn(scratchDirectory).length <= 20);
  assert.deepEqual(await others[0], block(0, 4));
  await cluster.close();
  assert.deepEqual(readdirSync(scratchDirectory), []);
});

await t.test(
  "scratch files go when the worker or its supervisor is killed, and lost ones are made again",
  async (t) => {
    const scratchDirectory = tempFolder(t);
    const { client } = await localCluster(t, { cores: 1, memory: "200MiB", scratchDirectory });
    const clean = (_, file) => rmSync(file);
    for (const harm of [
      (pid) => process.kill(pid, "SIGKILL"),
      (pid) => process.kill(parentOf(pid), "SIGKILL"),
      clean,
    ]) {
      const futures = client.map((x) => block(x, 4), range(20));
      await settling(futures);
      const [pid] = await pidsOf(client);
      const file = await until("one is spilled", () =>
        filesIn(scratchDirectory).find((path) => path.endsWith("value-0")),
      );
      await until("the next is too", () => existsSync(file.replace(/0$/, "1")));
      harm(pid, file);
      if (harm !== clean) await until("its folder is gone", () => !existsSync(dirname(file)));
      assert.deepEqual(await futures[0], block(0, 4));
      assert.ok(!isAlive(pid));
      for (const future of futures) future.release();
    }
  },
);

await t.test("the scheduler spills what exceeds schedulerMemory, and removes it", async (t) => {
  const { cluster, client } = await localCluster(t, { cores: 1, schedulerMemory: "16MiB" });
  const folder = dirname(JSON.parse(readFileSync(cluster.connectionFile, "utf8")).socket);
  const scheduler = parentOf(parentOf((await pidsOf(client))[0]));
  const before = peakMemoryOf(scheduler);
  const scattered = range(40).map((x) => client.scatter(block(x, 8)));
  assert.deepEqual(await client.gather(client.map((given) => given[0], scattered)), range(40));
  assert.ok(readdirSync(folder).length > 35);
  assert.ok(peakMemoryOf(scheduler) - before < 160 * MIB, `it grew by ${peakMemoryOf(scheduler) - before} bytes`);
  await cluster.close();
  assert.ok(!existsSync(folder));
});

await t.test("a scratch directory that cannot be made ends the job, naming it and the system's error", async (t) => {
  const file = join(tempFolder(t), "file");
  writeFileSync(file, "");
  const scratchDirectory = join(file, "scratch");
  const expected = new RegExp(`scratchDirectory ${scratchDirectory}: ENOTDIR`);
  const { code, stderr } = await tsworker(t, [file, "--scratch-directory", scratchDirectory]).ended;
  assert.equal(code, 1);
  assert.match(stderr, expected);
  const cluster = new LocalCluster({ cores: 1, scratchDirectory });
  t.teardown(() => cluster.close());
  assert.match((await failureOf((await cluster.client()).submit(() => 1))).message, expected);
});

const HOGS = {
  arrays: () => {
    for (const kept = []; ;) kept.push(new Array(100_000).fill(1.5));
  },
  Buffers: () => {
    for (const kept = []; ;) kept.push(Buffer.alloc(2 ** 20, 1));
  },
};

for (const [kind, hog] of Object.entries(HOGS)) {
  await t.test(`a task that allocates ${kind} without end fails alone, naming the limit`, async (t) => {
    const { client } = await localCluster(t, { cores: 1, memory: "128MiB" });
    const futures = client.map((x) => (x === 3 ? hog() : x), range(6));
    const error = await failureOf(futures.splice(3, 1)[0]);
    assert.equal(error.code, "WORKER_CRASHED");
    assert.match(error.message, /out of memory.* 128 MiB/);
    assert.deepEqual(await client.gather(futures), [0, 1, 2, 4, 5]);
  });
}

await t.test("a program that allocates without end counts against its worker's limit", async (t) => {
  const { client } = await localCluster(t, { cores: 1, memory: "200MiB" });
  const error = await failureOf(client.exec("sh", ["-c", `"${process.execPath}" -e '(${HOGS.Buffers})()'; true`]));
  assert.match(error.message, /out of memory.* 200 MiB/);
});

await t.test("tasks with large inputs and results run fewer at a time, so that a wide worker survives", async (t) => {
  const { client } = await localCluster(t, { cores: 4, memory: "512MiB" });
  const merge = (left, right) => new Uint8Array(left.length).fill(left[0] + right.at(-1));
  assert.equal((await client.reduce(() => block(1, 32), range(16), merge))[0], 16);
});

await t.test("results make way for a task's reservation before it starts", async (t) => {
  const { client } = await localCluster(t, { cores: 1, memory: "512MiB" });
  const held = client.map((x) => block(x, 10), range(12));
  await settling(held);
  assert.equal(await client.with({ rerun: false, memory: "350MiB" }).submit(() => block(1, 330).length), 330 * MIB);
  assert.equal((await held[5])[0], 5);
});
