import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import t from "tap";
import { end, ENDINGS, endingScript } from "./support/endings.ts";
import { localCluster } from "./support/local.ts";
import { descendantsOf, isAlive, script } from "./support/processes.ts";
import { failureOf, until } from "./support/setup.ts";

const LOCAL = "const cluster = new LocalCluster({ cores: 1 }); await cluster.waitForWorkers(1);";
const CLIENT = `${LOCAL} const client = await cluster.client();`;

for (const [name, ending] of Object.entries(ENDINGS)) {
  t.test(`no process outlives a script that ends by ${name}`, async (t) => {
    const running = script(t, endingScript(LOCAL, ending));
    await running.printed(/workers/);
    const processes = descendantsOf(running.child.pid);
    assert.equal(processes.length, 3);
    assert.deepEqual(await end(running, ending), ending.exit);
    await until("they are gone", () => !processes.some(isAlive));
  });
}

t.test("close() rejects what is pending, waits for the workers, and removes the temporary folder", async (t) => {
  const { cluster, client } = await localCluster(t);
  const [{ pid }] = (await cluster.status()).workers;
  const pending = client.submit(() => new Promise(() => undefined));
  await Promise.all([cluster.close(), cluster.close()]);
  assert.deepEqual([isAlive(pid), existsSync(dirname(cluster.connectionFile))], [false, false]);
  for (const work of [pending, cluster.client(), cluster.scale(1)])
    assert.match((await failureOf(work)).message, /cluster was closed/);
});

t.test("a task that nobody awaits keeps the script alive, and its failure is logged", async (t) => {
  const { code, stdout, stderr } = await script(
    t,
    `${CLIENT}
    client.submit(() => new Promise((resolve) => setTimeout(resolve, 300)).then(() => console.log("ran")));
    client.map(() => { throw new Error("unseen"); }, [1, 2, 3]);
    await client.submit(() => { throw new Error("handled"); }).catch(() => {});`,
  ).ended;
  assert.deepEqual([code, stdout], [0, "ran\n"]);
  assert.match(stderr, /^tsworker: 3 tasks failed.*Error: unseen\n.*main\.mjs:4:\d+\)?\n$/);
});

t.test("a script that only scales exits, and says how to keep a cluster", async (t) => {
  const { code, stderr } = await script(t, "new LocalCluster({ cores: 1 }).scale(2);").ended;
  assert.equal(code, 0);
  assert.match(stderr, /run `tsworker cluster`/);
});

t.test("a script that blocks its event loop past the heartbeat timeout loses nothing", async (t) => {
  const { stdout } = await script(
    t,
    `const client = await new LocalCluster({ cores: 1, heartbeatTimeout: "1500ms" }).client();
    const before = await client.submit(() => process.pid);
    const during = client.submit(() => process.pid);
    await new Promise(setImmediate);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4000);
    console.log(before === await during, before === await client.submit(() => process.pid));`,
  ).ended;
  assert.equal(stdout, "true true\n");
});

t.test("a script's own Ctrl-C handler can go on using the cluster, and nohup survives a logout", async (t) => {
  const running = script(
    t,
    `${CLIENT}
    const interrupted = new Promise((resolve) => process.once("SIGINT", resolve));
    const pid = await client.submit(() => process.pid);
    const timer = setInterval(() => {}, 1000);
    console.log("ready");
    await interrupted;
    console.log(pid === await client.submit(() => process.pid));
    clearInterval(timer);`,
    { prefix: ["nohup"] },
  );
  await running.printed(/ready/);
  running.signalGroup("SIGHUP");
  running.signalGroup("SIGINT");
  assert.deepEqual(await running.ended, { code: 0, signal: null, stdout: "ready\ntrue\n", stderr: "" });
});

t.test("what tasks print reaches the terminal in whole lines and bounded, and the job's log in full", async (t) => {
  const { ended, folder } = script(
    t,
    `const client = await new LocalCluster({ cores: 2, runDirectory: "run" }).client();
    await client.gather(client.map(async (name) => {
      process.stdout.write(name);
      await new Promise((resolve) => setTimeout(resolve, 50));
      console.log(" ends");
    }, ["a", "b"]));
    await client.gather(client.map(async () => (await import("node:stream/promises")).pipeline([], process.stdout), [1, 2]));
    await client.submit(() => void process.stderr.write("unfinished"));
    await client.with({ timeout: 100 }).submit(() => { console.log("last words"); for (;;); }).catch(() => {});
    console.log("id", await client.submit(() => { for (let i = 0; i < 50000; i++) console.log("line", i); return currentTask().id; }));`,
  );
  const { stdout, stderr } = await ended;
  const lines = stdout.trimEnd().split("\n");
  assert.deepEqual([...lines.slice(0, 2).sort(), ...lines.slice(2, 4)], ["a ends", "b ends", "last words", "line 0"]);
  assert.ok(lines.length < 10_000);
  assert.match(stderr, /^unfinished\ntsworker: .*lines are left out/);
  const log = readFileSync(join(folder, "run/job-local-1.log"), "utf8");
  assert.equal(log.split(`[task ${lines.at(-1).slice("id ".length)}] line `).length - 1, 50_000);
});

t.test("work that waits says why: for want of workers, or of threads that actors hold", async (t) => {
  const unscaled = script(t, `${CLIENT} await cluster.scale(0); await client.submit(() => 1);`);
  const crowded = script(
    t,
    `${CLIENT} globalThis.held = client.actor(class {}); await client.status(); await client.submit(() => 1);`,
  );
  await unscaled.printed(/is still waiting, since no worker is connected\. 1 job ended/, "stderr");
  await crowded.printed(/is still waiting, since actors hold the threads/, "stderr");
});

t.test("a module that starts a cluster is not evaluated on a worker, and a task cannot start one", async (t) => {
  const lib =
    'import { LocalCluster } from "tsworker"; export const client = await new LocalCluster({ cores: 1 }).client(); export const one = () => 1;';
  const { stdout } = await script(
    t,
    `import { client, one } from "./lib.mjs";
    console.log(await client.submit(one), await client.submit(() => one()),
      await client.submit(async () => void (await new LocalCluster().client())).catch((error) => error.message));`,
    { files: { "lib.mjs": lib } },
  ).ended;
  assert.match(stdout, /^1 1 A cluster cannot be started on a worker/);
});
