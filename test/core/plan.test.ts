import assert from "node:assert/strict";
import t from "tap";
import { handle, isAccepted, needsListing } from "../../packages/jobqueue/src/plan/plan.ts";
import { PollRate } from "../../packages/jobqueue/src/plan/poll-rate.ts";
import { Plan } from "../../packages/jobqueue/src/plan/state.ts";
import { isSearching } from "../../packages/jobqueue/src/plan/submits.ts";
import { range } from "../support/setup.ts";

/** A plan whose jobs get ids from 1, unless `world.refuse` gives a kind of failure. Each step returns what was done. */
function planner(bounds = { min: 0, max: 1, idleMs: 60_000 }, maxPending = Infinity) {
  const plan = new Plan({ bounds, maxPending, connectWithinMs: 20_000 });
  const world = { work: {}, jobs: new Map(), nowMs: 0, lastId: 0, refuse: () => undefined };
  const demand = () => ({
    work: { jobs: 0, knownMs: 0, unknownJobs: 0, ...world.work },
    jobs: new Map(
      Array.from(world.jobs, ([id, use]) => [id, { load: use.busy ? 1 : 0, timeLeftMs: Infinity, ...use }]),
    ),
  });
  const step = (event = { type: "tick" }) =>
    handle(plan, event, demand(), ++world.nowMs).flatMap((command) => {
      if (command.type === "record") return [];
      if (command.type !== "submit") return `${command.type} ${command.ids?.join(" ") ?? command.text}`;
      const { count } = command;
      const kind = world.refuse(count);
      if (kind) return [`${kind} ${count}`, ...step({ type: "submit-failed", count, kind, message: "No." })];
      const ids = range(count).map(() => String(++world.lastId));
      return [`submit ${ids.join(" ")}`, ...step({ type: "submitted", ids })];
    });
  const list = (states) =>
    step({
      type: "listed",
      askedMs: ++world.nowMs,
      reports: states && Object.entries(states).map(([id, state]) => ({ id, state })),
    });
  return { plan, world, step, list, scale: (jobs) => step({ type: "bounds", bounds: { min: jobs, max: jobs } }) };
}

t.test("shrinking takes pending jobs first, then idle ones, and waits for a busy one", async () => {
  const { world, step, scale } = planner();
  scale(4);
  world.jobs.set("4", { busy: true }).set("1", { busy: false }).set("2", { busy: false });
  assert.deepEqual(scale(3), ["cancel 3"]);
  assert.deepEqual(scale(0), ["cancel 1 2"]);
  assert.deepEqual(scale(1), []);
  assert.deepEqual(scale(0), []);
  world.jobs.set("4", { busy: false });
  assert.deepEqual(step({ type: "tick" }), ["cancel 4"]);
});

t.test("without a target, one job is kept while there is work and for a minute after", async () => {
  const { world, step } = planner();
  assert.deepEqual(step({ type: "tick" }), []);
  world.work = { jobs: 9, knownMs: 1e9 };
  assert.deepEqual(step({ type: "tick" }), ["submit 1"]);
  world.work = {};
  assert.deepEqual(step({ type: "tick" }), []);
  world.nowMs += 61_000;
  assert.deepEqual(step({ type: "tick" }), ["cancel 1"]);
});

t.test("a failed listing changes nothing, and a job is gone only when two listings lack it", async () => {
  const { list, scale } = planner();
  scale(1);
  assert.deepEqual(
    [list(undefined), list(undefined), list({}), list({ 1: "pending" }), list({})],
    [[], [], [], [], []],
  );
  assert.deepEqual(list({}), ["cancel 1", "submit 2"]);
});

t.test("jobs that worked are always replaced, and three that never connected stop the submitting", async () => {
  const { plan, world, step, list, scale } = planner();
  scale(1);
  for (const id of [1, 2, 3, 4, 5]) {
    world.jobs.set(String(id), { busy: false });
    step({ type: "tick" });
    world.jobs.clear();
    assert.deepEqual(list({ [id]: "ended" }), [`submit ${id + 1}`]);
  }
  assert.deepEqual(
    [list({ 6: "ended" }), list({ 7: "ended" }), list({ 8: "ended" })],
    [["submit 7"], ["submit 8"], []],
  );
  assert.equal(plan.failure.code, "WORKERS_NOT_STARTING");
  assert.deepEqual(scale(1), ["submit 9"]);
});

t.test("after a refusal, the end of a job that worked brings another try", async () => {
  const { plan, world, list, scale } = planner();
  scale(1);
  world.jobs.set("1", { busy: false });
  world.refuse = () => "refusal";
  assert.deepEqual([scale(2), plan.failure.code], [["refusal 1"], "SUBMIT_REJECTED"]);
  world.refuse = () => undefined;
  world.jobs.clear();
  assert.deepEqual(list({ 1: "ended" }), ["submit 2 3"]);
});

