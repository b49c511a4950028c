// A Monte Carlo estimate on five workers, with a progress bar.
import { createCluster } from "tsworker";
import { range } from "../random.ts";
import { countSpanning, GRIDS_PER_SEED, SEEDS } from "./percolation.ts";

await using cluster = createCluster();
cluster.scale(5);
const client = await cluster.client();

const counts = client.map(countSpanning, range(SEEDS), 0.593);
await client.progress(counts);
const spanning = (await client.gather(counts)).reduce((sum, count) => sum + count);
console.log(spanning / (SEEDS * GRIDS_PER_SEED));
