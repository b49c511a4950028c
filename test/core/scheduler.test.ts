import assert from "node:assert/strict";
import { MAX_SUBTASK_DEPTH, ONE_CORE } from "@tsworker/protocol";
import { summarizeError } from "@tsworker/serialization";
import t from "tap";
import { flush, handle } from "../../packages/scheduler/src/core/core.ts";
import { callMessage, cluster, Scenario } from "../support/scenario.ts";
import { range } from "../support/setup.ts";

t.test("tasks of unknown length go one to a thread, spread over the workers", async () => {
  const scenario = cluster({ alice: 2, bob: 2 });
  assert.deepEqual(scenario.submit(["a", "b"]), ["alice runs a", "bob runs b"]);
  assert.deepEqual(scenario.submit(["c", "d", "e"]), ["alice runs c", "bob runs d"]);
  assert.deepEqual(scenario.finish("bob", ["b"]), ["bob runs e", "b is done"]);
});

t.test("tasks measured as short fill a backlog, and what comes back goes to an idle worker", async () => {
  const scenario = cluster({ alice: 1 });
  scenario.submit([..."abcdefg"]);
  scenario.from("alice", { type: "timed", functionKey: "fn", ms: 5 });
  assert.deepEqual(scenario.finish("alice", ["a"]), ["alice runs b c d e", "a is done"]);
  assert.deepEqual(scenario.worker("bob"), ["bob runs f g"]);
  scenario.finish("bob", ["f", "g"]);
  assert.deepEqual(scenario.from("alice", { type: "returned", ids: scenario.taskIds([..."cde"]) }), ["bob runs c d e"]);
});

t.test("a task waits for its inputs, and one of middle size goes to each worker once", async () => {
  const scenario = cluster({ alice: 1 });
  scenario.submit(["data"]);
  assert.deepEqual(scenario.submit(["x", "y"], { needs: ["data"] }), []);
  assert.deepEqual(scenario.finish("alice", ["data"], new Uint8Array(2e4)), [
    "alice gets data",
    "alice runs x",
    "data is done",
  ]);
  assert.deepEqual(scenario.finish("alice", ["x"]), ["alice runs y", "x is done"]);
  scenario.finish("alice", ["y"]);
  scenario.release("data");
  assert.equal(scenario.state.workers.get("alice").copies.size, 0);
});

t.test("cancelling fails dependents at once, but frees the thread only when the worker says so", async () => {
  const scenario = cluster({ alice: 1 });
  scenario.submit(["a", "next"]);
  scenario.submit(["b"], { needs: ["a"] });
  assert.deepEqual(scenario.release("a"), ["alice cancels a", "a fails: CANCELLED", "b fails: CANCELLED"]);
  assert.deepEqual(scenario.finish("alice", ["a"]), ["alice runs next"]);
});

t.test("a lost job's tasks run elsewhere ahead of newer ones, however often, unless rerun is false", async () => {
  const scenario = cluster({ w0: 1 });
  scenario.submit(["a", "b"]);
  for (const index of range(5)) {
    scenario.loseJob(`w${index}`);
    assert.deepEqual(scenario.worker(`w${index + 1}`), [`w${index + 1} runs a`]);
  }
  scenario.submit(["once"], { rerun: false, priority: 1 });
  scenario.finish("w5", ["a"]);
  assert.deepEqual(scenario.loseJob("w5"), ["once fails: WORKER_CRASHED"]);
});

t.test("after a crash, suspects run in halves, and only crashes alone count", async () => {
  const scenario = cluster({ w0: 4 });
  scenario.submit(["a", "bad", "c", "d", "bystander"]);
  scenario.crash("w0");
  assert.deepEqual(scenario.worker("w1", 4), ["w1 runs a bad"]);
  scenario.crash("w1");
  assert.deepEqual(scenario.worker("w2", 4), ["w2 runs c d"]);
  assert.deepEqual(scenario.finish("w2", ["c", "d"]), ["w2 runs a", "c is done", "d is done"]);
  assert.deepEqual(scenario.finish("w2", ["a"]), ["w2 runs bad", "a is done"]);
  for (const [last, next] of [
    ["w2", "w3"],
    ["w3", "w4"],
  ]) {
    scenario.crash(last);
    assert.deepEqual(scenario.worker(next, 4), [`${next} runs bad`]);
  }
  assert.deepEqual(scenario.crash("w4"), ["bad fails: WORKER_CRASHED"]);
  assert.deepEqual(scenario.worker("w5", 4), ["w5 runs bystander"]);
});

