import { awaitedIn, type Assignments, type Input, type SerializedValue } from "@tsworker/protocol";
import { clockUs } from "../clock.ts";
import type { Batch, ToThread } from "../thread-messages.ts";
import { Attempt, type AttemptHost } from "./attempt.ts";
import { Call } from "./call.ts";
import { collectAll } from "./collect-all.ts";
import { ClientContext } from "./client-context.ts";
import type { TaskOutput } from "./output.ts";
import type { SharedValue } from "./shared-value.ts";
import { turns } from "./cached-value.ts";
import { Stopwatch } from "./stopwatch.ts";
import type { Uplink } from "./uplink.ts";

/** Runs batches of tasks in this thread. */
export class Runner implements AttemptHost {
  readonly uplink: Uplink;
  private readonly output: TaskOutput;
  private readonly clientContexts = new Map<number, ClientContext>();
  private readonly calls = new Map<number, Call>();
  private readonly sharedValues = new Map<number, SharedValue>();
  /** Attempts that did not finish at once, by task id. */
  private readonly waiting = new Map<number, Attempt>();
  /** The attempt that the batch is waiting for, and how to tell the batch to go on. */
  private foreground: { attempt: Attempt; resume: () => void } | undefined;
  private lastCallId: number | undefined;
  /** One task of a batch starts when the last ends, which saves reading the clock twice for each. */
  private freeSinceUs = 0;
  private lastEndUs = 0;
  /** The last task to succeed with a small result, and that result. */
  private leader = -1;
  private leadersResult: SerializedValue;

  constructor(uplink: Uplink, output: TaskOutput) {
    this.uplink = uplink;
    this.output = output;
  }

  async runBatch({ calls, shared, large, evicted, tasks }: Batch): Promise<void> {
    for (const key of evicted) this.forgetValue(key);
    this.uplink.garbage.collectIfDue();
    for (const [id, source] of shared) this.sharedValues.set(id, { source });
    for (const key of large) this.sharedValues.set(key, { source: this.uplink.takeLarge() });
    for (const spec of calls) this.calls.set(spec.id, new Call(spec, this.getClientContext(spec.client)));
    const stopwatch = new Stopwatch();
    let call: Call | undefined;
    this.freeSinceUs = clockUs();
    for (let index; (index = this.uplink.claim()) < tasks.ids.length;) {
      if (call?.spec.id !== tasks.calls[index]) call = this.turnTo(tasks.calls[index]!);
      const task = {
        id: tasks.ids[index]!,
        attempt: tasks.attempts[index]!,
        startUs: this.freeSinceUs,
        call: call!,
        args: tasks.args[index],
        inputs: tasks.inputs[index] as Input[] | null,
      };
      stopwatch.startTask(task.call.spec.functionKey);
      const attempt = new Attempt(task, this);
      attempt.start();
      if (!attempt.outcome) await this.waitFor(attempt);
      stopwatch.leaveOut(attempt.loadingMs);
      // It waits for a future. The rest of the batch goes back, so that its subtasks get their turn.
      if (!attempt.outcome || !this.handOn(tasks.inputs[index + 1])) break;
    }
    this.uplink.write({ type: "batch-ended", timings: stopwatch.stop() });
  }

  receive(message: ToThread): void {
    switch (message.type) {
      case "forget":
        for (const id of message.ids) if (!this.calls.delete(id)) this.forgetValue(id);
        return;
      case "collect":
        return collectAll();
      case "forget-client":
        return void this.clientContexts.delete(message.client);
      case "code":
        return this.clientContexts.get(message.client)?.receiveCode(message.key, message.bytes);
      case "relay":
        return this.waiting.get(message.id)?.receive(message.message);
      case "abort":
        return this.waiting.get(message.id)?.abort(message.timedOut);
    }
  }

  onFinished(attempt: Attempt): void {
    const { id, outcome } = attempt;
    const startUs = attempt.task.startUs + Math.floor(1000 * attempt.loadingMs);
    const pauseUs = startUs - this.lastEndUs;
    this.freeSinceUs = this.lastEndUs = Math.max(startUs, clockUs());
    const runningUs = this.lastEndUs - startUs;
    this.output.finishLines(attempt);
    if (outcome!.stays) this.uplink.sendLargeResult(id, outcome!.value as Uint8Array, runningUs, pauseUs);
    else if (pauseUs === 0) this.uplink.write([id, outcome!.failed, outcome!.value, runningUs]);
    else this.uplink.write([id, outcome!.failed, outcome!.value, runningUs, pauseUs]);
    this.leader = outcome!.stays || outcome!.failed ? -1 : id;
    this.leadersResult = this.leader < 0 ? undefined : outcome!.value;
    // Timers and promises that the task left behind keep its attempt alive.
    outcome!.value = undefined;
    if (this.waiting.size === 0 || !this.waiting.delete(id)) return;
    if (this.foreground?.attempt === attempt) return this.foreground.resume();
    turns.count += 1;
    this.uplink.wake();
  }

  onLending(attempt: Attempt, lending: boolean): void {
    this.uplink.send({ type: "lending", id: attempt.id, lending });
    if (!lending) return;
    // Other tasks will run before this one is done with its inputs, so they get copies of their own.
    for (const { rebuilt } of attempt.watches) rebuilt.isDirty = true;
    if (this.foreground?.attempt === attempt) this.foreground.resume();
  }

  /** Gives the next task the result of the last, if it awaits that. False if it awaits one that this thread lacks. */
  private handOn(inputs: Assignments["inputs"][number] | undefined): boolean {
    const awaited = awaitedIn(inputs);
    if (awaited?.[2] !== this.leader) return !awaited;
    inputs![inputs!.indexOf(awaited)] = [awaited[0], false, this.leadersResult];
    return true;
  }

  private forgetValue(id: number): void {
    const source = this.sharedValues.get(id)?.source;
    this.sharedValues.delete(id);
    // Its bytes, and the copy that was unpacked from them.
    if (source && typeof source === "object")
      this.uplink.garbage.add(2 * ("bytes" in source ? source.bytes : source.length));
  }

  private turnTo(callId: number): Call | undefined {
    if (callId !== this.lastCallId) turns.count += 1;
    this.lastCallId = callId;
    return this.calls.get(callId);
  }

  /** Resolves when the attempt finishes, or begins to wait for a future. */
  private waitFor(attempt: Attempt): Promise<void> {
    this.waiting.set(attempt.id, attempt);
    return new Promise((resolve) => {
      const resume = (): void => {
        this.foreground = undefined;
        resolve();
      };
      this.foreground = { attempt, resume };
    });
  }

  private getClientContext(client: number): ClientContext {
    return this.clientContexts.getOrInsertComputed(
      client,
      () => new ClientContext(client, this.uplink, this.sharedValues),
    );
  }
}
