import { setTimeout as delay } from "node:timers/promises";
import {
  forEachOutcome,
  IdTable,
  isLarge,
  MAX_INLINE_BYTES,
  printable,
  TsworkerError,
  type Carried,
  type ContextChanges,
  type Courier,
  type Fault,
  type FromClient,
  type Needs,
  type SerializedValue,
  type Status,
  type ToClient,
} from "@tsworker/protocol";
import {
  serializeErrorInfo,
  summarizeError,
  createSizeError,
  type CodeRegistry,
  type CodeSource,
} from "@tsworker/serialization";
import { Future } from "./future.ts";
import { LargeValues } from "./large-values.ts";
import { Outbox } from "./outbox.ts";
import type { Fate } from "./progress/activity.ts";
import { Requests } from "./requests.ts";
import { SettlingOrder } from "./settling-order.ts";
import { UnseenFailures } from "./unseen-failures.ts";

/** Releases are not urgent, and usually find a submit to travel with in this time. */
const RELEASE_DELAY_MS = 20;

/** A result that is not on its way by then was lost with its worker, and is not worth making again for a closing client. */
const SAVING_PATIENCE_MS = 10_000;
const SAVING_CHECK_MS = 20;

const CANCELLED = serializeErrorInfo({ code: "CANCELLED", message: "The task was cancelled." });
const RELEASED = serializeErrorInfo({ code: "CANCELLED", message: "The future was released, so its result is gone." });

/** Fails to unpack, so that nothing can mistake a result that is still in the cluster for `undefined`. */
const NOT_FETCHED = Uint8Array.of(0x93);

/** A session's way to the scheduler: a connection of its own, or its worker's. */
export interface Link {
  courier?: Courier;
  send(messages: FromClient[]): void;
  /** The execution context of a call that is defined now. It is the same object for as long as that is unchanged. */
  getContextChanges?(): ContextChanges | undefined;
  /** Whether any future or request is outstanding. */
  setBusy?(busy: boolean): void;
  /** Whether anything is waiting for a future. */
  setAwaiting?(awaiting: boolean): void;
  close(): Promise<void>;
}

/** One client's futures, and its conversation with the scheduler about them. */
export class Session implements CodeSource {
  readonly registry: CodeRegistry;
  readonly sentCode = new Set<string>();
  /** The threads that the cluster has now. */
  threads = 0;
  readonly largeValues: LargeValues;
  /** Futures whose results have been made a second time. Only a checkpoint needs to know, and sets this. */
  remade: Set<number> | undefined;
  private readonly link: Link;
  private readonly outbox = new Outbox();
  /** Futures that wait for their outcome, or for the bytes of a large one. */
  private readonly pending = new IdTable<Future<unknown>>();
  private readonly order = new SettlingOrder((future, failed, payload, isStored) => {
    if (this.pending.take(future.id)) this.deliver(future, failed, payload, isStored);
  });
  private readonly unseen = new UnseenFailures((text) => process.stderr.write(text));
  private readonly requests = new Requests();
  private readonly releasedEarly = new WeakSet<Future<unknown>>();
  private readonly signals = new WeakSet<AbortSignal>();
  private readonly releaseWhenCollected = new FinalizationRegistry<number>((id) => this.releaseId(id));
  /** Settled futures whose small results the scheduler may forget, since they can be sent again. */
  private forgettable: Future<unknown>[] = [];
  private nextId = 0;
  private awaited = 0;
  private busy = false;
  private flushDue = false;
  private releaseTimer: NodeJS.Timeout | undefined;
  private ended: { fault: Fault; packed: SerializedValue } | undefined;

  constructor(link: Link, registry: CodeRegistry) {
    this.link = link;
    this.registry = registry;
    this.largeValues = new LargeValues(link.courier);
  }

  /** As `library.unsent`, but it refuses a unit that fits in no message, and then counts none as sent. */
  static sendable(
    registry: CodeRegistry,
    keys: Iterable<string>,
    sent: Set<string>,
  ): ReturnType<CodeRegistry["listUnsent"]> {
    const uploads = registry.listUnsent(keys, sent);
    const huge = uploads.find(({ bytes }) => bytes.length > MAX_INLINE_BYTES);
    if (!huge) return uploads;
    for (const { key } of uploads) sent.delete(key);
    throw createSizeError("a module, a class or a setup with what it captures", huge.bytes.length, MAX_INLINE_BYTES);
  }