t.test("a task that ends its thread holds up no other, and suspects do not wait for an actor", async () => {
  const scenario = cluster({ w: 3 });
  const crash = (...names) =>
    scenario.from("w", { type: "interrupted", ids: scenario.taskIds(names), crash: "it died" });
  scenario.submit(["long", "bad"]);
  assert.deepEqual(
    [crash("bad"), crash("bad"), crash("bad")],
    [["w runs bad"], ["w runs bad"], ["bad fails: WORKER_CRASHED"]],
  );
  scenario.finish("w", ["long"]);
  scenario.submit(["call"], { actor: { restart: false } });
  scenario.submit(["a", "b"]);
  assert.deepEqual(
    range(3).map(() => crash("a", "b")),
    [["w runs a b"], ["w runs a b"], ["w runs a"]],
  );
});

t.test("a client whose tasks have no worker is told why, ever more rarely, until one comes", async () => {
  const scenario = new Scenario();
  const { state } = scenario;
  scenario.step({ type: "jobs", jobs: [{ id: "17", state: "pending", reason: "Priority" }] });
  scenario.submit(["a", "b"]);
  const noticesIn = (checks) =>
    range(checks).flatMap((check) => {
      handle(state, { type: "check-waits" });
      return JSON.stringify(flush(state)).includes("no worker is connected. 1 job pending (Priority): 17.")
        ? [check + 1]
        : [];
    });
  assert.deepEqual(noticesIn(1500), [3, 15, 60, 240, 720, 1440]);
  scenario.worker("alice");
  assert.deepEqual(noticesIn(1500), []);
});

t.test("room is held back for a wide task until it fits", async () => {
  const scenario = cluster({ alice: 2 });
  scenario.submit([..."abcdef"]);
  scenario.submit(["wide"], { reserves: { ...ONE_CORE, cores: 2 } });
  assert.deepEqual(scenario.finish("alice", ["a"]), ["alice runs c", "a is done"]);
  assert.deepEqual(scenario.finish("alice", ["b"]), ["b is done"]);
  assert.deepEqual(scenario.finish("alice", ["c"]), ["alice runs wide", "c is done"]);
});

t.test("clients take turns, and one that leaves takes only its own tasks with it", async () => {
  const scenario = cluster({ alice: 1 });
  scenario.step({ type: "joined", peer: "other", hello: { type: "client" } });
  scenario.submit([..."abcd"]);
  scenario.submit(["x", "y"], { client: "other" });
  assert.deepEqual(scenario.finish("alice", ["a"]), ["alice runs x", "a is done"]);
  assert.deepEqual(scenario.step({ type: "left", peer: "other", reason: "", silent: false }), ["alice cancels x"]);
  assert.deepEqual(scenario.finish("alice", ["x"]), ["alice runs b"]);
});

t.test("the queue holds two million tasks, and a failure runs down a chain of a million", async () => {
  const { state } = new Scenario();
  const send = (message) => handle(state, { type: "client-message", peer: "client", message });
  const submit = (ids, needsOf) =>
    send({ type: "submit", tasks: { ids, calls: ids.map(() => 0), args: ids, needs: ids.map(needsOf) } });
  send(callMessage(0, "fn"));
  submit(
    range(2e6).map((index) => index + 1),
    () => null,
  );
  submit(
    range(1e6).map((index) => 2e6 + index + 1),
    (id) => ({ values: [id - 1], outcomes: [], after: [] }),
  );
  assert.deepEqual(state.counts, { unfinished: 3e6, waiting: 1e6, done: 0, failed: 0 });
  send({ type: "release", ids: [2e6] });
  flush(state);
  assert.deepEqual(state.counts, { unfinished: 2e6 - 1, waiting: 0, done: 0, failed: 1e6 + 1 });
});

t.test("a task that submits itself without end reaches the limit on nesting", async () => {
  const { state } = cluster({ alice: 1 });
  const submit = [callMessage(0, "fn"), { type: "submit", tasks: { ids: [1], calls: [0], args: [0], needs: [null] } }];
  for (const message of submit) handle(state, { type: "client-message", peer: "client", message });
  let depth = 0;
  let last;
  for (
    ;
    (last = flush(state)
      .find(({ peer }) => peer === "alice")
      .messages.at(-1)).type === "assign";
    depth++
  ) {
    const [id] = last.tasks.ids;
    const relayed = submit.map((message) => ({ type: "relay", id, attempt: 1, message }));
    for (const message of [...relayed, { type: "lending", id, lending: true }])
      handle(state, { type: "worker-message", peer: "alice", message });
  }
  assert.equal(depth, MAX_SUBTASK_DEPTH + 1);
  assert.equal(summarizeError(last.message.outcomes.values[0]).code, "LIMIT_EXCEEDED");
});
