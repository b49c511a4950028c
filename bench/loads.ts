// Times tsworker under many workers, clients and tasks, and over a network. Arguments pick loads by name.
import assert from "node:assert/strict";
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { LocalCluster } from "tsworker";
import { flush, handle } from "../packages/scheduler/src/core/core.ts";
import { State } from "../packages/scheduler/src/core/state.ts";
import { Rig, timeMap, timeMaps } from "./loads/rig.ts";
import { median, printTable, range } from "./table.ts";

const TASKS = 200_000;

type Rows = (string | number)[][];

async function onLocalCluster<T>(workers: number, run: (cluster: LocalCluster) => Promise<T>): Promise<T> {
  await using cluster = new LocalCluster({ cores: workers, processes: workers, memory: `${workers}GiB` });
  await cluster.waitForWorkers(workers);
  return await run(cluster);
}

async function manyWorkers(): Promise<Rows> {
  const rows: Rows = [["Workers", "Submit, ms", "Submit and gather, ms"]];
  for (const count of [2, 1000]) {
    await using rig = await Rig.start();
    await rig.addStandIns(count, 1, 0);
    const { submit, all } = await timeMaps(rig.client, TASKS);
    rows.push([`${count} stand-ins`, 1000 * submit, 1000 * all]);
  }
  for (const count of [2, 48]) {
    const { submit, all } = await onLocalCluster(count, async (cluster) => timeMaps(await cluster.client(), TASKS));
    rows.push([`${count} real`, 1000 * submit, 1000 * all]);
  }
  return rows;
}

function manyClients(): Promise<Rows> {
  return onLocalCluster(2, async (cluster) => {
    const rows: Rows = [["Clients", "Tasks per second", "Median client, ms", "Slowest, ms"]];
    for (const count of [1, 50]) {
      const clients = await Promise.all(range(count).map(() => cluster.client()));
      const rounds = [];
      while (rounds.length < 3) {
        const startMs = performance.now();
        const ends = clients.map((client) =>
          timeMap(client, (5 * TASKS) / count).then(() => performance.now() - startMs),
        );
        rounds.push(await Promise.all(ends));
      }
      const slowestMs = median(rounds.map((ends) => Math.max(...ends)));
      rows.push([count, (5000 * TASKS) / slowestMs, median(rounds.map(median)), slowestMs]);
    }
    return rows;
  });
}

function manyTasks(): Promise<Rows> {
  return onLocalCluster(2, async (cluster) => {
    const client = await cluster.client();
    const rows: Rows = [["Tasks in one map", "ms"]];
    for (const count of [1e5, 1e6]) rows.push([count, 1000 * (await timeMaps(client, count)).all]);
    return [...rows, [1e7, 1000 * (await timeMap(client, 1e7)).all]];
  });
}

/** The scheduler's core alone, so that its heap can be weighed. */
function queuedBytes(): Promise<Rows> {
  setFlagsFromString("--expose-gc");
  const weigh = (): number => (runInNewContext("gc()"), getHeapStatistics().used_heap_size);
  const [state, ids] = [new State(), range(1000)];
  const policy = {
    reserves: { cores: 1, memoryBytes: 0, gpus: 0, resources: [] },
    priority: 0,
    retries: 0,
    rerun: true,
  };
  const call = { id: 0, name: "task", functionKey: "task", body: new Uint8Array(), policy, needs: null };
  handle(state, { type: "joined", peer: 0, hello: { type: "client" } });
  handle(state, { type: "client-message", peer: 0, message: { type: "call", ...call } });
  const before = weigh();
  for (const batch of ids) {
    const tasks = {
      ids: ids.map((at) => 1 + 1000 * batch + at),
      calls: ids.map(() => 0),
      args: ids,
      needs: ids.map(() => null),
    };
    handle(state, { type: "client-message", peer: 0, message: { type: "submit", tasks } });
    flush(state);
  }
  const bytes = weigh() - before;
  assert.equal(state.counts.unfinished, 1e6);
  return Promise.resolve([
    ["Queued tasks", "Bytes each"],
    [1e6, bytes / 1e6],
  ]);
}

async function ceiling(): Promise<Rows> {
  const rows: Rows = [["Stand-ins", "Threads each", "Tasks per CPU-second", "Cores kept busy"]];
  for (const [count, threads] of [
    [100, 128],
    [1000, 32],
    [10_000, 8],
  ] as const) {
    await using rig = await Rig.start();
    await rig.addStandIns(count, threads, 100);
    const before = rig.schedulerCpuSeconds;
    await timeMap(rig.client, 2 * TASKS);
    const rate = (2 * TASKS) / (rig.schedulerCpuSeconds - before);
    rows.push([count, threads, rate, rate / 10]);
  }
  return rows;
}

const LOADS = { workers: manyWorkers, clients: manyClients, tasks: manyTasks, queue: queuedBytes, ceiling };
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(LOADS)) {
  console.log();
  printTable(await LOADS[name as keyof typeof LOADS]());
}
