import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { localCluster } from "./support/local.ts";
import { linesOf, logOf, script } from "./support/processes.ts";
import { ROOT, until } from "./support/setup.ts";
import { note } from "./support/tasks.ts";

/** Stand-ins for Slurm's commands. Any call is recorded in the file "calls". */
function mockSlurm(sbatch, squeue = "") {
  const mock = (body) => `#!/bin/sh\necho "\${0##*/} $*" >> calls\n${body}\n`;
  return {
    files: { "bin/sbatch": mock(sbatch), "bin/squeue": mock(squeue), "bin/scancel": mock("touch cancelled") },
    env: { PATH: `bin:${process.env.PATH}` },
  };
}

const CLUSTER = 'const cluster = new SlurmCluster({ cores: 1, memory: "1GiB" });';
const REFUSING = mockSlurm("echo 'sbatch: error: invalid account' >&2; exit 1");

t.test("a refused submit is one error, with the command and its output, wherever the script waits", async (t) => {
  const waits = [
    "await cluster.scale(5)",
    "cluster.scale(5); await cluster.waitForWorkers(1)",
    "await (await cluster.client()).submit(() => 1)",
  ];
  for (const wait of waits) {
    const { ended, folder } = script(
      t,
      `${CLUSTER} try { ${wait}; } catch (error) { console.log(error.code, error.message); }`,
      REFUSING,
    );
    const { stdout, code } = await ended;
    assert.match(
      stdout,
      /^SUBMIT_REJECTED .*`sbatch --parsable \S+\.sh` exited with code 1:\nsbatch: error: invalid account\n$/,
    );
    assert.equal(code, 0);
    // After an array, one job is tried alone.
    assert.equal(
      linesOf(join(folder, "calls")).filter((line) => line.startsWith("sbatch")).length,
      wait.includes("scale") ? 2 : 1,
    );
  }
});

t.test("the end of every job is logged, however many end at once", async (t) => {
  const listing = `case $1 in --jobs=*) echo "Invalid job id specified" >&2; exit 1 ;; esac
    [ -e cancelled ] || seq -f "7_%g|PENDING|Resources|x" 0 299`;
  for (const end of ["await cluster.scale(0)", 'fs.writeFileSync("cancelled", "")']) {
    const source = `
      import fs from "node:fs";
      import { readProfile } from "tsworker";
      const cluster = new SlurmCluster({ cores: 1, memory: "1GiB", runDirectory: "run", pollInterval: "50ms" });
      await cluster.scale({ jobs: 300 });
      ${end};
      const isQueued = ({ id, state }) => id === "7_299" && state !== "ended";
      while ((await cluster.status()).jobs.some(isQueued)) await new Promise((resolve) => setTimeout(resolve, 20));
      await cluster.close();
      const { jobs } = await readProfile("run");
      console.log(jobs.filter(({ endReason }) => /cancelled|no longer in the queue/.test(endReason)).length);`;
    const { stdout, stderr } = await script(t, source, mockSlurm("echo 7", listing)).ended;
    assert.equal(stdout, "300\n", stderr);
  }
});

t.test("a refused scale that nobody awaits is logged once, and does not end the script", async (t) => {
  const { stdout, stderr } = await script(
    t,
    `${CLUSTER} cluster.scale(5); await cluster.client(); process.once("beforeExit", () => console.log("alive"));`,
    REFUSING,
  ).ended;
  assert.equal(stdout, "alive\n");
  assert.equal(stderr.match(/invalid account/g).length, 1);
});

t.test("a missing sbatch is named, with what to do", async (t) => {
  const { stderr } = await script(t, `${CLUSTER} await cluster.scale(1);`, { env: { PATH: "/nowhere" } }).ended;
  assert.match(stderr, /"sbatch" was not found on .*login node/);
});

t.test("a job whose submit is still in flight when the script is killed is cancelled too", async (t) => {
  const slow = mockSlurm("echo started; while [ ! -e go ]; do sleep 0.05; done; echo 42");
  const { child, folder } = script(t, `${CLUSTER} await cluster.scale(3);`, slow);
  const calls = () => linesOf(join(folder, "calls")).map((line) => line.split(" ")[0]);
  await until("sbatch is called", () => calls().length === 1);
  child.kill("SIGKILL");
  await until("the coordinator is closing", () => logOf(folder).includes("Closing"));
  note(join(folder, "go"));
  await until("the queue has been checked", () => calls().includes("squeue"));
  assert.deepEqual(linesOf(join(folder, "calls")).slice(1, 2), ["scancel 42_[0-2]"]);
});

