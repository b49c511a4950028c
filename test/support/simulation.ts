import assert from "node:assert/strict";
import { flush, handle } from "../../packages/scheduler/src/core/core.ts";
import { checkInvariants } from "../../packages/scheduler/src/core/invariants.ts";
import { State } from "../../packages/scheduler/src/core/state.ts";
import { demandOf } from "../../packages/scheduler/src/core/demand.ts";
import { workerHello } from "./scenario.ts";
import { SimulatedClient } from "./simulated-client.ts";
import { CORES, SimulatedWorker } from "./simulated-worker.ts";

const WORKERS = 3;
const FULL = { code: "LIMIT_EXCEEDED", message: "The disk is full." };

/**
 * Runs a random graph through the real cores, with delays and faults that all follow from one seed. One seed in three
 * has only faults that must cost no finished work: cut links, cancels, retirements and jobs that get a signal.
 */
export class Simulation {
  state = new State();
  client = new SimulatedClient(this);
  workers = [];
  /** The scheduler's own large values, by key. */
  stored = new Map();
  reminders = [];
  draining = new Set();
  nowMs = 0;
  serial = 0;
  isHealed = false;
  /** How often things happened, so that a test can tell that they did. */
  seen = { remakes: 0, pulls: 0, uploads: 0, retirements: 0, reconnects: 0, handOns: 0 };

  constructor(seed) {
    this.random = Math.imul(seed + 1, 2_654_435_761) >>> 0;
    this.isGentle = seed % 3 === 0;
    this.largeInTen = [0, 5, 9, 10][this.below(4)];
    this.hasPorts = this.below(5) > 0;
    this.taskTimesMs = this.below(3) > 0 ? [0.01, 2, 50] : [0.01, 0.01, 0.1];
    this.hasSmallDisks = !this.isGentle && this.below(4) === 0;
    this.tell({ type: "joined", peer: "client", hello: { type: "client" } });
    for (let index = 0; index < WORKERS; index++) this.startWorker(index);
  }