  newId(): number {
    return this.nextId++;
  }

  send(message: FromClient): void {
    this.outbox.add(message);
    this.flushSoon();
  }

  sendCode(units: Iterable<string>): void {
    for (const upload of Session.sendable(this.registry, units, this.sentCode)) this.send({ type: "code", ...upload });
  }

  getContextChanges(): ContextChanges | undefined {
    return this.link.getContextChanges?.();
  }

  /** Sends a large body as an input of its call. */
  defineCall(call: Extract<FromClient, { type: "call" }> & { body: Uint8Array }): void {
    call.contextChanges = this.getContextChanges();
    if (!isLarge(call.body)) return this.send(call);
    this.sendApart(call.body, call.needs, (body, needs) => this.send({ ...call, body, needs }));
  }

  startTask(
    call: number,
    args: SerializedValue,
    needs: Needs | null,
    signal: AbortSignal | undefined,
  ): Future<unknown> {
    const future = this.open(signal);
    if (future.state !== "pending") return future;
    if (!isLarge(args)) this.outbox.addTask(future.id, call, args, needs);
    else this.sendApart(args as Uint8Array, needs, (input, all) => this.outbox.addTask(future.id, call, input, all));
    if (this.outbox.isFull) this.flush();
    else this.flushSoon();
    return future;
  }

  /** A future that `complete` will settle. Tasks can depend on it meanwhile. */
  expect(signal?: AbortSignal): Future<unknown> {
    const future = this.open(signal);
    if (future.state === "pending") this.send({ type: "expect", id: future.id });
    return future;
  }

  complete(future: Future<unknown>, failed: boolean, payload: SerializedValue): void {
    if (future.state !== "pending" || !this.pending.take(future.id)) return;
    const isStored = this.put(future.id, failed, payload);
    this.flushSoon();
    this.deliver(future, failed, payload, isStored);
    this.updateBusy();
  }

  /** As `complete`, with the outcome of a settled future. A large result stays where it is. */
  completeAs(future: Future<unknown>, source: Future<unknown>): void {
    if (!source.isRemote) return this.complete(future, source.state === "rejected", source.payload);
    if (future.state !== "pending") return;
    this.send({ type: "forward", id: future.id, source: source.id });
    this.onSettled(future.id, false, [0]);
    this.updateBusy();
  }

  /** Starts to fetch a large result, for the future's listeners. False if it is too late, and the future has failed. */
  fetch(future: Future<unknown>): boolean {
    if (this.ended) this.deliver(future, true, this.ended.packed, false);
    else if (!this.pending.get(future.id)) {
      this.pending.set(future.id, future);
      this.send({ type: "locate", id: future.id });
      this.updateBusy();
    }
    return !this.ended;
  }

  /** A future that has its outcome from the start. The scheduler hears of it when a task needs it. */
  settledFuture(
    failed: boolean,
    payload: SerializedValue,
    future: Future<unknown> = new Future(this, this.newId()),
  ): Future<unknown> {
    future.state = failed ? "rejected" : "fulfilled";
    future.payload = payload;
    return future;
  }

  /** Makes sure that the scheduler knows a future which the next message names. */
  hold(future: Future<unknown>): void {
    this.observe(future);
    if (future.held) return;
    future.held = true;
    this.planRelease(future, this.put(future.id, future.state === "rejected", future.payload));
  }

  observe(future: Future<unknown>): void {
    if (future.state === "rejected" && !future.observed) this.unseen.remove(future.id);
    future.observed = true;
  }

  countAwaited(change: 1 | -1): void {
    this.awaited += change;
    if (this.awaited === (change === 1 ? 1 : 0)) this.link.setAwaiting?.(change === 1);
  }

  cancel(future: Future<unknown>): void {
    if (future.state !== "pending" || !this.pending.take(future.id)) return;
    future.held = false;
    future.observed = true;
    this.releaseId(future.id);
    this.deliver(future, true, CANCELLED, false);
    this.order.remove(future);
    this.updateBusy();
  }

  release(future: Future<unknown>): void {
    if (future.state === "pending" || (future.isRemote && future.listeners)) return void this.releasedEarly.add(future);
    if (future.held) this.releaseId(future.id);
    future.held = future.isRemote = false;
    future.state = "rejected";
    future.payload = RELEASED;
  }

