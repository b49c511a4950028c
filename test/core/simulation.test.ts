import assert from "node:assert/strict";
import t from "tap";
import { Simulation } from "../support/simulation.ts";

/** One seed, or a range such as "0-9999". */
const [first, last = first] = (process.env.TSWORKER_SEEDS ?? "0-299").split("-").map(Number);

t.test("random graphs get the right results through delays, crashes, cut links and retirements", async (t) => {
  const seen = { futures: 0, succeeded: 0 };
  for (let seed = first; seed <= last; seed++) {
    const simulation = new Simulation(seed);
    try {
      simulation.runWithFaults(600);
      simulation.healAndDrain();
    } catch (cause) {
      throw new Error(`Replay with TSWORKER_SEEDS=${seed}: ${cause.message}`, { cause });
    }
    const { futures } = simulation.client;
    const succeeded = futures.filter(({ hasFailed }) => !hasFailed).length;
    for (const [name, count] of Object.entries({ ...simulation.seen, futures: futures.length, succeeded }))
      seen[name] = (seen[name] ?? 0) + count;
  }
  t.comment(seen);
  if (last - first < 100) return;
  assert.ok(seen.succeeded > seen.futures / 2, "most tasks should succeed");
  for (const [name, count] of Object.entries(seen)) assert.ok(count > (last - first) / 4, `too few ${name}`);
});
