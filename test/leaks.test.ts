import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { dial, readConnectionFile } from "@tsworker/protocol";
import t from "tap";
import { loneScheduler } from "./support/by-hand.ts";
import { workerHello } from "./support/scenario.ts";
import { range, tempFolder, until } from "./support/setup.ts";

const MIB = 2 ** 20;

/** Loaded into each process. When asked by a file, it answers with the size of its heap after a collection. */
const SCALES = `
  const fs = require("node:fs"), base = __dirname + "/" + process.pid;
  if (require("node:worker_threads").isMainThread) setInterval(() => {
    if (!fs.existsSync(base + ".ask")) return;
    gc();
    fs.writeFileSync(base + ".ask", String(process.memoryUsage().heapUsed));
    fs.renameSync(base + ".ask", base + ".answer");
  }, 20).unref();`;

const folder = tempFolder(t);
writeFileSync(join(folder, "scales.cjs"), SCALES);
const env = { NODE_OPTIONS: `--expose-gc --require ${join(folder, "scales.cjs")}` };

async function heapOf(pid) {
  const answer = join(folder, `${pid}.answer`);
  rmSync(answer, { force: true });
  writeFileSync(join(folder, `${pid}.ask`), "");
  await until("it has weighed its heap", () => existsSync(answer));
  return Number(readFileSync(answer, "utf8"));
}

await t.test("rounds of released tasks leave nothing in the scheduler, the worker or its thread", async (t) => {
  const { scheduler, client, startJob } = await loneScheduler(t, [], { env });
  const { pid } = await startJob();
  const weighThread = () => client.submit(() => (globalThis.gc(), process.memoryUsage().heapUsed));
  const heaps = [];
  for (const round of range(10)) {
    const futures = client.map(() => undefined, range(10_000));
    await client.gather(futures);
    for (const future of futures) future.release();
    if (round === 1 || round === 9)
      heaps.push([await weighThread(), await heapOf(pid), await heapOf(scheduler.child.pid)]);
  }
  const growth = heaps[1].map((bytes, index) => (bytes - heaps[0][index]) / MIB);
  assert.ok(Math.max(...growth) < 2, `they grew by ${growth.join(", ")} MiB`);
});

await t.test("100,000 heartbeats and reports of an idle worker leave nothing in the scheduler", async (t) => {
  const { scheduler, client, connectionFile } = await loneScheduler(t, [], { env });
  const worker = await dial(readConnectionFile(connectionFile), workerHello("idle", 1));
  t.teardown(() => worker.end());
  const before = await heapOf(scheduler.child.pid);
  for (const beat of range(100_000)) {
    worker.webSocket.pong();
    worker.send([{ type: "vitals", clockMs: 1000 * beat, cpuMs: beat, spilledBytes: 0, memoryBytes: MIB, slow: [] }]);
  }
  const answer = new Promise((resolve) => worker.webSocket.once("message", resolve));
  worker.send([{ type: "fetch-code", client: 0, key: "after the last beat" }]);
  await answer;
  assert.equal((await client.status()).workers.length, 1);
  const growth = ((await heapOf(scheduler.child.pid)) - before) / MIB;
  assert.ok(growth < 2, `it grew by ${growth} MiB`);
});