  releaseId(id: number): void {
    this.outbox.addRelease(id);
    this.flushSoon();
  }

  unsettled(): Iterable<Future<unknown>> {
    return this.pending.values();
  }

  /** Of a settled future. One that was released no longer knows, and counts as done. */
  fateOf({ state, payload }: Future<unknown>): Fate {
    if (state === "fulfilled" || payload === RELEASED) return "done";
    const wasClosed = this.ended?.fault.code === "CANCELLED" && payload === this.ended.packed;
    return payload === CANCELLED || wasClosed ? "cancelled" : "failed";
  }

  readonly fetchCode = (key: string): Promise<Uint8Array | undefined> => this.request({ type: "fetch-code", key });

  status(): Promise<Status> {
    return this.request({ type: "status" });
  }

  /** Calls one of the scheduler's `services`. */
  ask<T>(service: string, argument?: unknown): Promise<T> {
    const id = this.newId();
    return this.request({ type: "ask", id, service, argument }, id);
  }

  receive(message: ToClient): void {
    switch (message.type) {
      case "settled":
        forEachOutcome(message.outcomes, (id, failed, payload) => this.onSettled(id, failed, payload));
        break;
      case "replaced":
        this.onFetched(message.id, message.failed, message.value);
        break;
      case "lost":
        for (const id of message.ids) this.remade?.add(id);
        break;
      case "located":
        void this.download(message);
        break;
      case "upload":
        void this.largeValues.upload(message);
        break;
      case "code":
      case "status":
        this.requests.answerNext(message.type === "code" ? message.bytes : message.status);
        break;
      case "answer":
        this.requests.answer(message);
        break;
      case "closing":
        this.end({
          code: "CONNECTION_LOST",
          message: "The cluster was closed, by its script, `tsworker stop` or a signal.",
        });
        break;
      case "threads":
        this.threads = message.count;
        break;
      case "output":
        process[message.stream].write(message.text);
        break;
      case "unseen-failure":
        process.stderr.write(
          `tsworker: subtask ${printable(message.name)} failed after its parent had returned: ${summarizeError(message.error).text}\n`,
        );
    }
    this.updateBusy();
  }

  /** Rejects all that is outstanding, and all that is submitted from now on. */
  end(fault: Fault): void {
    if (this.ended) return;
    this.flush();
    const packed = serializeErrorInfo(fault);
    this.ended = { fault, packed };
    for (const future of this.pending.values()) this.deliver(this.pending.take(future.id)!, true, packed, false);
    this.largeValues.end();
    this.requests.failAll(fault);
    this.updateBusy();
  }

  /** For the client of a task that has returned. What it submitted still runs, and handlers that it left are never called. */
  abandon(): void {
    this.flush();
    for (const { id, listeners } of this.pending.values()) if (listeners) this.pending.take(id);
    this.end({
      code: "CANCELLED",
      message: "The task that this client belongs to has returned. Await its futures before that.",
    });
    this.unseen.report();
  }

  get hasEnded(): boolean {
    return this.ended !== undefined;
  }

  /** Waits for the large results that have been made but not yet checkpointed, for as long as they keep coming. */
  async finishSaving(): Promise<void> {
    for (let activeMs = performance.now(); !this.order.isEmpty && !this.ended; await delay(SAVING_CHECK_MS)) {
      if (this.largeValues.downloads > 0) activeMs = performance.now();
      if (performance.now() - activeMs > SAVING_PATIENCE_MS) return;
    }
  }

  async close(reason = "The client was closed."): Promise<void> {
    if (!this.order.isEmpty) await this.finishSaving();
    for (const future of this.pending.values()) this.releaseId(future.id);
    this.end({ code: "CANCELLED", message: reason });
    this.unseen.report();
    await this.link.close();
  }

  private open(signal: AbortSignal | undefined): Future<unknown> {
    if (this.ended || signal?.aborted) return this.settledFuture(true, this.ended?.packed ?? CANCELLED);
    const future = new Future(this, this.nextId++);
    future.held = true;
    this.pending.set(future.id, future);
    if (signal) this.cancelOnAbort(future, signal);
    this.updateBusy();
    return future;
  }

