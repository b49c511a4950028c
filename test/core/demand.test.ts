import assert from "node:assert/strict";
import { ONE_CORE } from "@tsworker/protocol";
import t from "tap";
import { demandOf } from "../../packages/scheduler/src/core/demand.ts";
import { Scenario, workerHello } from "../support/scenario.ts";
import { range } from "../support/setup.ts";

const cores = (count) => ({ ...ONE_CORE, cores: count });
const names = (prefix, count) => range(count).map((index) => prefix + index);

/** A scheduler whose cluster has a main pool of four cores, and any `others`. */
function pooled(main = {}, ...others) {
  const scenario = new Scenario();
  scenario.step({ type: "pools", pools: [{ name: "", offers: [cores(4)], ...main }, ...others] });
  return Object.assign(scenario, {
    join: (name, count, hello) =>
      scenario.step(
        { type: "joined", peer: `${name}'s supervisor`, hello: { type: "supervisor", supervisorId: name } },
        { type: "joined", peer: name, hello: { ...workerHello(name, count), ...hello } },
      ),
    at: (seconds) => scenario.step({ type: "tick", nowMs: 1000 * seconds }),
    expire: (name) => [
      ...scenario.step({ type: "supervisor-message", message: { type: "leaving", supervisorId: name } }),
      ...scenario.loseJob(name),
    ],
    work: (pool) => demandOf(scenario.state, pool).work,
  });
}

t.test("demand counts runnable tasks by their share of a job, and by a hint or a measurement", async () => {
  const scenario = pooled();
  scenario.submit(names("a", 8));
  scenario.submit(names("blocked", 100), { needs: ["a7"] });
  assert.deepEqual(scenario.work(), { jobs: 2, knownMs: 0, unknownJobs: 2 });
  scenario.submit(["wide"], { fn: "wide", reserves: cores(3), expectedMs: 7000, priority: -1 });
  assert.deepEqual(scenario.work(), { jobs: 3, knownMs: 7000, unknownJobs: 2 });
  scenario.join("alice", 1);
  scenario.at(10);
  scenario.finish("alice", ["a0"]);
  assert.deepEqual(scenario.work(), { jobs: 2.75, knownMs: 7000 + (7 * 10_000) / 4, unknownJobs: 0 });
});

t.test("a pool gets the tasks that name it or fit nowhere else, and no others", async () => {
  const scenario = pooled({}, { name: "large", offers: [cores(16)] });
  assert.deepEqual([scenario.join("big", 16, { pool: "large" }), scenario.submit(["plain"])], [[], []]);
  assert.deepEqual(scenario.submit(["wide"], { reserves: cores(8) }), ["big runs wide"]);
  assert.deepEqual(scenario.submit(["named"], { pool: "large" }), ["big runs named"]);
  assert.deepEqual([scenario.work().jobs, scenario.work("large").jobs], [1 / 4, 1 / 2 + 1 / 16]);
  assert.deepEqual(scenario.submit(["lost"], { pool: "lrage" }), ["lost fails: UNSATISFIABLE"]);
  assert.deepEqual(
    scenario.step({ type: "fail-queued", pool: "", fault: { code: "SUBMIT_REJECTED", message: "No." } }),
    ["plain fails: SUBMIT_REJECTED"],
  );
});

t.test("where jobs follow the work, long tasks fill one job before the next", async () => {
  const scenario = pooled({ packs: true });
  for (const name of ["alice", "bob"]) scenario.join(name, 4);
  assert.deepEqual(scenario.submit([..."abc"]), ["alice runs a b c"]);
  assert.deepEqual(scenario.submit([..."de"]), ["alice runs d", "bob runs e"]);
});

t.test("a worker takes no task that will not fit before it leaves, and its job then counts as spent", async () => {
  const scenario = pooled();
  scenario.join("old", 1, { timeLeftMs: 100_000 });
  scenario.submit([..."abc"]);
  scenario.at(40);
  assert.deepEqual(scenario.finish("old", ["a"]), ["old runs b", "a is done"]);
  scenario.at(80);
  assert.deepEqual(scenario.finish("old", ["b"]), ["b is done"]);
  assert.deepEqual(demandOf(scenario.state).jobs.get("old"), {
    busy: false,
    load: 0,
    timeLeftMs: 20_000,
    isSpent: true,
  });
  assert.deepEqual(scenario.join("new", 1, { timeLeftMs: 100_000 }), ["new runs c"]);
});

t.test("a task that a job's end cuts short runs again in a new job, and fails if it outlasts that one", async () => {
  const scenario = pooled({ lifeMs: 100_000 });
  assert.deepEqual(scenario.submit(["hinted"], { expectedMs: 101_000 }), ["hinted fails: UNSATISFIABLE"]);
  scenario.join("first", 1, { timeLeftMs: 100_000 });
  scenario.at(30);
  scenario.submit(["endless"]);
  scenario.join("second", 1, { timeLeftMs: 100_000 });
  scenario.at(100);
  assert.deepEqual(
    [scenario.expire("first"), scenario.join("third", 1, { timeLeftMs: 100_000 })],
    [[], ["third runs endless"]],
  );
  scenario.at(200);
  assert.deepEqual(scenario.expire("third"), ["endless fails: UNSATISFIABLE"]);
});

t.test("a client that comes late gets the next free threads, until it has its share", async () => {
  const scenario = pooled();
  scenario.join("alice", 4);
  scenario.submit(names("a", 100));
  scenario.step({ type: "joined", peer: "late", hello: { type: "client" } });
  scenario.submit(names("b", 100), { client: "late" });
  const next = (name) => scenario.finish("alice", [name])[0].split(" ").at(-1);
  assert.deepEqual(["a0", "a1", "a2", "b0", "b1"].map(next), ["b0", "b1", "a4", "b2", "b3"]);
});
