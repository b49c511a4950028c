import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import t from "tap";
import { network } from "../support/network.ts";
import { descendantsOf, linesOf } from "../support/processes.ts";
import { range, tempFolder, until } from "../support/setup.ts";
import { note, sleep } from "../support/tasks.ts";

const PRELUDE = `
  import assert from "node:assert/strict";
  import { appendFileSync, existsSync } from "node:fs";
  import { setTimeout as sleep } from "node:timers/promises";
  const range = (count) => Array.from({ length: count }, (_, index) => index);
  const joined = async (count) => { while ((await client.status()).workers.length < count) await sleep(50); };`;

const workerOf = (job) => until("the job has a worker", () => descendantsOf(job.child.pid)[0]);

// They mostly wait, so they run side by side.
t.jobs = 3;

t.test("graphs get the right answers while workers are killed, stopped and cut off", async (t) => {
  const { addHost } = await network(t, ["--heartbeat-timeout", "8s"]);
  const gate = join(tempFolder(t), "gate");
  const hosts = range(3).map(addHost);
  const jobs = hosts.map((host) => host.startJob());
  const home = addHost();
  const driver = home.run(`${PRELUDE}
    const mix = (left, right, salt) => left.map((x, at) => (31 * x + right[at] + salt) % 1000003);
    const slowMix = (...args) => sleep(20).then(() => mix(...args));
    await joined(3);
    const seeds = range(6).map((x) => new Int32Array(40_000).map((_, at) => x * at));
    let [expected, row] = [seeds, seeds.map((seed) => client.scatter(seed))];
    for (let round = 0; !existsSync(${JSON.stringify(gate)}); round++) {
      const small = client.map((x) => x + round, range(2000));
      for (const salt of range(5)) {
        const earlier = row;
        row = range(6).map((at) => client.submit(slowMix, earlier[at], earlier[(at + 1) % 6], salt));
        expected = range(6).map((at) => mix(expected[at], expected[(at + 1) % 6], salt));
        for (const future of earlier) future.release();
      }
      assert.deepEqual(await row[round % 6], expected[round % 6]);
      assert.deepEqual(await client.gather(small), range(2000).map((x) => x + round));
      console.log("round", round);
    }
    assert.deepEqual(await client.gather(row), expected);
    console.log("all right");`);

  const cutFor = async (host, ms) => {
    host.cut();
    await sleep(ms);
    host.mend();
  };
  const replaceJob = async (at, signal) => {
    for (const pid of [jobs[at].child.pid, await workerOf(jobs[at])]) process.kill(pid, signal);
    await jobs[at].ended;
    jobs[at] = hosts[at].startJob();
  };
  const faults = [
    async (at) => process.kill(await workerOf(jobs[at]), "SIGKILL"),
    (at) => cutFor(hosts[at], 3000),
    (at) => replaceJob(at, "SIGKILL"),
    async (at) => process.kill(await workerOf(jobs[at]), "SIGSTOP"),
    () => cutFor(home, 3000),
    (at) => replaceJob(at, "SIGTERM"),
    (at) => cutFor(hosts[at], 11_000),
  ];
  const rounds = () => driver.output.stdout.split("\n").length - 1;
  for (const [index, fault] of [...faults, ...faults].entries()) {
    await driver.printed(new RegExp(`round ${rounds() + 1}\n`));
    await fault(index % hosts.length);
  }
  note(gate);
  const { stdout, stderr } = await driver.ended;
  assert.match(stdout, /all right/, stderr);
  t.comment(`${rounds()} rounds`);
});

t.test("a worker and a client that are cut off for 30 s carry on, and nothing runs twice", async (t) => {
  const { addHost } = await network(t);
  const log = join(tempFolder(t), "log");
  const hosts = range(2).map(addHost);
  hosts[0].startJob();
  const driver = hosts[1].run(`${PRELUDE}
    const make = (x) => appendFileSync(${JSON.stringify(log)}, x + "\\n") ?? sleep(200).then(() => new Uint8Array(1e6).fill(x));
    const results = await client.gather(client.map(make, range(20)));
    console.log(results.map((bytes) => bytes.at(-1)).join());`);
  await until("some have run", () => linesOf(log).length >= 5);
  for (const host of hosts) host.cut();
  await sleep(30_000);
  for (const host of hosts) host.mend();
  const { stdout, stderr } = await driver.ended;
  assert.equal(stdout.trim(), range(20).join(), stderr);
  assert.deepEqual(linesOf(log).map(Number), range(20));
});

t.test("workers listen only on their link's address, and behind a firewall go through the scheduler", async (t) => {
  const { addHost } = await network(t);
  const hosts = range(3).map(addHost);
  for (const host of hosts) host.isolate();
  for (const host of hosts.slice(1)) host.startJob();
  const { stdout, stderr } = await hosts[0].run(`${PRELUDE}
    await joined(2);
    const parts = client.map((x) => sleep(100).then(() => ({ by: process.pid, bytes: new Uint8Array(1e6).fill(x) })), range(8));
    const seen = await client.submit((all) => [new Set(all.map(({ by }) => by)).size, all.map(({ bytes }) => bytes[0])], parts);
    console.log(JSON.stringify([...seen, (await parts[7]).bytes[0]]));`).ended;
  assert.equal(stdout.trim(), JSON.stringify([2, range(8), 7]), stderr);
  const [program, ...args] = hosts[1].inside;
  const listening = execFileSync(program, [...args, "ss", "-Hltn"], { encoding: "utf8" }).match(/\S+(?=:\d)/g);
  assert.deepEqual(listening, [hosts[1].address]);
});
