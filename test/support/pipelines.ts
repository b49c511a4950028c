import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gradientOf, makeTable, Optimiser, PARTS, ROUNDS } from "../../examples/pipelines/fit/regression.ts";
import { merge, tallyOf } from "../../examples/pipelines/map-reduce/samples.ts";
import { countSpanning, GRIDS_PER_SEED, SEEDS } from "../../examples/pipelines/monte-carlo/percolation.ts";
import { locate, record, shapeOf, TRACES } from "../../examples/pipelines/stages/pulses.ts";
import { argumentsFor, SETTINGS } from "../../examples/pipelines/sweep/settings.ts";
import { project, start } from "./processes.ts";
import { range, ROOT } from "./setup.ts";

/** Runs each example as a user would, with this profile, and compares it with the same work done in this process. */
export async function testPipelines(t, profile) {
  const folder = project(t, { "package.json": '{ "type": "module" }' });
  cpSync(join(ROOT, "examples/pipelines"), folder, { recursive: true, filter: (path) => !path.endsWith("/output") });
  symlinkSync(join(ROOT, "node_modules/yaml"), join(folder, "node_modules/yaml"));
  const launch = (t, name) =>
    start(t, process.execPath, [`${name}/main.ts`], {
      cwd: folder,
      env: { TSWORKER_PROFILE: profile },
    });
  const check = async (running, expected) => {
    const { code, stdout, stderr } = await running.ended;
    assert.equal(code, 0, stderr);
    assert.equal(stdout.trim(), String(expected()));
    return stderr;
  };

  await t.test("a Monte Carlo estimate with a progress bar", async (t) => {
    const spanning = () => range(SEEDS).reduce((sum, seed) => sum + countSpanning(seed, 0.593), 0);
    const stderr = await check(launch(t, "monte-carlo"), () => spanning() / (SEEDS * GRIDS_PER_SEED));
    assert.match(stderr, /countSpanning: 200\/200/);
  });

  await t.test("a map-reduce over thousands of files", async (t) => {
    const samples = join(folder, "output/samples");
    const tallies = () => readdirSync(samples).map((name) => tallyOf(join(samples, name)));
    await check(launch(t, "map-reduce"), () => [...tallies().reduce(merge)].sort().join("\n"));
  });

  await t.test("a sweep of a program, killed half way and resumed", async (t) => {
    const first = launch(t, "sweep");
    await first.printed(new RegExp(SETTINGS[10]));
    first.signalGroup("SIGKILL");
    assert.equal((await first.ended).signal, "SIGKILL");
    const written = () =>
      SETTINGS.slice(0, 8).map((setting) => statSync(join(folder, `output/packed/${setting}.xz`)).mtimeMs);
    const before = written();
    const sizeOf = (setting) => execFileSync("xz", argumentsFor(setting, join(folder, "output/readings.bin"))).length;
    await check(launch(t, "sweep"), () => SETTINGS.map((setting) => `${setting} ${sizeOf(setting)}`).join("\n"));
    assert.deepEqual(written(), before);
  });

  await t.test("three stages under adapt with a second pool, ending in a report", async (t) => {
    const traces = range(TRACES).map(record);
    const shape = shapeOf(traces);
    await check(launch(t, "stages"), () => traces.map((trace) => locate(trace, shape)).join(" "));
    assert.match(readFileSync(join(folder, "output/report.html"), "utf8"), /shapeOf/);
  });

  await t.test("an iterative fit with a large shared array and an actor", async (t) => {
    const [table, optimiser] = [makeTable(), new Optimiser()];
    const step = (weights) => optimiser.step(range(PARTS).map((part) => gradientOf(part, table, weights)));
    const weights = range(ROUNDS).reduce(step, optimiser.step([]));
    assert.ok(
      weights.every((weight, column) => Math.abs(weight - (column - 3)) < 0.2),
      String(weights),
    );
    await check(launch(t, "fit"), () => weights.join("\n"));
  });
}
