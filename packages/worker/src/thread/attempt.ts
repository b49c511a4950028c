import {
  createRandom,
  isThenable,
  Session,
  splitHeader,
  Submitter,
  taskContext,
  type Client,
  type TaskContext,
  type TaskHeader,
} from "@tsworker/client";
import {
  isLarge,
  MAX_INLINE_BYTES,
  sizeOf,
  TsworkerError,
  type Carried,
  type Input,
  type SerializedValue,
  type ToClient,
} from "@tsworker/protocol";
import {
  all,
  isSimple,
  serializeError,
  Serializer,
  type CodeRegistry,
  type DeserializedValue,
  type StateAttachment,
} from "@tsworker/serialization";
import { allocateShared } from "../shared-memory.ts";
import { createSubtaskClient, loadPackageConfigs, verifyPackageConfigs } from "./apply-header.ts";
import { CachedValue } from "./cached-value.ts";
import type { Call } from "./call.ts";
import { Inputs } from "./inputs.ts";
import type { LoadedManifest } from "./module-state/load-manifest.ts";
import { enableRunSwitching } from "./module-state/run-switching.ts";
import { StateRun } from "./module-state/state-run.ts";
import { MutationDetector, type Invocation } from "./mutation/mutation-detector.ts";
import type { Uplink } from "./uplink.ts";

interface TaskSpec {
  id: number;
  attempt: number;
  startUs: number;
  call: Call;
  args: Carried;
  inputs: Input[] | null;
}

export interface AttemptHost {
  readonly uplink: Uplink;
  onFinished(attempt: Attempt): void;
  /** The task has begun, or ceased, to wait for a future. */
  onLending(attempt: Attempt, lending: boolean): void;
}

/** One run of one task. */
export class Attempt implements TaskContext {
  readonly task: TaskSpec;
  /** The values that it was given and must be checked for changes afterwards. */
  readonly watches: MutationDetector[] = [];
  /** A result that `stays` is kept by this worker, and any other goes to the scheduler. */
  outcome: { failed: boolean; value: SerializedValue; stays: boolean } | undefined = undefined;
  /** Time spent waiting for code, which says nothing about the next task. */
  loadingMs = 0;
  /** Undefined if it reaches no module state. */
  stateRun: StateRun | undefined = undefined;
  private disableRunSwitching: (() => void) | undefined = undefined;
  /** These watch the arguments that are also captured or shared. */
  private aliasWatches: MutationDetector[] | undefined = undefined;
  private readonly host: AttemptHost;
  private controller: AbortController | undefined = undefined;
  private subtasks: { session: Session; client: Client } | undefined = undefined;
  private header: TaskHeader | undefined = undefined;
  private generator: (() => number) | undefined = undefined;
  private isLending = false;
  private hasRunProgram = false;

  constructor(task: TaskSpec, host: AttemptHost) {
    this.task = task;
    this.host = host;
  }

  get id(): number {
    return this.task.id;
  }

  get attempt(): number {
    return this.task.attempt;
  }

  get worker(): string {
    return this.host.uplink.settings.workerId;
  }

  get gpus(): string[] {
    return this.host.uplink.settings.gpus.slice(0, this.task.call.spec.policy.reserves.gpus);
  }

  get registry(): CodeRegistry {
    return this.task.call.clientContext.registry;
  }

  get signal(): AbortSignal {
    return (this.controller ??= new AbortController()).signal;
  }

  get random(): () => number {
    // Which task triggers a setup or a module's evaluation depends on timing, so those must not draw from its sequence.
    if (!this.task.call.isLoaded) return createRandom(undefined);
    return (this.generator ??= createRandom(this.header?.sequenceId));
  }

  get client(): Client {
    if (!this.task.call.isLoaded) {
      throw new TsworkerError(
        "INVALID_OPTION",
        "A setup function or a module that is loading cannot submit tasks, since they would wait for it.",
      );
    }
    return (this.subtasks ??= this.openSession()).client;
  }

  /** The host hears of the outcome, before this returns if the task has nothing to wait for. */
  start(): void {
    taskContext.run(this, run, this);
  }

