import {
  flag,
  invalidOption,
  line,
  parseOptions,
  TsworkerError,
  type ReportFormat,
  type Status,
} from "@tsworker/protocol";
import { requireFunction, Serializer, type CallRows } from "@tsworker/serialization";
import { createActor } from "./actor.ts";
import { Checkpointer } from "./checkpoint/checkpointer.ts";
import { filesOfProgram } from "./checkpoint/options.ts";
import { parseExecOptions, type ExecOptions } from "./exec-options.ts";
import type { Source } from "./feed.ts";
import { Future } from "./future.ts";
import { asCompleted, futuresIn, gather, requireIterable } from "./gather.ts";
import { progressOfClient, progressOfFutures } from "./progress/progress.ts";
import { reduce } from "./reduce.ts";
import { report } from "./report.ts";
import { SourceState } from "./source-state.ts";
import { stream } from "./stream.ts";
import type { ArgumentOptions, Submitter } from "./submitter.ts";
import { Settings, type TaskOptions } from "./task-options.ts";
import { runProgram, type ExecResult } from "./tasks/exec.ts";
import type { Actor, AnyArgument, Arg, Args, Combine, Gathered, Results, Val, Vals } from "./types.ts";

/** @internal */
export let getClientState: (client: Client) => { submitter: Submitter; settings: Settings };

/**
 * Runs functions on a cluster's workers. Get one from `cluster.client()` or `connect()`.
 *
 * A function travels with what it captures and imports, and its arguments are copied. Whatever cannot
 * travel makes the method throw at once, naming it.
 */
export class Client implements AsyncDisposable {
  readonly #submitter: Submitter;
  readonly #settings: Settings;

