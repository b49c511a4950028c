// Times scale({ jobs: 1000 }) beside dask-jobqueue on a batch system that is up, and follows memory over many cycles.
import { readFileSync, rmSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { HTCondorCluster, SlurmCluster } from "tsworker";
import { median, printTable } from "./table.ts";

const JOBS = 1000;
const REPEATS = 3;
const CYCLES = 20;

/** The jobs are held, so that only submitting is timed. */
const SYSTEMS = {
  slurm: { Cluster: SlurmCluster, hold: "--hold", list: ["squeue", "--noheader", "--array"] },
  htcondor: { Cluster: HTCondorCluster, hold: "hold = true", list: ["condor_q", "-af", "ProcId"] },
};

const [name = "", python = ""] = process.argv.slice(2);
const { Cluster, hold, list } = SYSTEMS[name as keyof typeof SYSTEMS];
const runDirectory = mkdtempSync(join(tmpdir(), "tsworker-bench-"));

async function queueHas(count: number): Promise<void> {
  while ((await execa(list[0]!, list.slice(1), { lines: true })).stdout.length !== count) await delay(100);
}

function residentMib(pid: number | string): number {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024;
}

const cluster = new Cluster({ cores: 1, memory: "1GiB", directives: [hold], host: "127.0.0.1", runDirectory });
await cluster.client();
const coordinator = readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").trim().split(" ").at(-1)!;
const cycles: { ms: number; mib: number }[] = [];
for (let cycle = 0; cycle < CYCLES; cycle++) {
  const startMs = performance.now();
  await cluster.scale({ jobs: JOBS });
  const ms = performance.now() - startMs;
  await queueHas(JOBS);
  await cluster.scale(0);
  await queueHas(0);
  cycles.push({ ms, mib: residentMib(coordinator) });
  // Slurm remembers each job for minutes, and takes no more than 10,000.
  if (name === "slurm" && cycles.length === REPEATS) break;
}
await cluster.close();

const peerMs: number[] = [];
for (let repeat = 0; repeat < REPEATS; repeat++) {
  const { stdout } = await execa(python, [join(import.meta.dirname, "jobs.py"), name, String(JOBS)], {
    cwd: runDirectory,
  });
  peerMs.push(Number(stdout.split("\n").at(-1)));
  await queueHas(0);
}
rmSync(runDirectory, { recursive: true });

const [ours, theirs] = [median(cycles.slice(0, REPEATS).map(({ ms }) => ms)), median(peerMs)];
printTable([
  [`${JOBS} jobs on ${name}`, "tsworker, ms", "dask-jobqueue, ms", "Ratio"],
  [`median of the first ${REPEATS}`, ours, theirs, `${(theirs / ours).toFixed(1)}x`],
]);
console.log(`\nThe coordinator's resident MiB after each cycle: ${cycles.map(({ mib }) => mib.toFixed(0)).join(" ")}`);