  /** Takes a value for the task, and has it checked for changes afterwards. */
  use(rebuilt: DeserializedValue, invocation?: Invocation): unknown {
    MutationDetector.addAll(this.watches, rebuilt, this.registry, invocation);
    if (rebuilt.aliases.length > 0)
      MutationDetector.addAliases((this.aliasWatches ??= []), rebuilt, this.registry, invocation);
    if (this.stateRun) this.task.call.clientContext.moduleState.watchValue(this.stateRun, rebuilt);
    return rebuilt.value;
  }

  /** Gives the thread's modules this task's state again, after another task has run. */
  resumeState(): void {
    if (this.stateRun && !this.outcome) this.task.call.clientContext.moduleState.enter(this.stateRun);
  }

  guardProcessGroup(pid: number): () => void {
    this.hasRunProgram = true;
    this.host.uplink.send({ type: "process-group", pid, guarded: true });
    return () => this.host.uplink.send({ type: "process-group", pid, guarded: false });
  }

  receive(message: ToClient): void {
    this.subtasks?.session.receive(message);
  }

  abort(timedOut: boolean): void {
    const error = timedOut
      ? new TsworkerError("TIMEOUT", "The task ran out of time.")
      : new TsworkerError("CANCELLED", "The task was cancelled.");
    taskContext.run(this, () => (this.controller ??= new AbortController()).abort(error));
    this.subtasks?.session.end(error);
  }

  finish(failed: boolean, result: unknown): void {
    if (this.outcome) return;
    // Its subtasks outlive it, and their large arguments exist only here until they are sent.
    const sending = failed ? undefined : this.subtasks?.session.largeValues.allSent();
    if (sending) return void sending.then(() => this.finish(failed, result));
    this.resumeState();
    if (failed && this.stateRun) result = this.task.call.clientContext.moduleState.explainFailure(result);
    this.setOutcome(failed, result);
    // A task may mutate its arguments, also one that its function captures.
    const hasMutatedAlias = this.aliasWatches?.some((watch) => watch.hasChanged()) === true;
    for (const watch of this.watches) {
      const error = watch.look();
      if (error && !hasMutatedAlias) this.setOutcome(true, error);
    }
    const { call } = this.task;
    const stateError = this.stateRun && !call.actorRun && call.clientContext.moduleState.finishTask(this.stateRun);
    if (stateError) this.setOutcome(true, stateError);
    this.disableRunSwitching?.();
    this.subtasks?.session.abandon();
    this.host.onFinished(this);
  }

  private setOutcome(failed: boolean, result: unknown): void {
    if (isSimple(result)) return void (this.outcome = { failed, value: result, stays: false });
    try {
      const serializer = new Serializer(this.registry);
      serializer.allocate = allocateShared;
      const { serializedValue, artifactKeys } = failed
        ? serializeError(result, this.registry)
        : { serializedValue: serializer.serialize(result, "result"), artifactKeys: serializer.artifactKeys };
      if (artifactKeys.size > 0) this.task.call.clientContext.sendCode(artifactKeys);
      // A program is too costly, and too likely to have effects, to run again for the sake of its output.
      const rides = failed || (this.hasRunProgram && sizeOf(serializedValue) <= MAX_INLINE_BYTES);
      this.outcome = { failed, value: serializedValue, stays: !rides && isLarge(serializedValue) };
    } catch (error) {
      this.setOutcome(true, error);
    }
  }

  /** Returns what the task's function does, or a promise of it if code has to be loaded first. */
  invoke(): unknown {
    this.host.uplink.environment.enterTask(this);
    const { call, args, inputs: ownInputs } = this.task;
    if (typeof args !== "object" || args === null) return this.afterLoading(call.load(), undefined);
    const inputs = ownInputs ? new Inputs(ownInputs, call) : undefined;
    const bytes = Array.isArray(args) ? inputs!.take(args) : args;
    const split = splitHeader(bytes);
    this.header = split?.header;
    const packed = split ? split.args : bytes;
    if (split) this.task.args = packed;
    const stored =
      packed instanceof Uint8Array ? new CachedValue(packed, call.clientContext, inputs?.resolve) : undefined;
    const loading = all([call.load(), stored?.load(), inputs?.load()]);
    return this.afterLoading(split ? loadPackageConfigs(split.header, call, loading) : loading, stored);
  }

