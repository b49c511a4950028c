import { availableParallelism } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import {
  messageOf,
  OutcomeBatches,
  ToWorker,
  type Connection,
  type FromWorker,
  type Route,
  type SerializedValue,
  type TsworkerError,
} from "@tsworker/protocol";
import { serializeErrorInfo } from "@tsworker/serialization/values";
import { ClientContexts } from "../context/client-contexts.ts";
import type { WorkerSettings } from "../supervisor-messages.ts";
import type { FromThread } from "../thread-messages.ts";
import { ChildThreadHost } from "./child-thread-host.ts";
import { handle, isAboutToFinish, needsTicks, reservedMemory } from "./core.ts";
import { Depot, garbageAllowed } from "./depot.ts";
import { dispatch } from "./dispatch.ts";
import { LocalThreadHost } from "./local-thread-host.ts";
import { OutputRelay } from "./output.ts";
import type { ProcessGroups } from "./process-groups.ts";
import { State, type Command, type Event } from "./state.ts";
import type { HostRecord, ThreadHostOptions, ThreadListener } from "./thread-host.ts";
import { Thread } from "./thread.ts";
import { VITALS_MS, VitalsReader } from "./vitals.ts";

/** How often the main thread looks inside a busy thread, and so the most that a long task delays a finished one. */
const TICK_MS = 5;

/** Time for a thread to end. One that does not is in native code, and takes its process with it. */
const THREAD_END_MS = 600;

/** Going to sleep and being woken takes longer than a brief task, so the main thread waits this long for one awake. */
const SPIN_MS = 0.15;
const HAS_SPARE_CORE = availableParallelism() > 1;

/** The shell around the worker's core: it owns the threads, the timers and the connection. */
export class Worker {
  private readonly settings: WorkerSettings;
  private readonly groups: ProcessGroups;
  private readonly leave: (reason: string) => void;
  private readonly state: State;
  private readonly depot: Depot;
  private readonly contexts: ClientContexts;
  /** By slot index. A vacant slot has none. */
  private readonly threads: (Thread | undefined)[] = [];
  private readonly sharedValues = new Map<number, SerializedValue>();
  private readonly reminders = new Map<number, NodeJS.Timeout>();
  private readonly output = new OutputRelay((message) => this.outbox.push(message));
  private readonly vitals = new VitalsReader();
  private connection: Connection<FromWorker> | undefined;
  private outbox: FromWorker[] = [];
  private tickDue = false;
  private isHalted = false;

  constructor(settings: WorkerSettings, groups: ProcessGroups, leave: (reason: string) => void) {
    this.settings = settings;
    this.groups = groups;
    this.leave = leave;
    this.contexts = new ClientContexts(settings.jobEnvironment, settings.clusterNodeFlags);
    this.state = new State(settings.identity.offer, this.contexts.defaultProfile);
    this.depot = new Depot(settings, {
      report: (message) => {
        this.outbox.push(message);
        this.endTurn();
      },
      onRelief: () => queueMicrotask(() => this.endTurn()),
      onPressure: () => {
        for (const thread of this.threads) thread?.tell({ type: "collect" });
        // Deferred, since this may be called in the middle of a turn.
        setImmediate(() => this.onTimer({ type: "memory-pressure", nowMs: performance.now() }));
      },
      onDamage: leave,
    });
  }

  /** Resolves with where it serves its large values. */
  async start(): Promise<Route | undefined> {
    const [route] = await Promise.all([
      this.depot.listen(),
      ...this.state.slots.map(({ index }) => this.startThread(index)),
    ]);
    return route;
  }

  /** Stops every task for good, and keeps what has finished. Its large values can still be had. */
  halt(): void {
    if (this.isHalted) return;
    this.isHalted = true;
    for (const [slot, thread] of this.threads.entries()) {
      if (!thread) continue;
      void thread.host.end();
      this.drain(slot);
    }
    this.groups.killThoseOf("all");
    this.endTurn();
  }

  serve(connection: Connection<FromWorker>): void {
    this.connection = connection;
    connection.receive(
      ToWorker,
      (message) => this.receive(message),
      () => this.endTurn(),
    );
    const sendVitals = (): void => connection.send([this.vitals.read(this.state, this.threads, this.depot.store)]);
    sendVitals();
    setInterval(sendVitals, VITALS_MS).unref();
  }

