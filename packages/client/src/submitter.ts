import { LRUCache } from "lru-cache";
import type { ContextChanges, Needs, SerializedValue, TaskPolicy } from "@tsworker/protocol";
import {
  computeHash,
  isSimple,
  OutOfBandBuffers,
  Serializer,
  type CallRows,
  type CapturedState,
  type ClassByValue,
  type InputUse,
  type ReachedCode,
  type RootName,
  type SerializerOptions,
  type StateAttachment,
} from "@tsworker/serialization";
import type { Future } from "./future.ts";
import { HeaderWriter } from "./header-writer.ts";
import { Activity } from "./progress/activity.ts";
import type { SequenceId } from "./random.ts";
import type { Session } from "./session.ts";
import type { Settings } from "./task-options.ts";

/** Bounds on the calls that stay defined, so that a loop of `submit` sends its function only once. */
const CALLS_KEPT = 256;
const CALL_BYTES_KEPT = 64 * 2 ** 20;

/** What a thread finds in a call's body. */
export interface CallBody {
  fn: SerializedValue;
  /** The arguments that follow each task's own. */
  args: SerializedValue;
  /** Value units of the functions that must have run in the thread before. */
  setups: string[];
  codecs: ClassByValue[];
  argv: string[];
  state: StateAttachment | undefined;
}

export interface CallSpec {
  fn: object;
  args?: unknown[];
  /** The user's function, where `fn` is one of ours that calls it. */
  namesake?: object;
  actor?: TaskPolicy["actor"];
  /** The code in items that were serialized before the call. */
  itemCode?: ReachedCode | undefined;
  /** Its tasks will take the results of others. */
  hasInputs?: boolean;
}

/** A future in a task's function or arguments. */
export interface Use {
  future: Future<unknown>;
  /** The same future, or another client's that it mirrors. */
  source: Future<unknown>;
  kind: keyof Needs;
}

/** A task's own arguments, ready to send. */
export type PackedArgs = SerializedValue | DetailedArgs;

export interface DetailedArgs {
  packed: SerializedValue;
  uses: Use[];
  reached?: ReachedCode | undefined;
  /** For a checkpoint key: the module state that they reach. */
  stateSegments?: Uint8Array[];
  /** The module state as the item's source left it, in place of that of the call. */
  sourceState?: CapturedState;
}

/** What the arguments of one `submit` or `map` are serialized with. */
export type ArgumentOptions = Pick<
  SerializerOptions,
  "classCache" | "aliases" | "hasCurrentIdentities" | "isForCheckpoint"
>;

/** The module state of a defined call, and the code from which it follows. */
export interface CallState {
  reached: ReachedCode[];
  state: CapturedState | undefined;
  hasInputs: boolean;
  isActor: boolean;
}

/** Comes between the calls and tasks of one `submit`, `map`, `stream` or `reduce` and the scheduler. */
export interface Interceptor {
  /** Told of each call before its tasks. It may refuse the call by throwing. */
  onCall(id: number, body: PackedCall["body"], uses: Use[], stateSegments: Uint8Array[]): void;
  /** Stands in for `Submitter.startNow`, which it may call later or never. */
  start(call: number, args: PackedArgs): Future<unknown>;
}

export interface PackedCall {
  callState: CallState;
  attachment: StateAttachment | undefined;
  stateSegments: Uint8Array[];
  /** Undefined if it holds no objects that an argument could share. */
  rows: CallRows | undefined;
  body: Uint8Array;
  uses: Use[];
  units: Set<string>;
  dependsOn: Serializer["dependsOn"];
  reusable: boolean;
}

interface KeptCall extends Pick<PackedCall, "body" | "dependsOn" | "stateSegments" | "attachment"> {
  state: CapturedState | undefined;
  id: number;
  fn: WeakRef<object>;
  revision: number;
  context: ContextChanges | undefined;
}

/** Turns functions and arguments into calls and tasks. */
export class Submitter {
  readonly session: Session;
  readonly activity = new Activity();
  readonly headers: HeaderWriter;
  private readonly setups: string[];
  private readonly setupUses: Use[] = [];
  private readonly setupSegments: Uint8Array[] = [];
  private readonly callStates = new Map<number, CallState>();
  private readonly adopted = new WeakMap<Future<unknown>, Future<unknown>>();
  private readonly callHolds = new Map<number, number>();
  /** The last call that was reused for a function which captures no values. A loop then needs no lookup by source. */
  private latest: { fn: object; settings: Settings; kept: KeptCall } | undefined;
  private codecs: { revision: number; kept: ClassByValue[] } | undefined;
  private calls: LRUCache<string, KeptCall> | undefined;

  constructor(session: Session, inheritedSetups: string[] = []) {
    this.session = session;
    this.headers = new HeaderWriter(session);
    this.setups = [...inheritedSetups];
  }

