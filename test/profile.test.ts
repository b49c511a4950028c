import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import t from "tap";
import { currentTask, readProfile } from "tsworker";
import { loneScheduler } from "./support/by-hand.ts";
import { localCluster } from "./support/local.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { blockUntil, sleep } from "./support/tasks.ts";

const STATES = ["earlierAttempts", "waiting", "queued", "fetching", "assigned", "running", "delivering"];

await t.test(
  "a run's log holds what happened to its tasks, values, workers and jobs, and none of its data",
  async (t) => {
    const runDirectory = tempFolder(t);
    const { cluster, client } = await localCluster(t, { processes: 2, runDirectory, env: { KEY: "hush-variable" } });
    const { secret } = JSON.parse(readFileSync(cluster.connectionFile, "utf8"));
    const named = (name, options) => client.with({ name, ...options });
    const timeItself = async (ms) => {
      const startMs = performance.now();
      await sleep(ms);
      return { id: currentTask().id, ms: performance.now() - startMs };
    };
    const startMs = performance.now();
    const timed = await client.gather(named("timed").map(timeItself, [50, 100, 150]));
    const elapsedMs = performance.now() - startMs;
    await client.gather(named("tiny").map((x) => x, range(5000)));
    await named("echo").submit((text) => `${text} hush-result`, "hush-argument");
    await client.exec("echo", ["hush-word"]);
    await client.gather(
      [() => "hush-string", () => `hush-template`, () => /* hush-comment */ 1].map((fn) => client.submit(fn)),
    );
    const refuse = (text) => {
      throw new RangeError(`${text}\n    at ${text} (file:1:1)`);
    };
    await failureOf(named("refuse", { retries: 1 }).submit(refuse, "hush-message"));
    await failureOf(named("text").submit((text) => Promise.reject(text), "hush-thrown"));
    await named("crash").submit(() => currentTask().attempt > 1 || process.kill(process.pid, "SIGKILL"));
    await named("large").submit((bytes) => bytes.length, client.scatter(new Uint8Array(2 ** 20)));
    const endless = named("endless").submit(() => sleep(60_000));
    await until("the start of a slow task can be read", async () =>
      (await readProfile(runDirectory)).tasks.some(({ name, startedMs }) => name === "endless" && startedMs > 0),
    );
    endless.cancel();
    await client.status();
    await cluster.close();

    const { runs, tasks, retries, workers, jobs, transfers, scaling } = await readProfile(runDirectory);
    const story = (name) => [...retries, ...tasks].flatMap((task) => (task.name === name ? task.outcome : []));
    assert.deepEqual([runs[0].closed, runs[0].complete, runs[0].done, runs[0].failed], [true, true, 5010, 3]);
    assert.equal(new Set(tasks.map(({ id }) => id)).size, 5013);
    assert.deepEqual(story("refuse"), ["retried", "failed"]);
    assert.deepEqual(story("crash"), ["interrupted", "done"]);
    assert.deepEqual(story("endless"), ["cancelled"]);
    assert.match(tasks.find(({ name }) => name === "refuse").cause, /^RangeError at .*profile\.test\.ts:\d+/);
    for (const task of tasks) {
      const times = STATES.map((state) => task[`${state}Ms`]);
      assert.ok(times.every((ms) => ms >= 0));
      assert.ok(Math.abs(times.reduce((sum, ms) => sum + ms, task.submittedMs) - task.endedMs) < 0.01);
    }
    // However slow the machine, what the log says lies between what the task and the script saw.
    for (const { id, ms } of timed) {
      const { runningMs } = tasks.find((task) => task.id === id);
      assert.ok(runningMs > ms - 1 && runningMs < elapsedMs, `${ms} < ${runningMs} < ${elapsedMs}`);
    }
    assert.equal(workers.filter(({ changes }) => changes.some(({ change }) => change === "crashed")).length, 1);
    assert.deepEqual(
      jobs.map(({ cores, state }) => [cores, state]),
      [[2, "ended"]],
    );
    assert.equal(scaling.at(0).jobs, 1);
    assert.deepEqual(
      transfers.map(({ from, to, endedMs }) => [from, to, endedMs > 0]),
      [
        ["client", "scheduler", true],
        ["scheduler", tasks.find(({ name }) => name === "large").worker, true],
      ],
    );

    const file = join(
      runDirectory,
      readdirSync(runDirectory).find((name) => name.startsWith("events-")),
    );
    assert.equal(statSync(file).mode & 0o777, 0o600);
    assert.ok(statSync(file).size < 20 * tasks.length, `it has ${statSync(file).size} bytes`);
    for (const text of ["hush-", secret]) assert.ok(!readFileSync(file).includes(text), `it holds ${text}`);
  },
);