t.test("a change is not accepted while its cancel keeps failing", async () => {
  const { plan, step, list, scale } = planner();
  scale(1);
  scale(0);
  step({ type: "cancel-failed", ids: ["1"], message: "No controller.", kind: "passing" });
  assert.equal(isAccepted(plan), false);
  assert.deepEqual(list(undefined), ["cancel 1"]);
  step({ type: "cancelled", ids: ["1"] });
  assert.equal(isAccepted(plan), true);
});

t.test("no more jobs wait than maxPendingJobs allows", async () => {
  const { list, scale } = planner(undefined, 2);
  assert.deepEqual(scale(4), ["submit 1 2"]);
  assert.deepEqual(list({ 1: "running", 2: "pending" }), ["submit 3"]);
});

t.test("a submit that timed out but went through is found by its tag, and not doubled", async () => {
  const { plan, world, list, scale } = planner();
  world.refuse = () => "passing";
  assert.match(scale(1)[1], /^warn .*try again/);
  world.nowMs += 3_600_000;
  assert.ok(isSearching(plan, world.nowMs));
  assert.deepEqual([list(undefined), list({ 77: "pending" })], [[], []]);
  assert.deepEqual([...plan.jobs.keys()], ["77"]);
});

t.test("a controller that stays away is tried ever more rarely, and never given up on", async () => {
  const { plan, world, list, scale } = planner();
  const triedMs = [];
  world.refuse = () => (triedMs.push(world.nowMs) < 12 ? "passing" : undefined);
  scale(1);
  for (; plan.jobs.size === 0; world.nowMs += 100) list({});
  const pauses = triedMs.slice(1).map((ms, index) => Math.round((ms - triedMs[index]) / 1000));
  assert.deepEqual(pauses, [1, 2, 4, 8, 16, 32, 64, 120, 120, 120, 120]);
});

t.test("arrays shrink to the site's limit, and jobs go singly where arrays are refused", async () => {
  const [limited, without] = [planner(), planner()];
  limited.world.refuse = (count) => count > 3 && "array";
  assert.deepEqual(limited.scale(8), ["array 8", "array 4", "submit 1 2", "submit 3 4", "submit 5 6", "submit 7 8"]);
  without.world.refuse = (count) => count > 1 && "refusal";
  assert.deepEqual(without.scale(3), ["refusal 3", "submit 1", "submit 2", "submit 3"]);
});

t.test("at the site's limit on jobs the change counts as accepted, and the rest follow as room is made", async () => {
  const { plan, world, list, scale } = planner();
  let room = 3;
  world.refuse = (count) => (count > room ? "limit" : void (room -= count));
  assert.match(scale(8).at(-1), /^warn The site takes no more jobs/);
  assert.deepEqual([plan.jobs.size, isAccepted(plan), plan.failure], [3, true, undefined]);
  room = 5;
  world.nowMs += 1000;
  list({ 1: "running", 2: "running", 3: "running" });
  assert.equal(plan.jobs.size, 8);
});

t.test(
  "a job in an error state is reported and removed, and once all that started have died, so are those that wait",
  async () => {
    const { plan, list, scale } = planner();
    scale(4);
    assert.deepEqual(list({ 1: "failed", 2: "failed", 3: "failed", 4: "pending" }), [
      "warn Jobs 1, 2, 3 will be removed, after a fault: .",
      "cancel 1 2 3",
      "cancel 4",
    ]);
    assert.equal(plan.failure.code, "WORKERS_NOT_STARTING");
  },
);

t.test("a job that runs without connecting is reported once", async () => {
  const { world, list, scale } = planner();
  scale(1);
  assert.deepEqual(list({ 1: "running" }), []);
  world.nowMs += 20_000;
  assert.deepEqual([list({ 1: "running" }), list({ 1: "running" })], [["report-unconnected 1"], []]);
});

t.test(
  "cancelled jobs are watched until they have left, cancelled again if they stay, and then forgotten",
  async () => {
    const { plan, world, step, list, scale } = planner();
    scale(300);
    scale(0);
    const ids = [...plan.jobs.keys()];
    step({ type: "cancelled", ids });
    assert.deepEqual(list(Object.fromEntries(ids.map((id) => [id, "pending"]))), []);
    world.nowMs += 11_000;
    assert.deepEqual([list({ 5: "pending" }), needsListing(plan, world.nowMs)], [["cancel 5"], true]);
    list({});
    assert.deepEqual([plan.jobs.size, needsListing(plan, world.nowMs), plan.failure], [101, false, undefined]);
  },
);

