import { TsworkerError } from "@tsworker/protocol";
import { getConfigDigest, isSimple } from "@tsworker/serialization";
import type { Future } from "../future.ts";
import type { DetailedArgs, Interceptor, PackedArgs, Submitter, Use } from "../submitter.ts";
import { splitHeader } from "../task-header.ts";
import type { Settings } from "../task-options.ts";
import { Deferrals } from "./deferrals.ts";
import { allKnown, whenKnown, type Eventual } from "./eventual.ts";
import type { CallKey, Digests } from "./key/code.ts";
import { digestOfDependencies, inKeyOrder, Lineage } from "./key/dependencies.ts";
import { codeOf } from "./script-code.ts";
import { Store, type Group } from "./store/store.ts";
import { TaskFiles } from "./task-files.ts";
import { Task } from "./task.ts";
import { digestOf } from "./tree.ts";

interface Call {
  id: number;
  key: CallKey;
  /** Set if a task with a lone simple argument has nothing else in its key. */
  plain: Group | undefined;
  lineage: Lineage | undefined;
  dependencies: Eventual<string>;
  inputs: number[];
  stateSegments: Uint8Array[];
}

/** Serves the tasks of one `submit`, `map`, `stream` or `reduce` from a checkpoint, and saves those that it lacks. */
export class Checkpointer implements Interceptor {
  private readonly submitter: Submitter;
  private readonly settings: Settings;
  private readonly store: Store;
  private readonly digests: Digests;
  private readonly files: TaskFiles | undefined;
  private readonly calls: Call[] = [];
  private deferrals: Deferrals | undefined;

  constructor(submitter: Submitter, settings: Settings) {
    const { checkpoint, inputs = [], outputs = [] } = settings.options;
    const { registry } = submitter.session;
    if (checkpoint === undefined)
      throw new TsworkerError("INVALID_OPTION", "The options inputs and outputs need a checkpoint. Add one.");
    if (!registry.isClientProcess) {
      const message = "A subtask cannot have a checkpoint. Give one to the task that submits it, in the script.";
      throw new TsworkerError("INVALID_OPTION", message);
    }
    submitter.session.remade ??= new Set();
    this.submitter = submitter;
    this.settings = settings;
    this.store = Store.at(checkpoint);
    this.digests = codeOf(registry)[inputs.length > 0 ? "lenient" : "strict"];
    this.files = inputs.length + outputs.length > 0 ? new TaskFiles(inputs, outputs) : undefined;
  }

  onCall(id: number, body: Uint8Array, uses: Use[], stateSegments: Uint8Array[]): void {
    const key = this.digests.ofCall(body, stateSegments);
    const ordered = inKeyOrder(uses, key.futures);
    const plain = uses.length > 0 || this.files ? undefined : this.store.group(key.plain);
    const dependencies = plain ? "" : digestOfDependencies(ordered);
    // Its tasks report the failure.
    if (dependencies instanceof Promise) dependencies.catch(() => undefined);
    const inputs = idsOf(uses);
    this.calls.push({
      id,
      key,
      plain,
      dependencies,
      inputs,
      stateSegments,
      lineage: this.files ? undefined : Lineage.of(ordered),
    });
  }

  start(id: number, args: PackedArgs): Future<unknown> {
    const { submitter, settings } = this;
    // These fail at once, as they would without a checkpoint.
    if (settings.options.signal?.aborted || submitter.session.hasEnded) return submitter.startNow(id, args, settings);
    const call = this.calls.find((known) => known.id === id)!;
    if (!call.plain || !isSimple(args)) return this.startHashed(call, args);
    const task = new Task(this.store, call.plain);
    task.setItem(args);
    return this.restoreOrRun(task, id, args);
  }

  private startHashed(call: Call, args: PackedArgs): Future<unknown> {
    const group = this.store.group(call.key.hashed);
    const task = new Task(this.store, group);
    const { packed, uses } = typeof args === "object" && args && "uses" in args ? args : { packed: args, uses: [] };
    const places = new Map<number, number>();
    task.inputs = [call.inputs, idsOf(uses)];
    let ofArgs: string;
    try {
      const split = splitHeader(packed);
      ofArgs = this.digests.ofValue(split ? split.args : packed, places);
      const { sequenceId, configKeys = [] } = split?.header ?? {};
      if (sequenceId !== undefined || configKeys.length > 0)
        ofArgs = digestOf([ofArgs, sequenceId, configKeys.map(getConfigDigest)]);
      const { stateSegments = [], sourceState } = Object(args) as DetailedArgs;
      const ownSegments = stateSegments.filter((segment) => !call.stateSegments.includes(segment));
      // A source may also have restored the initial value of a binding, which then has no segment here.
      if (sourceState) ofArgs = digestOf([ofArgs, "source", this.digests.ofModuleState(stateSegments)]);
      else if (ownSegments.length > 0) ofArgs = digestOf([ofArgs, this.digests.ofModuleState(ownSegments)]);
    } catch (error) {
      // A throw would leave the earlier tasks of a `map` without futures.
      return this.defer(task, call, args, [], Promise.reject(error as Error));
    }
    const ordered = inKeyOrder(uses, places);
    const [shared, own] = [call.lineage, call.lineage && Lineage.of(ordered)];
    const itemOf = (dependencies: string[]): string =>
      dependencies.some(Boolean) ? digestOf([ofArgs, dependencies, own !== undefined]) : ofArgs;
    if (shared && own && (shared.name || own.name)) {
      task.number = group.nextNumber(`${ofArgs} ${shared.name} ${own.name}`);
      // It must run whatever its key, so it can wait in the scheduler, near its inputs.
      if (!group.hasRecords) {
        task.itemAfterSuccess = () =>
          whenKnown(allKnown([shared.digestAfterSuccess(), own.digestAfterSuccess()]), itemOf);
        return this.run(task, call.id, args);
      }
    }
    const item = whenKnown(allKnown([call.dependencies, digestOfDependencies(ordered)]), itemOf);
    if (this.files || item instanceof Promise) return this.defer(task, call, args, uses, item);
    task.setItem(item);
    return this.restoreOrRun(task, call.id, args);
  }

  private restoreOrRun(task: Task, call: number, args: PackedArgs): Future<unknown> {
    const record = task.takeRecord();
    return (record && task.restore(record, this.submitter.session)) ?? this.run(task, call, args);
  }

  private run(task: Task, call: number, args: PackedArgs): Future<unknown> {
    return task.saveResultOf(this.submitter.startNow(call, args, this.settings));
  }

  private defer(task: Task, call: Call, args: PackedArgs, uses: Use[], item: Eventual<string>): Future<unknown> {
    this.deferrals ??= new Deferrals(this.submitter, this.settings, this.files);
    return this.deferrals.add({ task, call: call.id, args, uses, item });
  }
}

function idsOf(uses: Use[]): number[] {
  return uses.flatMap(({ future, kind }) => (kind === "after" ? [] : future.id));
}
