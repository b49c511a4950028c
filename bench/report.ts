// Runs a million trivial tasks, and measures the event log and each kind of report on them.
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execaNode } from "execa";
import { LocalCluster, readProfile } from "tsworker";
import { printTable } from "./table.ts";

const TASKS = 1_000_000;
const COMMAND = join(import.meta.dirname, "../dist/command.cjs");

const runDirectory = mkdtempSync(join(tmpdir(), "tsworker-bench-"));
const rows: (string | number)[][] = [["A million tasks", "ms", "kB"]];

/** `run` resolves with the file that it wrote, if any. */
async function measure(name: string, run: () => Promise<unknown>): Promise<void> {
  const startMs = performance.now();
  const file = await run();
  rows.push([name, performance.now() - startMs, typeof file === "string" ? statSync(file).size / 1000 : ""]);
}

try {
  await using cluster = new LocalCluster({ cores: 2, processes: 2, runDirectory });
  const client = await cluster.client();
  const items = Array.from({ length: TASKS }, (_, index) => index);
  await client.gather(client.map((x) => x + 1, items));
  await measure("client.report()", () => client.report(join(runDirectory, "client.html")));
  await cluster.close();
  for (const format of ["html", "csv", "trace"])
    await measure(
      `tsworker report --format ${format}`,
      async () => (await execaNode(COMMAND, ["report", runDirectory, "--format", format], { nodeOptions: [] })).stdout,
    );
  await measure("readProfile", () => readProfile(runDirectory));
  const parts = readdirSync(runDirectory).filter((name) => name.startsWith("events-"));
  rows.push(["event log", "", parts.reduce((sum, name) => sum + statSync(join(runDirectory, name)).size, 0) / 1000]);
  printTable(rows);
} finally {
  rmSync(runDirectory, { recursive: true, force: true });
}
