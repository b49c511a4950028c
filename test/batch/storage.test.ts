import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import t from "tap";
import { currentTask } from "tsworker";
import { loneScheduler, parentOf, peakMemoryOf } from "../support/by-hand.ts";
import { localCluster } from "../support/local.ts";
import { failureOf, range, tempFolder, until } from "../support/setup.ts";
import { sleep } from "../support/tasks.ts";

const MIB = 2 ** 20;
const block = (fill, mib) => new Uint8Array(mib * MIB).fill(fill);

function smallDisk(t, size) {
  const folder = tempFolder(t);
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=${size}`, "tmpfs", folder]);
  t.teardown(() => execFileSync("umount", ["--lazy", folder]));
  return folder;
}

await t.test("a worker's full disk fails new results with a clear error, and loses none that it has", async (t) => {
  const scratchDirectory = smallDisk(t, "30m");
  const { client } = await localCluster(t, { cores: 1, memory: "300MiB", scratchDirectory });
  const futures = client.map((x) => ({ attempt: currentTask().attempt, bytes: block(x, 4) }), range(80));
  await until("they settle", () => futures.every(({ status }) => status !== "pending"));
  const kept = range(80).filter((x) => futures[x].status === "fulfilled");
  assert.ok(kept.length > 10 && kept.length < 50, `${kept.length} were kept`);
  for (const [x, future] of futures.entries()) {
    if (kept.includes(x)) assert.deepEqual(await future, { attempt: 1, bytes: block(x, 4) });
    else {
      const { code, message } = await failureOf(future);
      assert.equal(code, "LIMIT_EXCEEDED");
      assert.match(message, new RegExp(`cannot write to ${scratchDirectory}.*ENOSPC.*scratchDirectory`));
    }
    future.release();
  }
  assert.deepEqual(await client.submit(() => block(1, 4)), block(1, 4));
});

await t.test("the scheduler's full disk fails only the tasks whose values it cannot take", async (t) => {
  const { client, startJob } = await loneScheduler(t, [], { env: { TMPDIR: smallDisk(t, "1m") } });
  await startJob();
  const kept = client.scatter(block(1, 8));
  assert.equal(await client.submit((given) => given[0], kept), 1);
  const huge = block(2, 300);
  for (const future of [client.submit(({ length }) => length, huge), client.submit(() => huge.length)]) {
    const { code, message } = await failureOf(future);
    assert.equal(code, "LIMIT_EXCEEDED");
    assert.match(message, /The scheduler has no room for a value of 300 MiB.*ENOSPC/);
  }
  assert.equal(await client.submit((given) => given.at(-1), kept), 1);
});

await t.test("a 3 GiB typed array is an argument and a result, while small tasks and heartbeats go on", async (t) => {
  const { client } = await localCluster(t, { cores: 2, memory: "16GiB", heartbeatTimeout: "20s" });
  const { workers } = await client.status();
  const length = 3 * 2 ** 27;
  const places = range(97).map((part) => Math.floor((part / 96) * (length - 1)));
  const argument = new Float64Array(length);
  for (const at of places) argument[at] = at + 0.5;
  const negate = (given) => {
    for (const at of places) given[at] *= -1;
    return given;
  };
  const negated = client.submit(negate, argument);
  let [smallTasks, isHere] = [0, false];
  const arriving = negated.finally(() => (isHere = true));
  for (; !isHere; await sleep(10)) smallTasks = await client.submit((count) => count + 1, smallTasks);
  const result = await arriving;
  assert.deepEqual(
    [result.length, result[1], ...places.map((at) => result[at])],
    [length, 0, ...places.map((at) => -at - 0.5)],
  );
  assert.ok(smallTasks > 20, `only ${smallTasks} small tasks ran meanwhile`);
  assert.deepEqual((await client.status()).workers, workers);
  assert.ok(peakMemoryOf(parentOf(parentOf(workers[0].pid))) < 512 * MIB, "the scheduler held it in memory");
});