  addSetup(fn: object): void {
    const { registry } = this.session;
    const { value, serializer, uses, state } = this.serializeWithState(
      { isSetup: true, isForCheckpoint: true, hasCurrentIdentities: true },
      (serializer) =>
        // Its index keeps two setups with the same text apart.
        serializer.serializeFunction([fn, this.setups.length], "the setup function"),
    );
    const attachment = state?.attach(serializer.artifactKeys);
    this.setups.push(
      registry.addValue(value.serialized, this.headers.listSetupUnits(serializer.artifactKeys), attachment),
    );
    this.setupUses.push(...uses);
    this.setupSegments.push(...(state?.listModifiedSegments() ?? []));
  }

  /** A call for one task, which may be one that an earlier submit defined. Unless it `isKept`, release it after the task. */
  callFor(fn: object, settings: Settings): { id: number; isKept: boolean; rows?: CallRows | undefined } {
    const revision = this.setups.length + this.session.registry.codecs.revision;
    const context = this.session.getContextChanges();
    const { latest } = this;
    if (latest?.fn === fn && latest.settings === settings && this.isCurrent(latest.kept, revision, context))
      return reuse(latest.kept, settings);
    this.latest = undefined;
    const calls = (this.calls ??= new LRUCache({
      max: CALLS_KEPT,
      maxSize: CALL_BYTES_KEPT,
      sizeCalculation: ({ body }) => body.length,
      dispose: ({ id }) => this.releaseCall(id),
    }));
    const key =
      (settings.interceptor ? `checkpoint ${settings.key}` : settings.key) + Function.prototype.toString.call(fn);
    let kept = settings.options.after ? undefined : calls.get(key);
    if (kept?.context !== context) kept = undefined;
    if (kept && standsFor(kept, fn) && this.isCurrent(kept, revision, context)) {
      if (kept.dependsOn === "file") this.latest = { fn, settings, kept };
      return reuse(kept, settings);
    }

    const packed = this.packCall({ fn }, settings, kept);
    const { rows, body, dependsOn, stateSegments } = packed;
    const { state } = packed.callState;
    const reusable = packed.reusable && packed.body.length <= CALL_BYTES_KEPT;
    if (reusable && kept && (body === kept.body || Buffer.compare(kept.body, body) === 0)) {
      kept.state = state;
      return { ...reuse(kept, settings), rows };
    }
    const id = this.define({ fn }, settings, packed);
    if (reusable)
      calls.set(key, {
        id,
        body,
        dependsOn,
        fn: new WeakRef(fn),
        revision,
        context,
        state,
        stateSegments,
        attachment: packed.attachment,
      });
    return { id, isKept: reusable, rows };
  }

  /** Defines a call for many tasks. It stays defined until it is released. */
  define(spec: CallSpec, settings: Settings, packed = this.packCall(spec, settings)): number {
    const named = spec.namesake ?? spec.fn;
    const text = Function.prototype.toString.call(named);
    const ownName = String(Reflect.get(named, "name"));
    const name = settings.options.name ?? (ownName || excerptOf(text));
    const functionKey = computeHash(`${String(Reflect.get(spec.fn, "name"))} ${ownName} ${text}`);
    const id = this.session.newId();
    settings.interceptor?.onCall(id, packed.body, packed.uses, packed.stateSegments);
    this.callStates.set(id, packed.callState);
    this.headers.defineCall(id, packed.units, packed.uses);
    this.activity.names.set(id, name);
    const policy = spec.actor ? { ...settings.policy, actor: spec.actor } : settings.policy;
    this.session.defineCall({
      type: "call",
      id,
      name,
      functionKey,
      body: packed.body,
      policy,
      needs: this.needsOf(packed.uses),
    });
    return id;
  }

  /** Keeps a call defined for a task that starts later, until one more `releaseCall`. */
  holdCall(id: number): void {
    this.callHolds.set(id, (this.callHolds.get(id) ?? 0) + 1);
  }

  releaseCall(id: number): void {
    const holds = this.callHolds.get(id);
    if (holds === undefined) {
      this.headers.releaseCall(id);
      this.callStates.delete(id);
      this.activity.names.delete(id);
      this.session.releaseId(id);
    } else if (holds === 1) this.callHolds.delete(id);
    else this.callHolds.set(id, holds - 1);
  }

  getCallState(id: number): CallState {
    return this.callStates.get(id)!;
  }

  packItem(item: unknown, index: number, options?: ArgumentOptions): PackedArgs {
    return isSimple(item) ? item : this.packArgs([item], { onlyItem: `items[${index}]` }, options);
  }

