import { LocalCluster } from "tsworker";

const cluster = new LocalCluster({ cores: 2, processes: 2 });
const client = await cluster.client();
console.log(await client.submit((x) => x + 1, 41));
await cluster.close();
