// One contract for every adapter, on outputs as the real systems print them.
import assert from "node:assert/strict";
import t from "tap";
import oar from "../../examples/oar-adapter.ts";
import { ADAPTERS } from "../../packages/jobqueue/src/adapters/index.ts";

const TAG = "0123456789ab";
const SCRIPT = `/runs/job-${TAG}.sh`;

const request = (changes) => ({
  ...{ name: "sweep", cores: 4, memoryBytes: 4 * 2 ** 30, gpus: 0, walltimeSeconds: 5400, account: "lab" },
  ...{ tag: TAG, runDirectory: "/runs", scriptFile: SCRIPT, submitFile: SCRIPT },
  ...{ directives: [], takenSettings: [], options: {} },
  ...changes,
});

const pbsJob = (id, state, more = "") => `Job Id: ${id}\n    Job_Name = sweep\n    job_state = ${state}\n${more}\n`;
const lsfRow = (id, state, name) =>
  `${id}      me     ${state}  normal     vm          vm:vm       ${name}     Jan  4 20:35\n`;
const sgeJob = (id, state, task) =>
  `<job_list state="x">\n<JB_job_number>${id}</JB_job_number>\n<state>${state}</state>\n${task ? `<tasks>${task}</tasks>\n` : ""}</job_list>\n`;

/**
 * For each system: what 4 cores and 4 GiB for 90 minutes must look like, and what a submit of one and of three jobs prints.
 * In `printed`, the three are running, pending and in a state that no adapter knows; job 40 is a stranger's, and 50 bears the tag.
 */
