import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import t from "tap";
import { readProfile } from "tsworker";
import { RemoteClock } from "../../packages/scheduler/src/core/remote-clock.ts";
import { LOG_BOUNDS } from "../../packages/scheduler/src/event-log/log-files.ts";
import { FIELD_COUNT, forEachRecord, RecordWriter } from "../../packages/scheduler/src/event-log/records.ts";
import { FORMULA_NAME, HOSTILE_NAME, RecordedScenario, writeKnownRun } from "../support/known-run.ts";
import { failureOf, range, ROOT, tempFolder, until } from "../support/setup.ts";

const FIXTURES = join(ROOT, "test/fixtures/event-log");
const KNOWN_FILE = "events-known-0.bin";

const known = await writeKnownRun(tempFolder(t));
const formats = readdirSync(FIXTURES).filter((name) => name.startsWith("format-"));
const columns = (rows, ...names) => rows.map((row) => names.map((name) => row[name]));

for (const [which, folder] of [["a new log", known], ...formats.map((name) => [name, join(FIXTURES, name)])]) {
  t.test(`${which} gives the figures of the known run, on the scheduler's clock`, async () => {
    const { damaged, ...profile } = await readProfile(folder, { window: "2s" });
    assert.deepEqual(damaged, []);
    assert.deepEqual(
      new Set(Object.values(profile).flatMap((rows) => rows.map(({ runId }) => runId))),
      new Set(["known"]),
    );
    assert.deepEqual(
      columns(profile.runs, "durationMs", "closed", "complete", "done", "failed", "busyCoreMs", "heldCoreMs"),
      [[10_000, true, true, 4, 1, 8000, 16_000]],
    );
    assert.deepEqual(
      columns(profile.jobs, "id", "pendingMs", "pendingReason", "connectedMs", "runningMs", "endReason"),
      [["7", 2000, "Priority", 3000, 8000, "COMPLETED"]],
    );
    assert.deepEqual(columns(profile.workers, "id", "joinedMs", "leftMs", "cpuMs"), [["7.0", 3000, 10_000, 4500]]);
    assert.deepEqual(
      columns(profile.tasks, "name", "outcome", "thread", "earlierAttemptsMs", "waitingMs", "queuedMs", "runningMs"),
      [
        ["load", "done", 0, 0, 0, 3000, 1000],
        ["fit", "done", 1, 5000, 500, 0, 500],
        ["fit", "done", 0, 0, 4000, 0, 2000],
        [FORMULA_NAME, "failed", 1, 0, 6000, 0, 500],
        [HOSTILE_NAME, "done", 0, 0, 6000, 0, 3000],
      ],
    );
    assert.deepEqual(columns(profile.retries, "name", "attempt", "startedMs"), [["fit", 1, 4000]]);
    assert.match(profile.retries[0].cause, /^TypeError at .*\/project\/model\.ts:12:9/);
    assert.deepEqual(columns(profile.functions, "name", "tasks", "totalMs", "p50Ms", "p90Ms")[1], [
      "fit",
      2,
      2500,
      500,
      2000,
    ]);
    assert.deepEqual(columns(profile.concurrency, "waiting", "queued", "running", "threads"), [
      [4, 1, 0, 0],
      [4, 0.5, 0.5, 1],
      [2.25, 0, 1.75, 2],
      [0, 0, 1.25, 2],
      [0, 0, 0.5, 2],
    ]);
    assert.deepEqual(columns(profile.rates, "submitted", "done", "failed"), [
      [2.5, 0, 0],
      [0, 0, 0],
      [0, 0.5, 0],
      [0, 1, 0.5],
      [0, 0.5, 0],
    ]);
    assert.deepEqual(columns(profile.transfers, "from", "to", "bytes", "endedMs"), [
      ["client", "scheduler", 2 ** 20, 100],
    ]);
    assert.deepEqual(columns(profile.spills, "timeMs", "place", "bytes"), [[7000, "7.0", 2 ** 21]]);
    assert.deepEqual(columns(profile.scaling, "jobs", "reason"), [[1, "tasks are waiting"]]);
  });
}

t.test("records come back as they were written", async () => {
  const row = fc.array(fc.oneof(fc.constant(-1), fc.nat(3), fc.integer({ min: 0, max: 2 ** 50 })), {
    minLength: FIELD_COUNT,
    maxLength: FIELD_COUNT,
  });
  const writer = new RecordWriter();
  const survives = (rows) => {
    for (const values of rows) {
      writer.row.set(values);
      writer.add();
    }
    const read = [];
    forEachRecord(writer.take(), (values) => read.push([...values]));
    assert.deepEqual(read, rows);
  };
  fc.assert(fc.property(fc.array(row), survives));
});

