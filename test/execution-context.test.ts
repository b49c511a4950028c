import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { env as importedEnvironment } from "node:process";
import t from "tap";
import { currentTask } from "tsworker";
import { localCluster } from "./support/local.ts";
import { isAlive, script } from "./support/processes.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";

process.env.INHERITED = "from the cluster's script";
process.env.ASSIGNED = "same";
const { cluster, client } = await localCluster(t, {
  cores: 1,
  env: { FROM_OPTION: "job", ASSIGNED: "same" },
  prologue: ['PATH="/opt/module/bin:$PATH"', "FROM_PROLOGUE=job; export FROM_PROLOGUE"],
});

const readVariable = (name) => process.env[name];

function setVariables(t, variables) {
  const previous = Object.keys(variables).map((name) => [name, process.env[name]]);
  const assignAll = (entries) => {
    for (const [name, value] of entries) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  };
  assignAll(Object.entries(variables));
  t.teardown(() => assignAll(previous));
}

/** Creates a directory whose `input.txt` holds `content`, and changes to it until the test ends. */
function enterNewDirectory(t, content) {
  const directory = tempFolder(t);
  writeFileSync(join(directory, "input.txt"), content);
  process.chdir(directory);
  t.teardown(() => process.chdir(import.meta.dirname));
  return directory;
}

async function openClient(t) {
  const opened = await cluster.client();
  t.teardown(() => opened.close());
  return opened;
}

async function readScriptOutput(t, source, options) {
  const { code, stdout, stderr } = await script(t, source, options).ended;
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}

await t.test("each task of a submit loop gets the environment at its submit", async (t) => {
  setVariables(t, { SEED: "", INHERITED: undefined });
  // Enough submits that the client stops verifying the environment and relies on counted writes.
  const futures = range(6000).map((index) => {
    if (index % 1000 === 0) importedEnvironment.SEED = String(index);
    return client.submit(readVariable, "SEED");
  });
  assert.deepEqual(
    await client.gather(futures),
    range(6000).map((index) => String(index - (index % 1000))),
  );
  assert.equal(await client.submit(readVariable, "INHERITED"), undefined);
  const file = join(tempFolder(t), ".env");
  writeFileSync(file, "INHERITED=from a file");
  process.loadEnvFile(file);
  assert.equal(await client.submit(readVariable, "INHERITED"), "from a file");
  assert.equal(structuredClone(process.env).SEED, "5000");
});

await t.test("the job's variables take precedence, and its PATH entries extend the script's", async (t) => {
  const directory = tempFolder(t);
  const searchPath = `/script/bin:${process.env.PATH}`;
  setVariables(t, { FROM_OPTION: "x", FROM_PROLOGUE: "x", ASSIGNED: "x", PATH: searchPath, TMPDIR: directory });
  const values = client.map(readVariable, ["FROM_OPTION", "FROM_PROLOGUE", "ASSIGNED", "PATH"]);
  assert.deepEqual(await client.gather(values), ["job", "job", "same", `/opt/module/bin:${searchPath}`]);
  assert.equal(await client.submit(() => tmpdir()), directory);
});

await t.test("a task's writes reach its subtasks and programs, but no later task", async () => {
  const writeVariable = (value) => {
    const previous = [process.env.WRITTEN, process.env.INHERITED];
    process.env.WRITTEN = value;
    delete process.env.INHERITED;
    return [...previous, process.env.WRITTEN, "INHERITED" in process.env];
  };
  assert.deepEqual(
    await client.gather(client.map(writeVariable, [1, 2])),
    ["1", "2"].map((value) => [undefined, "from the cluster's script", value, false]),
  );
  const runParent = async (value) => {
    process.env.WRITTEN = value;
    const { client } = currentTask();
    const inherited = await client.submit(() => [process.env.WRITTEN, (process.env.WRITTEN = "child")][0]);
    const { stdout } = await client.exec("sh", ["-c", 'printf "$WRITTEN"']);
    return [inherited, stdout, process.env.WRITTEN];
  };
  assert.deepEqual(await client.gather(client.map(runParent, ["a", "b"])), [
    ["a", "a", "a"],
    ["b", "b", "b"],
  ]);
});