  static {
    getClientState = (client) => ({ submitter: client.#submitter, settings: client.#settings });
  }

  /** @internal */
  constructor(submitter: Submitter, settings = new Settings()) {
    this.#submitter = submitter;
    this.#settings = settings;
  }

  /** Runs `fn(...args)` on a worker. Futures among the arguments are waited for, and arrive as their values. */
  submit<A extends AnyArgument[], R>(fn: (...args: Vals<A>) => R, ...args: A): Future<Awaited<R>>;
  submit<P extends unknown[], R>(fn: (...args: P) => R, ...args: NoInfer<Args<P>>): Future<Awaited<R>>;
  submit(fn: unknown, ...args: unknown[]): Future<unknown> {
    requireFunction(fn, "The task");
    const submitter = this.#submitter;
    const settings = this.#settingsForTasks();
    const call = submitter.callFor(fn, settings);
    try {
      const packed = submitter.packArgs(args, "args", getArgumentOptions(call.rows, settings));
      submitter.headers.refreshCall(call.id);
      return submitter.start(call.id, packed, settings);
    } finally {
      if (!call.isKept) submitter.releaseCall(call.id);
    }
  }

  /** Runs `fn(item, ...args)` for each item. `fn` and `args` are sent to each worker only once. */
  map<T, A extends AnyArgument[], R>(
    fn: (item: Val<T>, ...args: Vals<A>) => R,
    items: Iterable<T>,
    ...args: A
  ): Future<Awaited<R>>[];
  map<T, P extends unknown[], R>(
    fn: (item: T, ...args: P) => R,
    items: NoInfer<Iterable<Arg<T>>>,
    ...args: NoInfer<Args<P>>
  ): Future<Awaited<R>>[];
  map(fn: unknown, items: Iterable<unknown>, ...args: unknown[]): Future<unknown>[] {
    requireFunction(fn, "The task");
    const submitter = this.#submitter;
    const settings = this.#settingsForTasks();
    const iterable = requireIterable(items, "items");
    const packedCall = submitter.packCall({ fn, args }, settings);
    const options = { ...getArgumentOptions(packedCall.rows, settings), classCache: new Map() };
    // All are packed before any is sent, so that a refused item leaves no task running without a future.
    const sourceState = new SourceState(submitter.session.registry.state, packedCall.callState);
    const packed = Array.from(sourceState.observe(iterable), (item, index) =>
      sourceState.attachTo(submitter.packItem(item, index, options)),
    );
    const call = submitter.define({ fn, args }, settings, packedCall);
    const futures = packed.map((item) => submitter.start(call, item, settings));
    submitter.releaseCall(call);
    return futures;
  }

  /**
   * Maps the items and combines the results pairwise, on the workers and in bounded memory. The pairs depend only
   * on the number of items, and keep their order, so `combine` must be associative but need not be commutative.
   */
  reduce<T, R>(fn: (item: Val<T>) => R, items: Source<T>, combine: NoInfer<Combine<Awaited<R>>>): Future<Awaited<R>>;
  reduce<T, R>(
    fn: (item: T) => R,
    items: NoInfer<Source<Arg<T>>>,
    combine: NoInfer<Combine<Awaited<R>>>,
  ): Future<Awaited<R>>;
  reduce(fn: unknown, items: Source<unknown>, combine: unknown): Future<unknown> {
    requireFunction(fn, "The task");
    requireFunction(combine, "combine");
    const settings = this.#settingsForTasks();
    return reduce(this.#submitter, fn, requireIterable(items, "items", { orAsync: true }), combine, settings);
  }

  /** The values, in order. It rejects on the first failure, and cancels nothing. */
  gather<F extends readonly Future<unknown>[] | []>(futures: F): Promise<Gathered<F>>;
  gather<T>(futures: Iterable<Future<T>>): Promise<T[]>;
  gather(futures: Iterable<Future<unknown>>): Promise<unknown> {
    return gather(futuresIn(futures, "futures"));
  }

  /** Each future with its position, in the order they settle. */
  asCompleted<F extends Future<unknown>>(futures: Iterable<F>): Results<{ index: number; future: F }> {
    return asCompleted(futuresIn(futures, "futures") as F[]);
  }

  /** The results of `fn(item)`. Items are pulled only as fast as results are consumed, and leaving the loop cancels the rest. */
  stream<T, R>(fn: (item: Val<T>) => R, items: Source<T>, options?: { ordered?: boolean }): Results<Awaited<R>>;
  stream<T, R>(
    fn: (item: T) => R,
    items: NoInfer<Source<Arg<T>>>,
    options?: { ordered?: boolean },
  ): Results<Awaited<R>>;
  stream(fn: unknown, items: Source<unknown>, options?: { ordered?: boolean }): Results<unknown> {
    requireFunction(fn, "The task");
    requireIterable(items, "items", { orAsync: true });
    const { ordered = true } = parseOptions(options, { ordered: flag }, "client.stream");
    const settings = this.#settingsForTasks();
    return stream(this.#submitter, this.#submitter.define({ fn }, settings), items, ordered, settings);
  }

  /** A future for a value that many tasks need. It is copied now, and sent to each worker only once. */
  scatter<T>(value: T): Future<T> {
    const { session } = this.#submitter;
    const serializer = new Serializer(session.registry, { isForCheckpoint: true });
    const packed = serializer.serialize(value, "value");
    // Tasks that take it then get the module state that its code reaches.
    if (serializer.hasReachedCode) session.registry.state.capture([serializer.reached], false);
    session.sendCode(serializer.artifactKeys);
    this.#submitter.headers.recordValue(packed, serializer.artifactKeys);
    return session.settledFuture(false, packed) as Future<T>;
  }

  /** Runs a program on a worker, without a shell. A non-zero exit rejects with `stdout`, `stderr` and `exitCode`. */
  exec(file: string, args: Arg<readonly (string | number)[]> = [], options?: ExecOptions): Future<ExecResult> {
    line(file, "file");
    if (typeof args !== "object" || args === null || !(Array.isArray(args) || "settled" in args))
      throw invalidOption("args", args, "give an array");
    const program = parseExecOptions(options);
    const { name = file, checkpoint } = this.#settings.options;
    const client = this.with({ name, ...(checkpoint === undefined ? {} : filesOfProgram(file, program)) });
    return client.submit(runProgram as (...args: unknown[]) => Promise<ExecResult>, file, args, program);
  }

  /** One instance of a class, in a thread of its own. Its methods return futures, and run in the order of the calls. */
  actor<P extends unknown[], T extends object>(actorClass: new (...args: P) => T, ...args: NoInfer<Args<P>>): Actor<T> {
    requireFunction(actorClass, "The actor's class");
    if (this.#settings.mentionsCheckpoint) {
      const message =
        "An actor cannot have a checkpoint, since a skipped call would leave its state behind. Make it from a client without one.";
      throw new TsworkerError("INVALID_OPTION", message);
    }
    return createActor(this.#submitter, actorClass, args, this.#settings) as Actor<T>;
  }

  /** Runs `fn` once in every thread, present or future, before any task submitted from now on runs there. */
  setup(fn: () => unknown): void {
    requireFunction(fn, "The setup");
    this.#submitter.addSetup(fn);
  }

  /** The same client, with these options added for the tasks submitted through it. */
  with(options: TaskOptions): Client {
    return new Client(this.#submitter, this.#settings.with(options));
  }

  /**
   * Shows on stderr how far these futures are, and resolves once all have settled, even if they fail. With no argument
   * it shows all this client's work from now on, and resolves when none is unfinished.
   */
  progress(futures?: Future<unknown> | Iterable<Future<unknown>>): Promise<void> {
    if (futures === undefined) return progressOfClient(this.#submitter);
    const list = futures instanceof Future ? [futures] : futuresIn(futures, "futures");
    return progressOfFutures(this.#submitter.session, list);
  }

  status(): Promise<Status> {
    return this.#submitter.session.status();
  }

  /** Writes a report on the run so far, and resolves with its path. By default the file's ending picks the format. */
  report(file?: string, options?: { format?: ReportFormat }): Promise<string> {
    return report(this.#submitter.session, file, options);
  }

  /** Cancels this client's unfinished tasks, and disconnects. The cluster carries on. */
  close(): Promise<void> {
    return this.#submitter.session.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** With a checkpoint, each `submit`, `map`, `stream` and `reduce` gets settings of its own, under these `options`. */
  #settingsForTasks(): Settings {
    const settings = this.#settings;
    if (!settings.mentionsCheckpoint) return settings;
    return new Settings(settings.options, new Checkpointer(this.#submitter, settings), settings);
  }
}

function getArgumentOptions(aliases: CallRows | undefined, { interceptor }: Settings): ArgumentOptions {
  return { aliases, hasCurrentIdentities: true, isForCheckpoint: interceptor !== undefined };
}
