import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { openPage } from "../support/browser.ts";
import { HOSTILE_NAME } from "../support/known-run.ts";
import { localCluster } from "../support/local.ts";
import { failureOf, range, tempFolder, until } from "../support/setup.ts";
import { blockUntil } from "../support/tasks.ts";

const HOSTILE_MESSAGE = '<img src=x onerror="window.injected = true">';

const gate = join(tempFolder(t), "gate");
const { cluster, client } = await localCluster(t, { processes: 2 });
const { page, rowsOf, assertClean } = await openPage(t, cluster.dashboardUrl);
const shows = (selector, pattern) =>
  until(`${selector} shows ${pattern}`, async () => pattern.test(await page.innerText(selector)));

await t.test("the dashboard shows workers with their memory, and jobs", async () => {
  await shows("#workers", /(0 of 1[^]*\d MiB[^]*){2}/);
  assert.deepEqual(await rowsOf("jobs"), [["local-1", "running"]]);
  const [{ id }] = (await cluster.status()).workers;
  await page.getByLabel("Worker, host or job").fill(id);
  await until("one worker is left", async () => (await rowsOf("workers")).length === 1);
});

await t.test("it follows progress and errors, and shows users' text as text", async () => {
  const hostile = client.with({ name: HOSTILE_NAME });
  await client.gather(hostile.map((x) => x, range(20)));
  await failureOf(hostile.submit((text) => Promise.reject(new RangeError(text)), HOSTILE_MESSAGE));
  await shows("#errors", /RangeError: <img src=x[^]*at .*dashboard\.test\.ts:\d+/);
  assert.deepEqual(await rowsOf("progress"), [[HOSTILE_NAME, "20 of 21", "1"]]);
  await shows("#timeline", /<script>[^]*failed/);
  await assertClean();
});

await t.test("a click on a function leads from its task to the one that it waits for", async () => {
  const slow = client.with({ name: "slow" }).submit(blockUntil, gate);
  const last = client.with({ name: "last" }).submit(() => 1, slow);
  await page.getByRole("button", { name: "last" }).click();
  await shows("#waits", /It needs 1 unfinished future: task \d+ \(slow\)/);
  await page.getByRole("button", { name: "Look it up" }).click();
  await shows("#waits", /slow.*has been running on worker/);
  await shows("#timeline", /slow/);
  writeFileSync(gate, "");
  await last;
  await shows("#waits", /No unfinished task/);
});

await t.test("it pauses, and keeps its last view when the cluster has gone", async () => {
  await page.getByRole("button", { name: "Pause" }).click();
  await shows(".masthead", /paused/);
  await client.submit(() => 1);
  await page.getByRole("button", { name: "Resume" }).click();
  await shows(".tiles", /Done\s+23/);
  await assertClean();
  await cluster.close();
  await shows(".masthead", /disconnected/);
  await shows(".tiles", /Done\s+23/);
});
