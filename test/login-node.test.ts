import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import t from "tap";
import { connect } from "tsworker";
import { COMMAND, linesOf, start } from "./support/processes.ts";
import { failureOf, tempFolder } from "./support/setup.ts";
import { commandsIn, site } from "./support/site.ts";

t.jobs = 2;

const LONG_AGO = new Date(Date.now() - 3 * 86_400_000);

function editRecord({ recordFile }, changes, touched = new Date()) {
  writeFileSync(recordFile, JSON.stringify({ ...JSON.parse(readFileSync(recordFile, "utf8")), ...changes }));
  utimesSync(recordFile, touched, touched);
}

t.test("a detached cluster is found, shown, scaled and stopped without a path", async (t) => {
  const { run, json, begin, detach, queue } = site(t, {
    room: 3,
    profile: "pools: { big: { cores: 2, processes: 2 } }",
  });
  const cluster = await detach("--scale", "5");
  const watching = begin("status", "--watch", "--json");
  await watching.printed(/"Resources".*"workers":\[(\{[^}]*\},?){3}\]/);
  const { stdout } = await run("status");
  assert.match(stdout, /^Jobs +3 running, 2 pending$/m);
  assert.match(stdout, /^1 +running +\S+ +1 +1 +1 GiB\n2 +running.*\n3 +running.*\n4, 5 +pending +Resources$/m);

  const bounds = async (...args) => {
    const { pool, minJobs, maxJobs } = await json("scale", ...args);
    return [pool, minJobs, maxJobs];
  };
  assert.deepEqual(await bounds("3", "--pool", "big"), ["big", 2, 2]);
  assert.deepEqual(await bounds("--adapt", "--jobs", "4", "--min", "1", "--pool", "big"), ["big", 1, 4]);
  assert.match((await run("scale", "3", cluster.runDirectory)).stdout, /fixed at 3 jobs/);

  assert.equal((await run("stop")).code, 0);
  assert.deepEqual([queue(), (await watching.ended).code], [[], 0]);
  await cluster.gone();
  const after = await run("status");
  assert.equal(after.code, 1);
  assert.match(after.stderr, /No cluster is running. The latest, .tsworker\/\S+, ended/);
  assert.match((await run("logs", "--job", "2")).stdout, /^\d\d:\d\d:\d\d INFO {2}worker: Offering 1 core/);
});

t.test("a detached cluster whose folder is removed ends, since nothing could stop it otherwise", async (t) => {
  const { detach, queue } = site(t);
  const cluster = await detach("--scale", "1");
  assert.equal(queue().length, 1);
  rmSync(cluster.runDirectory, { recursive: true });
  await cluster.gone();
  assert.deepEqual(queue(), []);
});

t.test("a local cluster's report outlives it, and its clients hear that it was stopped", async (t) => {
  const { run, json, detach } = site(t);
  const cluster = await detach("--system", "local", "--cores", "1");
  const client = await connect(cluster.connectionFile);
  const failure = failureOf(client.submit(() => new Promise((resolve) => setTimeout(resolve, 600_000))));
  await client.status();
  const { file } = await json("report");
  await run("stop");
  await cluster.gone();
  assert.deepEqual([file, cluster.runDirectory].map(existsSync), [true, false]);
  assert.match((await failure).message, /The cluster was closed/);
});

t.test("--detach passes on a refusal, and its exit code", async (t) => {
  const { run } = site(t, { files: { "bin/sbatch": "#!/bin/sh\necho invalid account >&2; exit 1" } });
  const { code, stdout, stderr } = await run("cluster", "--detach", "--scale", "1");
  assert.deepEqual([code, stdout], [1, ""]);
  assert.match(stderr, /invalid account/);
});

const PRINTING = `import { currentTask, LocalCluster } from "tsworker";
  const [runDirectory, jobs, count, text] = process.argv.slice(2);
  const cluster = new LocalCluster({ cores: 1, runDirectory });
  await Promise.all([cluster.scale(Number(jobs)), cluster.waitForWorkers(Number(jobs))]);
  const client = await cluster.client();
  const print = (item) => (console.log(item + "\\rhalf"), console.error('{"level":30}'), currentTask().id);
  const ids = await client.gather(client.map(print, Array.from({ length: count }, (_, index) => text ?? index)));
  await cluster.close();
  console.log(JSON.stringify(ids));`;

