// Run on Slurm and HTCondor. Slurm's shortest walltime is a minute, so these take minutes, and run side by side.
import assert from "node:assert/strict";
import { join } from "node:path";
import t from "tap";
import { batchCluster } from "../../support/batch.ts";
import { linesOf } from "../../support/processes.ts";
import { failureOf, range, tempFolder, until } from "../../support/setup.ts";
import { system } from "../../support/systems.ts";
import { note, sleep } from "../../support/tasks.ts";

t.jobs = 3;

async function runningJobsOf(cluster) {
  const ours = new Set((await cluster.status()).jobs.map(({ id }) => id));
  return system.queue().filter(([id, isRunning]) => isRunning && ours.has(id)).length;
}

t.test("adapt goes from 0 to its maximum and back, and still returns a large result made earlier", async (t) => {
  const cluster = batchCluster(t, { cores: 1 });
  await cluster.adapt({ max: 4 });
  const client = await cluster.client();
  const runs = join(tempFolder(t), "runs");
  const large = client.submit(() => (note(runs), new Float64Array(2 ** 23).fill(1.5)));
  const work = client.gather(client.map(sleep, Array(100).fill(1000)));
  await until("four jobs run", async () => (await runningJobsOf(cluster)) === 4, 90_000);
  await work;
  await until("none does", async () => (await runningJobsOf(cluster)) === 0, 60_000);
  assert.deepEqual([(await large).at(-1), linesOf(runs).length, (await cluster.status()).jobs.length], [1.5, 1, 4]);
});

t.test("a run three times as long as its walltime runs no task twice, and never more jobs than max", async (t) => {
  // Slurm is asked for its limit, since this one is not the cluster's option.
  const limit = system.Class === "SlurmCluster" ? { directives: ["--time=1"] } : { walltime: "1m" };
  const cluster = batchCluster(t, { cores: 2, ...limit });
  await cluster.adapt({ max: 2 });
  const client = await cluster.client();
  const starts = join(tempFolder(t), "starts");
  const futures = client.map((index) => (note(starts, index), sleep(4000).then(() => index)), range(180));
  for (; futures.some(({ status }) => status === "pending"); await sleep(1000))
    assert.ok((await runningJobsOf(cluster)) <= 2);
  assert.deepEqual([await client.gather(futures), linesOf(starts).length], [range(180), 180]);
  assert.ok((await cluster.status()).jobs.length >= 8);
});

t.test("a task that is longer than any job fails with both numbers", async (t) => {
  const cluster = batchCluster(t, { cores: 1, walltime: "1m" });
  const client = await cluster.client();
  const hinted = await failureOf(client.with({ duration: "1h" }).submit(() => 1));
  assert.match(`${hinted.code} ${hinted.message}`, /^UNSATISFIABLE .*3600 s, but a job can work for only 54 s/);
  assert.deepEqual((await cluster.status()).jobs, []);
  const { code, message } = await failureOf(client.submit(sleep, 1e6));
  assert.match(
    `${code} ${message}`,
    /^UNSATISFIABLE .*not finished after [\d.]+ s, but a job can work for only [\d.]+ s/,
  );
});
