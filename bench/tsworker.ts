// Times tsworker on two one-thread workers, with default settings. It takes an `Order` and prints `Timings`, in JSON.
import assert from "node:assert/strict";
import { LocalCluster } from "tsworker";
import manifest from "../package.json" with { type: "json" };
import type { Order, Timings, WorkloadName } from "./sizes.ts";
import { workloads } from "./workloads.ts";

const { repeats, sizes } = JSON.parse(process.argv[2]!) as Order;

await using cluster = new LocalCluster({ cores: 2, processes: 2, resources: { token: 2 } });
const runs = workloads(cluster, await cluster.client());
await cluster.waitForWorkers(2);

const timings: Timings = { version: manifest.version, seconds: {} };
for (const [name, sizesToRun] of Object.entries(sizes)) {
  const bySize: number[][] = (timings.seconds[name] = []);
  for (const size of sizesToRun) {
    const seconds = [];
    while (seconds.length < repeats) {
      const startMs = performance.now();
      assert.equal(await runs[name as WorkloadName](size), size, name);
      seconds.push((performance.now() - startMs) / 1000);
    }
    bySize.push(seconds);
  }
}
console.log(JSON.stringify(timings));
