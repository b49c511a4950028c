import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import t from "tap";
import { openPage } from "../support/browser.ts";
import { FORMULA_NAME, HOSTILE_NAME, writeKnownRun } from "../support/known-run.ts";
import { tsworker } from "../support/processes.ts";
import { tempFolder } from "../support/setup.ts";

const { stdout } = await tsworker(t, ["report", await writeKnownRun(tempFolder(t))]).ended;
const url = pathToFileURL(stdout.trim()).href;

await t.test("the report shows the known run's figures, and its names as text", async (t) => {
  const { page, rowsOf, assertClean } = await openPage(t, url);
  assert.deepEqual(await page.locator(".tile strong").allInnerTexts(), ["10 s", "4", "1", "50%", "0.00444"]);
  assert.deepEqual(await rowsOf("functions"), [
    [HOSTILE_NAME, "1", "0", "3 s", "3 s", "3 s", "3 s", "3 s"],
    ["fit", "2", "0", "500 ms", "2 s", "2 s", "2 s", "2.5 s"],
    ["load", "1", "0", "1 s", "1 s", "1 s", "1 s", "1 s"],
    [FORMULA_NAME, "1", "1", "–", "–", "–", "–", "–"],
  ]);
  assert.deepEqual(await rowsOf("jobs"), [["7", "2", "2 s", "8 s", "50%", "Priority", "COMPLETED"]]);
  assert.match(await page.innerText("#critical-path"), /3 tasks in a chain ran for 6 s/);
  assert.match(await page.innerText("#failures"), /RangeError.*1 failed[^]*model\.ts:30[^]*TypeError.*1 repeated/);
  await assertClean();
});

await t.test("the timeline names the task under the pointer, and zooms", async (t) => {
  const { page, assertClean } = await openPage(t, url);
  const { x, y, width, height } = await page.locator("#timeline .u-over").boundingBox();
  const pointAt = (share, thread) =>
    page.mouse.move(x + share * width, y + (height * (thread + 0.5)) / 2, { steps: 3 });
  await pointAt(0.75, 0);
  assert.match(await page.innerText(".tip"), /^<script>.*\ntask \d+, 3 s\n7\.0 #0$/);
  await pointAt(0.45, 1);
  assert.match(await page.innerText(".tip"), /^fit\ntask \d+, 1 s, failed/);
  await pointAt(0.31, 0);
  await page.mouse.down();
  await pointAt(0.39, 0);
  await page.mouse.up();
  await pointAt(0.75, 0);
  assert.match(await page.innerText(".tip"), /^load\n/);
  await assertClean();
});