t.test("variables that would override the script are kept from sbatch, and site defaults are not", async (t) => {
  const { files, env } = mockSlurm("env > seen; exit 1");
  const given = {
    SLURM_MEM_PER_NODE: "1",
    SBATCH_MEM_PER_CPU: "1",
    SQUEUE_STATES: "R",
    SLURM_CONF: "x",
    SBATCH_ACCOUNT: "lab",
  };
  const { ended, folder } = script(t, `${CLUSTER} await cluster.scale(1);`, { files, env: { ...env, ...given } });
  await ended;
  assert.deepEqual(
    linesOf(join(folder, "seen"))
      .filter((line) => /^(SLURM|SBATCH|SQUEUE)_/.test(line))
      .sort(),
    ["SBATCH_ACCOUNT=lab", "SLURM_CONF=x"],
  );
});

/** A script against the stand-ins, with `options` and then `body`. It gives what it printed and the calls that it made. */
async function tracked(t, mock, options, body) {
  const source = `
    import { existsSync, readFileSync, writeFileSync } from "node:fs";
    const cluster = new SlurmCluster({ cores: 1, memory: "1GiB", pollInterval: 20, ...${JSON.stringify(options)} });
    const calls = (name) => readFileSync("calls", "utf8").split("\\n").filter((line) => line.startsWith(name));
    const until = async (check) => { while (!(await check())) await new Promise((resolve) => setTimeout(resolve, 10)); };
    ${body}
    await cluster.close();`;
  const { ended, folder } = script(t, source, mock);
  const { stdout, stderr, code } = await ended;
  assert.equal(code, 0, stderr);
  return {
    printed: stdout && JSON.parse(stdout),
    stderr,
    calls: (name) => linesOf(join(folder, "calls")).filter((line) => line.startsWith(name)),
  };
}

const NEXT_ID = "grep -c ^sbatch calls";

/** Starts the job script for real, as job 1. */
const STARTING =
  'for last; do :; done; SLURM_JOB_ID=1 setsid bash "$last" >"$(dirname "$last")/job-1.log" 2>&1 & echo $! >pid; echo 1';

t.test("a status command that fails, prints nothing or hangs never has a job replaced", async (t) => {
  const squeue = `[ -e cancelled ] || case $(($(grep -c -- --me calls) % 4)) in
    0) echo 'slurm_load_jobs error: Unable to contact slurm controller' >&2; exit 1 ;;
    1) sleep 60 ;;
  esac`;
  const { printed, stderr, calls } = await tracked(
    t,
    mockSlurm(NEXT_ID, squeue),
    { commandTimeout: "1s" },
    'await cluster.scale(1); await until(() => calls("squeue --me").length > 8); console.log(JSON.stringify((await cluster.status()).jobs));',
  );
  assert.deepEqual([printed, calls("sbatch").length], [[{ id: "1", state: "pending", reason: "" }], 1]);
  assert.match(stderr, /did not finish within[^]*printed nothing[^]*Unable to contact/);
});

t.test("a job whose id Slurm calls invalid is replaced", async (t) => {
  const squeue =
    "if [ $(grep -c ^sbatch calls) = 1 ]; then echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1; fi";
  const { calls } = await tracked(
    t,
    mockSlurm(NEXT_ID, squeue),
    {},
    'await cluster.scale(1); await until(() => calls("sbatch").length === 2);',
  );
  assert.deepEqual(
    calls("s")
      .filter((line) => !line.startsWith("scancel"))
      .slice(0, 6)
      .map((line) => line.split(" ")[0]),
    ["sbatch", "squeue", "squeue", "squeue", "squeue", "sbatch"],
  );
});

t.test("a status command that never returns holds up neither tasks nor close()", async (t) => {
  const { printed, stderr, calls } = await tracked(
    t,
    mockSlurm(`if [ -e pid ]; then echo 2; else ${STARTING}; fi`, "while [ -e calls ]; do sleep 0.1; done"),
    { maxArraySize: 1, commandTimeout: "1h" },
    'await cluster.scale(2); await until(() => calls("squeue").length > 0); console.log(await (await cluster.client()).submit(() => 5));',
  );
  assert.deepEqual([printed, calls("scancel")], [5, ["scancel 1 2"]]);
  assert.match(stderr, /goes on in the background/);
});

t.test("500 jobs take one submit, one call for each poll, and one cancel", async (t) => {
  const squeue = "[ -e cancelled ] || seq 0 499 | sed 's/.*/9_&|PENDING|Priority|x/'";
  const { printed, calls } = await tracked(
    t,
    mockSlurm("echo 9", squeue),
    { pollInterval: 200 },
    `await cluster.scale(500);
    await until(async () => (await cluster.status()).jobs.every(({ reason }) => reason === "Priority"));
    console.log(calls("squeue --jobs").length);`,
  );
  assert.deepEqual([printed, calls("sbatch").length, calls("scancel")], [0, 1, ["scancel 9_[0-499]"]]);
});

