import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { connect, currentTask, LocalCluster } from "tsworker";
import { linesOf, tsworker } from "./support/processes.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { blockUntil, note, sleep } from "./support/tasks.ts";

async function adapting(t, bounds, options) {
  const cluster = new LocalCluster({ cores: 1, memory: "1GiB", ...options });
  t.teardown(() => cluster.close());
  await cluster.adapt({ idleTimeout: "500ms", ...bounds });
  const jobs = async () => (await cluster.status()).jobs;
  const hasJobs = (count) =>
    until(
      `there are ${count} jobs`,
      async () => (await jobs()).filter(({ state }) => state !== "ended").length === count,
    );
  return { cluster, client: await cluster.client(), jobs, hasJobs };
}

t.test("adapt goes from no job to its maximum and back, says why, and still has a large result", async (t) => {
  const { cluster, client, jobs, hasJobs } = await adapting(t, { max: 3 });
  assert.deepEqual(await jobs(), []);
  const [runs, gate] = ["runs", "gate"].map((name) => join(tempFolder(t), name));
  const large = client.submit(() => (note(runs), new Uint8Array(2 ** 23).fill(7)));
  const waiting = client.map(() => blockUntil(gate), range(20));
  await hasJobs(3);
  const [{ reason, ...scaling }] = (await cluster.status()).scaling;
  assert.deepEqual(scaling, { pool: "", minJobs: 0, maxJobs: 3, jobs: 3, workers: 3 });
  assert.match(reason, /the tasks could fill 2\d jobs, with about .* of work/);
  note(gate);
  await client.gather(waiting);
  await hasJobs(0);
  assert.deepEqual([(await large)[5], linesOf(runs).length, (await jobs()).length], [7, 1, 3]);
});

t.test("a chain, a little work, and one long task on a job of several workers each bring one job", async (t) => {
  const { client, jobs } = await adapting(t, { max: { jobs: 10 }, idleTimeout: "1m" }, { cores: 2, processes: 2 });
  await client.gather(client.map((x) => x + 1, range(5000)));
  assert.equal(await range(10).reduce((last) => client.submit((x) => sleep(200).then(() => x + 1), last), 0), 10);
  await client.submit(sleep, 2000);
  assert.deepEqual(
    (await jobs()).map(({ state }) => state),
    ["running"],
  );
});

t.test("a stream brings jobs for what it has yet to pull", async (t) => {
  const { client, hasJobs } = await adapting(t, { max: 3 });
  let hasGrown = false;
  void hasJobs(3).then(() => (hasGrown = true));
  const results = client.stream(sleep, Array(1e6).fill(20));
  while (!hasGrown) await results.next();
  await results.return();
  await hasJobs(0);
});

t.test("an actor keeps its job, and scale ends adapt", async (t) => {
  const { cluster, client, hasJobs } = await adapting(t, { min: 2, max: 2 });
  await cluster.waitForWorkers(2);
  const actor = client.actor(
    class {
      pid() {
        return process.pid;
      }
    },
  );
  const pid = await actor.pid();
  await cluster.adapt({ max: 2, idleTimeout: 1 });
  await hasJobs(1);
  assert.equal(await actor.pid(), pid);
  await cluster.scale(2);
  assert.deepEqual(
    (await cluster.status()).scaling.map(({ minJobs, maxJobs }) => [minJobs, maxJobs]),
    [[2, 2]],
  );
});

