import { ONE_CORE } from "@tsworker/protocol";
import { summarizeError } from "@tsworker/serialization";
import { flush, handle } from "../../packages/scheduler/src/core/core.ts";
import { checkInvariants } from "../../packages/scheduler/src/core/invariants.ts";
import { State, Task } from "../../packages/scheduler/src/core/state.ts";

export function callMessage(id, functionKey, policy = {}) {
  const defaults = { reserves: ONE_CORE, priority: 0, retries: 0, rerun: true };
  return {
    type: "call",
    id,
    name: functionKey,
    functionKey,
    body: new Uint8Array(1),
    policy: { ...defaults, ...policy },
    needs: null,
  };
}

export function workerHello(name, cores) {
  return {
    type: "worker",
    workerId: name,
    supervisorId: name,
    jobId: name,
    host: "host",
    pid: 1,
    route: { path: name },
    offer: { ...ONE_CORE, cores },
  };
}

export function cluster(workers) {
  const scenario = new Scenario();
  for (const [name, cores] of Object.entries(workers)) scenario.worker(name, cores);
  return scenario;
}

/**
 * Drives the scheduler's core by name. A task's name is its argument, and peers are named too. Each step
 * checks the invariants, and returns what was sent as lines such as "alice runs a b".
 */
export class Scenario {
  state = new State();
  ids = new Map();
  names = new Map();

  constructor() {
    this.step({ type: "joined", peer: "client", hello: { type: "client" } });
  }

  worker(name, cores = 1) {
    this.step({ type: "joined", peer: `${name}'s supervisor`, hello: { type: "supervisor", supervisorId: name } });
    return this.step({ type: "joined", peer: name, hello: workerHello(name, cores) });
  }

  submit(names, { fn = "fn", needs, client = "client", ...policy } = {}) {
    const call = this.idOf(Symbol());
    const wanted = needs ? { values: needs.map((name) => this.idOf(name)), outcomes: [], after: [] } : null;
    const tasks = {
      ids: names.map((name) => this.idOf(name)),
      calls: names.map(() => call),
      args: names,
      needs: names.map(() => wanted),
    };
    const messages = [callMessage(call, fn, policy), { type: "submit", tasks }, { type: "release", ids: [call] }];
    return this.step(...messages.map((message) => ({ type: "client-message", peer: client, message })));
  }

  release(name) {
    return this.step({ type: "client-message", peer: "client", message: { type: "release", ids: [this.idOf(name)] } });
  }

  finish(worker, names, value = "result") {
    const outcomes = { ids: this.taskIds(names), failed: names.map(() => false), values: names.map(() => value) };
    return this.from(worker, { type: "finished", outcomes });
  }

  pulled(worker, name, outcome = { arrived: true }) {
    return this.from(worker, { type: "pulled", key: this.taskIds([name])[0], ...outcome });
  }

  stored(name, fault) {
    return this.step({ type: "stored", key: this.taskIds([name])[0], fault });
  }

  from(peer, message) {
    return this.step({ type: "worker-message", peer, message });
  }

  crash(worker, crash = "was killed by SIGSEGV") {
    const message = { type: "worker-exited", workerId: worker, crash };
    return this.step(
      { type: "left", peer: worker, reason: "", silent: false },
      { type: "supervisor-message", message },
    );
  }

  loseJob(worker) {
    return this.step(
      ...[worker, `${worker}'s supervisor`].map((peer) => ({ type: "left", peer, reason: "", silent: false })),
    );
  }

  taskIds(names) {
    return names.map((name) => [...this.names].findLast(([, other]) => other === name)[0]);
  }

  step(...events) {
    for (const event of events) handle(this.state, event);
    const commands = flush(this.state);
    checkInvariants(this.state);
    for (const session of this.state.sessions) {
      for (const task of session.vertices.values())
        if (task instanceof Task) this.names.set(task.id, this.nameOf(task.localId));
    }
    for (const task of this.state.remakes) this.names.set(task.id, task.payload);
    return commands.flatMap(({ peer, messages = [] }) => messages.flatMap((message) => this.describe(peer, message)));
  }

  describe(peer, message) {
    if (message.type === "assign") return `${peer} runs ${message.tasks.args.join(" ")}`;
    if (message.type === "cancel") return `${peer} cancels ${message.ids.map((id) => this.names.get(id)).join(" ")}`;
    if (message.type === "pull")
      return `${peer} pulls ${this.names.get(message.key)} from ${message.from?.workerId ?? "the scheduler"}`;
    if (message.type === "upload") return `${peer} uploads ${this.names.get(message.key)}`;
    if (message.type === "share") return `${peer} gets ${this.names.get(message.id)}`;
    if (message.type !== "settled") return [];
    const { ids, failed, values } = message.outcomes;
    return ids.map(
      (id, index) => `${this.nameOf(id)} ${failed[index] ? `fails: ${summarizeError(values[index]).code}` : "is done"}`,
    );
  }

  idOf(name) {
    if (!this.ids.has(name)) this.ids.set(name, this.ids.size);
    return this.ids.get(name);
  }

  nameOf(localId) {
    return [...this.ids.keys()][localId];
  }
}