  private async startThread(slot: number): Promise<void> {
    const { identity, gpus, courier, jobEnvironment } = this.settings;
    const { workerId, offer } = identity;
    const { gpuIndex, profile, hasOwnProcess } = this.state.slots[slot]!;
    const options: ThreadHostOptions = {
      settings: {
        workerId,
        courier,
        garbageBytes: garbageAllowed(offer.memoryBytes / offer.cores),
        gpus: gpuIndex === undefined ? [] : [...gpus.slice(gpuIndex), ...gpus.slice(0, gpuIndex)],
        jobEnvironment,
      },
      profile,
      memoryBytes: offer.memoryBytes,
    };
    const listener: ThreadListener = {
      onNews: () => {
        this.drain(slot);
        this.endTurn();
      },
      onDeath: (cause) => void this.replaceThread(slot, `a thread of worker ${workerId} died: ${cause}`),
    };
    const host = hasOwnProcess ? new ChildThreadHost(options, listener) : new LocalThreadHost(options, listener);
    // So that the supervisor counts its memory.
    if (host instanceof ChildThreadHost && host.pid !== undefined) this.groups.set(host.pid, slot);
    this.threads[slot] = new Thread(host, offer);
    await host.ready.catch((error: unknown) => {
      if (!this.isHalted) throw error;
    });
    this.apply({ type: "thread-ready", slot });
  }

  private addThread(slot: number): void {
    this.startThread(slot).then(
      () => this.endTurn(),
      (error: unknown) => this.leave(`a thread could not start: ${messageOf(error)}`),
    );
  }

  private removeThread(slot: number): void {
    const { host } = this.threads[slot]!;
    void host.end();
    // It has no task, but timers may have printed.
    for (const record of host.drain())
      if (!Array.isArray(record) && record.type === "output") this.output.relay(record);
    this.groups.killThoseOf(slot);
    this.threads[slot] = undefined;
  }

  private async replaceThread(slot: number, crash: string | undefined): Promise<void> {
    if (this.isHalted) return;
    const thread = this.threads[slot]!;
    const ending = thread.host.end().then(() => true);
    // Nothing more is given to it, and what it finished is kept.
    // A child process that was killed cannot say where it stopped, so every task counts as started.
    const started = thread.host.closeBatch() ?? Infinity;
    this.drain(slot);
    this.groups.killThoseOf(slot);
    this.apply({ type: "thread-ended", slot, started, crash });
    this.endTurn();
    if (!(await Promise.race([ending, delay(THREAD_END_MS, false)])))
      return this.leave("a cancelled task could not be stopped in any other way");
    this.addThread(slot);
  }

  private receive(message: ToWorker): void {
    switch (message.type) {
      case "assign":
        return this.apply({ type: "assign", tasks: message.tasks, nowMs: performance.now() });
      case "context":
        return this.contexts.add(message.client, message.context);
      case "call":
        return this.apply({ ...message, requirements: this.contexts.getRequirements(message.call) });
      case "cancel":
        return this.apply(message);
      case "share":
        return void this.sharedValues.set(message.id, message.value);
      case "pull":
        return void this.depot.pull(message);
      case "upload":
        return this.depot.upload(message.key);
      case "forget":
        for (const id of message.ids) if (!this.sharedValues.delete(id)) this.depot.store.delete(id);
        for (const thread of this.threads) thread?.forget(message.ids);
        return this.apply(message);
      case "relay": {
        const slot = this.state.tasks.get(message.id)?.slot;
        return slot && this.threads[slot.index]!.tell(message);
      }
      case "code":
        for (const thread of this.threads) thread?.tell(message);
        return;
      case "forget-client":
        this.contexts.delete(message.client);
        for (const thread of this.threads) thread?.tell(message);
        return this.apply(message);
    }
  }

  private drain(slot: number): void {
    const outcomes = new OutcomeBatches();
    const { host, runTimes } = this.threads[slot]!;
    const reportOutcomes = (): void => {
      for (const batch of outcomes.take())
        this.apply({ type: "finished", outcomes: batch, runs: runTimes.take(slot, batch.ids.length) });
    };
    for (const record of host.drain()) {
      if (Array.isArray(record)) {
        const pauseUs = record[4] ?? 0;
        if (pauseUs !== 0) reportOutcomes();
        const isReported = this.addOutcome(slot, record, outcomes);
        if (!isReported) reportOutcomes();
        runTimes.add(pauseUs, record[3], isReported);
        if (this.reminders.size > 0) this.clearReminder(record[0]);
      } else {
        if (record.type === "batch-ended") reportOutcomes();
        this.onRecord(slot, record);
      }
    }
    reportOutcomes();
  }

