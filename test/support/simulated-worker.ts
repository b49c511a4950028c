import assert from "node:assert/strict";
import { summarizeError } from "@tsworker/serialization";
import * as core from "../../packages/worker/src/process/core.ts";
import { dispatch } from "../../packages/worker/src/process/dispatch.ts";
import { checkInvariants } from "../../packages/worker/src/process/invariants.ts";
import { State } from "../../packages/worker/src/process/state.ts";
import { workerHello } from "./scenario.ts";

export const CORES = 2;

const AWAITED = Symbol("awaited");

/** What every simulated task computes, from its argument and its inputs. */
export const compute = (argument, inputs) => inputs.reduce((sum, input) => (sum * 31 + input) % 1_000_003, argument);

/** A worker's real core, with threads and transfers that move on whenever the simulation says. */
export class SimulatedWorker {
  inbox = [];
  outbox = [];
  /** Its large values by key, and the "pull" and "upload" orders that it has yet to carry out. */
  values = new Map();
  transfers = [];
  threads = Array.from({ length: CORES }, () => undefined);
  isCutOff = false;
  isLeaving = false;

  /** `world` gives chance, and hears of each task that finishes. */
  constructor(name, world) {
    this.name = name;
    this.world = world;
    this.state = new State(workerHello(name, CORES).offer, { key: "", needsOwnProcess: false });
    for (const { index } of this.state.slots) this.apply({ type: "thread-ready", slot: index });
  }

  receive(nowMs) {
    const message = this.inbox.shift();
    if (message.type === "forget") for (const id of message.ids) this.values.delete(id);
    if (message.type === "pull" || message.type === "upload") this.transfers.push(message);
    else if (["assign", "call", "cancel", "forget"].includes(message.type)) this.apply({ ...message, nowMs });
  }

  /** Starts the thread's next task, finishes the one it has started, or ends its batch. */
  advance(slot, msPerTask) {
    const thread = this.threads[slot];
    if (thread?.running) {
      const { task, inputs } = thread.running;
      thread.running = undefined;
      const value = this.finish(task, inputs);
      const next = thread.tasks[thread.started];
      if (next?.task.leader === undefined) return;
      assert.equal(next.task.leader, task.id, "a task was put behind another than its leader");
      if (typeof value !== "number") thread.isClosed = true;
      else next.inputs[next.inputs.indexOf(AWAITED)] = value;
    } else if (thread && !thread.isClosed && thread.started < thread.tasks.length)
      thread.running = thread.tasks[thread.started++];
    else if (thread) {
      this.threads[slot] = undefined;
      const timings = [[thread.tasks[0].task.call.functionKey, msPerTask]];
      this.apply({ type: "batch-ended", slot, started: thread.started, timings });
    }
  }

  /** A task's argument is its number in the simulation. Whether a result is large is up to chance each time. */
  finish({ id, args, leader }, inputs) {
    assert.ok(!inputs.includes(AWAITED), "a task ran before its leader");
    const failure = inputs.find((input) => typeof input !== "number");
    let value = failure ?? compute(args, inputs);
    if (failure) assert.ok(summarizeError(failure).code);
    else if (this.world.below(10) < this.world.largeInTen) {
      this.values.set(id, value);
      value = [2 ** (16 + this.world.below(11))];
    }
    this.world.onRun(args);
    this.world.seen.handOns += Number(leader !== undefined);
    this.apply({ type: "finished", outcomes: { ids: [id], failed: [Boolean(failure)], values: [value] } });
    return value;
  }

  killThread(slot, crash) {
    const started = this.threads[slot]?.started ?? 0;
    this.threads[slot] = undefined;
    this.apply({ type: "thread-ended", slot, started, crash });
    this.apply({ type: "thread-ready", slot });
  }

  endTurn(nowMs) {
    if (!this.isLeaving) for (const command of dispatch(this.state, nowMs)) this.perform(command);
    checkInvariants(this.state);
    let cores = 0;
    for (const thread of this.threads) cores += thread?.tasks[0].task.call.policy.reserves.cores ?? 0;
    assert.ok(cores <= CORES, "a worker runs more than it has cores for");
  }

  apply(event) {
    for (const command of core.handle(this.state, event)) this.perform(command);
  }

  perform({ type, slot, tasks, message }) {
    if (type === "report") this.outbox.push(message);
    if (type === "run") this.threads[slot] = { tasks: tasks.map((task) => this.withInputs(task)), started: 0 };
    if (type !== "reclaim") return;
    this.threads[slot].isClosed = true;
    this.apply({ type: "reclaimed", slot, started: this.threads[slot].started });
  }

  withInputs(task) {
    const inputs = [...task.call.inputs, ...(task.inputs ?? [])].map(([, failed, input]) =>
      failed === null ? AWAITED : Array.isArray(input) ? this.values.get(input[0]) : input,
    );
    assert.ok(!inputs.includes(undefined), "a task was started without one of its inputs");
    return { task, inputs };
  }
}
