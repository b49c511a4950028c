import assert from "node:assert/strict";
import { chromium } from "playwright-core";
import root from "tap";
import "./setup.ts";

const browser = await chromium.launch({ executablePath: process.env.TSWORKER_TEST_CHROMIUM ?? "/usr/bin/chromium" });
root.teardown(() => browser.close());

/** `assertClean` fails if the page has thrown, broken its policy, run a user's text, or asked another site for anything. */
export async function openPage(t, url) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  t.teardown(() => page.close());
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  await page.route(
    ({ origin }) => origin !== new URL(url).origin,
    (route) => {
      problems.push(route.request().url());
      return route.abort();
    },
  );
  await page.goto(url);
  const assertClean = async () => {
    assert.deepEqual(problems, []);
    assert.equal(await page.evaluate("window.injected"), undefined);
  };
  const rowsOf = async (id) =>
    (await page.locator(`#${id} tbody tr`).allInnerTexts()).map((row) => row.trim().split(/\s*\t\s*/));
  return { page, assertClean, rowsOf };
}
