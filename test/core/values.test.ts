import assert from "node:assert/strict";
import t from "tap";
import { flush, handle } from "../../packages/scheduler/src/core/core.ts";
import { demandOf } from "../../packages/scheduler/src/core/demand.ts";
import { callMessage, cluster, workerHello } from "../support/scenario.ts";
import { range } from "../support/setup.ts";

const LARGE = [2 ** 26];
const FULL = { code: "LIMIT_EXCEEDED", message: "The disk is full." };

/** Alice has made "data", and Bob is idle. */
function withData(options) {
  const scenario = cluster({ alice: 1, bob: 1 });
  scenario.submit(["data"], options);
  scenario.finish("alice", ["data"], LARGE);
  return scenario;
}

const drain = (scenario, ...ids) =>
  scenario.step({ type: "jobs", jobs: ids.map((id) => ({ id, state: "draining", reason: "" })) });
const busyJobs = ({ state }) => [...demandOf(state).jobs].flatMap(([id, { busy }]) => (busy ? id : []));

t.test("a task goes to its large input, and more of them spread out", async () => {
  const scenario = withData();
  assert.deepEqual(scenario.submit(["x", "y", "z"], { needs: ["data"] }), [
    "alice runs x",
    "bob pulls data from alice",
  ]);
  assert.deepEqual(scenario.pulled("bob", "data"), ["bob runs y"]);
});

t.test("a thread that waits for a transfer takes a small task meanwhile", async () => {
  const scenario = withData();
  scenario.submit(["x", "y"], { needs: ["data"] });
  assert.deepEqual(scenario.submit(["small"], { fn: "other" }), ["bob runs small"]);
});

t.test("a free worker takes a later task whose input it has, rather than fetch another's", async () => {
  const scenario = cluster({ alice: 1, bob: 1 });
  scenario.submit(["a", "b"]);
  scenario.finish("alice", ["a"], LARGE);
  scenario.finish("bob", ["b"], LARGE);
  scenario.submit(["a1"], { needs: ["a"] });
  scenario.submit(["b1"], { needs: ["b"] });
  scenario.submit(["a2"], { needs: ["a"] });
  scenario.submit(["b2"], { needs: ["b"] });
  assert.deepEqual(scenario.finish("bob", ["b1"]), ["bob runs b2", "b1 is done"]);
});

t.test("a graph runs depth first, and what nothing needs is forgotten", async () => {
  const scenario = cluster({ alice: 1 });
  scenario.submit([..."abcd"]);
  scenario.submit(["ab"], { needs: ["a", "b"] });
  scenario.finish("alice", ["a"], LARGE);
  assert.deepEqual(scenario.finish("alice", ["b"], LARGE), ["alice runs ab", "b is done"]);
  for (const name of "ab") scenario.release(name);
  assert.equal(scenario.state.values.size, 2);
  scenario.finish("alice", ["ab"], LARGE);
  assert.equal(scenario.state.values.size, 1);
});

t.test("a value goes through the scheduler when its holder cannot be reached", async () => {
  const scenario = withData();
  scenario.submit(["x", "y"], { needs: ["data"] });
  assert.deepEqual(scenario.pulled("bob", "data", { arrived: false }), ["alice uploads data"]);
  assert.deepEqual(scenario.stored("data"), ["bob pulls data from the scheduler"]);
});

t.test("a task fails if its input fits neither on its worker nor in the scheduler", async () => {
  const scenario = withData();
  scenario.submit(["x", "y", "z"], { needs: ["data"] });
  assert.deepEqual(scenario.pulled("bob", "data", { arrived: false, fault: FULL }), [
    "bob pulls data from alice",
    "y fails: LIMIT_EXCEEDED",
  ]);
  scenario.pulled("bob", "data", { arrived: false });
  assert.deepEqual(scenario.stored("data", FULL), ["z fails: LIMIT_EXCEEDED"]);
});

t.test("a task fails if its worker dies three times while fetching its input", async () => {
  const scenario = withData();
  scenario.submit(["x", "y"], { needs: ["data"] });
  for (const [last, next] of [
    ["bob", "carol"],
    ["carol", "dave"],
  ]) {
    scenario.crash(last);
    assert.deepEqual(scenario.worker(next), [`${next} pulls data from alice`]);
  }
  assert.deepEqual(scenario.crash("dave"), ["y fails: WORKER_CRASHED"]);
});

t.test("a lost result is made again only when it is needed, from inputs that were freed", async () => {
  const scenario = withData();
  scenario.submit(["derived"], { needs: ["data"] });
  scenario.finish("alice", ["derived"], LARGE);
  scenario.release("data");
  assert.deepEqual(scenario.loseJob("alice"), []);
  assert.deepEqual(scenario.submit(["x"], { needs: ["derived"] }), ["bob runs data"]);
  assert.deepEqual(scenario.finish("bob", ["data"], LARGE), ["bob runs derived"]);
  assert.deepEqual(scenario.finish("bob", ["derived"], LARGE), ["bob runs x"]);
});

t.test("a result that cannot be made again settles once the scheduler has it, and else rejects", async () => {
  for (const options of [{ rerun: false }, { actor: { restart: false } }]) {
    const scenario = withData(options);
    assert.deepEqual(scenario.stored("data"), ["data is done"]);
    scenario.loseJob("alice");
    assert.deepEqual(scenario.submit(["x"], { needs: ["data"] }), ["bob pulls data from the scheduler"]);
    assert.deepEqual(withData(options).loseJob("alice"), ["data fails: WORKER_CRASHED"]);
  }
});

