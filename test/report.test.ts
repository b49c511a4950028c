import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { currentTask } from "tsworker";
import { HOSTILE_NAME, writeKnownRun } from "./support/known-run.ts";
import { localCluster } from "./support/local.ts";
import { linesOf, script, tsworker } from "./support/processes.ts";
import { failureOf, range, tempFolder } from "./support/setup.ts";

const known = await writeKnownRun(tempFolder(t));

async function report(t, args, options) {
  const { code, stdout, stderr } = await tsworker(t, ["report", "--json", ...args], options).ended;
  assert.equal(code, 0, stderr);
  return readFileSync(JSON.parse(stdout).file, "utf8");
}

const dataOf = (html) => JSON.parse(/id="data">(.*?)<\/script>/.exec(html)[1]);

await t.test("the report on the known run has its figures, and says what limited it", async (t) => {
  const html = await report(t, [known]);
  const { findings, criticalPath, slowest, failures, totals } = dataOf(html);
  assert.deepEqual(
    findings.map((text) => text.replace(/\. (More|Split) .*/, ".")),
    [
      "The work took 9 s, from the first submit to the last outcome. Tasks used 50% of the 16 core-seconds that the jobs held.",
      "44% of that time went to running tasks.",
      "33% of that time passed with no worker connected. Job 7 was pending for 2 s (Priority).",
      "14% of that time there were fewer tasks than threads.",
      "1 task failed, most often with RangeError.",
      "1 attempt had to be repeated.",
      "1 MiB of large values moved between processes.",
      "2 MiB of values were spilled to disk for lack of memory.",
    ],
  );
  assert.deepEqual(
    criticalPath.map(({ name }) => name),
    ["load", "fit", HOSTILE_NAME],
  );
  assert.equal(totals.criticalMs, 6000);
  assert.deepEqual(
    slowest.map(({ runningMs }) => runningMs),
    [3000, 2000, 1000, 1000, 500, 500],
  );
  assert.deepEqual(
    failures.map(({ title, failed, retried }) => [title, failed, retried]),
    [
      ["RangeError", 1, 0],
      ["TypeError", 0, 1],
    ],
  );
  assert.ok(!html.includes(HOSTILE_NAME));
});

await t.test("CSV has a row for each task, and no formula", async (t) => {
  const [head, ...rows] = (await report(t, [known, "--format", "csv"])).trimEnd().split("\n");
  assert.equal(rows.length, 5);
  const first = Object.fromEntries(head.split(",").map((column, at) => [column, rows[0].split(",")[at]]));
  assert.deepEqual([first.runId, first.name, first.queuedMs, first.runningMs], ["known", "load", "3000", "1000"]);
  assert.ok(rows[3].includes(`,"'=HYPERLINK(""x"", ""y"")",`));
});

await t.test("a trace has a slice for each attempt, on its thread", async (t) => {
  const { traceEvents } = JSON.parse(await report(t, [known, "--output", join(tempFolder(t), "trace.json")]));
  const threadOf = ({ tid }) => traceEvents.find((event) => event.ph === "M" && event.tid === tid).args.name;
  const slices = traceEvents.filter(({ ph, name }) => ph === "X" && /^(fit|job)/.test(name));
  assert.deepEqual(
    slices.map((slice) => [threadOf(slice), slice.ts / 1e6, slice.dur / 1e6]),
    [
      ["Job 7", 0, 2],
      ["Job 7", 2, 8],
      ["Thread 1", 4, 1],
      ["Thread 1", 5.5, 0.5],
      ["Thread 0", 4, 2],
    ],
  );
});

await t.test("the command names what is wrong, and fails", async (t) => {
  const [empty, damaged] = [tempFolder(t), tempFolder(t)];
  writeFileSync(join(damaged, "events-x-0.bin"), "garbage");
  const cases = [
    [[], /no run/],
    [[empty], /holds no event log/],
    [[damaged], /event log of run x .*not an event log/],
    [[known, "--format", "pdf"], /format.*pdf.*html/],
    [[known, "--output", join(empty, "absent/report.html")], /Cannot write the report.*ENOENT/],
  ];
  for (const [args, expected] of cases) {
    const { code, stderr } = await tsworker(t, ["report", ...args], { cwd: empty }).ended;
    assert.notEqual(code, 0);
    assert.match(stderr, expected);
  }
});

await t.test("with no path, the command takes the latest run in this folder", async (t) => {
  const { folder, ended } = script(
    t,
    `for (const name of ["earlier", "later"]) {
      const cluster = new LocalCluster({ cores: 1, runDirectory: \`.tsworker/\${name}\` });
      const client = await cluster.client();
      await client.with({ name }).submit(() => 1);
      console.log(await client.report());
      await cluster.close();
    }`,
  );
  const { stdout } = await ended;
  assert.equal(stdout, `${join(folder, "tsworker-report.html")}\n`.repeat(2));
  assert.equal(dataOf(await report(t, [], { cwd: folder })).functions[0].name, "later");
});

await t.test("a client reports on the run so far, up to its last task", async (t) => {
  const { client } = await localCluster(t, { cores: 1 });
  const folder = tempFolder(t);
  assert.equal(
    dataOf(readFileSync(await client.report(join(folder, "none.html")), "utf8")).findings[0],
    "No task was submitted.",
  );
  await client.gather(client.map((x) => x, range(50_000)));
  const { run, timeline } = dataOf(readFileSync(await client.report(join(folder, "report.html")), "utf8"));
  assert.deepEqual([run.done, run.closed], [50_000, false]);
  assert.ok(timeline.bars.length > 0 && timeline.bars.length <= 800, "so many tasks are drawn as a grid");
  assert.equal(linesOf(await client.report(join(folder, "tasks"), { format: "csv" })).length, 50_001);
  assert.match((await failureOf(client.report(folder))).message, /Cannot write the report.*EISDIR/);
  assert.match((await failureOf(client.submit(() => currentTask().client.report("x")))).message, /Only a script/);
});
