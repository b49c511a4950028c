// Times each kind of work without a checkpoint, while saving to one, and when resumed from it, on two one-thread
// workers. An argument picks the kinds whose name contains it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { LocalCluster, type Client, type Future } from "tsworker";
import { median, printTable, range, sum } from "./table.ts";

const REPEATS = 3;
const MIB = 2 ** 20;

const total = async (client: Client, futures: Future<number>[]): Promise<number> => sum(await client.gather(futures));
const one = (_: unknown): number => 1;

/** Each returns its size, as counted from the results. */
type Run = (client: Client, size: number) => PromiseLike<number>;
const KINDS: [name: string, unit: string, sizes: number[], run: Run][] = [
  ["map", "tasks", [100, 200_000], (client, n) => total(client, client.map(one, range(n)))],
  [
    "submit",
    "tasks",
    [100, 100_000],
    (client, n) =>
      total(
        client,
        range(n).map((x) => client.submit(one, x)),
      ),
  ],
  [
    "one task at a time",
    "tasks",
    [100, 3000],
    async (client, n) => {
      let count = 0;
      for (const x of range(n)) count += await client.submit(one, x);
      return count;
    },
  ],
  [
    "stream",
    "tasks",
    [100, 100_000],
    async (client, n) => {
      let count = 0;
      for await (const result of client.stream(one, range(n))) count += result;
      return count;
    },
  ],
  [
    "map, objects in and out",
    "tasks",
    [100, 30_000],
    async (client, n) => {
      const items = range(n).map((seed) => ({ seed, label: "run" }));
      const results = await client.gather(client.map(({ seed }) => ({ seed, count: 1 }), items));
      return sum(results.map(({ count }) => count));
    },
  ],
  [
    "map of futures",
    "tasks",
    [100, 40_000],
    async (client, n) => 2 * (await total(client, client.map(one, client.map(one, range(n / 2))))),
  ],
  ["reduce", "items", [100, 5000], (client, n) => client.reduce(one, range(n), (a, b) => a + b)],
  [
    "results of 16 MiB",
    "MiB",
    [16, 128],
    async (client, n) => {
      const arrays = await client.gather(client.map((x) => new Uint8Array(16 * MIB).fill(x), range(n / 16)));
      return sum(arrays.map(({ length }) => length / MIB));
    },
  ],
  [
    "arguments of 16 MiB",
    "MiB",
    [16, 128],
    (client, n) => {
      const arrays = range(n / 16).map((x) => new Uint8Array(16 * MIB).fill(x));
      return total(
        client,
        client.map(({ length }) => length / MIB, arrays),
      );
    },
  ],
];

/** Takes turns, so that a busy machine slows all three alike. */
async function measure(run: Run, size: number, client: Client, folder: string): Promise<number[]> {
  const rates: number[][] = [[], [], []];
  for (let repeat = 0; repeat <= REPEATS; repeat++) {
    const [saving, resumed] = [join(folder, `saving-${repeat}`), join(folder, `resumed-${repeat}`)];
    for (const [column, checkpoint] of [undefined, saving, resumed].entries()) {
      // A process reads a folder only once, so under a new name it finds what a new run would.
      if (checkpoint === resumed) renameSync(saving, resumed);
      const startMs = performance.now();
      assert.equal(await run(client.with({ checkpoint }), size), size);
      if (repeat > 0) rates[column]!.push((1000 * size) / (performance.now() - startMs));
    }
  }
  return rates.map(median);
}

const [, , filter = "", childSize] = process.argv;
if (childSize === undefined) {
  const rows: (string | number)[][] = [["work", "size", "plain, per s", "saving", "of plain", "resumed"]];
  for (const [name, unit, sizes] of KINDS.filter(([name]) => name.includes(filter))) {
    for (const size of sizes) {
      // A process of its own, since a process keeps count of all the tasks that it has checkpointed.
      const printed = execFileSync(process.execPath, [...process.execArgv, import.meta.filename, name, String(size)]);
      const [plain = 0, saving = 0, resumed = 0] = JSON.parse(String(printed)) as number[];
      const share = `${Math.round((100 * saving) / plain)}%`;
      rows.push([name, `${size.toLocaleString("en")} ${unit}`, plain, saving, share, resumed]);
    }
  }
  printTable(rows);
} else {
  const folder = mkdtempSync(join(tmpdir(), "tsworker-bench-"));
  await using cluster = new LocalCluster({ cores: 2, processes: 2 });
  try {
    const client = await cluster.client();
    await cluster.waitForWorkers(2);
    const [, , , run] = KINDS.find(([name]) => name === filter)!;
    console.log(JSON.stringify(await measure(run, Number(childSize), client, folder)));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
