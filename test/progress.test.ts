import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import t from "tap";
import { Row } from "../packages/client/src/progress/row.ts";
import { plainLine } from "../packages/client/src/progress/text.ts";
import { project, script, start } from "./support/processes.ts";
import { site } from "./support/site.ts";

t.jobs = 2;

const HELPERS = `import { existsSync } from "node:fs";
  import { setTimeout as delay } from "node:timers/promises";
  const range = (length) => Array.from({ length }, (_, index) => index);
  async function gate(name) { while (!existsSync(name)) await delay(10); }`;
const CLIENT = `${HELPERS} const client = await new LocalCluster({ cores: 2 }).client();`;

/** The last line for each function, up to its rate. */
function finalCounts(stderr) {
  const lines = stderr.matchAll(/^tsworker: (\S+): (\S+(?:, \S+ (?:failed|cancelled))*),.* took /gm);
  return Object.fromEntries(Array.from(lines, ([, name, counts]) => [name, counts]));
}

/** The rows that a terminal is left with. It knows only the erasing of whole rows, and keeps any other code as text. */
function screenAfter(output) {
  const [first, ...redraws] = output.replaceAll("\x1b", "␛").split(/\r␛\[(?=\d+A␛\[J)/);
  const rowsOf = (text) => text.replace(/␛\[(\?7[lh]|\d+m)/g, "").split("\r\n");
  return redraws.reduce(
    (rows, redraw) => [...rows.slice(0, -1 - parseInt(redraw)), ...rowsOf(redraw.replace(/^\d+A␛\[J/, ""))],
    rowsOf(first),
  );
}

function onTerminal(t, source, redirect = "") {
  const folder = project(t, { "main.mjs": `import { LocalCluster } from "tsworker";\n${source}` });
  const command = `stty cols 100 rows 30; "${process.execPath}" main.mjs ${redirect}`;
  const running = start(t, "script", ["-qec", command, "/dev/null"], { cwd: folder, env: { TERM: "xterm" } });
  return { ...running, open: (name) => writeFileSync(join(folder, name), "") };
}

t.test("given futures are counted by function, and a failure is neither thrown nor hidden", async (t) => {
  const { stdout, stderr, code } = await script(
    t,
    `${CLIENT}
    const early = client.submit(function square() {});
    await early;
    const squares = client.map(function square(x) { if (x === 7) throw new Error("unlucky"); }, range(1500));
    const stuck = client.with({ name: "stuck" }).submit(gate, "never");
    const sum = client.reduce(function item(x) { return x; }, range(5000), (a, b) => a + b);
    client.submit(function unshown() {});
    const shown = client.progress([early, ...squares, stuck.settled(), sum]);
    stuck.cancel();
    await shown;
    console.log(squares.at(-1).status, sum.status);
    await Promise.all([client.progress([]), client.progress(client.with({ name: "one" }).submit(() => 1))]);
    await client.submit(async () => { const { client } = currentTask(); await client.progress(client.map(function sub() {}, [1, 2])); });
    try { client.progress([1]); } catch (error) { console.log(error.message); }`,
  ).ended;
  assert.deepEqual([code, stdout], [0, "fulfilled fulfilled\nInvalid futures[0] 1: give a future.\n"]);
  assert.deepEqual(finalCounts(stderr), {
    square: "1,500/1,501, 1 failed",
    stuck: "0/1, 1 cancelled",
    item: "5,000/5,000",
    one: "1/1",
    sub: "2/2",
  });
  assert.match(stderr, /nothing has awaited the result: .*unlucky/);
  assert.equal(stderr, stripVTControlCharacters(stderr));
});

t.test("with no argument it follows all the client's work, and lets the script end", async (t) => {
  const { stdout, stderr, code } = await script(
    t,
    `${CLIENT}
    const before = client.map(function before() {}, range(20));
    await client.progress();
    console.log(before.every(({ status }) => status === "fulfilled"));
    for await (const x of client.stream(function all(x) { return x; }, range(300).values()));
    for await (const x of client.stream(function some(x) { return x; }, range(300))) if (x === 9) break;
    await client.reduce(function bad() { throw new Error("no"); }, range(1), Math.max).catch(() => {});
    await client.reduce(function item(x) { return x; }, range(3000).values(), Math.max);
    await client.actor(class Counter { add() {} }).add();
    for (const index of range(30)) await client.with({ name: "task" + index }).submit(() => 1);
    await client.stream(function unread(x) { return x; }, [1, 2]).next();`,
  ).ended;
  assert.deepEqual([code, stdout], [0, "true\n"]);
  const { before, all, some, bad, item, Counter } = finalCounts(stderr);
  assert.deepEqual(
    [before, all, some, bad, item, Counter],
    ["20/20", "300/300", "10/300, 290 cancelled", "0/1, 1 failed", "3,000/3,000", "2/2"],
  );
  assert.match(stderr, /\(others\): 26\/27[^\n]*\n$/);
});

t.test("a plain line has the rate, the time left, and the jobs that run and wait", async (t) => {
  const main = `${HELPERS} import { createCluster } from "tsworker";
    const cluster = createCluster();
    await cluster.scale(3);
    const client = await cluster.client();
    await client.progress(client.map(gate, [".", ".", "go"]));
    await cluster.close();`;
  const { folder, env } = site(t, { room: 1, files: { "main.mjs": main } });
  const running = start(t, process.execPath, ["main.mjs"], { cwd: folder, env });
  await running.printed(
    /^tsworker: gate: 2\/3, [\d.]+\/(s|min), \d+ s left; 1 job running, 2 pending \(Resources\); 1 thread$/m,
    "stderr",
  );
  writeFileSync(join(folder, "go"), "");
  assert.deepEqual(finalCounts((await running.ended).stderr), { gate: "3/3" });
});

t.test("on a terminal, bars stay below whatever is printed, and a name stays text", async (t) => {
  const running = onTerminal(
    t,
    `${CLIENT}
    async function talk(x) { await gate("talk"); console.log("out", x); await delay(5); console.error("err", x); }
    const odd = Object.defineProperty(() => 1, "name", { value: "a\\x1b[2J\\r\\n\\u202eb" });
    const talks = client.map(talk, range(40));
    client.progress(client.submit(gate, "end"));
    const shown = client.progress([...talks, client.submit(odd)]);
    await gate("talk");
    await talks[0];
    await shown;
    process.stdout.write("half a ");
    await delay(300);
    process.stdout.write(Buffer.from("line\\n"));
    await gate("end");`,
  );
  await running.printed(/talk .*─.* 0\/40[^]*1 job running, 0 pending; 2 threads/);
  running.open("talk");
  await running.printed(/half a line/);
  running.open("end");
  const rows = screenAfter((await running.ended).stdout);
  const printed = Array.from({ length: 40 }, (_, index) => [`out ${index}`, `err ${index}`]).flat();
  assert.deepEqual(rows.slice(0, 80).sort(), printed.sort());
  assert.match(
    rows.slice(80).join("\n"),
    /^talk +━+ +40\/40 .*\na\\x1b\[2J\\x0d\\x0a\\u202eb +━+ +1\/1 .*\nhalf a line\ngate +━+ +1\/1 .*\n$/,
  );
});

t.test("no bars are drawn while another program prints the script's output on the same terminal", async (t) => {
  const { ended } = onTerminal(t, `${CLIENT} await client.progress(client.submit(function one() {}));`, "| cat");
  assert.deepEqual(finalCounts((await ended).stdout), { one: "1/1" });
});

t.test("the rate is the recent one, without what was restored or the wait for a worker", async () => {
  const row = new Row("f");
  for (let task = 0; task < 2000; task++) row.addTask(task < 1000);
  const finish = (count, atMs) => {
    for (let task = 0; task < count; task++) row.settleTask("done");
    return plainLine(row.measure(atMs));
  };
  row.restartRate(0);
  assert.equal(finish(1000, 1000), "f: 1,000/2,000");
  assert.equal(finish(100, 10_000), "f: 1,100/2,000, 10/s, 1 min 30 s left");
  for (let minute = 1; minute < 50; minute++) finish(2, minute * 60_000);
  assert.equal(finish(2, 50 * 60_000), "f: 1,200/2,000, 2.0/min, 6 h 40 min left");
});
