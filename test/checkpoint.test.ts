import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { truncateSync, utimesSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import t from "tap";
import { currentTask } from "tsworker";
import { localCluster } from "./support/local.ts";
import { linesOf, project, start, tsworker, writeFiles } from "./support/processes.ts";
import { failureOf, range, ROOT, tempFolder, until } from "./support/setup.ts";

const NODES = [process.execPath, ...(process.env.TSWORKER_TEST_NODES?.split(delimiter) ?? [])];
const TSX = ["--import", join(ROOT, "node_modules/tsx/dist/loader.mjs")];

const SAMPLE_DRAWS = [0.7851671452645197, 0.40030109442324635, 0.44102571886798514];

const { cluster, client } = await localCluster(t);

/** A script that prints the values of `tasks`. Most return `draw()`, which differs each time that a task runs. */
const scriptOf = (body, imports = "") => `
import * as fs from "node:fs";
import { connect, currentTask, registerCodec } from "tsworker";
${imports}
const draw = () => Math.random();
connect(process.env.CONNECTION).then(async (plain) => {
  const client = plain.with({ checkpoint: "saved" });
  const tasks = {};
  ${body}
  const entries = Object.entries(tasks).map(async ([name, task]) => [name, await task]);
  console.log(JSON.stringify(Object.fromEntries(await Promise.all(entries))));
  await plain.close();
});`;

function launch(t, folder, { args = ["main.mjs"], env = {}, program = process.execPath } = {}) {
  return start(t, program, args, { cwd: folder, env: { CONNECTION: cluster.connectionFile, ...env } });
}

async function run(t, folder, { warns = /^$/, ...options } = {}) {
  const { code, stdout, stderr } = await launch(t, folder, options).ended;
  assert.equal(code, 0, stderr);
  assert.match(stderr, warns);
  return JSON.parse(stdout);
}

/** The names of the tasks whose results differ. */
const rerun = (before, after) =>
  Object.keys(after).filter((name) => JSON.stringify(before[name]) !== JSON.stringify(after[name]));

function edit(folder, file, ...changes) {
  const text = changes.reduce(
    (edited, [from, to]) => (assert.ok(edited.includes(from), from), edited.replace(from, to)),
    readFileSync(join(folder, file), "utf8"),
  );
  writeFileSync(join(folder, file), text);
}

/** The scheduler counts a cancelled task as gone before its thread has heard, so this also waits for both threads. */
async function untilWorkerIsIdle() {
  await until("no task runs", async () => (await client.status()).tasks.running === 0);
  await client.with({ cores: 2 }).submit(() => null);
}

const storeFiles = (folder) => readdirSync(join(folder, "saved")).map((name) => join(folder, "saved", name));

t.test("after kill -9, only the tasks whose results had not arrived run again", async (t) => {
  const folder = project(t, {
    "main.mjs": scriptOf(`
      const home = process.cwd();
      const futures = client.map(async (index) => {
        while (index >= 6 && !fs.existsSync(home + "/go")) await new Promise((resolve) => setTimeout(resolve, 5));
        if (!currentTask().signal.aborted) fs.appendFileSync(home + "/ran", index + "\\n");
        return index * index;
      }, [0, 1, 2, 3, 4, 5, 6, 7]);
      await client.gather(futures.slice(0, 6));
      if (process.env.DIE) process.kill(process.pid, "SIGKILL");
      tasks.sum = client.submit((all) => all.reduce((a, b) => a + b), futures);`),
  });
  assert.equal((await launch(t, folder, { env: { DIE: "1" } }).ended).signal, "SIGKILL");
  await untilWorkerIsIdle();
  writeFiles(folder, { go: "" });
  assert.deepEqual(await run(t, folder), { sum: 140 });
  assert.deepEqual(linesOf(join(folder, "ran")).sort(), range(8).map(String));
  assert.deepEqual(
    storeFiles(folder).map((file) => statSync(file).mode & 0o777),
    [0o600, 0o600],
  );
});

t.test("a script with nothing left to do submits no job, also when moved or edited elsewhere", async (t) => {
  const body = `
    class Cell { constructor(value) { this.value = value; } }
    const first = client.submit(() => new Cell(draw()));
    tasks.dependent = client.submit((cell) => cell.value + draw(), first);
    tasks.isInstance = first.then((cell) => cell instanceof Cell);
    tasks.identical = client.gather([...client.map(draw, [0, 0]), client.submit(draw, 0), client.submit(draw, 0)]);
    tasks.imported = client.submit(simulate, 1);
    tasks.reduced = client.reduce(draw, Array(50).keys(), (a, b) => a + b + draw());
    tasks.scattered = client.submit((bytes) => bytes.length + draw(), plain.scatter(new Uint8Array(1e5)));
    const large = client.submit(() => new Float64Array(3e5).fill(draw()));
    tasks.large = large.then((numbers) => numbers.at(-1));
    tasks.fromLarge = client.submit((numbers) => numbers[0] + draw(), large);
    tasks.withInput = client.with({ inputs: "model.mjs", after: first }).submit(draw);
    tasks.program = client.exec("sh", ["-c", "echo $$"], { cwd: "/" });
    tasks.streamed = [];
    for await (const value of client.stream(draw, Array(50).keys())) tasks.streamed.push(value);`;
  const imports = `import { simulate } from "./model.mjs";`;
  const files = { "model.mjs": "let cache; export const simulate = (x) => (cache ??= x) + Math.random();" };
  const folder = project(t, { ...files, "main.mjs": scriptOf(body, imports) });
  const first = await run(t, folder);
  assert.equal(new Set(first.identical).size, 4);
  assert.equal(first.isInstance, true);

  const onSlurm = `import { SlurmCluster } from "tsworker";
    const commands = { submit: process.cwd() + "/sbatch", status: "true", cancel: "true" };
    const cluster = new SlurmCluster({ cores: 1, memory: "1GiB", commands });`;
  const moved = project(t, {
    ...files,
    sbatch: `#!/bin/sh\necho submitted >> "$(dirname "$0")/jobs"; echo no >&2; exit 1`,
    "main.mjs": scriptOf(body, `${imports}\n${onSlurm}`)
      .replace("connect(process.env.CONNECTION)", "cluster.client()")
      .replace(
        "await plain.close()",
        "console.error(JSON.stringify((await plain.status()).tasks)); await cluster.close()",
      ),
  });
  cpSync(join(folder, "saved"), join(moved, "saved"), { recursive: true });
  const warns = /^{"waiting":0,"queued":0,"running":0,"done":0,"failed":0}\n$/;
  assert.deepEqual(await run(t, moved, { warns }), first);
  assert.deepEqual(linesOf(join(moved, "jobs")), []);
  assert.equal(storeFiles(moved).length, 1);
});

t.test("a change to anything that a task depends on runs it again, and no other", async (t) => {
  const manifest = (name, dependencies = {}) => JSON.stringify({ name, version: "1.0.0", dependencies });
  const folder = project(t, {
    "near.mjs": `import { far } from "./far.cjs"; export const near = () => far();`,
    "far.cjs": `exports.far = () => require("./data.json").value;`,
    "data.json": `{ "value": 1 }`,
    "lazy.mjs": "export default 1;",
    "settings.mjs": `export const speed = process.argv[2];`,
    "node_modules/direct/package.json": manifest("direct"),
    "node_modules/direct/index.js": "",
    "node_modules/outer/package.json": manifest("outer", { inner: "1" }),
    "node_modules/outer/index.js": "",
    "node_modules/inner/package.json": manifest("inner"),
    "input.txt": "one",
    "touched.txt": "same",
    "inputs/deep/a.txt": "a",
    "tool.sh": "#!/bin/sh\necho $$ # one",
    "main.mjs": scriptOf(
      `
      const [captured, same] = [{ deep: new Map([[1, "old"]]) }, { a: 1 }];
      const helper = () => "helper 1";
      class Shape { area() { return "area 1"; } }
      tasks.untouched = client.submit(() => same.a + draw());
      tasks.source = client.submit(() => draw("source 1"));
      tasks.captured = client.submit(() => draw(captured));
      tasks.helper = client.submit(() => draw(helper));
      tasks.method = client.submit(draw, new Shape());
      tasks.bound = client.submit(draw.bind(null, "bound 1"));
      tasks.module = client.submit(() => draw(near));
      tasks.lazyModule = client.submit(async () => draw(await import("./lazy.mjs")));
      tasks.commandLine = client.submit(() => draw(settings));
      tasks.package = client.submit(() => draw(direct));
      tasks.innerPackage = client.submit(() => draw(outer));
      tasks.argument = client.submit(draw, 0.0);
      tasks.bytes = client.submit(draw, new Uint8Array(1e5).fill(1, 99_999));
      tasks.shared = client.map(draw, [1], "shared 1")[0];
      tasks.scattered = client.submit(draw, client.scatter("scattered 1"));
      tasks.unsavedSame = client.submit(draw, plain.submit(() => "constant"));
      tasks.unsavedOther = client.submit(draw, plain.submit(draw));
      const large = plain.submit(() => new Float64Array(3e5).fill(draw()));
      await plain.with({ after: large }).submit(draw);
      tasks.unsavedLarge = client.submit(draw, large);
      const upstream = client.submit(() => void "upstream 1");
      tasks.dependent = client.submit(draw, [{ upstream }]);
      tasks.after = client.with({ after: upstream }).submit(draw);
      tasks.capturedFuture = client.submit(async () => draw(await upstream));
      tasks.settled = client.submit(draw, upstream.settled());
      const other = await connect(process.env.CONNECTION);
      tasks.otherClient = other.with({ checkpoint: "saved" }).submit(draw, "other", upstream);
      const [a, b] = client.map((x) => x, ["a", "b"]);
      tasks.swapped = client.submit(draw, a, b);
      tasks.input = client.with({ inputs: "input.txt" }).with({ inputs: ["touched.txt"] }).submit(draw);
      tasks.touched = client.with({ inputs: "touched.txt" }).submit(draw);
      tasks.inputFolder = client.with({ inputs: "inputs" }).submit(draw);
      tasks.program = client.exec("./tool.sh");
      tasks.otherOptions = client.with({ retries: 1 }).submit(draw, "options");
      client.setup(() => "setup 1");
      tasks.setup = client.submit(draw, "setup");`,
      `import { near } from "./near.mjs"; import * as settings from "./settings.mjs";
       import direct from "direct"; import outer from "outer";`,
    ),
  });
  utimesSync(join(folder, "input.txt"), 1000, 1000);
  const first = await run(t, folder, { args: ["main.mjs", "slow"] });
  assert.deepEqual(rerun(first, await run(t, folder, { args: ["main.mjs", "slow"] })), [
    "unsavedOther",
    "unsavedLarge",
  ]);

  const numbered = ["source", "helper", "area", "bound", "shared", "scattered", "upstream", "setup"];
  edit(
    folder,
    "main.mjs",
    ...numbered.map((word) => [`"${word} 1"`, `"${word} 2"`]),
    ['"old"', '"new"'],
    ["0.0", "-0"],
    ["fill(1,", "fill(2,"],
    ["draw, a, b", "draw, b, a"],
    ["retries: 1", "retries: 2"],
  );
  edit(folder, "data.json", ["1", "2"]);
  edit(folder, "lazy.mjs", ["1", "2"]);
  edit(folder, "tool.sh", ["one", "two"]);
  for (const name of ["direct", "inner"]) edit(folder, `node_modules/${name}/package.json`, ["1.0.0", "1.0.1"]);
  writeFiles(folder, { "input.txt": "two", "touched.txt": "same", "inputs/deep/b.txt": "" });
  utimesSync(join(folder, "input.txt"), 1000, 1000);
  const kept = ["untouched", "unsavedSame", "touched", "otherOptions"];
  assert.deepEqual(
    rerun(first, await run(t, folder, { args: ["main.mjs", "fast"] })),
    Object.keys(first).filter((name) => !kept.includes(name)),
  );
});

for (const type of ["module", "commonjs"]) {
  t.test(`TypeScript as ${type} keeps its results when moved, and not when a module changes`, async (t) => {
    const body = `tasks.own = client.submit((x: number) => x + draw(), 1);
      tasks.imported = client.submit(() => new Model()).then((model) => model instanceof Model && model.value);
      tasks.located = client.submit(() => draw(home));`;
    const files = {
      "package.json": JSON.stringify({ type }),
      "model.ts": "let count = 1; export class Model { value: number = count + Math.random(); }",
      "home.ts": "export const home = () => import.meta.url;",
      "main.ts": scriptOf(body, `import { Model } from "./model.ts"; import { home } from "./home.ts";`),
    };
    const [folder, options] = [project(t, files), { args: [...TSX, "main.ts"] }];
    const first = await run(t, folder, options);
    assert.equal(typeof first.imported, "number");
    const moved = project(t, { ...files, "main.ts": `export const unrelated = 1;\n\n${files["main.ts"]}` });
    renameSync(join(folder, "saved"), join(moved, "saved"));
    const second = await run(t, moved, options);
    assert.deepEqual(rerun(first, second), ["located"]);
    edit(moved, "model.ts", ["count = 1", "count = 2"]);
    assert.deepEqual(rerun(second, await run(t, moved, options)), ["imported"]);
  });
}

t.test("a task runs again if its outputs are gone or not its own, and so do its dependents", async (t) => {
  const folder = project(t, {
    "main.mjs": scriptOf(`
      const home = process.cwd();
      const write = (name, value = draw()) => {
        fs.writeFileSync(home + "/" + value, String(value));
        fs.renameSync(home + "/" + value, home + "/" + name);
        return value;
      };
      for (const name of ["kept", "removed", "overwritten"]) tasks[name] = client.with({ outputs: name }).submit(write, name);
      tasks.reader = client.with({ inputs: "kept", after: tasks.kept }).submit(draw);
      const silent = client.with({ outputs: "silent" }).submit(() => void write("silent"));
      tasks.afterSilent = client.with({ after: silent }).submit(draw);
      const writeInTurn = async (name) => {
        await new Promise((resolve) => setTimeout(resolve, 30 * Number(name.at(-1))));
        return write(name);
      };
      tasks.listed = client.gather(client.with({ outputs: ["l0", "l1"] }).map(writeInTurn, ["l0", "l1"]));
      tasks.inFolder = client.with({ outputs: "out" }).submit(write, "out/0");
      tasks.folders = client.with({ inputs: "samples" }).submit(draw);
      tasks.program = client.exec("echo", ["hi"], { stdout: "echoed" });`),
  });
  for (const name of ["out", "samples"]) mkdirSync(join(folder, name));
  const first = await run(t, folder);
  for (const name of ["removed", "silent", "echoed"]) rmSync(join(folder, name));
  writeFiles(folder, { overwritten: "another run's", "out/1": "another task's" });
  const second = await run(t, folder);
  assert.deepEqual(rerun(first, second), ["removed", "overwritten", "afterSilent"]);
  assert.deepEqual(linesOf(join(folder, "echoed")), ["hi"]);
  for (const name of ["out/0", "l1"]) rmSync(join(folder, name));
  mkdirSync(join(folder, "samples/empty"));
  assert.deepEqual(rerun(second, await run(t, folder)), ["listed", "inFolder", "folders"]);
});

t.test("a failure is not saved, nor is a result that could be stale or could not be restored", async (t) => {
  const folder = project(t, {
    "main.mjs": scriptOf(`
      const home = process.cwd();
      fs.writeFileSync("moving", "before");
      const failing = client.submit(() => { throw draw(); });
      tasks.failure = failing.catch((thrown) => thrown);
      tasks.dependent = client.submit(draw, failing).catch((thrown) => thrown);
      tasks.pastFailure = client.submit(({ reason }) => reason, failing.settled());
      tasks.closure = client.submit(() => { const value = draw(); return () => value; }).then((read) => read());
      tasks.innerClass = client.submit(() => new (class { value = draw(); })());
      const make = () => class { value = draw(); };
      const [Twin, Other] = [make(), make()];
      tasks.twin = client.submit(() => Other && new Twin());
      tasks.racing = client.with({ inputs: "moving" }).submit(() => draw(fs.writeFileSync(home + "/moving", "after")));
      tasks.noOutput = client.with({ outputs: "never" }).submit(draw);
      tasks.subtask = client.submit(() => currentTask().client.submit(draw));`),
  });
  const reasons = [
    "no module exports",
    "made inside the task",
    "same source",
    "moving changed",
    "never does not exist",
  ];
  const warns = new RegExp(reasons.map((why) => `(?=[^]*was not saved.*${why})`).join(""));
  const first = await run(t, folder, { warns });
  assert.deepEqual([first.dependent, first.pastFailure], [first.failure, first.failure]);
  assert.deepEqual(rerun(first, await run(t, folder, { warns })), Object.keys(first).slice(0, -1));
});

t.test("two runs at once, a torn last write and a damaged byte lose nothing else", async (t) => {
  const folder = project(t, {
    "main.mjs": scriptOf(`
      await client.submit(draw, "opens the folder");
      fs.appendFileSync("ready", "run\\n");
      while (fs.readFileSync("ready").length < 8) await new Promise((resolve) => setTimeout(resolve, 5));
      for (const name of ["a", "b", "c", "d"]) tasks[name] = await client.submit((text) => draw() + text, name.repeat(2000));`),
  });
  const both = await Promise.all([run(t, folder), run(t, folder)]);
  const third = await run(t, folder);
  const [older, newer] = storeFiles(folder).sort();
  assert.equal(storeFiles(folder).length, 2);
  assert.equal(both.filter((results) => rerun(results, third).length === 0).length, 1);

  rmSync(older);
  const bytes = readFileSync(newer);
  bytes[bytes.indexOf("bbbbbbbb")] ^= 1;
  writeFileSync(newer, bytes);
  truncateSync(newer, bytes.length - 10);
  const fourth = await run(t, folder, { warns: /cannot be used.*checksum/ });
  assert.deepEqual(rerun(third, fourth), ["b", "d"]);
  assert.deepEqual(await run(t, folder), fourth);
});

t.test("large results are not held in memory, whether saved or restored", async (t) => {
  const folder = project(t, {
    "main.mjs": scriptOf(`
      const futures = client.map((index) => new Uint8Array(2 ** 22).fill(index), Array(12).keys());
      tasks.sum = await client.submit((all) => all.reduce((sum, bytes) => sum + bytes.at(-1), 0), futures);
      for (let tries = 0; !tasks.isLean && tries < 200; tries++) {
        await new Promise((resolve) => setTimeout(resolve, 10));
        gc();
        tasks.isLean = process.memoryUsage().arrayBuffers < 2 ** 25;
      }
      tasks.last = (await futures[11]).at(-1);`),
  });
  for (const when of ["saved", "restored"])
    assert.deepEqual(
      await run(t, folder, { args: ["--expose-gc", "main.mjs"] }),
      { sum: 66, isLean: true, last: 11 },
      when,
    );
});

t.test("a write that fails is reported, and costs no result and no other record", async (t) => {
  const folder = project(t, {
    "main.mjs": scriptOf(`for (const size of [1, 100_000, 2])
      tasks[size] = (await client.submit((length) => new Float64Array(length).fill(draw()), size))[0];`),
  });
  const limited = { program: "sh", args: ["-c", `ulimit -f 64; exec "$0" main.mjs`, process.execPath] };
  const first = await run(t, folder, { ...limited, warns: /was not saved in .*saved.*EFBIG/ });
  assert.deepEqual(rerun(first, await run(t, folder)), ["100000"]);
});

t.test("a task that waits for its key can be cancelled, and outlives the release of its input", async (t) => {
  const saving = client.with({ checkpoint: tempFolder(t) });
  const inputs = saving.map((length) => new Uint8Array(length), [1, 1e6]);
  const lengths = saving.map((bytes) => bytes.length, inputs);
  for (const input of inputs) input.release();
  assert.deepEqual(await client.gather(lengths), [1, 1e6]);
  assert.equal((await failureOf(inputs[1])).code, "CANCELLED");

  const started = join(tempFolder(t), "started");
  const hang = () => new Promise((resolve) => currentTask().signal.addEventListener("abort", resolve));
  const running = saving.submit(
    () => (writeFileSync(started, "yes"), hang()),
    client.submit(() => 1),
  );
  const waiting = saving.submit(() => "never", running);
  await until("it runs", () => linesOf(started).length > 0);
  waiting.cancel();
  running.cancel();
  for (const future of [waiting, running]) assert.equal((await failureOf(future)).code, "CANCELLED");
  await untilWorkerIsIdle();
});

t.test("what cannot be checkpointed is refused, naming the cause", async (t) => {
  const folder = writeFiles(tempFolder(t), { file: "", "plugin.mjs": "export default 5;" });
  const saving = client.with({ checkpoint: join(folder, "saved") });
  const refused = (attempt, message) => assert.throws(attempt, { code: "INVALID_OPTION", message });
  refused(() => client.with({ checkpoint: true }), /Invalid checkpoint true/);
  refused(() => saving.with({ inputs: ["a", 1] }), /Invalid inputs\[1\] 1/);
  refused(() => client.with({ outputs: "a" }).submit(() => 1), /need a checkpoint/);
  refused(() => client.with({ checkpoint: join(folder, "file") }).submit(() => 1), /give a folder.*EEXIST/);
  refused(() => saving.actor(Map), /An actor cannot have a checkpoint/);

  const [load, plugin] = [async (path) => (await import(path)).default, join(folder, "plugin.mjs")];
  refused(() => saving.submit(load, plugin), /imports a computed name.*inputs/);
  assert.match((await failureOf(saving.map((fn) => fn, [1, load])[1])).message, /imports a computed name/);
  assert.equal(await saving.with({ inputs: plugin }).submit(load, plugin), 5);

  const missing = await failureOf(saving.with({ inputs: "no-such-file" }).submit(() => 1));
  assert.match(missing.message, /inputs 'no-such-file': there is no such file/);
  const nested = client.submit(
    (checkpoint) =>
      currentTask()
        .client.with({ checkpoint })
        .submit(() => 1),
    folder,
  );
  assert.match((await failureOf(nested)).message, /A subtask cannot have a checkpoint/);
});

t.test("closing waits for the large results that have been made to be saved", async (t) => {
  const folder = project(t, {
    "main.mjs": scriptOf(`
      const runs = process.cwd() + "/runs";
      const large = client.map(() => (fs.appendFileSync(runs, "x\\n"), new Float64Array(2 ** 21)), [1, 2, 3, 4, 5, 6]);
      await plain.with({ after: large }).submit(() => 1);`),
  });
  for (let count = 0; count < 2; count++) await run(t, folder);
  assert.equal(linesOf(join(folder, "runs")).length, 6);
});

t.test("a task whose input was lost and made again is not saved as following from the first", async (t) => {
  const { cluster, client } = await localCluster(t, { cores: 1 });
  const folder = project(t, {
    "main.mjs": scriptOf(`
      const sample = client.submit(() => new Float64Array(2 ** 17).fill(draw()));
      tasks.sample = (await sample)[0];
      if (process.env.KILL) {
        process.kill(Number(process.env.KILL), "SIGKILL");
        while ((await plain.status()).workers.some(({ pid }) => pid === Number(process.env.KILL)));
      }
      tasks.first = client.submit((values) => values[0], sample);`),
  });
  const env = { CONNECTION: cluster.connectionFile };
  const before = await run(t, folder, { env: { ...env, KILL: String((await client.status()).workers[0].pid) } });
  assert.deepEqual(await run(t, folder, { env }), { sample: before.sample, first: before.sample });
});

t.test("a require under another name is refused, since a change to what it loads would go unnoticed", async (t) => {
  const header = 'import { createRequire } from "node:module";';
  const folder = project(t, {
    "value.cjs": "module.exports = 1;",
    "plain.mjs": `${header} const require = createRequire(import.meta.url); export const get = () => require("./value.cjs");`,
    "renamed.mjs": `${header} const load = createRequire(import.meta.url); export const get = () => load("./value.cjs");`,
    "inline.mjs": `${header} export const get = () => createRequire(import.meta.url)("./value.cjs");`,
    "aliased.cjs": 'const load = require; exports.get = () => load("./value.cjs");',
    "main.mjs": scriptOf(
      "for (const [name, { get }] of Object.entries({ direct, renamed, inline, aliased })) try { tasks[name] = client.submit(get); } catch ({ code }) { tasks[name] = code; }",
      'import * as direct from "./plain.mjs"; import * as renamed from "./renamed.mjs"; import * as inline from "./inline.mjs"; import aliased from "./aliased.cjs";',
    ),
  });
  const refused = "INVALID_OPTION";
  assert.deepEqual(await run(t, folder), { direct: 1, renamed: refused, inline: refused, aliased: refused });
});

t.test("the stored sample serves every task, with no worker, on every Node", async (t) => {
  const fixtures = join(ROOT, "test/fixtures/checkpoint");
  const folder = project(t, {});
  cpSync(fixtures, folder, { recursive: true });
  cpSync(join(fixtures, "project/packages"), join(folder, "node_modules"), { recursive: true });
  const connectionFile = join(folder, "connection.json");
  tsworker(t, ["scheduler", "--connection-file", connectionFile]);
  await until("it listens", () => linesOf(connectionFile).length > 0);
  for (const program of NODES) {
    const args = ["main.mjs", connectionFile, "../format-1"];
    assert.deepEqual(await run(t, join(folder, "project"), { program, args }), SAMPLE_DRAWS);
  }
});
