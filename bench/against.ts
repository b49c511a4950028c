// Compares this checkout's throughput with that of another built one: `node bench/against.ts <directory> [rounds] [name]`.
// Both clusters stay up and alternate in short turns, so that other load on the machine affects both alike.
import { fork } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import type * as tsworker from "tsworker";
import { applyConfig, config, increment, lookUpWeight } from "./against-module.ts";
import { median, printTable, range } from "./table.ts";

const WARM_UP_TURNS = 4;
const TURNS = 12;

type Task = (x: number) => number;
type Workload = [taskCount: number, run: (client: tsworker.Client, items: number[]) => Promise<unknown>];

const createMap = (task: Task): Workload => [100_000, (client, items) => client.gather(client.map(task, items))];
const createSubmitLoop = (task: Task): Workload => [
  30_000,
  (client, items) => client.gather(items.map((item) => client.submit(task, item))),
];

const WORKLOADS: Record<string, Workload> = {
  "map, inline function": createMap((x) => x + 1),
  "map, stateless module": createMap(increment),
  "map, module with a config object": createMap(applyConfig),
  "submit, inline function": createSubmitLoop((x) => x + 1),
  "submit, stateless module": createSubmitLoop(increment),
  "submit, module with a config object": createSubmitLoop(applyConfig),
  "submit, module with a 100,000-row table": createSubmitLoop(lookUpWeight),
  "round trip": [
    500,
    async (client, items) => {
      for (const item of items) await client.submit((x) => x + 1, item);
    },
  ],
};

const [directory, rounds = "6", nameFilter = ""] = process.argv.slice(2);
if (directory === undefined) throw new Error("Give the directory of another built checkout.");
await (process.send ? serveTurns(directory) : compareRates(directory));

/** Answers each workload name that it is sent with the rate on two one-thread workers. */
async function serveTurns(checkout: string): Promise<void> {
  const { LocalCluster } = (await import(resolve(checkout, "dist/index.mjs"))) as typeof tsworker;
  const cluster = new LocalCluster({ cores: 2, processes: 2 });
  const client = await cluster.client();
  await cluster.waitForWorkers(2);
  for (let rate = 0; process.send!(rate); config.rate += 0.01) {
    const [name] = (await once(process, "message")) as [string];
    const [taskCount, run] = WORKLOADS[name]!;
    const items = range(taskCount);
    const startMs = performance.now();
    await run(client, items);
    rate = (1000 * taskCount) / (performance.now() - startMs);
  }
}

async function compareRates(other: string): Promise<void> {
  const pairsByWorkload = new Map(
    Object.keys(WORKLOADS)
      .filter((name) => name.includes(nameFilter))
      .map((name) => [name, [] as number[][]]),
  );
  for (let round = 0; round < Number(rounds); round++) {
    const children = [other, "."].map((checkout) => fork(import.meta.filename, [checkout]));
    await Promise.all(children.map((child) => once(child, "message")));
    for (const [name, pairs] of pairsByWorkload) {
      for (let turn = -WARM_UP_TURNS; turn < TURNS; turn++) {
        const pair = [0, 0];
        for (const side of turn % 2 === 0 ? [0, 1] : [1, 0]) {
          children[side]!.send(name);
          [pair[side]] = (await once(children[side]!, "message")) as [number];
        }
        if (turn >= 0) pairs.push(pair);
      }
    }
    for (const child of children) child.kill();
  }
  printTable([
    ["Tasks per second", "Other", "This", "Median change in a pair of turns"],
    ...Array.from(pairsByWorkload, ([name, pairs]) => [
      name,
      ...[0, 1].map((side) => median(pairs.map((pair) => pair[side]!))),
      `${(100 * median(pairs.map(([before, after]) => after! / before! - 1))).toFixed(1)}%`,
    ]),
  ]);
}
