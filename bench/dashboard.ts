// Watches a real scheduler in chromium while it has a million tasks and 1,000 workers of 8 threads. The workers are
// only connections from this process, which answer for each task after a second or two.
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { dial, ONE_CORE, readConnectionFile, ToWorker, type ConnectionInfo, type FromWorker } from "@tsworker/protocol";
import { execaNode } from "execa";
import { chromium } from "playwright-core";
import { connect } from "tsworker";
import { median, printTable } from "./table.ts";

const [TASKS, WORKERS, THREADS] = [1_000_000, 1000, 8];
const WATCH_MS = 20_000;
const VIEWS = 10;
const COMMAND = join(import.meta.dirname, "../dist/command.cjs");

/** Resolves with the time between each two frames that the page draws. */
const FRAME_GAPS = `new Promise((resolve) => {
  const times = [];
  const note = (ms) => (times.push(ms), ms - times[0] < ${WATCH_MS} ? requestAnimationFrame(note) : resolve(times));
  requestAnimationFrame(note);
}).then((times) => times.slice(1).map((ms, at) => ms - times[at]))`;

async function startWorker(info: ConnectionInfo, index: number): Promise<void> {
  const names = { workerId: `${index}-0`, supervisorId: "all", jobId: `${index}`, host: `node${index}` };
  const offer = { ...ONE_CORE, cores: THREADS, memoryBytes: 2 ** 34 };
  const connection = await dial<FromWorker>(info, { type: "worker", ...names, pid: index, offer });
  const freeThreads = Array.from({ length: THREADS }, (_, thread) => thread);
  const run = async (id: number, thread = 0): Promise<void> => {
    const startMs = performance.now();
    await delay(1000 + 1000 * Math.random());
    const runs = { thread, startUs: 1000 * startMs, runningUs: [Math.round(1000 * (performance.now() - startMs))] };
    freeThreads.push(thread);
    connection.send([{ type: "finished", outcomes: { ids: [id], failed: [false], values: [0] }, runs }]);
  };
  connection.receive(ToWorker, (message) => {
    if (message.type === "assign") for (const id of message.tasks.ids) void run(id, freeThreads.pop());
  });
}

async function timeViews(url: string, task: string): Promise<[medianMs: number, longestMs: number, kilobytes: number]> {
  const [timesMs, sizes]: [number[], number[]] = [[], []];
  for (let view = 0; view < VIEWS; view++) {
    const startMs = performance.now();
    sizes.push((await (await fetch(`${url.replace("/?", "/view?")}&task=${task}`)).text()).length);
    timesMs.push(performance.now() - startMs);
    await delay(1000);
  }
  return [median(timesMs), Math.max(...timesMs), Math.max(...sizes) / 1000];
}

const folder = mkdtempSync(join(tmpdir(), "tsworker-bench-"));
const connectionFile = join(folder, "connection.json");
const flags = ["--connection-file", connectionFile, "--host", "127.0.0.1"];
const scheduler = execaNode(COMMAND, ["scheduler", ...flags], { nodeOptions: [], stdio: "ignore" });
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
while (!existsSync(connectionFile)) await delay(50);
const { stdout: url } = await execaNode(COMMAND, ["dashboard", connectionFile], { nodeOptions: [] });
const info = readConnectionFile(connectionFile);
await dial(info, { type: "supervisor", supervisorId: "all" });
for (let index = 0; index < WORKERS; index++) await startWorker(info, index);
const client = await connect(connectionFile);
const futures = client.with({ name: "simulate" }).map((x) => x, new Array<number>(TASKS).fill(0));
await futures[5 * WORKERS * THREADS];

const rows = [
  ["a view", ...(await timeViews(url, ""))],
  ["a view that looks up the last task", ...(await timeViews(url, `${TASKS}`))],
];
const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
await page.goto(url);
const gapsMs = await page.evaluate<number[]>(FRAME_GAPS);
if (process.argv[2]) await page.screenshot({ path: process.argv[2], fullPage: true });
printTable([
  ["", "Median ms", "Longest ms", "kB"],
  ...rows,
  ["between the page's frames", median(gapsMs), Math.max(...gapsMs), ""],
]);
console.log((await client.status()).tasks);
await browser.close();
await client.close();
scheduler.kill();
await scheduler.catch(() => undefined);
rmSync(folder, { recursive: true, force: true });
// The made-up workers would go on trying to reach the scheduler.
process.exit();
