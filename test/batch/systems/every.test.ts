// The scenario that every batch system must pass.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { currentTask } from "tsworker";
import { batchCluster, HALF_PENDING, newCluster, queue, queueShrinksTo } from "../../support/batch.ts";
import { end, ENDINGS, endingScript } from "../../support/endings.ts";
import { descendantsOf, script, writeFiles } from "../../support/processes.ts";
import { failureOf, range, tempFolder, until } from "../../support/setup.ts";
import { system } from "../../support/systems.ts";
import { sleep } from "../../support/tasks.ts";

const SUBMIT = { SlurmCluster: "sbatch", HTCondorCluster: "condor_submit", LSFCluster: "bsub" }[system.Class] ?? "qsub";

async function jobsThatRun(cluster, client) {
  const used = await client.gather(client.map(() => sleep(200).then(() => currentTask().worker), range(30)));
  const { workers } = await cluster.status();
  return [...new Set(used.map((id) => workers.find((worker) => worker.id === id).jobId))].sort();
}

t.test("scale(5) gives five one-host jobs that all run tasks, scale(2) leaves two, and close() none", async (t) => {
  const cluster = batchCluster(t, { cores: 3, memory: "1500MiB", walltime: "10m" });
  await cluster.scale(5);
  assert.equal(queue().length, 5);
  await cluster.waitForWorkers(5, { timeout: "90s" });
  for (const pattern of system.asked) assert.match(system.describe(queue()[4]), pattern);
  const client = await cluster.client();
  assert.deepEqual(await jobsThatRun(cluster, client), queue());
  assert.equal(await client.submit(() => process.env.OMP_NUM_THREADS), "1");
  const { jobs, workers } = await cluster.status();
  assert.deepEqual(
    jobs,
    queue().map((id) => ({ id, state: "running", reason: "" })),
  );
  assert.deepEqual(
    workers.map(({ threads }) => threads),
    Array(5).fill(3),
  );

  await cluster.scale(2);
  await queueShrinksTo(2);
  assert.deepEqual(await jobsThatRun(cluster, client), queue());
  await cluster.close();
  assert.deepEqual(queue(), []);
});

t.test("a killed job is replaced, and its task runs again", async (t) => {
  const client = await batchCluster(t).client();
  const first = await client.submit(() => process.pid);
  const future = client.submit(() => (process.pid === first ? new Promise(() => undefined) : "elsewhere"));
  await client.status();
  system.cancel(queue()[0]);
  assert.equal(await future, "elsewhere");
});

t.test("a refused submit gives the command and the system's own words", async (t) => {
  const [options, message] = system.refusal;
  const error = await failureOf(batchCluster(t, options).scale(3));
  assert.equal(error.code, "SUBMIT_REJECTED");
  assert.match(error.message, message);
});

t.test("jobs that die before they connect reject waiting work, with the id and the log", async (t) => {
  const cluster = batchCluster(t, { node: "/no/such/node" });
  cluster.scale(3);
  const error = await failureOf((await cluster.client()).submit(() => 1));
  assert.equal(error.code, "WORKERS_NOT_STARTING");
  assert.match(error.message, /last was job (\S+) .*job-\1\.log, ends:\n.*no\/such\/node: No such file/);
});

t.test("a held job is reported unasked", async (t) => {
  const running = script(
    t,
    `${newCluster({ directives: [system.hold] })} cluster.scale(2); await cluster.waitForWorkers(1);`,
  );
  await running.printed(/Jobs \S+, \S+ cannot start as things are: .*(held|hold|suspended)/i, "stderr");
  running.signalGroup("SIGINT");
  await queueShrinksTo(0);
});

t.test("the status shows which jobs wait, and why", async (t) => {
  const cluster = batchCluster(t, { reserve: { cores: 16 } });
  await cluster.scale(4);
  await cluster.waitForWorkers(2, { timeout: "90s" });
  const inState = async (wanted) => (await cluster.status()).jobs.filter(({ state }) => state === wanted);
  await until("there is a reason", async () =>
    (await inState("pending")).some(({ reason }) => /[a-z]{4}/.test(reason)),
  );
  assert.deepEqual(
    (await inState("pending")).map(({ id }) => id),
    queue(false),
  );
  assert.deepEqual(
    (await inState("running")).map(({ id }) => id),
    queue(true),
  );
  assert.deepEqual(
    (await cluster.status()).workers.map(({ threads }) => threads),
    [2, 2],
  );
});

t.test("odd names, paths and variables arrive unchanged, and the epilogue runs", async (t) => {
  const runDirectory = join(tempFolder(t), `my "logs", it's: 100%j %J $HOME $(X) #1`);
  const odd = `a b 'c' "d" $HOME $(X) \`id\` \\ \n#BSUB -q nope\n#$ -q nope\né`;
  const cluster = batchCluster(t, {
    name: system.oddName,
    runDirectory,
    env: { ODD: odd },
    epilogue: "sleep 1 && echo the epilogue ran",
  });
  await cluster.scale(2);
  const client = await cluster.client();
  await cluster.waitForWorkers(2, { timeout: "90s" });
  const [worker, variable, folder] = await client.submit(
    () => (console.log("# printed by a task"), [currentTask().worker, process.env.ODD, process.cwd()]),
  );
  assert.deepEqual([variable, folder], [odd, process.cwd()]);
  const { jobId } = (await cluster.status()).workers.find(({ id }) => id === worker);
  assert.ok(system.describe(jobId).includes(system.oddName));
  await cluster.close();
  assert.match(readFileSync(join(runDirectory, `job-${jobId}.log`), "utf8"), /printed by a task[^]*the epilogue ran/);
});

t.test("a submit that timed out but went through is found, and not doubled", async (t) => {
  const folder = writeFiles(tempFolder(t), {
    submit: `#!/bin/sh\n${SUBMIT} "$@" >/dev/null; touch "$0.done"; sleep 60`,
  });
  const cluster = batchCluster(t, {
    commands: { submit: join(folder, "submit") },
    commandTimeout: "3s",
    directives: [system.hold],
  });
  await cluster.scale(3);
  assert.ok(existsSync(join(folder, "submit.done")));
  assert.deepEqual((await cluster.status()).jobs.map(({ id }) => id).sort(), queue());
  assert.equal(queue().length, 3);
  await cluster.close();
  await queueShrinksTo(0);
});

// Not last: the process that cancels them looks for late jobs for a while, and must still find the system up.
t.test("if the coordinator is killed, the script cancels the jobs by their tag", async (t) => {
  const running = script(t, endingScript(HALF_PENDING, { last: "await client.submit(forever);" }));
  await running.printed(/workers/);
  running.child.stdin.end();
  process.kill(descendantsOf(running.child.pid)[0], "SIGKILL");
  assert.match((await running.ended).stderr, /CONNECTION_LOST/);
  await queueShrinksTo(0);
});

for (const [name, ending] of Object.entries(ENDINGS)) {
  t.test(`running and pending jobs leave the queue after ${name}`, async (t) => {
    const running = script(t, endingScript(HALF_PENDING, ending));
    await running.printed(/workers/);
    await until("the system shows them", () => queue(true).length === 2);
    assert.equal(queue(false).length, 2);
    assert.deepEqual(await end(running, ending), ending.exit);
    await queueShrinksTo(0);
  });
}
