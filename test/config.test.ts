import assert from "node:assert/strict";
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { createCluster, JobQueueCluster, LocalCluster, SlurmCluster } from "tsworker";
import { LIST_QUEUES } from "../packages/jobqueue/src/site/queues.ts";
import { ROOT, tempFolder } from "./support/setup.ts";

const SAMPLE = readFileSync(join(ROOT, "test/fixtures/config/version-1.yaml"), "utf8");

process.chdir(tempFolder(t));
delete process.env.TSWORKER_PROFILE;

function clusterFrom(text, options) {
  writeFileSync("tsworker.config.yaml", text);
  return createCluster(options);
}

const scriptOf = (cluster, pool) => cluster.jobScript(pool).replace(/(\d{8}T\d{6}-)?[\da-f]{12}/g, "TAG");

const IN_CODE = {
  cores: 4,
  memory: "8GiB",
  walltime: "1h30m",
  queue: "batch",
  account: "0042",
  name: "Zoë's run",
  directives: ["--constraint=avx2"],
  prologue: ["module load gcc"],
  env: { OMP_NUM_THREADS: "2", MODEL_VERSION: "1.10" },
  peerTransfers: false,
  pools: { gpu: { gpus: 1, queue: "gpu" } },
};

t.test("the sample of version 1 means what the same options do in code, however it is saved", async () => {
  const texts = [
    SAMPLE,
    `\uFEFF${SAMPLE.replaceAll("\n", "\r\n")}`,
    SAMPLE.replaceAll("\n", "\r").replace("cores: 4", 'cores: "4"').replace("false", '"false"'),
    SAMPLE.replace("false", "No").replace("slurm", "Slurm").replace("version: 1\n", ""),
    SAMPLE.replace("    queue: batch", "    queue: batch\n    epilogue:\n    #  - echo done"),
  ];
  for (const text of texts) {
    for (const pool of [undefined, "gpu"])
      assert.equal(
        scriptOf(clusterFrom(text, { profile: "cluster" }), pool),
        scriptOf(new SlurmCluster(IN_CODE), pool),
      );
    assert.equal(
      scriptOf(createCluster({ profile: "long" })),
      scriptOf(new SlurmCluster({ ...IN_CODE, walltime: "2d" })),
    );
  }
});

t.test(
  "the option picks the profile, then TSWORKER_PROFILE, then the file, and other options replace its own",
  async (t) => {
    await using local = clusterFrom(SAMPLE);
    assert.ok(local instanceof LocalCluster);
    assert.equal(await (await local.client()).submit(() => 42), 42);
    process.env.TSWORKER_PROFILE = "cluster";
    t.teardown(() => delete process.env.TSWORKER_PROFILE);
    assert.match(
      createCluster({ queue: "short", cores: undefined }).jobScript(),
      /--cpus-per-task=4[^]*--partition=short/,
    );
    assert.ok(createCluster({ profile: "local" }) instanceof LocalCluster);
  },
);

t.test("a profile may name an adapter, and needs no default if it is the only one", async () => {
  copyFileSync(join(ROOT, "examples/oar-adapter.ts"), "oar.ts");
  const cluster = clusterFrom("profiles:\n  oar: { adapter: ./oar.ts, cores: 2, memory: 1GiB }");
  assert.ok(cluster instanceof JobQueueCluster);
  assert.match(cluster.jobScript(), /^#OAR /m);
});

t.test("a mistake is named with its line", async () => {
  const cases = [
    [
      "    walltime: 01",
      "    waltime: 01",
      "local",
      /line 14: The profile "cluster" has no option "waltime". Did you mean "walltime"/,
    ],
    ["queue: batch", "partition: batch", "cluster", /line 15: .*Did you mean "queue"/],
    ["gpus: 1", "gpu: 1", "local", /line 28: The pool "gpu" has no option "gpu". Did you mean "gpus"/],
    ["gpus: 1", "gpus: one", "cluster", /line 28: Invalid gpus 'one'/],
    ["profiles:", "profile:", "local", /line 5: The file has no option "profile". Did you mean "profiles"/],
    ["memory: 8GiB", "memory: 8", "long", /line 13: Invalid memory '8': .*unit/],
    ["01:30:00", "10:00", "cluster", /line 14: Invalid walltime '10:00': batch systems differ/],
    ["MODEL_VERSION", "MODEL-VERSION", "cluster", /line 24: Invalid name in env/],
    ["system: slurm", "system: slrum", "local", /line 11: Invalid system 'slrum': give "local" or "slurm"/],
    ["    system: local\n", "", "local", /line 6: The profile "local" needs either a system/],
    ["    memory: 8GiB\n", "", "cluster", /line 10: SlurmCluster needs the memory/],
    ["queue: batch", "cores: 2", "cluster", /line 15: Map keys must be unique/],
    ["    cores: 4", "\tcores: 4", "cluster", /line 12: Tabs are not allowed/],
    ["version: 1", "version: 2", "local", /line 2: .*reads version 1/],
    ["default: local", "default: laptop", undefined, /line 3: Invalid profile 'laptop'/],
    ["default: local", "", undefined, /Set default or TSWORKER_PROFILE to one of local, cluster, long/],
    ["", "", "gpu", /Invalid profile 'gpu': tsworker.config.yaml has "local", "cluster", "long"/],
    [SAMPLE, "", undefined, /It has no profiles/],
  ];
  for (const [right, wrong, profile, message] of cases)
    assert.throws(() => clusterFrom(SAMPLE.replace(right, wrong), { profile }), { code: "INVALID_OPTION", message });
  rmSync("tsworker.config.yaml");
  assert.throws(() => createCluster(), /There is no tsworker.config.yaml in .*`tsworker init`/);
});

t.test("the queues of PBS and LSF are those that take jobs, with the default one marked", async () => {
  const printed = {
    "qstat -B -f": "Server: pbs1\n    server_state = Active\n    default_queue = workq\n",
    "qstat -Q -f": [
      "Queue: workq\n    resources_max.walltime = 48:00:00\n    enabled = True\n",
      "Queue: inner\n    from_route_only = True\n    enabled = True\n",
      "Queue: old\n    enabled = False\n",
    ].join("\n"),
    bparams: "Default Queues:  normal\nMBD_SLEEP_TIME used for calculations: 10 seconds\n",
    "bqueues -w": [
      "QUEUE_NAME PRIO STATUS        MAX JL/U JL/P JL/H NJOBS PEND RUN SUSP",
      "night       40  Open:Inact_W    -    -    -    -     0    0   0    0",
      "normal      30  Open:Active     -    -    -    -     2    0   2    0",
      "old         20  Closed:Active   -    -    -    -     0    0   0    0",
    ].join("\n"),
  };
  const run = async (program, args) => ({ stdout: printed[[program, ...args].join(" ")] });
  assert.deepEqual(await LIST_QUEUES.pbs(run), [{ name: "workq", isDefault: true, walltimeSeconds: 172_800 }]);
  assert.deepEqual(await LIST_QUEUES.lsf(run), [
    { name: "night", isDefault: false },
    { name: "normal", isDefault: true },
  ]);
});