await t.test("the log of a scheduler that was killed shows what was done, running and queued", async (t) => {
  const { scheduler, connectionFile, client, startJob } = await loneScheduler(t);
  const job = await startJob();
  await client.gather(client.map((x) => x, range(100)));
  for (const future of client.map(blockUntil, ["/no/such/file", "/no/such/file"])) future.catch(() => undefined);
  const unfinished = async () =>
    (await readProfile(dirname(connectionFile))).tasks.flatMap((task) =>
      task.outcome === "unfinished" ? task.runningMs > 0 : [],
    );
  await until("the log shows one task running", async () => (await unfinished()).includes(true));
  scheduler.child.kill("SIGKILL");
  job.kill();
  await scheduler.ended;
  const { runs, jobs } = await readProfile(dirname(connectionFile));
  assert.deepEqual([runs[0].closed, runs[0].done, runs[0].unfinished], [false, 100, 2]);
  assert.deepEqual(await unfinished(), [true, false]);
  assert.deepEqual(
    jobs.map(({ id, cores }) => [id, cores]),
    [["job-0", 1]],
  );
});

await t.test("a thread's tasks follow each other, a parent spans its subtask, and spills are logged", async (t) => {
  const runDirectory = tempFolder(t);
  const { cluster, client } = await localCluster(t, { cores: 1, runDirectory, schedulerMemory: "1MiB" });
  await client.gather(client.with({ name: "tiny" }).map((x) => x, range(5000)));
  await client.with({ name: "parent" }).submit(() => currentTask().client.submit(sleep, 100));
  await client.submit((bytes) => bytes.length, client.scatter(new Uint8Array(2 ** 22)));
  await until("the spill is logged", async () => (await readProfile(runDirectory)).spills.length > 0);
  await cluster.close();
  const { tasks, spills } = await readProfile(runDirectory);
  const tiny = tasks.filter(({ name }) => name === "tiny");
  const backToBack = tiny
    .slice(1)
    .filter(({ startedMs }, at) => Math.abs(startedMs - tiny[at].startedMs - tiny[at].runningMs) < 0.002);
  assert.ok(backToBack.length > 0 && tiny.every(({ thread }) => thread === 0));
  const [parent, child] = ["parent", "sleep"].map((wanted) => tasks.find(({ name }) => name === wanted));
  assert.ok(parent.runningMs > child.runningMs && child.runningMs > 98);
  assert.equal(spills[0].place, "scheduler");
});

await t.test("data that has found its way into a stack stays out of the log", async (t) => {
  const runDirectory = tempFolder(t);
  const { cluster, client } = await localCluster(t, { cores: 1, runDirectory });
  const fail = (key) => {
    const error = { [key]: () => new Error(`first\n    at ${key} 12:30:45`) }[key]();
    throw Object.assign(error, { message: "second" });
  };
  await failureOf(client.submit(fail, "hush"));
  await cluster.close();
  const log = readFileSync(
    join(
      runDirectory,
      readdirSync(runDirectory).find((name) => name.startsWith("events-")),
    ),
  );
  assert.deepEqual([log.includes("profile.test.ts"), log.includes("hush")], [true, false]);
});
