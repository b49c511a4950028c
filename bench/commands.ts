// Times each command on a local cluster that has run many tasks, and spilling. It needs no batch system.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { connect, LocalCluster } from "tsworker";
import { printTable, range, sum } from "./table.ts";

const [SPILLED_MIB, BLOCK_MIB] = [1024, 16];
const cwd = mkdtempSync(join(tmpdir(), "tsworker-bench-"));
const rows: (string | number)[][] = [["Command", "After tasks", "ms"]];

async function timed(command: string, tasks = 0): Promise<string> {
  const options = { cwd, env: { XDG_STATE_HOME: cwd } };
  const { stdout, durationMs } = await execa(
    process.execPath,
    [resolve("dist/command.cjs"), ...command.split(" ")],
    options,
  );
  rows.push([command, tasks, durationMs]);
  return stdout;
}

const client = await connect(await timed("cluster --system local --cores 2 --detach"));
for (const tasks of [100, 100_000]) {
  await client.gather(client.map((x) => void (x % 1000 || console.error("A task has printed this.")), range(tasks)));
  for (const command of ["status", "scale 1", "logs", "report"]) await timed(command, tasks);
}
await client.close();
for (const command of ["stop", "cleanup"]) await timed(command);
rmSync(cwd, { recursive: true });
printTable(rows);

console.log();
const spills: (string | number)[][] = [["Memory of the worker", "MiB made, kept and read per second"]];
for (const memory of ["8GiB", "512MiB"]) {
  await using cluster = new LocalCluster({ cores: 2, memory });
  const own = await cluster.client();
  await cluster.waitForWorkers(1);
  const startMs = performance.now();
  const blocks = own.map(() => new Uint8Array(BLOCK_MIB * 2 ** 20).fill(1), range(SPILLED_MIB / BLOCK_MIB));
  const sizes = own.with({ after: blocks }).map((block) => block.length / 2 ** 20, blocks);
  assert.equal(sum(await own.gather(sizes)), SPILLED_MIB);
  spills.push([memory, (1000 * SPILLED_MIB) / (performance.now() - startMs)]);
}
printTable(spills);