t.test("10,000 printing tasks make a log for each job, in which one task's lines are found by its id", async (t) => {
  const runDirectory = tempFolder(t);
  const { run, json, folder, env } = site(t, { files: { "print.mjs": PRINTING } });
  const idsOfTasks = async (...args) => {
    const { stdout } = await start(t, process.execPath, ["print.mjs", runDirectory, ...args], { cwd: folder, env })
      .ended;
    return JSON.parse(stdout.trimEnd().split("\n").at(-1));
  };
  const ids = await idsOfTasks("2", "10000");
  assert.deepEqual(
    readdirSync(runDirectory).filter((name) => name.endsWith(".log")),
    ["coordinator.log", "job-local-1.log", "job-local-2.log"],
  );
  assert.equal((await run("logs", "--task", String(ids[7777]))).stdout, '7777\rhalf\n{"level":30}\n');

  const first = join(
    runDirectory,
    readdirSync(runDirectory)
      .find((name) => name.startsWith("run-"))
      .replace("run-", "connection-"),
  );

  // A later run in the same directory uses the same ids and files.
  const [id] = await idsOfTasks("1", "1", "again");
  assert.ok(ids.includes(id));
  const { stdout } = await run("logs", "--task", String(id), "--json");
  assert.deepEqual(stdout.trimEnd().split("\n").map(JSON.parse), [
    { job: "local-1", task: id, msg: "again\rhalf" },
    { job: "local-1", task: id, msg: '{"level":30}' },
  ]);
  assert.equal((await run("logs", first, "--task", String(id))).stdout, `${ids.indexOf(id)}\rhalf\n{"level":30}\n`);
  await assert.rejects(json("logs", "--job", "local-2"), /has logs only for local-1\./);
});

t.test("a log is JSON in a file, and plain on a terminal", async (t) => {
  const folder = tempFolder(t);
  const worker = `"${process.execPath}" "${COMMAND}" none.json --cores 1 --death-timeout 1ms`;
  const { stdout } = await start(t, "script", ["-qc", `${worker}; ${worker} 2>log`, "/dev/null"], { cwd: folder })
    .ended;
  assert.match(stdout, /^\d\d:\d\d:\d\d INFO {2}worker: Offering 1 core.*\r\n\S+ WARN {2}worker: Waiting/);
  assert.match(JSON.parse(linesOf(join(folder, "log"))[0]).msg, /^Offering 1 core/);
});

t.test("cleanup cancels the jobs of dead runs, and no others", async (t) => {
  const { run, json, detach, queue, folder, env } = site(t, {
    files: { "jobs/99": "99|PENDING|Priority|theirs.sh\n" },
  });
  const live = await detach("--scale", "1");
  const dead = await detach("--scale", "2", "--run-directory", join(folder, "kept"));
  const remote = await detach("--scale", "1");
  assert.match((await run("stop")).stderr, /3 clusters are running. Say which/);
  await Promise.all([dead.crash(), remote.crash()]);
  // Its pid now belongs to another process.
  editRecord(dead, { pid: process.pid });
  // One cannot be reached but touches its record, and the other has stopped touching it but answers.
  const elsewhere = { host: "login2", pidSpace: "another boot" };
  editRecord(remote, elsewhere);
  editRecord(live, elsewhere, LONG_AGO);
  const cancelled = [{ runDirectory: dead.runDirectory, cancelled: ["2", "3"] }];

  assert.deepEqual((await json("cleanup", "--dry-run")).dead, cancelled);
  writeFileSync(join(folder, "down"), "");
  const failing = await run("cleanup");
  rmSync(join(folder, "down"));
  assert.deepEqual([failing.code, queue()], [1, ["1", "2", "3", "4", "99"]]);
  assert.match(failing.stdout, /kept could not be cleaned up:[^]*Unable to contact slurm controller/);
  assert.deepEqual((await commandsIn(t, tempFolder(t), env).json("cleanup")).dead, cancelled);
  assert.deepEqual(queue(), ["1", "4", "99"]);

  for (const name of readdirSync(remote.runDirectory)) utimesSync(join(remote.runDirectory, name), LONG_AGO, LONG_AGO);
  assert.deepEqual((await json("cleanup", "--remove-older-than", "4d", "--dry-run")).removed, []);
  const { stdout } = await run("cleanup", "--remove-older-than", "0s");
  assert.match(stdout, /is dead. Job 4 cancelled.\nRemoved 1 run folder/);
  assert.deepEqual(queue(), ["1", "99"]);
  assert.deepEqual(
    [live, dead, remote].map(({ runDirectory }) => existsSync(runDirectory)),
    [true, true, false],
  );
});