  /** Serializes what one task gets before its call's shared arguments. A lone simple argument stands for its list. */
  packArgs(args: unknown[], name: RootName, options: ArgumentOptions = {}): PackedArgs {
    if (args.length === 1 && isSimple(args[0])) return args[0];
    const {
      value: packed,
      serializer,
      uses,
    } = this.serializeWithState(options, (serializer) => serializer.serializeArguments(args, name));
    if (serializer.artifactKeys.size > 0) this.session.sendCode(serializer.artifactKeys);
    this.headers.recordValue(packed, serializer.artifactKeys);
    const reached = serializer.hasReachedCode ? serializer.reached : undefined;
    return uses.length > 0 || reached ? { packed, uses, reached } : packed;
  }

  /**
   * Calls `write`, and captures the module state that its result reaches. That may give ids to objects which were just
   * serialized without one, in which case it starts again.
   */
  serializeWithState<Value>(
    options: SerializerOptions,
    write: (serializer: Serializer) => Value,
  ): { value: Value; serializer: Serializer; uses: Use[]; state: CapturedState | undefined } {
    const moduleState = this.session.registry.state;
    for (let isRepeated = false; ; isRepeated = true) {
      const uses: Use[] = [];
      const serializer = this.serializer(uses, options);
      const { revision } = moduleState;
      const value = write(serializer);
      const state = serializer.hasReachedCode ? moduleState.capture([serializer.reached], false) : undefined;
      if (isRepeated || moduleState.revision === revision) return { value, serializer, uses, state };
      options.classCache?.clear();
    }
  }

  /** A seeded task takes the next index, unless its `sequenceId` was reserved. */
  start(call: number, taskArgs: PackedArgs, settings: Settings, sequenceId?: SequenceId): Future<unknown> {
    const { seed } = settings.options;
    if (seed !== undefined) sequenceId ??= this.headers.sequences.takeId(seed);
    const state = this.captureTaskState(call, taskArgs);
    const artifactKeys = state && new Set<string>();
    const attachment = state?.attach(artifactKeys!);
    if (artifactKeys?.size) this.session.sendCode(artifactKeys);
    if (state && settings.interceptor) (taskArgs as DetailedArgs).stateSegments = state.listModifiedSegments();
    const args = this.headers.addHeader(call, taskArgs, sequenceId, attachment);
    const future = settings.interceptor ? settings.interceptor.start(call, args) : this.startNow(call, args, settings);
    this.activity.noteTask(call, future);
    return future;
  }

  startNow(call: number, args: PackedArgs, { options }: Settings): Future<unknown> {
    return typeof args === "object" && args !== null && "uses" in args
      ? this.session.startTask(call, args.packed, this.needsOf(args.uses), options.signal)
      : this.session.startTask(call, args, null, options.signal);
  }

  serializer(uses: Use[], options?: SerializerOptions): Serializer {
    const useFuture = (value: object, direct: boolean): InputUse => {
      const { source, asSettled } = (value as Future<unknown>).asInput();
      const future = this.adopt(source);
      uses.push({ future, source, kind: direct && !asSettled ? "values" : "outcomes" });
      return { id: future.id, asSettled, asFuture: !direct };
    };
    return new Serializer(this.session.registry, { ...options, useFuture });
  }

  /** With `kept`, unchanged module state is attached as it was there, so that an unchanged call has the same bytes. */
  packCall(
    { fn, args = [], actor, itemCode, hasInputs = false }: CallSpec,
    { options, interceptor }: Settings,
    kept?: KeptCall,
  ): PackedCall {
    const serializerOptions: SerializerOptions = {
      hasCurrentIdentities: true,
      isForCheckpoint: interceptor !== undefined,
    };
    const {
      value,
      serializer,
      uses: ownUses,
      state: ownState,
    } = this.serializeWithState(serializerOptions, (serializer) => {
      const fnPart = serializer.serializeFunction(fn, "the task's function");
      const rows: CallRows = actor ? [] : [["fn", fnPart.rows]];
      const argsPart =
        args.length > 0 ? serializer.withAliases(rows, () => serializer.serializeWithRows(args, "args")) : undefined;
      return { fnPart, argsPart, rows: argsPart && !actor ? [...rows, ["args", argsPart.rows] as CallRows[0]] : rows };
    });
    const uses = [...this.setupUses];
    for (const future of options.after ?? []) {
      const { source, asSettled } = future.asInput();
      uses.push({ future: this.adopt(source), source, kind: asSettled ? "outcomes" : "after" });
    }
    for (const use of ownUses) uses.push(use);
    hasInputs ||= ownUses.length > 0;
    const reached = itemCode ? [serializer.reached, itemCode] : [serializer.reached];
    // The code of a subtask may reach module state without a link, through an object that its parent has.
    const state =
      ownState && !itemCode && !hasInputs ? ownState : this.session.registry.state.capture(reached, hasInputs);
    const attachment = state && state === kept?.state ? kept.attachment : state?.attach(serializer.artifactKeys);
    const body: CallBody = {
      fn: value.fnPart.serialized,
      args: value.argsPart?.serialized,
      setups: this.setups,
      codecs: this.keptCodecs(),
      argv: process.argv,
      state: attachment,
    };
    this.session.sendCode([
      ...serializer.artifactKeys,
      ...this.setups,
      ...body.codecs.map(({ artifactKey }) => artifactKey),
    ]);
    return {
      body: encodeBody(body),
      uses,
      units: serializer.artifactKeys,
      dependsOn: serializer.dependsOn,
      reusable: uses.length === 0 && !serializer.hasNestedCaches,
      rows: value.rows.some(([, rows]) => rows.size > 1) ? value.rows : undefined,
      callState: { reached, state, hasInputs, isActor: actor !== undefined },
      attachment,
      stateSegments: interceptor ? [...this.setupSegments, ...(state?.listModifiedSegments() ?? [])] : [],
    };
  }

