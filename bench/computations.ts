// Times three computations of mixed grain on two threads, beside plain piscina, which has no network or scheduler.
import assert from "node:assert/strict";
import { Piscina } from "piscina";
import { LocalCluster } from "tsworker";
import { scatter, seeded } from "./adapt/pipelines.ts";
import { median, printTable, range } from "./table.ts";

const REPEATS = 3;
const filename = new URL("computations/kernels.mjs", import.meta.url).href;
const kernels = (await import(filename)) as Record<string, (item: object) => number>;

const random = seeded(1);
const sequence = (length: number): string =>
  range(length)
    .map(() => "ACGT"[Math.floor(4 * random())])
    .join("");
const ITEMS: Record<string, object[]> = {
  mandelbrotRow: range(2000).map((row) => ({ row, size: 2000 })),
  queens: range(15 ** 4).map((index) => ({
    size: 15,
    first: range(4).map((row) => Math.floor(index / 15 ** row) % 15),
  })),
  editDistance: range(5000).map(() => {
    const length = Math.min(5000, Math.ceil(150 * scatter(random, 1)));
    return { a: sequence(length), b: sequence(length) };
  }),
};

async function timed(run: () => Promise<unknown[]>): Promise<{ ms: number; results: unknown[] }> {
  const runs = [];
  while (runs.length < REPEATS) {
    const startMs = performance.now();
    runs.push({ results: await run(), ms: performance.now() - startMs });
  }
  return { ms: median(runs.map(({ ms }) => ms)), results: runs[0]!.results };
}

await using cluster = new LocalCluster({ cores: 2, processes: 2 });
const client = await cluster.client();
await cluster.waitForWorkers(2);
const pool = new Piscina({ filename, minThreads: 2, maxThreads: 2, name: "queens" });

const rows: (string | number)[][] = [["Computation", "Tasks", "tsworker, ms", "piscina, ms"]];
for (const [name, items] of Object.entries(ITEMS)) {
  const ours = await timed(() => client.gather(client.map(kernels[name]!, items)));
  const limit = await timed(() => Promise.all(items.map((item) => pool.run(item, { name }))));
  assert.deepEqual(ours.results, limit.results);
  rows.push([name, items.length, ours.ms, limit.ms]);
}
await pool.destroy();
printTable(rows);
