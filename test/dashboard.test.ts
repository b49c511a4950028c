import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { LocalCluster } from "tsworker";
import { loneScheduler } from "./support/by-hand.ts";
import { localCluster } from "./support/local.ts";
import { tsworker } from "./support/processes.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { blockUntil } from "./support/tasks.ts";

const { cluster, client } = await localCluster(t, { cores: 1 });
const { origin, port, search, searchParams } = new URL(cluster.dashboardUrl);
const token = searchParams.get("token");

const viewOf = async (url, task = "") =>
  (await fetch(`${url.replace("/?", "/view?")}&${new URLSearchParams({ task })}`)).json();

await t.test("the dashboard listens on loopback, and answers only to its token, which is in no file", async () => {
  const local = `:${Number(port).toString(16).toUpperCase().padStart(4, "0")} 00000000:0000 0A`;
  assert.ok(readFileSync("/proc/net/tcp", "utf8").includes(`0100007F${local}`));
  const statusOf = async (path, options) => (await fetch(origin + path, options)).status;
  for (const path of ["/", "/view", "/metrics"]) {
    assert.equal(await statusOf(path + search), 200);
    assert.equal(await statusOf(path, { headers: { authorization: `Bearer ${token}` } }), 200);
    for (const wrong of ["", "?token=", `?token=${"0".repeat(32)}`, `?token=${"é".repeat(32)}`, `${search}0`])
      assert.equal(await statusOf(path + wrong), 401);
  }
  assert.equal(await statusOf(`/other${search}`), 404);
  assert.equal(await statusOf(`/${search}`, { method: "POST" }), 405);
  assert.equal(await statusOf(`/view${search}&windowMs=soon`), 400);
  assert.equal(await statusOf(`/view${search}&windowMs=Infinity`), 200);
  for (const path of readdirSync(cluster.runDirectory).map((name) => join(cluster.runDirectory, name)))
    if (statSync(path).isFile()) assert.ok(!readFileSync(path).includes(token), path);
});

await t.test("metrics count tasks, workers and jobs, with names escaped", async () => {
  await client.gather(client.with({ name: 'say "a\\b"' }).map((x) => x, range(3)));
  await failureOf(client.submit(() => JSON.parse("{")));
  const lines = (await (await fetch(`${origin}/metrics${search}`)).text()).trimEnd().split("\n");
  for (const line of lines) assert.match(line, /^# (HELP|TYPE) tsworker_\w+ .+$|^tsworker_\w+(\{.+\})? [\d.]+$/);
  const expected = [
    'tsworker_tasks_finished_total{outcome="done"} 3',
    'tsworker_tasks_finished_total{outcome="failed"} 1',
    String.raw`tsworker_function_tasks_total{function="say \"a\\b\"",outcome="done"} 3`,
    'tsworker_jobs{state="running"} 1',
    "tsworker_workers 1",
  ];
  for (const line of expected) assert.ok(lines.includes(line), line);
});

await t.test("it says why a task waits, by name or by id", async (t) => {
  const gate = join(tempFolder(t), "gate");
  const blocker = client.with({ name: "blocker" }).submit(blockUntil, gate);
  const find = async (query) => (await viewOf(cluster.dashboardUrl, query)).whereabouts;
  const [{ id }] = await until("it runs", async () => {
    const found = await find("blocker");
    return /has been running on worker/.test(found[0]?.why) && found;
  });
  const others = [
    ...client.with({ name: "queued" }).map((x) => -x, range(2)),
    client.with({ name: "dependent" }).submit((x) => x, blocker),
    ...client.with({ name: "sharing" }).map((x, shared) => [x, shared], [1], blocker),
  ];
  await client.status();
  assert.deepEqual(
    (await find("queued")).map(({ why }) => why),
    [
      "It is next in its queue, and no worker has room for it yet.",
      "It is behind 1 task in its queue, and no worker has room for it yet.",
    ],
  );
  for (const name of ["dependent", "sharing"])
    assert.equal((await find(name))[0].why, `It needs 1 unfinished future: task ${id} (blocker).`);
  assert.deepEqual(
    (await find("")).map(({ name }) => name),
    ["queued"],
  );
  assert.equal((await find(String(id)))[0].name, "blocker");
  writeFileSync(gate, "");
  await client.gather(others);
  assert.deepEqual(await find(String(id)), []);
});

await t.test("a view stays small after many tasks, and still shows them", async () => {
  await client.gather(client.with({ name: "many" }).map((x) => x, range(50_000)));
  const view = await until("they are drawn", async () => {
    const view = await viewOf(cluster.dashboardUrl);
    return Object.values(view.timeline.names).includes("many") && view;
  });
  assert.equal(view.functions.at(-1).done, 50_000);
  assert.ok(JSON.stringify(view).length < 300_000);
});

await t.test("a port that is taken is refused by name", async (t) => {
  const second = new LocalCluster({ cores: 1, dashboardPort: Number(port) });
  t.teardown(() => second.close());
  assert.match((await failureOf(second.client())).message, /dashboardPort.*EADDRINUSE/);
});

await t.test("the command gives the address, also of a scheduler that runs alone", async (t) => {
  const { connectionFile, client } = await loneScheduler(t);
  client
    .with({ name: "early" })
    .submit(() => 1)
    .catch(() => undefined);
  const { stdout, stderr } = await tsworker(t, ["dashboard", connectionFile]).ended;
  assert.match(stderr, new RegExp(`ssh -N -L ${new URL(stdout).port}:127\\.0\\.0\\.1:${new URL(stdout).port} \\S+`));
  assert.match((await viewOf(stdout.trim(), "early")).whereabouts[0].why, /no worker is connected/);
});

await t.test("the dashboard ends with its cluster", async () => {
  await cluster.close();
  await failureOf(fetch(cluster.dashboardUrl));
});
