// Runs many tasks while workers are killed and replaced, and prints each process's memory as it goes.
// The argument is the number of tasks, in millions. It fails if the second half of the run needs much more than the first.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { LocalCluster } from "tsworker";
import { printTable, range } from "./table.ts";

const TASKS = Number(process.argv[2] ?? 20) * 1e6;
const ROUND = 50_000;
const ROWS = 10;
const ROUNDS_PER_KILL = 10;
const GROWTH_ALLOWED = 1.2;

const field = (pid: number, name: string): number =>
  Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]);
const mibOf = (pid: number): number => field(pid, "RssAnon") / 1024;

await using cluster = new LocalCluster({ cores: 2, processes: 2, memory: "2GiB" });
const client = await cluster.client();
await cluster.waitForWorkers(2);
// This one is never killed, so that what it leaks would show.
const survivor = (await client.status()).workers[0]!.pid;
const supervisor = field(survivor, "PPid");
const pids = { Client: process.pid, Scheduler: field(supervisor, "PPid"), Supervisor: supervisor, Worker: survivor };

// A chain of large values runs through the whole soak, so its lineage would grow if nothing cut it.
const step = (counts: Int32Array): Int32Array => counts.fill(counts[0]! + 1);
let [chain, steps, kills] = [client.scatter<Int32Array>(new Int32Array(20_000)), 0, 0];
const samples: number[][] = [];
for (let round = 0; round < TASKS / ROUND; round++) {
  const futures = client.map((x) => (x % 100 === 0 ? { x, round } : x + round), range(ROUND));
  for (let count = 0; count < 20; count++, steps++) chain = client.submit(step, chain);
  const victim = (await client.status()).workers.find(({ pid }) => pid !== survivor);
  if (victim && round % ROUNDS_PER_KILL === 0) kills += Number(process.kill(victim.pid, "SIGKILL"));
  const results = await client.gather(futures);
  assert.deepEqual([results[100], results.at(-1)], [{ x: 100, round }, ROUND - 1 + round]);
  assert.equal(await client.submit((counts) => counts[0], chain), steps);
  samples.push(Object.values(pids).map(mibOf));
}

const meanOf = (from: number, to: number, column: number): number => {
  const part = samples.slice(from * samples.length, to * samples.length);
  return part.reduce((sum, sample) => sum + sample[column]!, 0) / part.length;
};
const names = Object.keys(pids);
printTable([
  ["Tasks", ...names.map((name) => `${name}, MiB`)],
  ...range(ROWS).map((row) => [
    ((row + 1) * TASKS) / ROWS,
    ...names.map((_, column) => meanOf(row / ROWS, (row + 1) / ROWS, column)),
  ]),
]);
console.log(`${kills} workers were killed.`);
for (const [column, name] of names.entries())
  assert.ok(meanOf(0.75, 1, column) < GROWTH_ALLOWED * meanOf(0.25, 0.5, column), `${name} keeps growing`);
