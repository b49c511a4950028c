// An iterative fit. The table goes to each worker once, and an actor keeps the optimiser's state between rounds.
import { createCluster } from "tsworker";
import { range } from "../random.ts";
import { gradientOf, makeTable, Optimiser, PARTS, ROUNDS } from "./regression.ts";

await using cluster = createCluster();
// The actor holds one thread.
cluster.scale({ cores: 3 });
const client = await cluster.client();

const table = client.scatter(makeTable());
await using optimiser = client.actor(Optimiser);
let weights = optimiser.step([]);
for (let round = 0; round < ROUNDS; round++)
  weights = optimiser.step(client.map(gradientOf, range(PARTS), table, weights));
console.log((await weights).join("\n"));