const SYSTEMS = {
  slurm: {
    asks: ["--nodes=1", "--cpus-per-task=4", "--mem=4096M", "--time=01:30:00", "--account=lab"],
    gpus: "--gres=gpu:2",
    conflicting: ["--mem-per-cpu=1G", "--mem=4096M"],
    one: ["sbatch: 12 hours left\n30;cluster\n", "30"],
    three: ["7\n", "7_0", "7_1", "7_2"],
    cancel: [["7_[0-2]", "30"]],
    limit: "sbatch: error: QOSMaxSubmitJobPerUserLimit",
    away: "sbatch: error: Batch job submission failed: Unable to contact slurm controller (connect failure)",
    printed: () =>
      `7_0|R|None|${SCRIPT}\n7_1|PENDING|Resources|${SCRIPT}\n7_2|NEW_WORD|None|${SCRIPT}\n40|PENDING|None|/a|b.sh\n50|PENDING|None|${SCRIPT}\n`,
  },
  pbs: {
    asks: ["-l select=1:ncpus=4:mem=4gb", "-l walltime=01:30:00", "-A lab"],
    gpus: "ngpus=2",
    conflicting: ["-l walltime=5:00:00,place=excl", "-l walltime=01:30:00"],
    one: ["30.vm\n", "30.vm"],
    three: ["7[].vm\n", "7[1].vm", "7[2].vm", "7[3].vm"],
    cancel: [["7[1-3].vm"], ["30.vm"]],
    limit: "qsub: would exceed queue generic's per-user limit",
    away: "Connection refused\nqsub: cannot connect to server vm (errno=15010)",
    printed: (program) =>
      program === "search"
        ? "7[].vm\n40.vm\n50.vm\n"
        : pbsJob("7[].vm", "B") +
          pbsJob("7[1].vm", "R") +
          pbsJob("7[2].vm", "Q", "    comment = Not Running: Resources\n") +
          pbsJob("7[3].vm", "Z") +
          pbsJob("40.vm", "Q") +
          pbsJob("50.vm", "Q", `    Submit_arguments = ${SCRIPT}\n`),
  },
  torque: {
    adapter: ADAPTERS.pbs,
    options: { dialect: "torque" },
    asks: ["-l nodes=1:ppn=4", "-l mem=4gb", "-l walltime=01:30:00"],
    gpus: ":gpus=2",
    conflicting: ["-l pmem=1gb", "-l mem=4gb"],
    one: ["30.pali\n", "30.pali"],
    three: ["7[].pali\n", "7[1].pali", "7[2].pali", "7[3].pali"],
    cancel: [["7[1-3].pali"], ["30.pali"]],
    limit: "qsub: submit error (Maximum number of jobs already in queue for user)",
    away: "qsub: cannot connect to server pali (errno=111) Connection refused",
    printed: (program) =>
      program === "search"
        ? "7[].pali\n40.pali\n50.pali\n"
        : pbsJob("7[1].pali", "R") +
          pbsJob("7[2].pali", "Q", "    comment = Resources\n") +
          pbsJob("7[3].pali", "Z") +
          pbsJob("40.pali", "Q") +
          pbsJob("50.pali", "Q", `    submit_args = ${SCRIPT}\n`),
  },
  moab: {
    options: { dialect: "moab" },
    asks: ["-l nodes=1:ppn=4", "-l mem=4gb", "-l walltime=01:30:00"],
    gpus: ":gpus=2",
    conflicting: ["-l nodes=1:ppn=4:fast", "-l nodes=1:ppn=4"],
    one: ["\nMoab.30\n", "Moab.30"],
    three: [undefined, "7", "8", "9"],
    cancel: [["7", "8", "9", "Moab.30"]],
    away: "ERROR: cannot connect to server",
    reason: "Idle",
    printed: () =>
      `<Data><job EState="Idle" JobID="7" State="Running"></job><job JobID="8" State="Idle"></job><job JobID="9" State="New"></job>` +
      `<job JobID="40" State="Idle"></job><job CmdFile="${SCRIPT}" JobID="50" State="Idle"></job></Data>`,
  },
  lsf: {
    options: { memoryUnit: "MB" },
    asks: ["-n 4", '-R "span[hosts=1]"', '-R "rusage[mem=4096]"', "-M 4096", "-W 90", "-P lab"],
    gpus: "num=2",
    conflicting: ['-R "select[fast] rusage[mem=9]"', '-R "rusage[mem=4096]"'],
    one: ["Job is submitted to <cpp> project, 12 left.\nJob <30> is submitted to queue <normal>.\n", "30"],
    three: ["Job <7> is submitted to default queue <normal>.\n", "7[1]", "7[2]", "7[3]"],
    cancel: [["7[1-3]", "30"]],
    limit: "User <me>: Pending job threshold reached. Job not submitted.",
    away: "Failed in an LSF library call: LIM is down; try later. Job not submitted.",
    printed(_, args) {
      if (args[0] === "-UF")
        return `Job <40>, Command <sleep>\n\nJob <50>, Command <exec node connection-${TAG}.json>\n`;
      if (args[0] === "-p") return `${lsfRow(7, "PEND", "sweep[2]")} Resources: 1 host;\n`;
      const ours = lsfRow(7, "RUN", "sweep[1]") + lsfRow(7, "PEND", "sweep[2]") + lsfRow(7, "UNKWN", "sweep[3]");
      return ours + (args.length === 1 ? lsfRow(40, "PEND", "sweep") : "") + lsfRow(50, "PEND", "sweep");
    },
  },
  gridengine: {
    asks: ["-pe smp 4", "-l mem_free=1024M", "-l h_rt=01:30:00", "-P lab"],
    gpus: "gpu=2",
    conflicting: ["-l h_vmem=16G", "-l mem_free=1024M"],
    one: ["30\n", "30"],
    three: ["7.1-3:1\n", "7.1", "7.2", "7.3"],
    cancel: [["7.1-3", "30"]],
    limit: "Unable to run job: job rejected: only 20 jobs are allowed per user (current job count: 20)",
    away: "error: commlib error: got select error (Connection refused)",
    printed: (_, [flag]) =>
      flag === "-j"
        ? `===\njob_number:   7\nscheduling info:   Resources\n===\njob_number:   40\nscript_file:  a.sh\n===\njob_number:   50\nscript_file:  ${SCRIPT}\n`
        : `<job_info>${sgeJob(7, "r", 1)}${sgeJob(7, "qw", 2)}${sgeJob(7, "z", 3)}${sgeJob(40, "qw")}${sgeJob(50, "qw")}</job_info>`,
  },
  htcondor: {
    asks: ["request_cpus = 4", "request_memory = 4096", "accounting_group = lab"],
    gpus: "request_gpus = 2",
    conflicting: ["RequestMemory=8G", "request_memory = 4096"],
    one: ["30.0 - 30.0\n", "30.0"],
    three: ["7.0 - 7.2\n", "7.0", "7.1", "7.2"],
    cancel: [["7.0", "7.1", "7.2", "30.0"]],
    limit: "ERROR: Number of submitted jobs would exceed MAX_JOBS_PER_OWNER",
    away: "ERROR: Can't find address of local schedd",
    printed: (_, args) =>
      (args.includes(`TsworkerTag == "${TAG}"`) ? "" : "40.0\t1\tundefined\tundefined\tundefined\n") +
      "7.0\t2\tundefined\tundefined\tundefined\n7.1\t1\tundefined\tundefined\tResources \n7.2\t9\tundefined\tundefined\tundefined\n50.0\t1\tundefined\tundefined\tundefined\n",
  },
  oar: {
    adapter: oar,
    asks: ["-l /host=1/core=4,walltime=1:30:0", "--project lab"],
    gpus: "gpu=2",
    conflicting: ["-l /host=1/cpu=1", "-l /host=1/core=4,walltime=1:30:0"],
    one: ["[ADMISSION RULE] Set default walltime to 7200.\nOAR_JOB_ID=30\n", "30"],
    three: ["OAR_JOB_ID=7\nOAR_JOB_ID=8\nOAR_JOB_ID=9\nOAR_ARRAY_ID=7\n", "7", "8", "9"],
    cancel: [["7", "8", "9", "30"]],
    away: "Cannot connect to the database",
    printed: () =>
      JSON.stringify({
        7: { state: "Running", command: SCRIPT },
        8: { state: "Waiting", command: SCRIPT, message: "Resources" },
        9: { state: "New", command: SCRIPT },
        40: { state: "Waiting", command: "a.sh" },
        50: { state: "Waiting", command: SCRIPT },
      }),
  },
};

