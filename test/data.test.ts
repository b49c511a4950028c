import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { currentTask } from "tsworker";
import { bytesReadBy, loneScheduler, parentOf } from "./support/by-hand.ts";
import { localCluster } from "./support/local.ts";
import { linesOf, script } from "./support/processes.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { blockUntil, note } from "./support/tasks.ts";

const MIB = 2 ** 20;
const block = (fill, mib = 1) => new Uint8Array(mib * MIB).fill(fill);
const settling = (futures) => until("they settle", () => futures.every(({ status }) => status !== "pending"));

/** Two large results, one on each of two workers, since each task waits for the other to start. */
function oneOnEach(t, client, mib) {
  const folder = tempFolder(t);
  const make = (x) => note(join(folder, `${x}`)) ?? blockUntil(join(folder, `${3 - x}`)) ?? block(x, mib);
  return client.map(make, [1, 2]);
}

function listeningSocketsOf(pid) {
  const own = readdirSync(`/proc/${pid}/fd`).map(
    (fd) => /socket:\[(\d+)/.exec(readlinkSync(`/proc/${pid}/fd/${fd}`))?.[1],
  );
  const rows = (table) =>
    existsSync(`/proc/net/${table}`) ? linesOf(`/proc/net/${table}`).map((line) => line.trim().split(/\s+/)) : [];
  return [
    ...[...rows("tcp"), ...rows("tcp6")].filter((row) => row[3] === "0A" && own.includes(row[9])).map((row) => row[1]),
    ...rows("unix")
      .filter((row) => row[3] === "00010000" && own.includes(row[6]))
      .map((row) => row[7]),
  ];
}

const { client } = await localCluster(t, { cores: 2, processes: 2 });

await t.test("large values arrive equal, as arguments, captures, shared arguments, results and errors", async () => {
  const bytes = randomBytes(3 * MIB + 1);
  const floats = new Float64Array(range(20_000).map(Math.sqrt));
  const value = {
    bytes,
    floats,
    part: floats.subarray(3),
    numbers: [...floats],
    buffer: bytes.buffer.slice(1),
    text: "é".repeat(MIB),
  };
  assert.deepEqual(await client.submit((given) => given, value), value);
  assert.deepEqual(await client.submit(() => value), value);
  assert.deepEqual(await client.gather(client.map((own, shared) => [own, shared], [bytes, 1], value)), [
    [bytes, value],
    [1, value],
  ]);
  assert.deepEqual(await client.submit((given) => given, client.scatter(value)), value);
  const made = client.submit(() => block(7));
  assert.deepEqual(await client.submit(async () => (await made).slice(0, 1)), Uint8Array.of(7));
  assert.deepEqual(await made.settled(), { status: "fulfilled", value: block(7) });
  assert.deepEqual(
    (await failureOf(client.submit(() => Promise.reject(Object.assign(new Error(), { bytes }))))).bytes,
    bytes,
  );
});

await t.test("changing a large value, before or after it travels, changes no other copy", async () => {
  const argument = block(1);
  const made = client.submit((given) => given, argument);
  argument.fill(2);
  (await made).fill(3);
  assert.deepEqual(await client.gather(client.map((_, given) => given[0]++, range(6), made)), Array(6).fill(1));
});

await t.test("large values work with stream, reduce, actors, subtasks and another client's futures", async (t) => {
  const firsts = [];
  for await (const result of client.stream(
    (given) => given,
    range(20).map((x) => block(x)),
  ))
    firsts.push(result[0]);
  assert.deepEqual(firsts, range(20));

  const total = client.reduce(
    (x) => block(x),
    range(9),
    (left, right) => left.map((byte) => byte + right[0]),
  );
  assert.equal(await client.submit((sum) => sum[0], total), 36);
  assert.deepEqual(await total, block(36));

  const log = join(tempFolder(t), "log");
  const parent = async () => {
    const { client } = currentTask();
    const doubled = await client.submit((given) => given.map((byte) => 2 * byte), block(4));
    client.submit((given) => note(log, given[0]), block(5));
    return doubled;
  };
  assert.deepEqual(await client.submit(parent), block(8));
  assert.deepEqual(await until("the subtask outlives its parent", () => linesOf(log)[0]), "5");

  await using list = client.actor(
    class {
      items = [];
      add(item) {
        return block(this.items.push(item[0] ?? item));
      }
      all() {
        return this.items;
      }
    },
  );
  const lengths = [list.add(client.submit(() => block(9, 8))), list.add(1), list.add(block(2))];
  assert.deepEqual(await list.all(), [9, 1, 2]);
  assert.deepEqual(await lengths[2], block(3));

  const other = await localCluster(t, { cores: 1 });
  assert.equal(await other.client.submit((given) => given[0], lengths[1]), 2);
});

await t.test("a result that was released, or not fetched before the client closed, rejects", async (t) => {
  const { client } = await localCluster(t, { cores: 1 });
  const [awaited, released, left] = client.map((x) => block(x), range(3));
  await settling([awaited, released, left]);
  const value = Promise.resolve(awaited.then());
  for (const future of [awaited, released]) future.release();
  assert.deepEqual(await value, block(0));
  await client.close();
  for (const future of [released, left]) assert.equal((await failureOf(future)).code, "CANCELLED");
});

await t.test("a checkpoint saves a task whose small result arrives before its large input has", async (t) => {
  const source = `
    const cluster = new LocalCluster({ cores: 1 });
    const client = (await cluster.client()).with({ checkpoint: ${JSON.stringify(tempFolder(t))} });
    const large = client.submit(() => new Uint8Array(3e7).fill(1));
    console.log(await client.submit((given) => given[0] + 1, large), (await client.status()).tasks.done);
    await cluster.close();`;
  for (const printed of ["2 2\n", "2 0\n"]) assert.equal((await script(t, source).ended).stdout, printed);
});

await t.test("large results stay on their worker, and move between workers without the scheduler", async (t) => {
  const { workers } = await client.status();
  const pids = [parentOf(parentOf(workers[0].pid)), ...workers.map(({ pid }) => pid)];
  const parts = oneOnEach(t, client, 16);
  await settling(parts);
  const before = pids.map(bytesReadBy);
  const mibMoved = () => pids.map((pid, index) => Math.round((bytesReadBy(pid) - before[index]) / (16 * MIB)));
  for (const part of [...parts, ...parts.toReversed()])
    assert.equal(await client.submit(({ length }) => length, part), 16 * MIB);
  assert.deepEqual(mibMoved(), [0, 0, 0]);
  assert.equal(await client.submit(([left, right]) => left[0] + right[0], parts), 3);
  assert.deepEqual(await parts[0], block(1, 16));
  assert.deepEqual([mibMoved()[0], mibMoved()[1] + mibMoved()[2]], [0, 1]);
  for (const { pid } of workers) assert.match(listeningSocketsOf(pid).join(), /^\/[^,]*\/tsworker-\w+\/socket$/);
});

await t.test("a graph with large values completes on workers that open no port", async (t) => {
  const { client } = await localCluster(t, { cores: 2, processes: 2, peerTransfers: false });
  const parts = oneOnEach(t, client, 2);
  assert.deepEqual(await client.submit(([left, right]) => left.fill(right[0] + 1), parts), block(3, 2));
  for (const { pid } of (await client.status()).workers) assert.deepEqual(listeningSocketsOf(pid), []);
});

await t.test(
  "a lost result is made again to any depth, from a scattered value that outlives every worker",
  async (t) => {
    const { client, startJob } = await loneScheduler(t);
    const log = join(tempFolder(t), "log");
    const step = (given, index) => note(log, index) ?? given.map((byte) => byte + 1);
    const first = await startJob();
    let last = client.scatter(new Uint8Array(100_000));
    for (const index of range(130)) {
      const earlier = last;
      last = client.submit(step, earlier, index);
      earlier.release();
    }
    const shallow = client.submit((given) => given.fill(given[0] + 1), client.scatter(block(1)));
    await settling([last, shallow]);
    first.kill();
    await startJob();
    assert.deepEqual(await client.gather([last, shallow]), [new Uint8Array(100_000).fill(130), block(2)]);
    assert.deepEqual(linesOf(log).slice(130).map(Number), range(130).slice(101));
  },
);

await t.test("a result that fails when it is made again rejects its future and its dependents", async (t) => {
  const { client, startJob } = await loneScheduler(t);
  const first = await startJob();
  const made = client.submit(() =>
    currentTask().attempt === 1 ? block(1) : Promise.reject(new RangeError("Not again.")),
  );
  await settling([made]);
  first.kill();
  await startJob();
  assert.equal((await failureOf(client.submit(({ length }) => length, made))).message, "Not again.");
  assert.equal((await client.submit((outcome) => outcome, made.settled())).status, "rejected");
  assert.ok((await failureOf(made)) instanceof RangeError);
});

await t.test("results of an actor, a program and a task with rerun: false outlive their worker", async (t) => {
  const { client, startJob } = await loneScheduler(t);
  const job = await startJob();
  const futures = [client.with({ rerun: false }).submit(() => block(1)), client.exec("seq", [100_000])];
  await settling(futures);
  futures.push(
    client
      .actor(
        class {
          get = () => block(2);
        },
      )
      .get(),
  );
  await settling(futures);
  job.kill();
  await job.ended;
  const [once, { stdout }, state] = await client.gather(futures);
  assert.deepEqual([once, stdout.split("\n").length, state], [block(1), 100_001, block(2)]);
});

await t.test("scaling from four workers to one, and then to none, loses and repeats no result", async (t) => {
  const { cluster, client } = await localCluster(t, { cores: 1 });
  const [gate, log] = ["gate", "log"].map((name) => join(tempFolder(t), name));
  await cluster.scale(4);
  const futures = client.map((x) => note(log, process.pid) ?? blockUntil(gate) ?? block(x), range(20));
  await until("four have started", () => linesOf(log).length === 4);
  note(gate);
  await settling(futures);
  for (const count of [1, 0]) {
    await cluster.scale(count);
    await until(`${count} are left`, async () => (await cluster.status()).workers.length === count);
  }
  assert.deepEqual(
    await client.gather(futures),
    range(20).map((x) => block(x)),
  );
  assert.equal(linesOf(log).length, 20);
});

for (const signal of ["SIGTERM", "SIGINT"]) {
  await t.test(`a job that gets ${signal} hands its results over, and waits for no task`, async (t) => {
    const { client, startJob } = await loneScheduler(t);
    const job = await startJob();
    const futures = client.map((x) => block(x, 4), range(5));
    await settling(futures);
    const pidFile = join(tempFolder(t), "pid");
    const program = client.exec("sh", ["-c", `test -e ${pidFile} || { echo $$ > ${pidFile}; exec sleep 600; }`]);
    const programPid = await until(
      "the program runs",
      () => existsSync(pidFile) && Number(readFileSync(pidFile, "utf8")),
    );
    // As a batch system does, to every process of the job.
    for (const pid of [job.child.pid, job.pid, programPid]) process.kill(pid, signal);
    assert.equal((await job.ended).code, 0);
    assert.deepEqual(
      await client.gather(futures),
      range(5).map((x) => block(x, 4)),
    );
    await startJob();
    assert.equal((await program).exitCode, 0);
  });
}
