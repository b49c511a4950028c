// Replays pipelines on a simulated queue, under the real scaling policy and under models of Dask's and Parsl's.
import { dask, parsl } from "./adapt/models.ts";
import { tsworker } from "./adapt/ours.ts";
import { HELD_OUT, seeded, TUNED_ON, type Stage } from "./adapt/pipelines.ts";
import { CORES, MAX_JOBS, START_SECONDS, World } from "./adapt/world.ts";
import { printTable, sum } from "./table.ts";

const POLICIES = [tsworker, dask, parsl];
const WAITS = { "0 s": 0, "1 min": 60, "30 min": 1800 };
const SETS = {
  tuned: { shapes: TUNED_ON, seeds: [1] },
  "other-seeds": { shapes: TUNED_ON, seeds: [101, 102, 103] },
  "other-shapes": { shapes: HELD_OUT, seeds: [201, 202, 203] },
};

/** In core-hours and hours. */
interface Cost {
  idle: number;
  makespan: number;
}

const total = (costs: Cost[]): Cost => ({
  idle: sum(costs.map(({ idle }) => idle)),
  makespan: sum(costs.map(({ makespan }) => makespan)),
});
const cells = (costs: Cost[]): string[] =>
  costs.map(({ idle, makespan }) => `${idle.toFixed(1)} / ${makespan.toFixed(2)}`);

/** No policy, even one that knows the future, does better on either count, though none reaches both. */
function lowerBound(stages: Stage[], waitSeconds: number): Cost {
  // Waits are scattered, and the luckiest job's is rarely under half the median.
  let [endsAt, idle] = [waitSeconds / 2 + START_SECONDS, CORES * START_SECONDS];
  for (const { seconds, atSeconds } of stages) {
    const [work, longest] = [sum(seconds), Math.max(...seconds)];
    endsAt = Math.max(endsAt, (atSeconds ?? endsAt) + Math.max(work / (MAX_JOBS * CORES), longest));
    if (atSeconds === undefined) idle += Math.max(0, CORES * longest - work);
  }
  return { idle: idle / 3600, makespan: endsAt / 3600 };
}

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SETS)) {
  const { shapes, seeds } = SETS[name as keyof typeof SETS];
  const rows: [label: string, costs: Cost[]][] = [];
  const ourTotals: World["totals"][] = [];
  for (const [shape, make] of Object.entries(shapes)) {
    for (const [wait, waitSeconds] of Object.entries(WAITS)) {
      for (const isPreempted of [false, true]) {
        const runs = seeds.map((seed) => {
          const stages = make(seeded(seed));
          const costs = POLICIES.map((policy) => {
            const world = new World({ waitSeconds, isPreempted, seed });
            world.run(stages, policy());
            if (policy === tsworker) ourTotals.push(world.totals);
            return {
              idle: (world.totals.heldSeconds - sum(stages.map(({ seconds }) => sum(seconds)))) / 3600,
              makespan: world.now / 3600,
            };
          });
          return [...costs, lowerBound(stages, waitSeconds)];
        });
        rows.push([
          `${shape}, ${wait}${isPreempted ? ", pre-empted" : ""}`,
          runs[0]!.map((_, column) => total(runs.map((run) => run[column]!))),
        ]);
      }
    }
  }
  rows.push(["Sum", rows[0]![1].map((_, column) => total(rows.map(([, costs]) => costs[column]!)))]);
  const losses = ([ours, ...models]: Cost[]): string =>
    (["idle", "makespan"] as const)
      .filter((key) => models.slice(0, 2).some((model) => ours![key] > 1.01 * model[key]))
      .join(", ");
  const mostRunning = Math.max(...ourTotals.map((totals) => totals.mostRunning));
  const shareOf = (key: keyof World["totals"]): string =>
    `${Math.round((100 * sum(ourTotals.map((totals) => totals[key]))) / 3600 / rows.at(-1)![1][0]!.idle)}%`;
  console.log(
    `\nSet ${name}, seeds ${seeds.join(", ")}: idle core-hours / makespan in hours. At most ${mostRunning} of our jobs ran at once.\n`,
  );
  printTable([
    ["Pipeline", "tsworker", "Dask model", "Parsl model", "Lower bound", "We lose on"],
    ...rows.map(([label, costs]) => [label, ...cells(costs), losses(costs)]),
  ]);
  console.log(
    `\nOf our idle time, ${shareOf("besideSeconds")} is free cores beside a running task, and ${shareOf("lostSeconds")} is tasks that were cut short.`,
  );
}
