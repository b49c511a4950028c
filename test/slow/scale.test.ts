import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import t from "tap";
import { localCluster } from "../support/local.ts";
import { script, withoutWaitNotices } from "../support/processes.ts";
import { range } from "../support/setup.ts";

const MIB = 2 ** 20;

/** Runs a script with a small heap in every process, so that any of them that keeps what it should not runs out. */
async function inSmallHeaps(t, source) {
  const whole = `
    const cluster = new LocalCluster({ cores: 2, memory: "256MiB" });
    const client = await cluster.client();
    function* count(limit) { for (let index = 0; index < limit; index++) yield index; }
    ${source}`;
  const { stdout, stderr } = await script(t, whole, { env: { NODE_OPTIONS: "--max-old-space-size=96" } }).ended;
  assert.equal(withoutWaitNotices(stderr), "");
  return stdout.trim();
}

t.test("stream takes ten million items in bounded memory", async (t) => {
  const source =
    "let sum = 0; for await (const x of client.stream((x) => x % 2, count(1e7))) sum += x; console.log(sum);";
  assert.equal(await inSmallHeaps(t, source), "5000000");
});

t.test("reduce takes fifty million items in bounded memory", async (t) => {
  assert.equal(
    await inSmallHeaps(t, "console.log(await client.reduce((x) => x % 2, count(5e7), (a, b) => a + b));"),
    "25000000",
  );
});

t.test("a tree reduction over ten times the cluster's memory finishes, with no worker lost", async (t) => {
  const { client } = await localCluster(t, { cores: 1, memory: "200MiB" });
  const pidsOf = async () => (await client.status()).workers.map(({ pid }) => pid);
  const pids = await pidsOf();
  const add = (left, right) => new Float64Array(left.length).fill(left[0] + right.at(-1));
  let level = client.map((x) => new Float64Array(0.5 * MIB).fill(x), range(512));
  while (level.length > 1)
    level = range(level.length / 2).map((at) => client.submit(add, level[2 * at], level[2 * at + 1]));
  assert.equal((await level[0])[0], (511 * 512) / 2);
  assert.deepEqual(await pidsOf(), pids);
});

t.test("thousands of generated functions leave nothing behind", async (t) => {
  const source = `
    const body = (x) => \`/* \${"padding ".repeat(4000)} */ return [\${x}, currentAttempt()];\`;
    client.setup(() => void (globalThis.currentAttempt = () => currentTask().attempt));
    let right = 0;
    for (const round of count(40)) {
      const futures = Array.from(count(100), (x) => client.submit(new Function(body(100 * round + x))));
      right += (await client.gather(futures)).filter(([x, attempt], index) => x === 100 * round + index && attempt === 1).length;
    }
    console.log(right);`;
  assert.equal(await inSmallHeaps(t, source), "4000");
});

t.test("large results are freed in the scheduler when their futures are collected", async (t) => {
  const source = `
    import { readFileSync } from "node:fs";
    const client = await new LocalCluster({ cores: 1 }).client();
    for (let round = 0; round < 100; round++) {
      await client.submit(() => new Uint8Array(${8 * MIB}));
      gc();
    }
    const coordinator = readFileSync(\`/proc/self/task/\${process.pid}/children\`, "utf8").trim();
    console.log(/VmHWM:\\s*(\\d+)/.exec(readFileSync(\`/proc/\${coordinator}/status\`, "utf8"))[1]);`;
  const { stdout } = await script(t, source, { env: { NODE_OPTIONS: "--expose-gc" } }).ended;
  assert.ok(parseInt(stdout) * 1024 < 500 * MIB, `the scheduler grew to ${stdout.trim()} kB for 800 MiB of results`);
});

t.test("a large value that many tasks capture, share or were given crosses to each worker once", async (t) => {
  const { client } = await localCluster(t, { cores: 4, processes: 2 });
  const { workers } = await client.status();
  const mibRead = () =>
    workers.map(({ pid }) => Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, "utf8"))[1]) / MIB);
  const data = new Uint8Array(8 * MIB).fill(1);
  const scattered = client.scatter(data);
  const ways = [
    () => client.map((x) => data[x], range(10_000)),
    () => client.map((x, shared) => shared[x], range(10_000), data),
    () => range(10_000).map((x) => client.submit((index, shared) => shared[index], x, scattered)),
  ];
  for (const submitAll of ways) {
    const before = mibRead();
    assert.deepEqual(await client.gather(submitAll()), Array(10_000).fill(1));
    for (const [index, after] of mibRead().entries())
      assert.ok(after - before[index] > 8 && after - before[index] < 12, `it read ${after - before[index]} MiB`);
  }
});