t.test("cleanup asks the queue that the dead run used, whichever its own variables name", async (t) => {
  const { folder, env, queue } = site(t, {
    profile: "commands: { status: bin/far }",
    files: { "bin/far": '#!/bin/sh\n[ "$SLURM_CLUSTERS,$SLURM_CONF" != far, ] || exec squeue "$@"' },
  });
  const dead = await commandsIn(t, folder, { ...env, SLURM_CLUSTERS: "far" }).detach("--scale", "1");
  await dead.crash();
  const outcome = await commandsIn(t, folder, { ...env, SLURM_CONF: "near.conf" }).json("cleanup");
  assert.deepEqual([outcome.dead[0].cancelled, queue()], [["1"], []]);
});

t.test("cleanup does not take one host's empty HTCondor queue for another's", async (t) => {
  const { run, detach } = site(t, { files: { "bin/condor_q": "#!/bin/sh\necho []" } });
  const dead = await detach("--system", "htcondor", "--cores", "1", "--memory", "1GiB");
  await dead.crash();
  editRecord(dead, { host: "login2", pidSpace: "another boot" }, LONG_AGO);
  const { code, stdout } = await run("cleanup");
  assert.equal(code, 1);
  assert.match(stdout, /in the queue of login2\. Run `tsworker cleanup` there/);
});

t.test("init writes the site's queues into a config that doctor finds well, and replaces none unasked", async (t) => {
  const sinfo =
    "#!/bin/sh\nprintf '%s\\n' '007*|up|5:00|2+|3000+' 'long|up|infinite|64|256000' 'old|down|1:00:00|8|8000'";
  const { run, json, folder, queue } = site(t, { room: 1, files: { "bin/sinfo": sinfo } });
  const config = () => readFileSync(join(folder, "tsworker.config.yaml"), "utf8");
  const before = config();
  assert.deepEqual([(await run("init")).code, config()], [1, before]);
  const { system, queues } = await json("init", "--force");
  assert.deepEqual([system, queues.map(({ name }) => name)], ["slurm", ["007", "long"]]);
  assert.match(
    config(),
    /local:\n +system: local[^]*cores: 2\n +memory: 3000MiB\n +walltime: 00:05:00[^]*queue: "007"/,
  );

  const { ok, steps } = await json("doctor");
  assert.deepEqual([ok, steps.map(({ state }) => state)], [true, Array(7).fill("ok")]);
  assert.deepEqual([queue(), readFileSync(join(folder, "submits"), "utf8")], [[], "\n"]);
});

async function closedPort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  server.close();
  return port;
}

/** Leaves a job with no way to the scheduler: as if on another host, with a port that is closed. */
const CUT_OFF = `#!/bin/sh\nsed -i 's/"host": .*/"host": "login2",/; s/"port": .*/"port": ${await closedPort()},/' .tsworker/*/connection-*.json`;

const FAULTS = [
  [
    "commands found",
    { profile: "commands: { cancel: no-such-scancel }" },
    /Not found on \S+: no-such-scancel[^]*login node/,
  ],
  ["script accepted", { files: { "bin/sbatch": "#!/bin/sh\necho bad account >&2; exit 1" } }, /bad account[^]*account/],
  ["job started", { room: 0 }, /still pending[^]*--timeout/, "--timeout=1s"],
  ["job started", { profile: "prologue: 'echo no module; exit 3'" }, /no module[^]*Check the prologue/],
  [
    "Node version",
    { profile: "node: bin/old", files: { "bin/old": "#!/bin/sh\necho v24.9.0" } },
    /has Node v24.9.0[^]*Node 26 or later/,
  ],
  [
    "files visible",
    {
      profile: "wrapper: [bin/hide]",
      files: { "bin/hide": '#!/bin/bash\nexec "${@/*command.cjs//gone/command.cjs}"' },
    },
    /cannot read \/gone\/command.cjs[^]*file system/,
  ],
  [
    "connection made",
    { profile: "deathTimeout: 1ms, prologue: bin/cut", files: { "bin/cut": CUT_OFF } },
    /ECONNREFUSED[^]*interface or advertise/,
  ],
];

for (const [step, setting, message, ...flags] of FAULTS)
  t.test(`doctor stops at "${step}" and says how to mend it`, async (t) => {
    const { run, queue } = site(t, { room: 1, ...setting });
    const { code, stdout } = await run("doctor", ...flags);
    assert.deepEqual([code, /^✗ (.*)$/m.exec(stdout)?.[1], queue()], [1, step, []]);
    assert.match(stdout, message);
  });
