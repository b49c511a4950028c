import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { threadId } from "node:worker_threads";
import t from "tap";
import { connect } from "tsworker";
import { COMMAND, isAlive, linesOf, start, tsworker, writeFiles } from "./support/processes.ts";
import { range, tempFolder, until } from "./support/setup.ts";
import { sleep } from "./support/tasks.ts";

async function scheduler(t, file = join(tempFolder(t), "connection.json")) {
  const running = tsworker(t, ["scheduler", "--connection-file", file]);
  await until("it is listening", () => existsSync(file));
  const client = await connect(file);
  t.teardown(() => client.close());
  const workers = (count) =>
    until(`${count} workers are up`, async () => {
      const { workers } = await client.status();
      return workers.length === count && workers;
    });
  return { ...running, file, client, workers };
}

t.test("--cores 8 --processes 2 gives two workers of four threads, and one that dies is restarted", async (t) => {
  const { file, client, workers, child } = await scheduler(t);
  const job = tsworker(t, [file, "--cores", "8", "--processes", "2", "--memory", "16GiB"]);
  const [first, second] = await workers(2);
  for (const { threads, memoryBytes } of [first, second]) assert.deepEqual([threads, memoryBytes], [4, 8 * 2 ** 30]);
  const places = await client.gather(client.map(() => sleep(200).then(() => `${process.pid} ${threadId}`), range(8)));
  assert.equal(new Set(places).size, 8);

  process.kill(first.pid, "SIGKILL");
  const after = await until(
    "it is replaced",
    async () => (await workers(2)).every(({ pid }) => pid !== first.pid) && workers(2),
  );
  assert.deepEqual(JSON.parse((await tsworker(t, ["status", file, "--json"]).ended).stdout).workers, after);
  child.kill("SIGINT");
  assert.equal((await job.ended).code, 0);
  assert.ok(!after.some(({ pid }) => isAlive(pid)) && !existsSync(file));
});

t.test("without flags a worker takes its batch allocation, or else its affinity", async (t) => {
  const { file, workers } = await scheduler(t);
  tsworker(t, [file], { env: { SLURM_CPUS_PER_TASK: "1", SLURM_MEM_PER_NODE: "512", SLURM_JOB_ID: "77" } });
  const [{ threads, memoryBytes, jobId }] = await workers(1);
  assert.deepEqual([threads, memoryBytes, jobId], [1, 512 * 2 ** 20, "77"]);
  assert.ok(availableParallelism() > 1, "this test needs two cores");
  start(t, "taskset", ["--cpu-list", "0", process.execPath, COMMAND, file]);
  assert.deepEqual(
    (await workers(2)).map((worker) => worker.threads),
    [1, 1],
  );
});

t.test("a worker waits for a scheduler that starts late, and exits when it stays away", async (t) => {
  const file = join(tempFolder(t), "connection.json");
  const job = tsworker(t, [file, "--cores", "1", "--death-timeout", "4s"]);
  await job.printed(/Offering/, "stderr");
  const { workers, child } = await scheduler(t, file);
  const [{ pid }] = await workers(1);
  child.kill("SIGKILL");
  const { code, stderr } = await job.ended;
  assert.deepEqual([code, isAlive(pid)], [1, false]);
  assert.match(stderr, /--death-timeout of 4 s.*127\.0\.0\.1:\d+: ECONNREFUSED.*`interface` or `advertise`/);
});

t.test("a scheduler replaces neither a live scheduler's file nor any other kind", async (t) => {
  const { file } = await scheduler(t);
  const folder = writeFiles(tempFolder(t), { "notes.txt": "keep me" });
  const cases = [
    [file, /still running/],
    [join(folder, "notes.txt"), /not a JSON object/],
    [folder, /EISDIR/],
    [join(folder, "no/file"), /Cannot write/],
  ];
  for (const [path, message] of cases)
    assert.match((await tsworker(t, ["scheduler", "--connection-file", path]).ended).stderr, message);
  assert.deepEqual([existsSync(file), linesOf(join(folder, "notes.txt"))], [true, ["keep me"]]);
});

t.test("tsworker cluster serves scripts until it is interrupted", async (t) => {
  const running = tsworker(t, ["cluster", "--cores", "1", "--scale", "2"]);
  const [, file] = await running.printed(/^(.*)\n/);
  const client = await connect(file);
  const pid = await client.submit(() => process.pid);
  assert.match((await tsworker(t, ["status", file]).ended).stdout, /^Tasks +1 done[^]*^local-\d +running +\S+ +1 +1 /m);
  running.signalGroup("SIGINT");
  assert.deepEqual([(await running.ended).code, isAlive(pid)], [0, false]);
});

t.test("with no argument it lists the commands, and each has help of its own", async (t) => {
  const { code, stderr } = await tsworker(t, []).ended;
  const names = stderr.split("Commands:")[1].match(/(?<=^ {2})(?!help)\w+/gm);
  assert.deepEqual([code, names.includes("doctor")], [1, true]);
  for (const name of names)
    assert.match((await tsworker(t, [name, "--help"]).ended).stdout, new RegExp(`^Usage: tsworker ${name} `));
});

t.test("a bad flag exits with one line that names it", async (t) => {
  const cases = [
    [["file", "--cores", "many"], /Invalid cores 'many'/],
    [["file", "--cores", "2", "--processes", "3"], /processes 3.*only 2 cores/],
    [["file", "--memory", "16"], /memory '16'.*unit/],
    [["file", "--resource", "license"], /as in license=2/],
    [["status", "/no/such/file"], /Cannot read the connection file/],
    [["cluster", "--system", "slurm"], /needs the cores/],
    [["stauts"], /no command "stauts". Did you mean "status"/],
    [["clustr", "--cores", "2"], /Did you mean "cluster"/],
    [["frobnicate", "--json"], /no command "frobnicate".*--help/],
    [["--cores", "1"], /missing required argument 'connection-file'/],
  ];
  for (const [args, message] of cases) {
    const { code, stderr } = await tsworker(t, args).ended;
    assert.deepEqual([code, stderr.trimEnd().split("\n").length], [1, 1]);
    assert.match(stderr, message);
  }
});

t.test("a walltime that is used up, and a missing TMPDIR, are named", async (t) => {
  const file = join(tempFolder(t), "connection.json");
  const late = await tsworker(t, [file, "--walltime", "60", "--elapsed", "58"]).ended;
  assert.match(late.stderr, /took \S+ s to start, which leaves no time in its walltime of 60 s/);
  const homeless = await tsworker(t, ["scheduler", "--connection-file", file], { env: { TMPDIR: "/no/such" } }).ended;
  assert.match(homeless.stderr, /no\/such.* Set TMPDIR/);
  assert.deepEqual([late.code, homeless.code], [1, 1]);
});
