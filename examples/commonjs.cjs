const { LocalCluster } = require("tsworker");
const { simulate } = require("./model.ts");

async function main() {
  const cluster = new LocalCluster({ cores: 1 });
  cluster.scale(5);

  const client = await cluster.client();
  const steps = 1_000;
  const runs = client.map((seed) => simulate(seed, steps), [1, 2, 3]);
  console.log(await client.submit((all) => Math.max(...all), runs));
  await cluster.close();
}

main();
