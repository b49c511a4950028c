import "./setup.ts";
import { LocalCluster } from "tsworker";

/** A local cluster with its workers up, closed when the test ends. */
export async function localCluster(t, options = {}) {
  const cluster = new LocalCluster({ cores: 2, memory: "4GiB", ...options });
  t.teardown(() => cluster.close());
  const client = await cluster.client();
  await cluster.waitForWorkers(options.processes ?? options.gpus ?? 1);
  return { cluster, client };
}