  private isCurrent(kept: KeptCall, revision: number, context: ContextChanges | undefined): boolean {
    if (kept.revision !== revision || kept.context !== context) return false;
    if (kept.dependsOn === "nothing") return true;
    this.session.registry.state.startEpoch();
    return kept.state?.isCurrent() !== false;
  }

  /** Undefined if the state of its call will do. An actor's calls each get the state of their own moment. */
  private captureTaskState(callId: number, args: PackedArgs): CapturedState | undefined {
    if (typeof args !== "object" || args === null) return undefined;
    const call = this.callStates.get(callId)!;
    const { reached, uses = [], sourceState } = args instanceof Uint8Array ? ({} as Partial<DetailedArgs>) : args;
    if (sourceState) return sourceState;
    const hasNewInputs = uses.length > 0 && !call.hasInputs;
    if (!reached && !hasNewInputs && !call.isActor) return undefined;
    const state = this.session.registry.state.capture(
      reached ? [...call.reached, reached] : call.reached,
      call.hasInputs || hasNewInputs,
    );
    return state !== call.state && (reached || call.isActor || state?.hasOptionalSegments) ? state : undefined;
  }

  /** Threads need them too, in order to send instances back. */
  private keptCodecs(): ClassByValue[] {
    const { registry } = this.session;
    const { revision } = registry.codecs;
    if (this.codecs?.revision !== revision) {
      this.codecs = {
        revision,
        kept: registry.codecs
          .all()
          .map((entry) => new Serializer(registry, { isForCheckpoint: true }).serializeClassOnce(entry, "a codec")),
      };
    }
    return this.codecs.kept;
  }

  private needsOf(uses: Use[]): Needs | null {
    if (uses.length === 0) return null;
    const needs: Needs = { values: [], outcomes: [], after: [] };
    for (const { future, kind } of uses) {
      this.session.hold(future);
      needs[kind].push(future.id);
    }
    return needs;
  }

  /** Another client's future is mirrored by one of ours. */
  private adopt(future: Future<unknown>): Future<unknown> {
    if (future.session === this.session) return future;
    let mirror = this.adopted.get(future);
    if (!mirror) {
      const expected = (mirror = this.session.expect());
      expected.observed = true;
      future.watch(({ state, payload }) => {
        this.session.sendCode(future.session.sentCode);
        this.session.complete(expected, state === "rejected", payload);
      });
      this.adopted.set(future, mirror);
    }
    return mirror;
  }
}

/** Names go into logs and reports, so this one stops before any string or comment, which might hold a password. */
function excerptOf(source: string): string {
  const code = source.replace(/["'`][^]*|\/[/*][^]*/, "...").replace(/\s+/g, " ");
  return `\`${code.replace(/^(.{57}).{4,}/, "$1...")}\``;
}

function encodeBody({ fn, args, ...rest }: CallBody): Uint8Array {
  const buffers = new OutOfBandBuffers();
  const toPlaceholder = (part: SerializedValue): SerializedValue =>
    part instanceof Uint8Array ? buffers.addPlaceholder(part) : part;
  return buffers.encode(
    { fn: toPlaceholder(fn), args: toPlaceholder(args), ...rest },
    () => "the function with its arguments",
  );
}

function reuse({ id, body, stateSegments }: KeptCall, { interceptor }: Settings): { id: number; isKept: true } {
  interceptor?.onCall(id, body, [], stateSegments);
  return { id, isKept: true };
}

/** Whether a kept call, made from the same text, is sure to do what `fn` does without reading its closure. */
function standsFor({ dependsOn, fn: original }: KeptCall, fn: object): boolean {
  return dependsOn === "nothing" ? Object.keys(fn).length === 0 : dependsOn === "file" && original.deref() === fn;
}