  /** False if the task is to run again instead. */
  private addOutcome(slot: number, record: Extract<FromThread, unknown[]>, outcomes: OutcomeBatches): boolean {
    if (Array.isArray(record[2])) return this.keepResult(slot, record[0], outcomes);
    // The signal that ends a job also ends its tasks' programs.
    if (this.isHalted && record[1]) return false;
    outcomes.add(record[0], record[1], record[2]);
    return true;
  }

  private keepResult(slot: number, id: number, outcomes: OutcomeBatches): boolean {
    const result = this.threads[slot]!.host.takeResult();
    if (!result) return false;
    try {
      // The core has the outcome for a task that was stopped.
      if (!this.state.tasks.get(id)?.stopping) this.depot.store.put(id, result);
      outcomes.add(id, false, [result.length]);
    } catch (error) {
      outcomes.add(id, true, serializeErrorInfo(error as TsworkerError));
    }
    return true;
  }

  private onRecord(slot: number, record: Exclude<HostRecord, unknown[]>): void {
    switch (record.type) {
      case "batch-ended":
        return this.apply({
          type: "batch-ended",
          slot,
          started: this.threads[slot]!.host.closeBatch()!,
          timings: record.timings,
        });
      case "batch-closed":
        return this.apply({ type: "reclaimed", slot, started: record.started });
      case "claimed":
        this.apply({ ...record, slot });
        if (!this.contexts.get(record.client)) this.apply({ type: "forget-client", client: record.client });
        return;
      case "started":
      case "lending":
        return this.apply(record);
      case "output":
        return this.output.relay(record);
      case "process-group":
        return this.groups.set(record.pid, record.guarded ? slot : undefined);
      case "relay":
      case "code":
      case "fetch-code":
        this.outbox.push(record);
    }
  }

  private apply(event: Event): void {
    for (const command of handle(this.state, event)) this.perform(command);
  }

  private perform(command: Command): void {
    switch (command.type) {
      case "report":
        return void this.outbox.push(command.message);
      case "run":
        return this.threads[command.slot]!.run(command.tasks, this.state.slots[command.slot]!.directory, {
          sharedValues: this.sharedValues,
          store: this.depot.store,
          contexts: this.contexts,
        });
      case "reclaim": {
        const started = this.threads[command.slot]!.host.closeBatch();
        return started === undefined ? undefined : this.apply({ type: "reclaimed", slot: command.slot, started });
      }
      case "abort":
        return this.threads[command.slot]!.tell({ type: "abort", id: command.id, timedOut: command.timedOut });
      case "replace-thread":
        return void this.replaceThread(command.slot, undefined);
      case "add-thread":
        return this.addThread(command.slot);
      case "remove-thread":
        return this.removeThread(command.slot);
      case "remind": {
        const { id } = command.event;
        this.clearReminder(id);
        const onDue = (): void => {
          this.reminders.delete(id);
          this.onTimer(command.event);
        };
        this.reminders.set(id, setTimeout(onDue, command.afterMs));
      }
    }
  }

  private clearReminder(id: number): void {
    clearTimeout(this.reminders.get(id));
    this.reminders.delete(id);
  }

  /** Looks into the threads first, so that nothing is done about a task that has finished. */
  private onTimer(event: Event): void {
    for (const { index, isStarting } of this.state.slots) if (!isStarting) this.drain(index);
    this.apply(event);
    this.endTurn();
  }

  private spinOn(slot: number): void {
    const endMs = performance.now() + SPIN_MS;
    while (this.state.slots[slot]!.batch && performance.now() < endMs)
      if (this.threads[slot]!.host.hasRecords) this.drain(slot);
  }

  /** Threads get their next batch before the scheduler hears of the last, since they would otherwise stand idle. */
  private endTurn(): void {
    this.depot.keepFree(reservedMemory(this.state));
    const commands = this.isHalted || this.depot.store.isBehind ? [] : dispatch(this.state, performance.now());
    for (const command of commands) this.perform(command);
    if (this.outbox.length === 0 && commands[0]?.type === "run" && HAS_SPARE_CORE && isAboutToFinish(this.state))
      this.spinOn(commands[0].slot);
    if (this.outbox.length > 0) {
      this.connection?.send(this.outbox);
      this.outbox = [];
    }
    if (this.tickDue || this.isHalted || !needsTicks(this.state)) return;
    this.tickDue = true;
    setTimeout(() => {
      this.tickDue = false;
      this.onTimer({ type: "tick", nowMs: performance.now() });
    }, TICK_MS);
  }
}
