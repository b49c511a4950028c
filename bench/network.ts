// Times a map over a delayed link, and large results over TLS beside Dask's. It needs vde2's programs.
import { spawn } from "node:child_process";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { lastLineOf, peersCommand } from "./isolated.ts";
import { Rig, timeMaps } from "./loads/rig.ts";
import type { Order, Timings } from "./sizes.ts";
import { median, printTable } from "./table.ts";
import { largeResults } from "./workloads.ts";

const [TASKS, MIB, REPEATS] = [200_000, 512, 5];
const LARGE = "64 MiB results, made and fetched";

/** The scheduler is in this process's network namespace, and the workers in another, with wirefilter between the two. */
async function delayedRate(delayMs: string): Promise<number> {
  await using rig = await Rig.start("0.0.0.0", "10.78.0.1");
  const far = spawn("unshare", ["--net", "cat"]);
  const inFar = ["nsenter", `--net=/proc/${far.pid}/ns/net`];
  const [near, other] = ["near", "far"].map((name) => join(rig.folder, name)) as [string, string];
  await delay(200);
  rig.spawn(["vde_switch", "--nostdin", "--sock", near, "--tap", "tap0"]);
  rig.spawn([...inFar, "vde_switch", "--nostdin", "--sock", other, "--tap", "tap0"]);
  await delay(500);
  rig.spawn(["wirefilter", "--vde-plug", `${near}:${other}`, "--delay", delayMs]);
  for (const [prefix, address] of [
    [["env"], "10.78.0.1"],
    [inFar, "10.78.0.2"],
  ] as const)
    await execa`${prefix} sh -c ${`ip link set lo up && ip address add ${address}/24 dev tap0 && ip link set tap0 up`}`;
  await rig.addJob(inFar);
  far.kill();
  return TASKS / (await timeMaps(rig.client, TASKS)).all;
}

async function encryptedRate(): Promise<number> {
  await using rig = await Rig.start();
  await rig.addJob();
  const rates = [];
  while (rates.length < REPEATS) {
    const startMs = performance.now();
    rates.push((1000 * (await largeResults(rig.client, MIB))) / (performance.now() - startMs));
  }
  return median(rates);
}

if (process.argv[2]) console.log(await delayedRate(process.argv[2]));
else {
  const rows: (string | number)[][] = [["Delay each way, ms", "Tasks per second"]];
  for (const ms of ["0", "1"]) rows.push([ms, Number(await lastLineOf([process.execPath, import.meta.filename, ms]))]);
  printTable(rows);
  const order: Order = { repeats: REPEATS, sizes: { [LARGE]: [MIB] } };
  const dask = JSON.parse(await lastLineOf([...(await peersCommand()), "dask-tls", JSON.stringify(order)])) as Timings;
  console.log();
  printTable([
    [`${LARGE} over TLS`, "MiB per second"],
    ["tsworker", await encryptedRate()],
    [`Dask ${dask.version}`, MIB / median(dask.seconds[LARGE]![0]!)],
  ]);
}