await t.test("two active clients of one script see only their own setup and global state", async (t) => {
  const [first, second] = [await openClient(t), await openClient(t)];
  first.setup(() => {
    process.env.FROM_SETUP = "first";
    globalThis.marker = "first";
  });
  await second.submit(() => void ([].constructor.prototype.marker = "second"));
  const readState = () => [process.env.FROM_SETUP, globalThis.marker, [].marker];
  const results = await Promise.all(range(20).map((index) => [first, second][index % 2].submit(readState)));
  const expected = [
    ["first", "first", undefined],
    [undefined, undefined, "second"],
  ];
  assert.deepEqual(
    results,
    range(20).map((index) => expected[index % 2]),
  );
  await Promise.all([first.close(), second.close()]);
  const third = await openClient(t);
  assert.deepEqual(await third.submit(readState), [undefined, undefined, undefined]);
  assert.equal(await third.submit(() => [].marker), undefined);
});

await t.test("tasks, subtasks and programs run in the directory at their submit", async (t) => {
  const readEverywhere = async () => {
    const { client } = currentTask();
    const inSubtask = await client.submit(() => readFileSync("input.txt", "utf8"));
    return [inSubtask, (await client.exec("cat", ["input.txt"])).stdout, readFileSync("input.txt", "utf8")].join();
  };
  const futures = ["a", "b", "c"].map((content) => {
    enterNewDirectory(t, content);
    return client.submit(readEverywhere);
  });
  assert.deepEqual(await client.gather(futures), ["a,a,a", "b,b,b", "c,c,c"]);
});

await t.test("a missing directory fails its task with a coded error, until it is created again", async (t) => {
  const directory = enterNewDirectory(t, "");
  assert.equal(await client.submit(() => process.cwd()), process.cwd());
  rmSync(directory, { recursive: true });
  const error = await failureOf(client.submit(() => 1));
  assert.equal(error.code, "UNSATISFIABLE");
  assert.ok(error.message.includes(`${directory} is not accessible`), error.message);
  mkdirSync(directory);
  writeFileSync(join(directory, "input.txt"), "new");
  assert.equal(await client.submit(() => readFileSync("input.txt", "utf8")), "new");
});

await t.test("in another time zone, large values, cancels and crashes work as usual", async (t) => {
  const other = await openClient(t);
  const getOffset = () => new Date(0).getTimezoneOffset();
  const large = other.submit(() => new Uint8Array(2 ** 20).fill(7));
  const [localOffset, inLocalZone] = [getOffset(), other.submit(getOffset)];
  setVariables(t, { TZ: "Asia/Tokyo" });
  assert.deepEqual(await other.gather([inLocalZone, other.submit(getOffset)]), [localOffset, -540]);
  const doubled = other.submit((bytes) => bytes.map((byte) => 2 * byte), large);
  assert.deepEqual(await doubled, new Uint8Array(2 ** 20).fill(14));
  assert.deepEqual(await other.gather(other.map((index) => index, range(5000))), range(5000));

  const runForever = () => {
    for (;;);
  };
  assert.equal((await failureOf(other.with({ timeout: "50ms" }).submit(runForever))).code, "TIMEOUT");
  const crashOnce = (index) => {
    if (index === 5 && currentTask().attempt === 1) process.kill(process.pid, "SIGKILL");
    return index;
  };
  assert.deepEqual(await other.gather(other.map(crashOnce, range(10))), range(10));
  const pid = await other.submit(() => process.pid);
  await other.close();
  await until("the client's process has ended", () => !isAlive(pid));
});

await t.test("an actor keeps its context while other contexts run on its worker", async (t) => {
  const { client } = await localCluster(t, { cores: 2 });
  class Reader {
    readInput() {
      process.env.READ_COUNT = Number(process.env.READ_COUNT ?? 0) + 1;
      return readFileSync("input.txt", "utf8") + process.env.READ_COUNT;
    }
  }
  enterNewDirectory(t, "actor");
  const reader = client.actor(Reader);
  assert.equal(await reader.readInput(), "actor1");
  enterNewDirectory(t, "task");
  assert.equal(await client.submit(() => readFileSync("input.txt", "utf8")), "task");
  assert.equal(await reader.readInput(), "actor2");
});

