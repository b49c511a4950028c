// A parameter sweep of a program with two threads. Kill it and run it again: it skips the runs that had finished.
import { mkdirSync, statSync, writeFileSync } from "node:fs";
import { createCluster } from "tsworker";
import { argumentsFor, readings, SETTINGS } from "./settings.ts";

const INPUT = "output/readings.bin";
mkdirSync("output/packed", { recursive: true });
writeFileSync(INPUT, readings());

await using cluster = createCluster({ cores: 2 });
const client = await cluster.client();
const sweeper = client.with({ cores: 2, retries: 2, checkpoint: "output/checkpoint", inputs: INPUT });

const fileFor = (setting: string): string => `output/packed/${setting}.xz`;
const runs = SETTINGS.map((setting) => sweeper.exec("xz", argumentsFor(setting, INPUT), { stdout: fileFor(setting) }));
for (const [index, setting] of SETTINGS.entries()) {
  await runs[index];
  console.log(setting, statSync(fileFor(setting)).size);
}