t.test("a worker's clock is followed through slow trips, drift and a pause", async () => {
  const clock = new RemoteClock();
  for (const [remoteMs, tripMs] of [
    [0, 80],
    [1000, 1],
    [2000, 300],
  ])
    clock.noteArrival(remoteMs, 500 + remoteMs + tripMs);
  assert.equal(Math.round(clock.toLocal(2000)), 2501);
  // It loses 0.1 ms a second, for an hour.
  for (const second of range(3600)) clock.noteArrival(3000 + 999.9 * second, 3501 + 1000 * second);
  assert.equal(Math.round(clock.toLocal(3000 + 999.9 * 3599)), 3501 + 1000 * 3599);
  clock.noteEffect(4_000_000, 9_000_000);
  assert.equal(clock.toLocal(4_000_010), 9_000_010);
});

t.test("a damaged run is reported and skipped, and one that breaks off is read up to there", async (t) => {
  const folder = tempFolder(t);
  await writeKnownRun(folder, "sound");
  const bytes = readFileSync(join(known, KNOWN_FILE));
  const files = {
    flipped: bytes.map((byte, at) => (at === bytes.length - 20 ? ~byte : byte)),
    foreign: "some other file",
    future: "tsworker events 99\n",
    empty: "",
    known: bytes.subarray(0, -20),
  };
  for (const [runId, content] of Object.entries(files)) writeFileSync(join(folder, `events-${runId}-0.bin`), content);
  const { runs, damaged } = await readProfile(folder);
  assert.deepEqual(columns(runs, "runId", "closed").sort(), [
    ["known", false],
    ["sound", true],
  ]);
  const reasons = Object.fromEntries(columns(damaged, "runId", "reason"));
  assert.deepEqual(Object.keys(reasons).sort(), ["empty", "flipped", "foreign", "future"]);
  assert.match(reasons.flipped, /checksum fails/);
  assert.match(reasons.foreign, /not an event log/);
  assert.match(reasons.future, /format 99, and this tsworker reads up to/);
});

t.test("runs are combined from several folders, or from the folders in one, and bad input is named", async (t) => {
  const parent = tempFolder(t);
  assert.match((await failureOf(readProfile(parent))).message, /holds no event log/);
  for (const name of ["first", "second"]) {
    mkdirSync(join(parent, name));
    await writeKnownRun(join(parent, name), name);
  }
  const { runs, tasks } = await readProfile([parent, known, known]);
  assert.deepEqual(runs.map(({ runId }) => runId).sort(), ["first", "known", "second"]);
  assert.equal(tasks.length, 15);
  assert.match((await failureOf(readProfile(join(parent, "absent")))).message, /absent.*ENOENT/);
  assert.match((await failureOf(readProfile(5))).message, /run directory/);
  assert.match((await failureOf(readProfile(known, { windows: 1 }))).message, /windows.*window/);
  assert.match((await failureOf(readProfile(known, { window: 0 }))).message, /window/);
});

t.test(
  "past its bound the log loses its oldest files, and the rest still names functions, workers and jobs",
  async (t) => {
    const folder = tempFolder(t);
    const run = new RecordedScenario(folder, "long", { ...LOG_BOUNDS, fileRecords: 4, filesKept: 2 });
    run.job("running");
    run.join();
    for (const step of range(20)) {
      run.at(step * 10).submit([`task ${step}`], { fn: "step" });
      run.at(step * 10 + 5).ran(`task ${step}`, 0, step * 10);
      await run.recorder.read();
    }
    await run.recorder.close();
    assert.equal(readdirSync(folder).length, 2);
    const { runs, tasks, jobs } = await readProfile(folder);
    assert.deepEqual(columns(runs, "complete", "done"), [[false, 20]]);
    assert.deepEqual(columns(tasks, "name", "worker", "startedMs"), [
      ["step", "7.0", 180],
      ["step", "7.0", 190],
    ]);
    assert.deepEqual(columns(jobs, "id", "startedMs"), [["7", 0]]);
  },
);

t.test("a log that cannot be written warns once, and catches up when it can", async (t) => {
  const folder = join(tempFolder(t), "late");
  const run = new RecordedScenario(folder, "late");
  run.submit(["a"]);
  assert.match((await failureOf(run.recorder.read())).message, /Cannot write the event log.*ENOENT/);
  await failureOf(run.recorder.read());
  assert.equal(run.warnings.length, 1);
  mkdirSync(folder);
  await until("it is written", () => readdirSync(folder).length > 0);
  await run.recorder.close();
  assert.deepEqual(columns((await readProfile(folder)).runs, "complete", "unfinished"), [[true, 1]]);
});