  private cancelOnAbort(future: Future<unknown>, signal: AbortSignal): void {
    future.signal = signal;
    if (this.signals.has(signal)) return;
    this.signals.add(signal);
    signal.addEventListener("abort", () => {
      for (const other of this.pending.values()) if (other.signal === signal) this.cancel(other);
    });
  }

  /** True if the value goes to the scheduler's store. */
  private put(id: number, failed: boolean, payload: SerializedValue): boolean {
    const isStored = !failed && !this.ended && isLarge(payload);
    this.outbox.addOutcome(id, failed, isStored ? this.largeValues.offer(id, payload as Uint8Array) : payload);
    return isStored;
  }

  /** Has `send` name large bytes as an input that nothing else uses. */
  private sendApart(bytes: Uint8Array, needs: Needs | null, send: (input: [id: number], needs: Needs) => void): void {
    const id = this.newId();
    this.put(id, false, bytes);
    send([id], { outcomes: [], after: [], ...needs, values: [id, ...(needs?.values ?? [])] });
    this.releaseId(id);
  }

  private onSettled(id: number, failed: boolean, payload: Carried): void {
    const future = this.pending.get(id);
    if (!future) return;
    if (!Array.isArray(payload)) return this.order.offer(future, failed, payload, false);
    this.pending.take(id);
    this.order.reserve(future);
    future.isRemote = true;
    future.payload = NOT_FETCHED;
    this.largeValues.noteHeld(payload[0]);
    this.planRelease(future, true);
    if (future.isWanted) return void this.fetch(future);
    future.state = "fulfilled";
    this.notify(future);
  }

  private async download(source: Extract<ToClient, { type: "located" }>): Promise<void> {
    const { id, from } = source;
    const outcome = this.pending.get(id) && (await this.largeValues.download(source));
    if (outcome) this.onFetched(id, ...outcome);
    else if (this.pending.get(id)) this.send({ type: "locate", id, missed: from?.workerId });
    this.updateBusy();
  }

  private onFetched(id: number, failed: boolean, payload: SerializedValue): void {
    const future = this.pending.get(id);
    if (future) this.order.offer(future, failed, payload, true);
  }

  /** `isStored` if the cluster has the payload as a large value. */
  private deliver(future: Future<unknown>, failed: boolean, payload: SerializedValue, isStored: boolean): void {
    this.settledFuture(failed, payload, future);
    if (future.held && !future.isRemote) this.planRelease(future, isStored);
    future.isRemote = false;
    if (failed && !future.observed) this.unseen.add(future.id, payload);
    this.notify(future);
  }

  private notify(future: Future<unknown>): void {
    const { listeners } = future;
    if (listeners) {
      future.listeners = undefined;
      this.countAwaited(-1);
      if (Array.isArray(listeners)) for (const listener of listeners) listener(future);
      else listeners(future);
    }
    if (this.releasedEarly.has(future)) this.release(future);
  }

  /** A large result stays in the cluster for as long as its future could be awaited, or become an argument. */
  private planRelease(future: Future<unknown>, isStored: boolean): void {
    if (isStored) return this.releaseWhenCollected.register(future, future.id);
    if (this.forgettable.push(future) === 1)
      this.releaseTimer = this.releaseTimer?.refresh() ?? setTimeout(() => this.flush(), RELEASE_DELAY_MS).unref();
  }

  private request<T>(message: FromClient, id?: number): Promise<T> {
    if (this.ended) return Promise.reject(new TsworkerError(this.ended.fault.code, this.ended.fault.message));
    const answer = this.requests.add<T>(id);
    this.send(message);
    this.updateBusy();
    return answer;
  }

  private updateBusy(): void {
    const busy = this.pending.size > 0 || this.requests.size > 0;
    if (busy !== this.busy) this.link.setBusy?.((this.busy = busy));
  }

  private flushSoon(): void {
    if (this.flushDue) return;
    this.flushDue = true;
    setImmediate(() => {
      this.flushDue = false;
      this.flush();
    });
  }

  private flush(): void {
    for (const future of this.forgettable) {
      if (future.held) this.outbox.addRelease(future.id);
      future.held = false;
    }
    this.forgettable = [];
    const messages = this.outbox.take();
    if (messages.length > 0 && !this.ended) this.link.send(messages);
  }
}
