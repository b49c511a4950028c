import assert from "node:assert/strict";
import { forEachOutcome, ONE_CORE } from "@tsworker/protocol";
import { summarizeError } from "@tsworker/serialization";
import { callMessage } from "./scenario.ts";
import { compute, CORES } from "./simulated-worker.ts";

/** Ids from here on are calls. */
const FIRST_CALL = 500;

/** A script that submits a random graph, and compares what it gets with what it has worked out itself. */
export class SimulatedClient {
  inbox = [];
  outbox = [];
  /** The "located" and "upload" messages that it has yet to act on. */
  transfers = [];
  /** By id: its value if computed locally, what it needs, and what has become of it. */
  futures = [];
  calls = FIRST_CALL;
  isCutOff = false;

  constructor(world) {
    this.world = world;
  }

  submit() {
    const { world, futures } = this;
    const call = this.calls++;
    const actor = world.below(12) === 0 ? { restart: world.below(2) === 0 } : undefined;
    const reserves = { ...ONE_CORE, cores: !actor && world.below(6) === 0 ? CORES : 1 };
    const policy = { reserves, priority: world.below(2), rerun: world.below(10) > 0, actor };
    // An actor that waited for other tasks could hold the very threads that they need.
    const pick = (count) => this.pickHeld(count, actor ? ({ isScattered }) => isScattered : () => true);
    const needsOf = (values) => (values.length > 0 ? { values, outcomes: [], after: [] } : null);
    const shared = pick(world.below(4) === 0 ? 1 : 0);
    const tasks = { ids: [], calls: [], args: [], needs: [] };
    for (let count = 1 + world.below(6); count > 0; count--) {
      const [id, own] = [futures.length, pick(world.below(3))];
      const needs = [...shared, ...own];
      tasks.ids.push(id);
      tasks.calls.push(call);
      tasks.args.push(id);
      tasks.needs.push(needsOf(own));
      const inputs = needs.map((need) => futures[need].expected);
      futures.push({ needs, expected: compute(id, inputs), isPrecious: Boolean(actor) || !policy.rerun, runs: 0 });
    }
    this.outbox.push(
      { ...callMessage(call, `fn${world.below(3)}`, policy), needs: needsOf(shared) },
      { type: "submit", tasks },
      { type: "release", ids: [call] },
    );
  }

  scatter() {
    const id = this.futures.length;
    this.futures.push({ needs: [], expected: id, isScattered: true, isSettled: true, isLarge: true });
    this.outbox.push({ type: "put", outcomes: { ids: [id], failed: [false], values: [[2 ** 20]] } });
  }

  /** Recent ones, so that graphs grow deep. */
  pickHeld(count, suits) {
    const held = this.futures.flatMap((future, id) => (!future.isReleased && suits(future) ? id : [])).slice(-8);
    return held.length === 0 ? [] : Array.from({ length: count }, () => held[this.world.below(held.length)]);
  }

  /** This cancels a future that has not settled. */
  release(id) {
    const future = this.futures[id];
    if (!future || future.isReleased || future.isFetching) return;
    future.isReleased = true;
    future.wasCancelled = !future.isSettled;
    this.outbox.push({ type: "release", ids: [id] });
  }

  fetch(id) {
    const future = this.futures[id];
    if (!future?.isLarge || future.isReleased || future.isFetching) return;
    future.isFetching = true;
    this.outbox.push({ type: "locate", id });
  }

  receive() {
    const message = this.inbox.shift();
    if (message.type === "located" || message.type === "upload") this.transfers.push(message);
    else if (message.type === "replaced") this.onValue(message.id, message.failed, message.value);
    else if (message.type === "settled") {
      forEachOutcome(message.outcomes, (id, failed, value) => {
        const future = this.futures[id];
        assert.ok(!future.isSettled, `task ${id} settled twice`);
        future.isSettled = true;
        future.isLarge = Array.isArray(value);
        if (!future.isLarge) this.onValue(id, failed, value);
      });
    }
  }

  onValue(id, failed, value) {
    this.futures[id].isFetching = false;
    if (!failed) return assert.equal(value, this.futures[id].expected, `task ${id} has the wrong value`);
    const { code, text } = summarizeError(value);
    assert.ok(this.isExplained(id, code, text), `task ${id} failed for no reason: ${text}`);
    this.futures[id].hasFailed = true;
  }

  isExplained(id, code, text) {
    const { hadCrashes, hadFullDisk, hadEndedJobs } = this.world;
    const lineage = new Set([id]);
    for (const member of lineage) for (const need of this.futures[member].needs) lineage.add(need);
    const any = (flag) => [...lineage].some((member) => this.futures[member][flag]);
    if (code === "CANCELLED") return any("wasCancelled");
    if (code === "LIMIT_EXCEEDED") return hadFullDisk;
    if (code !== "WORKER_CRASHED") return false;
    return text.includes("3 times") ? hadCrashes : (hadCrashes || hadEndedJobs) && any("isPrecious");
  }
}