t.test("each pool gets jobs only for the tasks that need it", async (t) => {
  const pools = { large: { cores: 4, env: { KIND: "large" } }, unused: { gpus: 1 }, broken: { node: "/no/such/node" } };
  const { cluster, client, jobs } = await adapting(t, { max: 1, idleTimeout: "1m" }, { pools });
  const kind = () => process.env.KIND ?? "main";
  const [wide, named] = [client.with({ cores: 3 }), client.with({ pool: "large" })];
  assert.deepEqual(await client.gather([wide.submit(kind), named.submit(kind)]), ["large", "large"]);
  assert.deepEqual(
    (await jobs()).map(({ id }) => id),
    ["local-large-1"],
  );
  const [doomed, plain] = [client.with({ pool: "broken" }).submit(kind), client.submit(kind)];
  assert.deepEqual([(await failureOf(doomed)).code, await plain], ["WORKERS_NOT_STARTING", "main"]);
  assert.match(
    (await failureOf(client.with({ pool: "lrage" }).submit(kind))).message,
    /pool "lrage", but the cluster has "large"/,
  );
  await cluster.scale({ pool: "large", jobs: 2 });
  await cluster.waitForWorkers(3);
  assert.match(cluster.jobScript("large"), /--cores 4 .--pool=large/);
});

t.test("bad bounds and pools are refused", async () => {
  const cluster = new LocalCluster({ cores: 2, processes: 2, memory: "1GiB" });
  const cases = [
    [() => cluster.adapt({}), /max undefined.*adapt\(\{ max: 50 \}\)/],
    [() => cluster.adapt({ min: 5, max: { jobs: 2 } }), /that is 3 jobs, and max is 2/],
    [() => cluster.adapt({ maximum: 5 }), /Did you mean "max"/],
    [() => cluster.scale({ pool: "gpu", jobs: 1 }), /pool 'gpu': the cluster has none/],
    [() => new LocalCluster({ pools: { gpu: { port: 1 } } }), /port belongs to the whole cluster/],
    [() => new LocalCluster({ pools: { gpu: { gups: 1 } } }), /pool "gpu" has no option "gups"/],
  ];
  for (const [act, message] of cases) assert.throws(act, { code: "INVALID_OPTION", message });
});

t.test("workers leave ahead of their walltime, no task runs twice, and one that outlasts a job fails", async (t) => {
  const [file, runs] = ["connection.json", "runs"].map((name) => join(tempFolder(t), name));
  await tsworker(t, ["scheduler", "--connection-file", file]).printed(/listening/, "stderr");
  const client = await connect(file);
  t.teardown(() => client.close());
  const job = async () => assert.equal((await tsworker(t, [file, "--cores", "1", "--walltime", "7s"]).ended).code, 0);
  const futures = client.map((index) => sleep(500).then(() => (note(runs, index), currentTask().attempt)), range(12));
  while (futures.some(({ status }) => status === "pending")) await job();
  assert.deepEqual([await client.gather(futures), linesOf(runs).length], [Array(12).fill(1), 12]);
  const endless = failureOf(client.submit(sleep, 1e6));
  await job();
  assert.match(
    `${(await endless).code} ${(await endless).message}`,
    /^UNSATISFIABLE .* after [\d.]+ s, but a job can work for only [\d.]+ s/,
  );
});

t.test("actors that leave a task no room bring more jobs, and no more than it takes", async (t) => {
  const { client, jobs } = await adapting(t, { max: 10, idleTimeout: "1m" }, { cores: 2 });
  class Holder {
    pid = () => process.pid;
  }
  // An actor whose handle is collected gives up its thread.
  using held = new DisposableStack();
  const pids = await client.gather(range(3).map(() => held.use(client.actor(Holder)).pid()));
  assert.equal(new Set(pids).size, 2);
  assert.ok(!pids.includes(await client.with({ cores: 2 }).submit(() => process.pid)));
  assert.equal((await jobs()).length, 3);
});

t.test("a client does not wait behind another's subtasks", async (t) => {
  const { cluster, client } = await adapting(t, { min: 1, max: 1 });
  const log = join(tempFolder(t), "log");
  const parent = client.submit(() => {
    const inner = currentTask().client;
    return inner.gather(inner.map(() => (note(log), sleep(50)), range(400)));
  });
  await until("the subtasks run", () => linesOf(log).length > 0);
  assert.ok((await (await cluster.client()).submit(() => readFileSync(log, "utf8").split("\n").length)) < 200);
  parent.cancel();
});
