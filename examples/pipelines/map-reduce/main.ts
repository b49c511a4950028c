// A map-reduce over thousands of files. Neither their names nor their results are ever all in memory.
import { opendir } from "node:fs/promises";
import { resolve } from "node:path";
import { createCluster } from "tsworker";
import { merge, tallyOf, writeSamples } from "./samples.ts";

const folder = resolve("output/samples");
writeSamples(folder, 3000);

async function* files(): AsyncGenerator<string> {
  for await (const { name } of await opendir(folder)) yield resolve(folder, name);
}

await using cluster = createCluster();
cluster.scale(2);
const client = await cluster.client();

const tally = await client.reduce(tallyOf, files(), merge);
console.log([...tally].sort().join("\n"));