t.test("a draining worker is busy until another worker, or else the scheduler, has its results", async () => {
  const scenario = withData();
  assert.deepEqual(drain(scenario, "alice"), ["bob pulls data from alice"]);
  assert.deepEqual(busyJobs(scenario), ["alice"]);
  scenario.pulled("bob", "data");
  assert.deepEqual(busyJobs(scenario), ["bob"]);
  scenario.loseJob("alice");
  assert.deepEqual(drain(scenario, "bob"), ["bob uploads data"]);
  scenario.stored("data");
  assert.deepEqual(busyJobs(scenario), []);
});

t.test("a worker that is cut off keeps its tasks and gets no more, until it is back", async () => {
  const scenario = cluster({ alice: 2 });
  scenario.submit(["a"]);
  scenario.step({ type: "link", peer: "alice", isUp: false });
  assert.deepEqual(scenario.submit(["b"]), []);
  assert.deepEqual(scenario.step({ type: "link", peer: "alice", isUp: true }), ["alice runs b"]);
});

const STEPS = Number(process.env.TSWORKER_STEPS ?? 50_000);

t.test("a long lineage keeps only its last hundred steps, and is made again from there", async () => {
  const { state } = cluster({ alice: 1 });
  const fromClient = (message) => handle(state, { type: "client-message", peer: "client", message });
  let [runs, longest] = [0, 0];
  const work = (peer) => {
    for (let commands; (commands = flush(state).filter((command) => command.peer === peer)).length > 0;) {
      for (const { type, tasks, key } of commands[0].messages) {
        const tell = (message) => handle(state, { type: "worker-message", peer, message });
        if (type === "upload") handle(state, { type: "stored", key });
        else if (type === "pull") tell({ type: "pulled", key, arrived: true });
        else if (type === "assign")
          tell({ type: "finished", outcomes: { ids: tasks.ids, failed: [false], values: [LARGE] } });
        runs += Number(type === "assign");
      }
      longest = Math.max(longest, state.values.size);
    }
  };
  fromClient(callMessage(0, "step"));
  for (const round of range(STEPS / 1000)) {
    const ids = range(1000).map((index) => 1000 * round + index + 1);
    const needs = ids.map((id) => (id > 1 ? { values: [id - 1], outcomes: [], after: [] } : null));
    fromClient({ type: "submit", tasks: { ids, calls: ids.map(() => 0), args: ids, needs } });
    work("alice");
    fromClient({ type: "release", ids: ids.map((id) => id - 1).filter(Boolean) });
  }
  assert.equal(runs, STEPS);
  assert.ok(longest < 1010 && state.values.size <= 2, `it kept ${longest} values`);

  const { info } = state.workers.get("alice");
  for (const peer of ["alice's supervisor", "alice"]) handle(state, { type: "left", peer, reason: "", silent: false });
  handle(state, { type: "joined", peer: "bob's supervisor", hello: { type: "supervisor", supervisorId: "alice" } });
  handle(state, { type: "joined", peer: "bob", hello: { ...info, workerId: "bob" } });
  fromClient({ type: "locate", id: STEPS });
  work("bob");
  assert.ok(runs > STEPS && runs <= STEPS + 100, `${runs - STEPS} steps ran again`);
});

t.test("a result that travels in a message is also taken up before older tasks, if it is weighty", async () => {
  const scenario = cluster({ alice: 1 });
  scenario.submit([..."abc"]);
  scenario.submit(["next"], { needs: ["a"] });
  assert.equal(scenario.finish("alice", ["a"], new Uint8Array(2000))[0], "alice runs next");
});

t.test("no more tasks run at once than their results have room for, and fewer after memory has run out", async () => {
  const scenario = withMemory("alice", 8);
  const join = (name) => joinWithMemory(scenario, name, 8);
  scenario.submit(["first"]);
  scenario.finish("alice", ["first"], LARGE);
  assert.deepEqual(scenario.submit([..."abcdefghijk"]), ["alice runs a b c d e f"]);
  scenario.crash("alice", "ran out of memory");
  assert.deepEqual(["bob", "carol", "dave"].flatMap(join), ["bob runs a b c", "carol runs d e f", "dave runs g h i"]);
});

function joinWithMemory(scenario, name, cores) {
  const hello = workerHello(name, cores);
  hello.offer.memoryBytes = 2 ** 30;
  scenario.step({ type: "joined", peer: `${name}'s supervisor`, hello: { type: "supervisor", supervisorId: name } });
  return scenario.step({ type: "joined", peer: name, hello });
}

function withMemory(name, cores) {
  const scenario = cluster({});
  joinWithMemory(scenario, name, cores);
  return scenario;
}

t.test("a task that needs much memory is not starved by tasks that need some", async () => {
  const scenario = withMemory("alice", 8);
  scenario.submit(["big"], { fn: "big" });
  scenario.finish("alice", ["big"], [5 * 2 ** 26]);
  scenario.submit(["first"]);
  scenario.finish("alice", ["first"], LARGE);
  scenario.submit([..."abcdefghijk"]);
  scenario.submit(["urgent"], { fn: "big", priority: 1 });
  const started = [..."abcde"].flatMap((name) => scenario.finish("alice", [name], LARGE));
  assert.deepEqual(
    started.filter((line) => line.includes("runs")),
    ["alice runs urgent"],
  );
});

t.test("tasks that only ran beside one that ran out of memory go back to running together", async () => {
  const scenario = withMemory("alice", 2);
  scenario.submit(["hog"], { fn: "hog", rerun: false });
  const names = range(12).map(String);
  scenario.submit(names);
  scenario.crash("alice", "ran out of memory");
  assert.deepEqual(joinWithMemory(scenario, "bob", 2), ["bob runs 0"]);
  const started = names.slice(0, 8).map((name) => scenario.finish("bob", [name])[0]);
  assert.deepEqual(started.slice(-2), ["bob runs 7", "bob runs 8 9"]);
});
