import assert from "node:assert/strict";
import root from "tap";
import * as tsworker from "tsworker";
import { tempFolder, until } from "./setup.ts";
import { system } from "./systems.ts";

/** The promise to users: however a script ends, its jobs are out of the queue by then. */
const GONE_WITHIN_MS = 15_000;

// It has our jobs' name, and must survive every test.
const stranger = system.holdOne();
root.teardown(() => system.cancel(stranger));

/** The ids of the jobs in the queue, or of only those that are running or not. */
export function queue(running) {
  const jobs = system.queue();
  assert.ok(
    jobs.some(([id]) => id === stranger),
    "another job was cancelled",
  );
  return jobs
    .filter(([id, isRunning]) => id !== stranger && (running ?? isRunning) === isRunning)
    .map(([id]) => id)
    .sort();
}

export const queueShrinksTo = (count) =>
  until(`${count} jobs are left`, () => queue().length === count, GONE_WITHIN_MS);

export function batchCluster(t, options) {
  const cluster = new tsworker[system.Class]({ cores: 2, memory: "1GiB", runDirectory: tempFolder(t), ...options });
  t.teardown(() => cluster.close());
  return cluster;
}

/** A line of a script that makes `cluster`. */
export const newCluster = (options) =>
  `const cluster = new (await import("tsworker")).${system.Class}(${JSON.stringify({ cores: 1, memory: "1GiB", ...options })});`;

/** Two jobs fill the rig, so two run and two wait. */
export const HALF_PENDING = `${newCluster({ reserve: { cores: 16 } })}
  await cluster.scale(4);
  await cluster.waitForWorkers(2);`;