t.test("submits that time out are tried again, and the status keeps what each said", async (t) => {
  const sbatch = `n=$(${NEXT_ID}); [ $n -gt 2 ] || { echo "try $n: Socket timed out" >&2; exit 1; }; echo $n`;
  const { printed } = await tracked(
    t,
    mockSlurm(sbatch),
    {},
    "await cluster.scale(1); console.log(JSON.stringify(await cluster.status())); process.exit();",
  );
  assert.deepEqual(
    printed.jobs.map(({ id }) => id),
    ["3"],
  );
  assert.match(printed.notices.join(), /try 1: Socket timed out[^]*try 2: Socket timed out/);
});

t.test(
  "a job that runs without connecting is reported with its id, log and the address that it was given",
  async (t) => {
    const mock = mockSlurm(STARTING, "[ -e cancelled ] || echo '1|RUNNING|None|x'");
    mock.files["bin/scancel"] = "#!/bin/sh\ntouch cancelled; kill -- -$(cat pid)";
    const { printed, stderr } = await tracked(
      t,
      mock,
      { prologue: "echo mounting; sleep 60", deathTimeout: "3s" },
      "await cluster.scale(1); await until(async () => (await cluster.status()).notices.length); console.log(JSON.stringify((await cluster.status()).jobs));",
    );
    assert.deepEqual(printed, [{ id: "1", state: "running", reason: "it runs, but no worker has connected" }]);
    assert.match(
      stderr,
      /Job 1 started, but no worker has connected.*port \d+ of 127\.0\.0\.1.*job-1\.log, ends:\nmounting/,
    );
  },
);

t.test("a wait for workers names the fault that keeps jobs from being submitted", async (t) => {
  const { printed } = await tracked(
    t,
    mockSlurm("echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1", "echo '9|PENDING|None|x'"),
    {},
    `await cluster.scale(1);
     console.log(JSON.stringify(await cluster.waitForWorkers(1, { timeout: 1 }).catch((error) => error.message)));`,
  );
  assert.match(printed, /0 of 1 worker connected. The last submit failed: [^]*QOSMaxSubmitJob/);
});

t.test("a local job that takes a few seconds to start is no cause for a warning", async (t) => {
  const { cluster } = await localCluster(t, { cores: 1, prologue: "sleep 4" });
  assert.deepEqual((await cluster.status()).notices, []);
});

t.test("a user's adapter, written in TypeScript, runs tasks and has its job cancelled", async (t) => {
  const files = {
    "oar.ts": readFileSync(join(ROOT, "examples/oar-adapter.ts"), "utf8"),
    "bin/oarsub": '#!/bin/sh\ncp "$2" submitted; OAR_JOB_ID=5 setsid bash "$2" >/dev/null 2>&1 & echo OAR_JOB_ID=5',
    "bin/oarstat": "#!/bin/sh\necho {}",
    "bin/oardel": '#!/bin/sh\necho "$@" >cancelled',
  };
  const source = `
    const { JobQueueCluster } = await import("tsworker");
    const cluster = new JobQueueCluster({ adapter: "./oar.ts", cores: 2, memory: "1GiB", memoryProperty: "memcore", pollInterval: "1h" });
    console.log(await (await cluster.client()).submit(() => process.env.OAR_JOB_ID));
    await cluster.close();`;
  const { ended, folder } = script(t, source, { files, env: { PATH: `bin:${process.env.PATH}` } });
  assert.deepEqual([(await ended).stdout, linesOf(join(folder, "cancelled"))], ["5\n", ["5"]]);
  assert.ok(linesOf(join(folder, "submitted")).includes("#OAR -p memcore>=512"));
});

t.test(
  "bsub gets the script on standard input, or with an option its path, in the site's unit of memory",
  async (t) => {
    const files = {
      "bin/bsub": '#!/bin/sh\necho "$@" >arguments; cat >input; exit 1',
      "bin/lsid": "#!/bin/sh\necho IBM Spectrum LSF Standard 10.1",
      "bin/bparams": "#!/bin/sh\necho RESOURCE_RESERVE_PER_TASK = Y",
      "lsf.conf": '\ufeff# LSF_UNIT_FOR_LIMITS=MB\r\nLSF_UNIT_FOR_LIMITS="GB"\r\n',
    };
    const submit = async (options) => {
      const source = `await new (await import("tsworker")).LSFCluster({ cores: 2, memory: "4GiB", ${options} }).scale(1).catch(() => {});`;
      const { ended, folder } = script(t, source, { files, env: { PATH: `bin:${process.env.PATH}`, LSF_ENVDIR: "." } });
      await ended;
      return [
        linesOf(join(folder, "arguments"))[0],
        linesOf(join(folder, "input")).filter((line) => /BSUB -[RM]/.test(line)),
      ];
    };
    assert.deepEqual(await submit(""), ["-J tsworker", ['#BSUB -R "rusage[mem=2] span[hosts=1]"', "#BSUB -M 4"]]);
    assert.match((await submit("scriptAsArgument: true")).join(), /^-J tsworker \S+\.sh,$/);
  },
);
