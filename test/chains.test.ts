import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { currentTask } from "tsworker";
import { localCluster } from "./support/local.ts";
import { linesOf } from "./support/processes.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { note, sleep, spin } from "./support/tasks.ts";

const { client } = await localCluster(t, { cores: 2, processes: 2 });

const [LENGTH, ODD_ONE] = [3000, 2000];

/** One function makes every link, so that it counts as brief by the time it comes to the odd one. */
function chainWith(oddStep, through = client) {
  const step = (last) => (last.count === ODD_ONE ? oddStep(last) : { count: last.count + 1 });
  const links = [through.scatter({ count: 0 })];
  for (const at of range(LENGTH)) links.push(through.submit(step, links[at]));
  return links;
}

const assertCounts = async (links) =>
  assert.deepEqual(
    (await client.gather(links)).map(({ count }) => count),
    range(links.length),
  );

await t.test("a result that is handed on is a copy, which the next task may change", async () => {
  await assertCounts(chainWith((last) => Object.assign(last, { count: last.count + 1 })));
});

await t.test("a chain goes on past a large result, a slow task and one that waits for a subtask", async () => {
  await assertCounts(chainWith(({ count }) => ({ count: count + 1, bulk: new Uint8Array(2 ** 20) })));
  await assertCounts(chainWith(({ count }) => sleep(150).then(() => ({ count: count + 1 }))));
  await assertCounts(chainWith((last) => currentTask().client.submit(({ count }) => ({ count: count + 1 }), last)));
});

await t.test("a failure in a chain fails the rest with the same error, unless a retry mends it", async () => {
  const failOnce = ({ count }) =>
    currentTask().attempt === 1 ? Promise.reject(new Error("odd")) : { count: count + 1 };
  const links = chainWith(failOnce);
  const outcomes = await client.gather(links.map((link) => link.settled()));
  assert.equal(
    outcomes.findIndex(({ status }) => status === "rejected"),
    ODD_ONE + 1,
  );
  assert.ok(outcomes.slice(ODD_ONE + 1).every(({ reason }) => reason.message === "odd"));
  await assertCounts(chainWith(failOnce, client.with({ retries: 1 })));
});

await t.test("a chain survives a crash in its middle, and only a link that keeps crashing is blamed", async () => {
  const crash = () => process.kill(process.pid, "SIGKILL") && spin();
  await assertCounts(chainWith(({ count }) => (currentTask().attempt === 1 ? crash() : { count: count + 1 })));
  const links = chainWith(crash);
  for (const link of links) link.catch(() => undefined);
  assert.equal((await failureOf(links[ODD_ONE + 1])).code, "WORKER_CRASHED");
  await assertCounts(links.slice(0, ODD_ONE + 1));
});

await t.test("cancelling a running link runs none of those behind it", async (t) => {
  const file = join(tempFolder(t), "log");
  const heedSignal = () => new Promise((resolve) => currentTask().signal.addEventListener("abort", resolve));
  const step = (count) => (count < ODD_ONE ? count + 1 : (note(file, count), heedSignal().then(() => count + 1)));
  const links = [client.scatter(0)];
  for (const at of range(LENGTH)) links.push(client.submit(step, links[at]));
  for (const link of links) link.catch(() => undefined);
  await until("the odd link runs", () => existsSync(file));
  links[ODD_ONE + 1].cancel();
  assert.equal((await failureOf(links.at(-1))).code, "CANCELLED");
  await client.gather(client.map(sleep, [50, 50]));
  assert.deepEqual(linesOf(file), [String(ODD_ONE)]);
});