t.test("however much changes, an hour has few polls, and none while every job is connected", async () => {
  const rate = new PollRate(undefined);
  let polls = 0;
  for (let nowMs = 0; nowMs < 3_600_000; nowMs += 100) {
    rate.hurry(nowMs);
    if (nowMs < rate.dueMs) continue;
    rate.polled(nowMs, true);
    polls += 1;
  }
  assert.equal(polls, 180);
  const { plan, world, step, scale } = planner();
  scale(1);
  world.jobs.set("1", { busy: true });
  step({ type: "tick" });
  assert.equal(needsListing(plan, world.nowMs), false);
});

const ADAPTIVE = { min: 0, max: 100 };

t.test("seconds of work bring one job, and hours of it bring all at once", async () => {
  const { world, step } = planner(ADAPTIVE);
  world.work = { jobs: 500, unknownJobs: 500 };
  assert.deepEqual(step(), ["submit 1"]);
  world.jobs.set("1", { busy: true });
  world.work = { jobs: 500, knownMs: 2000 };
  assert.deepEqual(step(), []);
  world.work = { jobs: 500, knownMs: 36e6 };
  assert.deepEqual([step().length, world.lastId], [1, 100]);
});

t.test("while the first job waits, more are asked for, and those that prove needless go first", async () => {
  const { world, step } = planner(ADAPTIVE);
  world.work = { jobs: 3, unknownJobs: 3 };
  step();
  world.nowMs += 6000;
  assert.deepEqual(step(), ["submit 2 3"]);
  world.jobs.set("3", { busy: true });
  world.work = { jobs: 3, knownMs: 10 };
  assert.deepEqual(step(), []);
  world.nowMs += 10_000;
  assert.deepEqual(step(), ["cancel 1 2"]);
});

t.test("a lull between stages gives up no job, and submits none", async () => {
  const { world, step } = planner(ADAPTIVE);
  const stage = { jobs: 2, knownMs: 1e6 };
  world.work = stage;
  step();
  world.jobs.set("1", {}).set("2", {});
  for (const work of [{}, stage, {}, stage]) {
    world.work = work;
    assert.deepEqual(step(), []);
    world.nowMs += 8000;
    assert.deepEqual(step(), []);
  }
});

t.test("once jobs were wanted back, lulls are waited out, until one lasts longer than the queue", async () => {
  const { world, step } = planner(ADAPTIVE);
  const stage = { jobs: 2, knownMs: 1e6 };
  const after = (seconds, work = world.work) => {
    Object.assign(world, { work, nowMs: world.nowMs + 1000 * seconds });
    return step();
  };
  const start = (...ids) => {
    assert.deepEqual(after(0, stage), [`submit ${ids.join(" ")}`]);
    world.jobs = new Map(ids.map((id) => [id, {}]));
    assert.deepEqual([...after(50), ...after(0, {})], []);
  };
  const end = (seconds, ...ids) => {
    assert.deepEqual(after(seconds), [`cancel ${ids.join(" ")}`]);
    world.jobs.clear();
    step({ type: "cancelled", ids });
  };
  start("1", "2");
  end(11, "1", "2");
  start("3", "4");
  assert.deepEqual([...after(30), ...after(0, stage), ...after(0, {}), ...after(30)], []);
  end(21, "3", "4");
  after(600);
  start("5", "6");
  end(11, "5", "6");
});

t.test("a successor is submitted one queue wait ahead, and a job that is spent makes way for one at once", async () => {
  const { world, step, scale } = planner();
  scale(1);
  world.nowMs += 600_000;
  const withLeft = (timeLeftMs, more) => (world.jobs.set("1", { busy: true, timeLeftMs, ...more }), step());
  assert.deepEqual([withLeft(3e6), withLeft(601_000), withLeft(599_000)], [[], [], ["submit 2"]]);
  assert.deepEqual(withLeft(50_000, { busy: false, isSpent: true }), ["cancel 1"]);

  const quick = planner();
  quick.scale(1);
  quick.world.jobs.set("1", { busy: true, timeLeftMs: 5000, isSpent: true });
  assert.deepEqual(quick.step(), []);
  quick.world.jobs.set("1", { timeLeftMs: 4000, isSpent: true });
  assert.deepEqual(quick.step(), ["cancel 1", "submit 2"]);
});

t.test("a job whose workers have begun to leave never displaces its successor", async () => {
  const { world, step, scale } = planner();
  scale(1);
  world.jobs.set("1", { busy: true, timeLeftMs: 0, isSpent: true });
  assert.deepEqual(step(), ["submit 2"]);
  world.jobs.clear();
  assert.deepEqual(step(), ["cancel 1"]);
});