  below(bound) {
    this.random = (Math.imul(this.random, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((this.random / 2 ** 32) * bound);
  }

  runWithFaults(steps) {
    const { client } = this;
    for (let step = 0; step < steps; step++) {
      const [roll, index] = [this.below(1000), this.below(WORKERS)];
      const some = () => this.below(client.futures.length);
      if (roll < 22) client.submit();
      else if (roll < 26) client.scatter();
      else if (roll < 70)
        client.release(client.futures.findIndex(({ isSettled, isReleased }) => isSettled && !isReleased));
      else if (roll < 73) client.release(some());
      else if (roll < 90) client.fetch(some());
      else if (roll < 94) this.setCutOff(this.below(4) ? this.workers[index] : client, true);
      else if (roll < 130) this.setCutOff(this.below(4) ? this.workers[index] : client, false);
      else if (roll < 136) this.toggleDraining(this.workers[index].name);
      else if (roll < 138) this.signalJob(this.workers[index]);
      else if (roll < 145 && !this.isGentle) this.loseWorker(index);
      else if (roll < 148 && !this.isGentle) this.killThread(this.workers[index]);
      this.advance();
    }
  }

  /** Stops the faults, and demands that all work finishes and that every result can then be fetched. */
  healAndDrain() {
    const { client } = this;
    this.isHealed = true;
    for (const peer of [client, ...this.workers]) this.setCutOff(peer, false);
    this.advanceUntil("every task settles", () => client.futures.every(({ isSettled }) => isSettled));
    client.futures.forEach((_, id) => client.fetch(id));
    this.advanceUntil("every result arrives", () => !client.futures.some(({ isFetching }) => isFetching));
    this.advanceUntil(
      "retiring workers go",
      () => !this.workers.some(({ name, isLeaving }) => isLeaving || this.draining.has(name)),
    );
    this.tell({ type: "left", peer: "client", reason: "", silent: false });
    client.transfers = [];
    const isEmpty = ({ inbox, outbox, transfers, values, state }) =>
      inbox.length + outbox.length + transfers.length + values.size + state.tasks.size + state.calls.size === 0;
    this.advanceUntil("everything is freed", () => this.stored.size === 0 && this.workers.every(isEmpty));
  }

  onRun(id) {
    const future = this.client.futures[id];
    if (future.runs++ === 0 || !future.isSettled) return;
    this.seen.remakes += 1;
    const wasSuccess = !future.wasCancelled && !future.hasFailed;
    assert.ok(!(future.isPrecious && wasSuccess), `task ${id} must not run twice`);
    assert.ok(!(this.isGentle && wasSuccess), `task ${id} ran again, though its result was never lost`);
  }

  advanceUntil(what, isReached) {
    for (let step = 0; !isReached(); step++) {
      assert.ok(step < 50_000, `it never happens that ${what}`);
      this.advance();
    }
  }

  advance() {
    this.nowMs += this.below(4);
    const index = this.below(WORKERS + 1);
    const peer = this.workers[index] ?? this.client;
    const roll = this.below(20);
    if (roll < 5)
      for (let count = 1 + this.below(4); count > 0 && peer.inbox.length > 0 && !peer.isCutOff; count--)
        peer.receive(this.nowMs);
    else if (roll < 10) this.deliverFrom(peer);
    else if (roll < 13) this.transfer(peer);
    else if (peer === this.client) return this.tendCluster();
    else if (roll === 13) peer.apply({ type: "tick", nowMs: this.nowMs });
    else if (!peer.isLeaving)
      for (let count = 1 + this.below(3); count > 0; count--)
        peer.advance(this.below(CORES), this.taskTimesMs[this.below(3)]);
    peer.endTurn?.(this.nowMs);
  }

  deliverFrom(peer) {
    if (peer.isCutOff || peer.outbox.length === 0) return;
    const [type, name] = peer === this.client ? ["client-message", "client"] : ["worker-message", peer.name];
    this.tell(...peer.outbox.splice(0, 1 + this.below(4)).map((message) => ({ type, peer: name, message })));
  }

  /** Transfers end in any order. One between peers may fail for no reason. */
  transfer(peer) {
    if (peer.isCutOff || peer.transfers.length === 0) return;
    const [{ type, id, key, from }] = peer.transfers.splice(this.below(peer.transfers.length), 1);
    const fault = this.hasSmallDisks && !this.isHealed && this.below(4) === 0 ? FULL : undefined;
    if (type === "upload") return this.upload(key, peer.values ? peer.values.get(key) : id, fault);
    const holder = from && this.workers.find(({ name, isCutOff }) => name === from.workerId && !isCutOff);
    const value = from ? (this.below(8) > 0 ? holder?.values.get(key) : undefined) : this.stored.get(key);
    if (type === "located") {
      return value === undefined
        ? peer.outbox.push({ type: "locate", id, missed: from?.workerId })
        : peer.onValue(id, false, value);
    }
    const arrived = value !== undefined && !fault;
    if (arrived) peer.values.set(key, value);
    peer.outbox.push({ type: "pulled", key, arrived, fault });
    this.hadFullDisk ||= Boolean(fault);
    this.seen.pulls += Number(arrived);
  }

  upload(key, value, fault) {
    if (value === undefined) return;
    if (!fault) this.stored.set(key, value);
    this.hadFullDisk ||= Boolean(fault);
    this.seen.uploads += Number(!fault);
    this.tell({ type: "stored", key, fault });
  }

  tendCluster() {
    if (this.reminders.length > 0) this.tell(this.reminders.shift());
    else if (this.hasSmallDisks && this.below(10) === 0) this.tell({ type: "check-waits" });
    this.retireIdle();
  }

  /** As the scaling plan does, it goes by what the scheduler said before it heard of the change. */
  toggleDraining(name) {
    if (!this.draining.delete(name)) this.draining.add(name);
    this.retireIdle();
    this.tell({ type: "jobs", jobs: Array.from(this.draining, (id) => ({ id, state: "draining", reason: "" })) });
  }

  retireIdle() {
    if (this.draining.size === 0) return;
    const { jobs } = demandOf(this.state);
    const idle = this.workers.filter(({ name }) => this.draining.has(name) && !jobs.get(name).busy);
    this.seen.retirements += idle.length;
    this.endJobs(idle);
  }

  signalJob(worker) {
    if (worker.isLeaving) return;
    this.hadEndedJobs = worker.isLeaving = true;
    this.tell({ type: "supervisor-message", message: { type: "leaving", supervisorId: worker.name } });
  }

  endJobs(workers) {
    if (workers.length === 0) return;
    const places = workers.map((worker) => this.workers.indexOf(worker));
    const peers = workers.flatMap(({ name }) => [name, `${name}'s supervisor`]);
    for (const { name } of workers) this.draining.delete(name);
    this.replace(
      places,
      peers.map((peer) => ({ type: "left", peer, reason: "", silent: false })),
    );
  }

  setCutOff(peer, isCutOff) {
    if (peer.isCutOff === isCutOff) return;
    peer.isCutOff = isCutOff;
    this.seen.reconnects += Number(!isCutOff);
    this.tell({ type: "link", peer: peer.name ?? "client", isUp: !isCutOff });
  }

  killThread(worker) {
    this.hadCrashes = true;
    worker.killThread(this.below(CORES), this.below(2) ? "died" : undefined);
  }

  loseWorker(index) {
    const { name } = this.workers[index];
    const verdicts = [
      { type: "supervisor-message", message: { type: "worker-exited", workerId: name, crash: "was killed" } },
      { type: "left", peer: `${name}'s supervisor`, reason: "", silent: false },
    ];
    const events = [{ type: "left", peer: name, reason: "", silent: this.below(4) === 0 }, verdicts[this.below(3)]];
    this.hadCrashes = true;
    this.draining.delete(name);
    this.replace([index], (this.below(2) ? events : events.reverse()).filter(Boolean));
  }

  replace(places, endings) {
    for (const index of places) this.workers[index] = new SimulatedWorker(`worker${this.serial++}`, this);
    for (const event of endings) this.tell(event);
    for (const index of places) this.join(this.workers[index]);
  }

  startWorker(index) {
    this.replace([index], []);
  }

  join(worker) {
    const { name } = worker;
    const hello = { ...workerHello(name, CORES), route: this.hasPorts ? { path: name } : undefined };
    this.tell(
      { type: "joined", peer: `${name}'s supervisor`, hello: { type: "supervisor", supervisorId: name } },
      { type: "joined", peer: name, hello },
    );
  }

  tell(...events) {
    for (const event of events) handle(this.state, event);
    const dismissed = [];
    for (const { type, peer, messages, event, key } of flush(this.state)) {
      if (type === "remind") this.reminders.push(event);
      else if (type === "discard") this.stored.delete(key);
      else if (type === "drop") this.reminders.push({ type: "left", peer, reason: "", silent: false });
      else if (peer === "client") this.client.inbox.push(...messages);
      else if (type === "send" && messages.at(-1).type === "shut-down") dismissed.push(peer);
      else if (type === "send") this.workers.find(({ name }) => name === peer)?.inbox.push(...messages);
    }
    checkInvariants(this.state);
    this.endJobs(this.workers.filter(({ name }) => dismissed.includes(`${name}'s supervisor`)));
  }
}