t.test("every adapter is under contract", async () => {
  assert.deepEqual(
    Object.keys(ADAPTERS).filter((name) => !(name in SYSTEMS)),
    [],
  );
});

for (const [name, { adapter = ADAPTERS[name], options = {}, ...expected }] of Object.entries(SYSTEMS)) {
  const [[printedForOne, single], [printedForThree, ...three]] = [expected.one, expected.three];
  const job = request({ options });

  t.test(`${name} asks for one host in its own units, and knows a conflict`, async () => {
    const directives = adapter.directives(job);
    assert.deepEqual(
      expected.asks.filter((line) => !directives.includes(line)),
      [],
    );
    assert.ok(
      adapter
        .directives({ ...job, gpus: 2 })
        .join()
        .includes(expected.gpus),
    );
    const [mine, generated] = expected.conflicting;
    const taken = adapter.settingsOf(mine);
    assert.deepEqual(
      directives.filter((line) => adapter.settingsOf(line).some((setting) => taken.includes(setting))),
      [generated],
    );
  });

  t.test(`${name} reads ids past any chatter, cancels by them, and tells its faults apart`, async () => {
    assert.deepEqual(adapter.parseJobIds(printedForOne, 1), [single]);
    assert.deepEqual(adapter.parseJobIds("Refused: you have 12 jobs.\n", 1), []);
    assert.equal(adapter.maxArraySize > 1, printedForThree !== undefined);
    if (printedForThree) {
      assert.deepEqual(adapter.parseJobIds(printedForThree, 3), three);
      assert.notDeepEqual(adapter.submit(job, 3), adapter.submit(job, 1));
    }
    assert.deepEqual(adapter.cancel([...three, single]), expected.cancel);
    const kindsOf = (text) => Object.keys(adapter.faults).filter((kind) => adapter.faults[kind].test(text));
    assert.deepEqual([kindsOf(expected.away), kindsOf("Unknown queue nope\nsh: cancel: not found")], [["passing"], []]);
    if (expected.limit) assert.deepEqual(kindsOf(expected.limit), ["limit"]);
  });

  t.test(`${name} lists its own jobs with their reasons, finds one by the tag, and passes a failure on`, async () => {
    const run = async (program, args) => {
      assert.ok(program in adapter.programs);
      return { stdout: program === "id" ? "me" : expected.printed(program, args), stderr: "" };
    };
    const reports = await adapter.list(job, { ids: three, search: true }, run);
    assert.deepEqual(
      reports.map(({ id, state }) => [id.startsWith("50") ? "tagged" : id, state]),
      [
        [three[0], "running"],
        [three[1], "pending"],
        [three[2], "running"],
        ["tagged", "pending"],
      ],
    );
    assert.ok(reports[1].reason.includes(expected.reason ?? "Resources"));
    const onlyNotice = async () => ({ stdout: "Maintenance on Friday.\n", stderr: "" });
    await assert.rejects(adapter.list(job, { ids: three, search: false }, onlyNotice));
    await assert.rejects(
      adapter.list(job, { ids: three, search: false }, () => Promise.reject(new Error("down"))),
      /down/,
    );
  });
}

