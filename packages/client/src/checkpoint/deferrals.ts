import { messageOf, type SerializedValue } from "@tsworker/protocol";
import { serializeError } from "@tsworker/serialization";
import type { Future } from "../future.ts";
import type { Session } from "../session.ts";
import type { PackedArgs, Submitter, Use } from "../submitter.ts";
import type { Settings } from "../task-options.ts";
import type { Eventual } from "./eventual.ts";
import { FailedDependency } from "./key/dependencies.ts";
import { payloadOf, pin, unpin } from "./payloads.ts";
import type { InputsSeen, TaskFiles } from "./task-files.ts";
import type { Task } from "./task.ts";
import { digestOf } from "./tree.ts";

export interface Deferred {
  task: Task;
  call: number;
  args: PackedArgs;
  /** The futures in `args`. Those of the call stay with the scheduler for as long as the call does. */
  uses: Use[];
  /** Its item, but for its files. */
  item: Eventual<string>;
}

/**
 * The tasks of one call whose keys wait for dependencies or files. The scheduler hears of one only once its key is
 * known and not found, since a task that waits there starts a job.
 */
export class Deferrals {
  private readonly submitter: Submitter;
  private readonly session: Session;
  private readonly settings: Settings;
  private readonly files: TaskFiles | undefined;
  /** Tasks that have finished before all the outputs of their `map` were there. */
  private lackingOutputs: { missing: string; results: [Task, SerializedValue][] } | undefined;
  private unfinished = 0;

  constructor(submitter: Submitter, settings: Settings, files: TaskFiles | undefined) {
    this.submitter = submitter;
    this.session = submitter.session;
    this.settings = settings;
    this.files = files;
  }

  add(deferred: Deferred): Future<unknown> {
    const future = deferred.task.standBehind(this.session.expect(this.settings.options.signal));
    void this.settle(future, deferred);
    return future;
  }

  private async settle(future: Future<unknown>, { task, call, args, uses, item }: Deferred): Promise<void> {
    const { session, submitter, files } = this;
    this.unfinished += 1;
    submitter.holdCall(call);
    for (const use of uses) pin(use.future);
    let attempt: Future<unknown> | undefined;
    let inputs: InputsSeen | undefined;
    try {
      const known = await item;
      // Only now, since a dependency may have written them.
      inputs = files && (await files.seeInputs());
      task.setItem(inputs ? digestOf([known, inputs.digest]) : known);
      const record = task.takeRecord();
      const restored = record && (!files || (await files.outputsRemain(record))) && task.restore(record, session);
      if (restored) this.completeAs(future, restored, task);
      else if (future.state === "pending") attempt = submitter.startNow(call, args, this.settings);
    } catch (error) {
      const payload =
        error instanceof FailedDependency ? error.payload : serializeError(error, session.registry).serializedValue;
      session.complete(future, true, payload);
    }
    for (const use of uses) unpin(use.future);
    submitter.releaseCall(call);
    if (attempt) this.follow(future, attempt, task, inputs);
    else this.finish(task);
  }

  private follow(future: Future<unknown>, attempt: Future<unknown>, task: Task, inputs: InputsSeen | undefined): void {
    const passOn = (): void => {
      this.completeAs(future, attempt, task);
      this.finish(task);
    };
    future.listen(() => attempt.cancel());
    if (!inputs) task.saveResultOf(attempt);
    attempt.watch(({ state }) => {
      if (state === "rejected" || !inputs) return passOn();
      void this.saveWithFiles(task, attempt, inputs)
        .catch((error) => task.store.warnUnsaved(messageOf(error)))
        .then(passOn);
    });
  }

  private async saveWithFiles(task: Task, attempt: Future<unknown>, inputs: InputsSeen): Promise<void> {
    const [payload, outputs] = await Promise.all([
      payloadOf(attempt),
      this.files!.markOutputs(),
      this.files!.requireUnchanged(inputs),
    ]);
    const results = this.lackingOutputs?.results ?? [];
    results.push([task, payload]);
    this.lackingOutputs = "missing" in outputs ? { ...outputs, results } : undefined;
    if ("marks" in outputs) for (const [done, result] of results) done.save(result, outputs.marks, this.session);
  }

  private completeAs(future: Future<unknown>, source: Future<unknown>, task: Task): void {
    this.session.complete(future, source.state === "rejected", source.payload);
    task.unload(future);
  }

  private finish({ store }: Task): void {
    if (--this.unfinished === 0 && this.lackingOutputs)
      store.warnUnsaved(`its output ${this.lackingOutputs.missing} does not exist`);
  }
}
