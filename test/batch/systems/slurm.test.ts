import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { simulate } from "../../../examples/model.ts";
import { batchCluster, HALF_PENDING, newCluster, queue, queueShrinksTo } from "../../support/batch.ts";
import { end, ENDINGS, endingScript } from "../../support/endings.ts";
import { addExamples, install, packTarball, run } from "../../support/install.ts";
import { COMMAND, descendantsOf, linesOf, project, script, withoutWaitNotices } from "../../support/processes.ts";
import { until } from "../../support/setup.ts";

t.test("the opening example runs as written, from an installed package", async (t) => {
  const project = await install(t, await packTarball(t));
  const { stdout, stderr } = await run(
    addExamples(project, "module"),
    join(project, "node_modules/.bin/tsx"),
    "slurm.ts",
  );
  assert.deepEqual(
    [stdout, withoutWaitNotices(stderr)],
    [String(Math.max(...[1, 2, 3].map((seed) => simulate(seed, 1000)))), ""],
  );
  assert.deepEqual(queue(), []);
});

t.test("more jobs than fit in one array are all accepted", async (t) => {
  const cluster = batchCluster(t, { directives: ["--hold"], maxArraySize: 5000 });
  await cluster.scale({ jobs: 2100 });
  assert.deepEqual((await cluster.status()).jobs.map(({ id }) => id).sort(), queue());
  assert.equal(queue().length, 2100);
  await cluster.scale(7);
  await queueShrinksTo(7);
});

t.test("jobs leave the queue even if the script's folder was removed first", async (t) => {
  const running = script(t, endingScript(HALF_PENDING, ENDINGS["kill -9"]));
  await running.printed(/workers/);
  rmSync(running.folder, { recursive: true });
  await end(running, ENDINGS["kill -9"]);
  await queueShrinksTo(0);
});

t.test("jobs leave the queue even if the coordinator can no longer write its log", async (t) => {
  const running = script(t, endingScript(HALF_PENDING, ENDINGS["kill -9"]));
  await running.printed(/workers/);
  execFileSync("prlimit", [`--pid=${descendantsOf(running.child.pid)[0]}`, "--fsize=1"]);
  await end(running, ENDINGS["kill -9"]);
  await queueShrinksTo(0);
});

t.test("a submit that outlives a killed coordinator leaves no job, even without the run directory", async (t) => {
  const submit = [
    "sh",
    "-c",
    'copy=$(basename "$2"); cp "$2" "$copy"; rm -r run; touch started; sleep 2; sbatch -o /dev/null --hold "$copy" >submitted',
    "sh",
  ];
  const running = script(
    t,
    `${newCluster({ runDirectory: "run", commands: { submit } })} await cluster.scale(1).catch(() => cluster.close());`,
  );
  await until("it is submitting", () => existsSync(join(running.folder, "started")));
  process.kill(descendantsOf(running.child.pid)[0], "SIGKILL");
  assert.equal((await running.ended).code, 0);
  assert.match(readFileSync(join(running.folder, "submitted"), "utf8"), /Submitted/);
  assert.deepEqual(queue(), []);
});

t.test("a job that can never start shows Slurm's reason", async (t) => {
  const running = script(t, `${newCluster({ queue: "short", walltime: "1h" })} await cluster.waitForWorkers(1);`);
  await running.printed(/Job \d+ cannot start as things are: PartitionTimeLimit/, "stderr");
  running.signalGroup("SIGINT");
  await queueShrinksTo(0);
});

/** Runs `lines` as a batch job in a project with `main`, and gives the JSON that it prints. */
async function inAllocation(t, flags, lines, main) {
  const folder = project(t, { "main.mjs": main, "job.sh": ["#!/bin/bash", ...lines].join("\n") });
  await run(folder, "sbatch", "--wait", "--output=out", ...flags, "job.sh");
  return JSON.parse(linesOf(join(folder, "out")).find((line) => line.startsWith("[")));
}

t.test("inside an allocation, a scheduler and srun make a cluster", async (t) => {
  const lines = [
    `${process.execPath} ${COMMAND} scheduler --connection-file file &`,
    `srun ${process.execPath} ${COMMAND} file &`,
    "until [ -e file ]; do sleep 0.1; done",
    `${process.execPath} main.mjs`,
    "kill %1; wait",
  ];
  const main = `
    const client = await (await import("tsworker")).connect("file");
    while ((await client.status()).workers.length < 4);
    const { workers } = await client.status();
    console.log(JSON.stringify([await client.submit((x) => x + 1, 1), ...workers.map((worker) => [worker.threads, worker.memoryBytes / 2 ** 20])]));`;
  const flags = ["--nodes=2", "--ntasks-per-node=2", "--cpus-per-task=3", "--mem=2G"];
  assert.deepEqual(await inAllocation(t, flags, lines, main), [2, ...Array(4).fill([3, 1024])]);
});

t.test("a script that is itself an element of an array submits jobs of its own, and leaves none", async (t) => {
  const main = `${HALF_PENDING.replace("waitForWorkers(2)", "waitForWorkers(1)")}
    const client = await cluster.client();
    console.log(JSON.stringify(await client.submit(() => [process.env.SLURM_MEM_PER_NODE, process.env.SLURM_MEM_PER_CPU ?? "none"])));`;
  assert.deepEqual(await inAllocation(t, ["--array=7", "--mem-per-cpu=300M"], [`${process.execPath} main.mjs`], main), [
    "1024",
    "none",
  ]);
  assert.deepEqual(queue(), []);
});
