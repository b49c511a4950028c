import assert from "node:assert/strict";
import t from "tap";
import { detectAllocation, IdTable, parseDuration, parseSize, splitJob } from "@tsworker/protocol";

const GIB = 2 ** 30;

t.test("sizes are decimal or binary by their unit, in any case, and need a unit", async () => {
  const sizes = {
    "16GB": 16e9,
    "16GiB": 16 * GIB,
    "16G": 16 * GIB,
    "16 gib": 16 * GIB,
    " 1.5kb ": 1500,
    "2Mi": 2 ** 21,
    "7B": 7,
  };
  for (const [text, bytes] of Object.entries(sizes)) assert.equal(parseSize(text, "memory"), bytes);
  for (const bad of ["16", 16, "GB", "-1GB", "0GB", "1,5GB", "16 gigs", null]) {
    assert.throws(() => parseSize(bad, "memory"), { code: "INVALID_OPTION", message: /^Invalid memory/ });
  }
});

t.test("durations are milliseconds or text, and no longer than a timer can wait", async () => {
  assert.deepEqual(
    [250, "90s", "1h30m", "1H 5m", "1.5d", "20ms"].map(parseDuration),
    [250, 9e4, 54e5, 39e5, 1296e5, 20],
  );
  for (const bad of ["90", "", "1h30", "s", 0, -1, NaN, Infinity, "25d"])
    assert.throws(() => parseDuration(bad, "timeout"), { code: "INVALID_OPTION" });
  assert.throws(() => parseDuration("60", "timeout"), /with its unit, such as "90s" or "1h30m"\.$/);
});

t.test("a job is split among its workers with nothing dropped, and no memory made up", async () => {
  const offers = splitJob({ cores: 8, memoryBytes: 24e9 + 1, gpus: 0, resources: [["license", 4]] }, 3);
  assert.deepEqual(
    offers.map(({ cores, memoryBytes, resources }) => [cores, memoryBytes, resources[0][1]]),
    [
      [3, 8e9, 2],
      [3, 8e9, 1],
      [2, 8e9, 1],
    ],
  );
});

t.test("a worker takes what it was allocated, never the whole node", async () => {
  const on = ({ env = {}, usableCores = 64, files = {} }) => {
    const { cores, memoryBytes } = detectAllocation({
      env,
      usableCores,
      hostCores: 64,
      hostMemoryBytes: 256 * GIB,
      readFile: (path) => files[path],
    });
    return [cores, memoryBytes / GIB];
  };
  assert.deepEqual(on({}), [64, 256]);
  assert.deepEqual(on({ usableCores: 2 }), [2, 8]);
  assert.deepEqual(
    on({ env: { SLURM_CPUS_PER_TASK: "4", SLURM_CPUS_ON_NODE: "8", SLURM_MEM_PER_NODE: "2048" } }),
    [4, 2],
  );
  assert.deepEqual(on({ env: { SLURM_CPUS_ON_NODE: "8", SLURM_MEM_PER_CPU: "1024" }, usableCores: 2 }), [2, 2]);
  assert.deepEqual(
    on({
      env: {
        SLURM_CPUS_ON_NODE: "6",
        SLURM_MEM_PER_NODE: "6144",
        SLURM_STEP_TASKS_PER_NODE: "2(x2),3",
        SLURM_NODEID: "2",
      },
    }),
    [2, 2],
  );
  for (const name of ["NCPUS", "PBS_NUM_PPN", "LSB_DJOB_NUMPROC", "NSLOTS"])
    assert.deepEqual(on({ env: { [name]: "16" } }), [16, 64]);
  const version2 = {
    "/proc/self/cgroup": "0::/job_7/step_0\n",
    "/sys/fs/cgroup/job_7/step_0/memory.max": "max\n",
    "/sys/fs/cgroup/job_7/memory.max": `${3 * GIB}\n`,
    "/sys/fs/cgroup/job_7/cpu.max": "250000 100000\n",
  };
  assert.deepEqual(on({ files: version2 }), [2, 3]);
  const version1 = {
    "/proc/self/cgroup": "4:memory:/job\n1:cpu,cpuacct:/job\n",
    "/sys/fs/cgroup/memory/job/memory.limit_in_bytes": "9223372036854771712\n",
    "/sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "400000\n",
    "/sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
  };
  assert.deepEqual(on({ files: version1 }), [4, 16]);
});

t.test("an id table holds ids from far apart, and forgets what is taken", async () => {
  const table = new IdTable();
  for (const id of [0, 1023, 1024, 2 ** 40]) table.set(id, { id });
  assert.deepEqual(
    [table.take(1023), table.take(1023), table.get(5), table.size],
    [{ id: 1023 }, undefined, undefined, 3],
  );
  assert.deepEqual([...table.values()], [{ id: 0 }, { id: 1024 }, { id: 2 ** 40 }]);
});