t.test("LSF takes a job for gone only on its own line, and says why one ended", async () => {
  const list = (stdout, stderr) =>
    ADAPTERS.lsf.list(request(), { ids: ["7", "8"], search: false }, async (_, [flag]) =>
      flag === "-UF"
        ? {
            stdout:
              "Job <7>, User <me>\nMon: Exited with exit code 130.\nCompleted <exit>; TERM_MEMLIMIT: job killed.\n",
          }
        : { stdout, stderr },
    );
  await assert.rejects(list(lsfRow(7, "RUN", "sweep"), ""), /nothing of job 8/);
  assert.deepEqual(await list(lsfRow(7, "EXIT", "sweep"), "Job <8> is not found\n"), [
    { id: "7", state: "ended", reason: "TERM_MEMLIMIT", isStuck: false },
  ]);
});

t.test("PBS says how a job ended where it keeps a history, and knows a job that can never run", async () => {
  const run = async (_, [flag]) => ({
    stdout:
      flag === "-x"
        ? pbsJob("7.vm", "F", "    Exit_status = -29\n")
        : pbsJob("8.vm", "Q", "    comment = Can Never Run: ncpus\n"),
  });
  assert.deepEqual(await ADAPTERS.pbs.list(request(), { ids: ["7.vm", "8.vm"], search: false }, run), [
    { id: "8.vm", state: "pending", reason: "Can Never Run: ncpus", isStuck: true },
    { id: "7.vm", state: "ended", reason: "exit status -29", isStuck: false },
  ]);
});

t.test(
  "Grid Engine passes over an environment that spans hosts or that no queue offers, and counts GPUs as the site does",
  async () => {
    const site =
      (rules) =>
      async (_, [flag, name, , environment]) => ({
        stdout: {
          "-spl": Object.keys(rules).join("\n"),
          "-sp": `slots 99\nallocation_rule    ${rules[name]}\n`,
          "-g": environment === "unused" ? "" : "CLUSTER QUEUE\n-----\nall.q 0\n",
          "-sc": "ngpus  ng  INT  <=  YES  YES  0  0\n",
        }[flag],
      });
    const { gridengine } = ADAPTERS;
    const options = await gridengine.inspect(
      request({ gpus: 2 }),
      site({ smp: "$fill_up", unused: "$pe_slots", node: "$pe_slots" }),
    );
    assert.deepEqual(
      gridengine.directives(request({ gpus: 2, options })).filter((line) => /-pe|gpu/.test(line)),
      ["-pe node 4", "-l ngpus=0.5"],
    );
    await assert.rejects(
      gridengine.inspect(request(), site({ mpi: "$round_robin" })),
      /site has: mpi.*Set parallelEnvironment/,
    );
  },
);
