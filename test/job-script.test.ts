import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import t from "tap";
import {
  GridEngineCluster,
  HTCondorCluster,
  JobQueueCluster,
  LocalCluster,
  LSFCluster,
  PBSCluster,
  SlurmCluster,
} from "tsworker";
import { localCluster } from "./support/local.ts";
import { linesOf, writeFiles } from "./support/processes.ts";
import { failureOf, tempFolder } from "./support/setup.ts";

const slurm = (options) => new SlurmCluster({ cores: 8, memory: "16GiB", runDirectory: "/runs", ...options });
const directives = (options) =>
  Array.from(
    slurm(options)
      .jobScript()
      .matchAll(/^#SBATCH (.*)$/gm),
    ([, directive]) => directive,
  );

t.test("a job asks for its cores and memory on one node, and the constructor starts nothing", async () => {
  assert.deepEqual(directives({ processes: 2, walltime: "1h30m", queue: "short", account: "lab", gpus: 2 }), [
    "--job-name=tsworker",
    "--nodes=1",
    "--ntasks=1",
    "--cpus-per-task=8",
    "--mem=16384M",
    "--gres=gpu:2",
    "--time=01:30:00",
    "--partition=short",
    "--account=lab",
    "--output=/runs/job-%j.log",
    "--open-mode=append",
  ]);
  assert.match(slurm({ processes: 2 }).jobScript(), /\nexec .* --cores 8 .*--processes 2 --memory 17179869184B /);
  assert.ok(!existsSync("/runs"));
});

t.test("memory is rounded up to whole mebibytes, and walltime has one meaning", async () => {
  assert.ok(directives({ memory: "24GB" }).includes("--mem=22889M"));
  assert.ok(directives({ memory: "24GiB" }).includes("--mem=24576M"));
  for (const [walltime, clock] of [
    ["01:30:00", "01:30:00"],
    ["1-12:00:00", "36:00:00"],
    ["90s", "00:01:30"],
    ["2d", "48:00:00"],
  ]) {
    assert.ok(directives({ walltime }).includes(`--time=${clock}`));
  }
});

t.test("a user's directive replaces the generated one that it conflicts with", async () => {
  const lines = directives({
    walltime: "1h",
    directives: ["--mem-per-cpu=500M", "#SBATCH -t 5", '--comment="not -c 1"'],
    omitDirectives: ["--nodes"],
  });
  assert.deepEqual(
    lines.filter((line) => /mem|-t|nodes|cpus/.test(line)),
    ["--cpus-per-task=8", "--mem-per-cpu=500M", "-t 5"],
  );
});

t.test("a bad option is refused, naming it and what to write", async () => {
  const cases = [
    [{ memroy: "1G" }, /no option "memroy"\. Did you mean "memory"/],
    [{ job_extra_directives: [] }, /Did you mean "directives"/],
    [{ partition: "short" }, /Did you mean "queue"/],
    [{ flibbertigibbet: 1 }, /It takes cores, memory/],
    [{ memory: "16" }, /memory '16'.*unit/],
    [{ memory: "1MB" }, /at least 32 MiB/],
    [{ cores: undefined }, /needs the cores/],
    [{ cores: 1.5 }, /cores 1\.5.*whole number/],
    [{ processes: 9 }, /processes 9.*only 8 cores/],
    [{ walltime: "10:00" }, /"10m" or "00:10:00".*"10h" or "10:00:00"/],
    [{ walltime: "1:xx:00" }, /walltime '1:xx:00'/],
    [{ walltime: 3600 }, /walltime 3600/],
    [{ name: "two\nlines" }, /name .*one line/],
    [{ directives: ["--qos=a\nrm -rf"] }, /directives\[0\]/],
    [{ env: { "A B": "1" } }, /name in env 'A B'/],
    [{ gpus: 1, directives: ["--gres=tmp:10G"] }, /Add gpu:1 to it/],
    [{ directives: ["-M other"] }, /SLURM_CLUSTERS/],
    [{ interface: "nope0" }, /nope0.*usable ones.*lo/],
    [{ commands: { sumbit: "x" } }, /Did you mean "submit"/],
  ];
  for (const [options, message] of cases) assert.throws(() => slurm(options), { code: "INVALID_OPTION", message });
  assert.throws(() => new LocalCluster({ queue: "short" }), /LocalCluster has no option "queue"/);
  for (const target of [-1, 1.5, "5", {}, { job: 1 }, { jobs: 1e9 }])
    assert.throws(() => slurm().scale(target), { code: "INVALID_OPTION" });
});

t.test("text reaches the workers unchanged, between the prologue and the epilogue", async (t) => {
  const folder = tempFolder(t);
  const odd = `a b 'c' "d" $HOME \`id\` \\ \n; é`;
  const { cluster, client } = await localCluster(t, {
    runDirectory: join(folder, "it's $here"),
    env: { ODD: odd },
    wrapper: ["env", `WRAPPED=${odd}`],
    prologue: ["export FIRST=$((1 + 1))"],
    epilogue: `echo done > ${folder}/epilogue`,
  });
  assert.deepEqual(await client.submit(() => [process.env.ODD, process.env.WRAPPED, process.env.FIRST]), [
    odd,
    odd,
    "2",
  ]);
  await cluster.close();
  assert.deepEqual(linesOf(join(folder, "epilogue")), ["done"]);
});

t.test("scale counts workers, and rounds any target up to whole jobs", async (t) => {
  const { cluster } = await localCluster(t, { cores: 2, processes: 2, memory: "1GiB" });
  for (const [target, jobs] of [
    [3, 2],
    [{ jobs: 1 }, 1],
    [{ cores: 3 }, 2],
    [{ memory: "2.5GiB" }, 3],
    [0, 0],
  ]) {
    await cluster.scale(target);
    assert.equal((await cluster.status()).jobs.filter(({ state }) => state !== "ended").length, jobs);
  }
  const error = await failureOf(cluster.waitForWorkers(9, { timeout: "100ms" }));
  assert.equal(error.code, "TIMEOUT");
  assert.match(error.message, /of 9 workers connected\. \d jobs ended \(cancelled\)/);
});

const linesWith = (cluster, pattern) =>
  cluster
    .jobScript()
    .split("\n")
    .filter((line) => pattern.test(line));
const JOB = { cores: 4, memory: "4GiB", runDirectory: "/runs" };

t.test("reserve changes what is asked for, and not what the workers use", async () => {
  assert.deepEqual(
    linesWith(slurm({ reserve: { cores: 16, memory: "20G" } }), /cpus|mem=|^exec/).map(
      (line) => /(cpus.*|mem=.*|--cores \d+)/.exec(line)[0],
    ),
    ["cpus-per-task=16", "mem=20480M", "--cores 8"],
  );
});

t.test(
  "LSF's memory follows lsf.conf unless an option says otherwise, and a user's -R joins the one requirement",
  async (t) => {
    const memory = (unit, options) => {
      process.env.LSF_ENVDIR = writeFiles(tempFolder(t), { "lsf.conf": `LSF_UNIT_FOR_LIMITS=${unit}\n` });
      return linesWith(new LSFCluster({ ...JOB, ...options }), /^#BSUB -[RM]/);
    };
    for (const [unit, amount] of Object.entries({ KB: 4194304, MB: 4096, GB: 4 }))
      assert.deepEqual(memory(unit), [`#BSUB -R "rusage[mem=${amount}] span[hosts=1]"`, `#BSUB -M ${amount}`]);
    assert.deepEqual(
      memory("KB", {
        memoryUnit: "GB",
        directives: ['-R "select[a] rusage[tmp=9]"', "#BSUB -R b"],
        omitDirectives: ["-M"],
      }),
      ['#BSUB -R "select[(a) && (b)] rusage[mem=4:tmp=9] span[hosts=1]"'],
    );
  },
);

t.test("PBS writes the dialect that qstat speaks, and never select beside what it refuses", async (t) => {
  const qstat = join(writeFiles(tempFolder(t), { qstat: "#!/bin/sh\necho Version: 6.1.3 >&2" }), "qstat");
  const resources = (options) =>
    linesWith(new PBSCluster({ ...JOB, ...options }), /^#PBS -l/).map((line) => line.slice(8));
  assert.deepEqual(resources({ dialect: "pro" }), ["select=1:ncpus=4:mem=4gb"]);
  assert.deepEqual(resources({ commands: { version: qstat } }), ["nodes=1:ppn=4", "mem=4gb"]);
  assert.deepEqual(resources({ dialect: "pro", directives: ["-l mem=9gb"] }), ["ncpus=4", "mem=9gb"]);
  assert.deepEqual(resources({ dialect: "pro", directives: ["-l select=1:ncpus=4:arch=arm"] }), [
    "select=1:ncpus=4:arch=arm",
  ]);
});

t.test("what a system cannot take is refused at construction", async (t) => {
  const folder = writeFiles(tempFolder(t), { "empty.mjs": "export default { programs: {} };" });
  const cases = [
    [PBSCluster, { name: "a b" }, /name 'a b'.*PBS takes only/],
    [PBSCluster, { directives: ["-J 1-5"] }, /set by scale/],
    [PBSCluster, { dialect: "open" }, /"pro" or "torque"/],
    [GridEngineCluster, { name: "1st" }, /no leading digit/],
    [LSFCluster, { name: "a[1-3]" }, /as an array/],
    [LSFCluster, { lsf_units: "mb" }, /Did you mean "memoryUnit"/],
    [HTCondorCluster, { queue: "short" }, /HTCondor has none/],
    [HTCondorCluster, { directives: ["Queue 5"] }, /set by scale/],
    [HTCondorCluster, { name: "$$(x)" }, /would expand/],
    [HTCondorCluster, { classAds: { "a b": 1 } }, /name in classAds/],
    [HTCondorCluster, { classAds: { A: null } }, /classAds\.A null/],
    [HTCondorCluster, { transferNode: true }, /sharedFilesystem: false/],
    [SlurmCluster, { sharedFilesystem: false }, /cannot copy files/],
    [SlurmCluster, { port: "9010-9000" }, /a range such as/],
    [SlurmCluster, { advertise: "a b" }, /advertise 'a b'/],
    [JobQueueCluster, {}, /adapter undefined/],
    [JobQueueCluster, { adapter: join(folder, "none.mjs") }, /Could not resolve/],
    [JobQueueCluster, { adapter: join(folder, "empty.mjs") }, /lacks faults, directivePrefix/],
  ];
  for (const [Class, options, message] of cases)
    assert.throws(() => new Class({ ...JOB, ...options }), { code: "INVALID_OPTION", message });
});

t.test("a pool's option never loses in silence to the cluster's reserve or directives", async () => {
  const pools = { big: { memory: "500GiB", queue: "highmem" } };
  assert.throws(() => slurm({ pools, reserve: { memory: "20GiB" } }), /reserve.memory would replace .* pool "big"/);
  for (const directive of ["--mem-per-cpu=2G", "-p cpu"])
    assert.throws(() => slurm({ pools, directives: [directive] }), new RegExp(`"${directive}" would replace`));
  const chunk = ["-l select=1:ncpus=8:mem=16gb"];
  assert.throws(() => new PBSCluster({ cores: 8, memory: "16GiB", pools, directives: chunk }), /its own directives/);

  const unrelated = { reserve: { cores: 16 }, directives: ["--qos=long", "--time=5"] };
  assert.match(slurm({ pools, ...unrelated }).jobScript("big"), /task=16\n.*--mem=512000M\n.*=highmem[^]*--qos=long/);
  const mended = { big: { ...pools.big, reserve: {}, directives: [] } };
  const cluster = slurm({ pools: mended, reserve: { memory: "20GiB" }, directives: ["-p cpu"] });
  assert.match(cluster.jobScript("big"), /--mem=512000M\n.*=highmem/);
});

t.test("a path may start with ~, and one that starts with a variable is refused", async () => {
  const cluster = slurm({ runDirectory: "~/runs", scratchDirectory: "~", node: "~/bin/node" });
  assert.equal(cluster.runDirectory, join(homedir(), "runs"));
  assert.doesNotMatch(cluster.jobScript(), /~/);
  for (const scratchDirectory of ["$TMPDIR", "${SCRATCH}/x"])
    assert.throws(() => slurm({ scratchDirectory }), /scratchDirectory .* variables are not expanded/);
  assert.equal(slurm({ runDirectory: "./$A/~" }).runDirectory, join(process.cwd(), "$A/~"));
});
