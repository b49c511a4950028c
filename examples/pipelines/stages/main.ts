// A wide, a narrow and a wide stage under adapt. The narrow one needs a larger kind of job. It ends in a report.
import { mkdirSync } from "node:fs";
import { createCluster } from "tsworker";
import { range } from "../random.ts";
import { locate, record, shapeOf, TRACES } from "./pulses.ts";

await using cluster = createCluster({ pools: { large: { memory: "4GiB" } } });
cluster.adapt({ max: 8 });
cluster.adapt({ pool: "large", max: 1 });
const client = await cluster.client();

const traces = client.map(record, range(TRACES));
const shape = client.with({ memory: "3GiB" }).submit(shapeOf, traces);
const starts = client.map(locate, traces, shape);
console.log((await client.gather(starts)).join(" "));

mkdirSync("output", { recursive: true });
await client.report("output/report.html");