  private afterLoading(loading: Promise<unknown> | undefined, ownArgs: CachedValue | undefined): unknown {
    const { body } = this.task.call.parts;
    const attachment = this.header?.state ?? body.state;
    const { manifests } = this.task.call.clientContext.moduleState;
    const manifest = attachment && !loading ? manifests.load(attachment) : undefined;
    const waiting = manifest instanceof Promise ? manifest : loading;
    if (!waiting) return this.invokeLoaded(attachment, manifest as LoadedManifest, ownArgs);
    return this.invokeAfter(waiting, attachment, ownArgs);
  }

  /** This is apart from `afterLoading`, so that a task that does not wait allocates no closure context. */
  private invokeAfter(
    loading: Promise<unknown>,
    attachment: StateAttachment | undefined,
    ownArgs: CachedValue | undefined,
  ): Promise<unknown> {
    const { manifests } = this.task.call.clientContext.moduleState;
    const waiting = attachment ? loading.then(() => manifests.load(attachment)) : loading;
    const startMs = performance.now();
    return waiting.then((loadedManifest) => {
      this.loadingMs = performance.now() - startMs;
      return this.invokeLoaded(attachment, loadedManifest as LoadedManifest, ownArgs);
    });
  }

  private invokeLoaded(
    attachment: StateAttachment | undefined,
    manifest: LoadedManifest,
    ownArgs: CachedValue | undefined,
  ): unknown {
    const { call, id } = this.task;
    this.controller?.signal.throwIfAborted();
    this.host.uplink.environment.discardLoadTimeWrites(this);
    if (call.spec.policy.timeoutMs !== undefined) this.host.uplink.send({ type: "started", id });
    this.enterState(attachment, manifest);
    if (this.header) verifyPackageConfigs(this.header, call);
    return call.invoke(this, ownArgs);
  }

  private enterState(attachment: StateAttachment | undefined, manifest: LoadedManifest): void {
    const { call } = this.task;
    const { moduleState } = call.clientContext;
    if (!attachment) return moduleState.leave();
    const stateRun = call.spec.policy.actor ? (call.actorRun ??= new StateRun(manifest)) : new StateRun(manifest);
    stateRun.parentChanges = attachment.parentChanges;
    moduleState.enter(stateRun, manifest);
    this.stateRun = stateRun;
  }

  private openSession(): { session: Session; client: Client } {
    const { id, attempt, call } = this.task;
    if (this.stateRun && !this.outcome) this.disableRunSwitching = enableRunSwitching();
    let isAwaiting = false;
    const updateLending = (): void => {
      if (this.outcome || isAwaiting === this.isLending) return;
      this.host.onLending(this, (this.isLending = isAwaiting));
    };
    const session = new Session(
      {
        courier: this.host.uplink.courier,
        send: (messages) => {
          for (const message of messages) this.host.uplink.send({ type: "relay", id, attempt, message });
        },
        getContextChanges: () => this.host.uplink.environment.getSubtaskChanges(this),
        setAwaiting: (awaiting) => {
          // An actor keeps its thread, since its calls must not overlap.
          isAwaiting = awaiting && !call.spec.policy.actor;
          // A task has really stopped only once the event loop is reached.
          if (isAwaiting) setImmediate(updateLending);
          else updateLending();
        },
        close: () => Promise.resolve(),
      },
      this.registry,
    );
    return { session, client: createSubtaskClient(new Submitter(session, call.parts.body.setups), this.header, call) };
  }
}

function run(attempt: Attempt): void {
  try {
    const result = attempt.invoke();
    if (!isThenable(result)) return attempt.finish(false, result);
    Promise.resolve(result).then(
      (value) => attempt.finish(false, value),
      (error: unknown) => attempt.finish(true, error),
    );
  } catch (error) {
    attempt.finish(true, error);
  }
}