await t.test("more stateful clients than a worker has threads for all finish, each with its own state", async (t) => {
  const { cluster } = await localCluster(t, { cores: 1, memory: "400MiB" });
  const results = range(7).map(async (id) => {
    await using client = await cluster.client();
    client.setup(() => void (globalThis.clientId = id));
    return new Set(await client.gather(client.map(() => globalThis.clientId, range(2000))));
  });
  assert.deepEqual(
    await Promise.all(results),
    range(7).map((id) => new Set([id])),
  );
});

await t.test("a script on a shared cluster gets its own locale, variables and export conditions", async (t) => {
  const source = `import { variant } from "variants";
    await using client = await connect(${JSON.stringify(cluster.connectionFile)});
    const readContext = () => [variant, (1234.5).toLocaleString(), process.env.INHERITED, process.env.LC_ALL];
    console.log(JSON.stringify(await client.submit(readContext)));`;
  const files = {
    "node_modules/variants/package.json": '{ "exports": { "custom": "./custom.mjs", "default": "./default.mjs" } }',
    "node_modules/variants/custom.mjs": 'export { variant } from "nested";',
    "node_modules/variants/default.mjs": 'export const variant = "default";',
    "node_modules/nested/package.json": '{ "exports": { "custom": "./custom.mjs", "default": "./default.mjs" } }',
    "node_modules/nested/custom.mjs": 'export const variant = "custom";',
    "node_modules/nested/default.mjs": 'export const variant = "nested default";',
  };
  const env = { LC_ALL: "de_DE.UTF-8", INHERITED: undefined, NODE_OPTIONS: '-C "custom"' };
  assert.deepEqual(await readScriptOutput(t, source, { files, env }), ["custom", "1.234,5", null, "de_DE.UTF-8"]);
});

await t.test("a batch system that exports nothing still gives tasks the script's context, privately", async (t) => {
  const jobVariables = "PATH=/usr/bin:/bin LC_ALL=C TMPDIR=$PWD PBS_JOBID=$BASHPID SITE=node";
  const commands = {
    submit: [
      "bash",
      "-c",
      `(exec env -i ${jobVariables} bash "\${@: -1}") &>/dev/null </dev/null & echo $! | tee id`,
      "qsub",
    ],
    status: [
      "bash",
      "-c",
      '[ -e /proc/$(<id)/cwd ] && printf "Job Id: $(<id)\\n    job_state = R\\n"; echo "Unknown Job Id" >&2',
    ],
    cancel: ["bash", "-c", "kill $(<id); true"],
    search: "true",
  };
  const runDirectory = tempFolder(t);
  const options = { dialect: "pro", cores: 1, memory: "1GiB", walltime: "10m", runDirectory, commands };
  const source = `import { PBSCluster } from "tsworker";
    await using cluster = new PBSCluster(${JSON.stringify(options)});
    const client = await cluster.client();
    console.log(JSON.stringify(await client.submit(() => {
      const { TOKEN, SITE, TMPDIR, LC_ALL } = process.env;
      return [TOKEN, SITE, TMPDIR === process.cwd(), LC_ALL, new Date(0).getHours(), (0.5).toLocaleString()];
    })));`;
  const env = {
    TOKEN: "private-value",
    PATH: `/private-value:${process.env.PATH}`,
    TMPDIR: tempFolder(t),
    TZ: "Asia/Tokyo",
    LANG: "sv_SE.UTF-8",
    LC_ALL: undefined,
  };
  assert.deepEqual(await readScriptOutput(t, source, { env }), ["private-value", "node", true, null, 9, "0,5"]);
  const files = readdirSync(runDirectory, { recursive: true, withFileTypes: true });
  for (const { name, parentPath } of files.filter((entry) => entry.isFile() && !entry.name.startsWith("path-")))
    assert.ok(!readFileSync(join(parentPath, name), "utf8").includes("private-value"), `${name} has a variable`);
});
