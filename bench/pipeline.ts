// Runs one three-stage pipeline on a Slurm that is up, under adapt and under dask-jobqueue's. Slurm's records give the costs.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { SlurmCluster } from "tsworker";
import { printTable } from "./table.ts";

/** Tasks, and the seconds that each sleeps. */
const STAGES = [
  [160, 3],
  [3, 20],
  [160, 3],
] as const;
const [CORES, MAX_JOBS] = [4, 6];

const [python = ""] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "tsworker-bench-"));

async function tsworker(name: string): Promise<number> {
  await using cluster = new SlurmCluster({
    name,
    cores: CORES,
    memory: "1GiB",
    host: "127.0.0.1",
    runDirectory: folder,
  });
  await cluster.adapt({ max: MAX_JOBS });
  const client = await cluster.client();
  const startMs = performance.now();
  for (const [count, seconds] of STAGES)
    await client.gather(client.map((ms) => sleep(ms), Array<number>(count).fill(1000 * seconds)));
  return (performance.now() - startMs) / 1000;
}

async function daskJobqueue(name: string): Promise<number> {
  const settings = JSON.stringify({ name, stages: STAGES, cores: CORES, max_jobs: MAX_JOBS });
  const { stdout } = await execa(python, [join(import.meta.dirname, "pipeline.py"), settings], { cwd: folder });
  return Number(stdout.split("\n").at(-1));
}

const rows = [];
for (const run of [tsworker, daskJobqueue]) {
  const name = `${run.name}-${process.pid}`;
  const makespan = await run(name);
  const { stdout } = await execa("squeue", ["--noheader", "--states=all", "--array", `--name=${name}`, "--format=%M"], {
    lines: true,
  });
  const heldSeconds = stdout.reduce(
    (sum, used) => sum + used.split(":").reduce((seconds, part) => 60 * seconds + Number(part), 0),
    0,
  );
  rows.push([run.name, makespan, CORES * heldSeconds, stdout.length]);
}
rmSync(folder, { recursive: true });
console.log(`The tasks take ${STAGES.reduce((sum, [count, seconds]) => sum + count * seconds, 0)} core-seconds.\n`);
printTable([["System", "Makespan, s", "Core-seconds held", "Jobs submitted"], ...rows]);
