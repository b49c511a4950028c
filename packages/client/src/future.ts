import { TsworkerError, type SerializedValue } from "@tsworker/protocol";
import { deserialize, IS_FUTURE, type InputUse } from "@tsworker/serialization";
import type { Flow } from "./progress/activity.ts";
import type { Session } from "./session.ts";

declare const valueType: unique symbol;

const UNREAD = Symbol("unread");

/** Whether a future has settled, and how. */
export type FutureStatus = "pending" | "fulfilled" | "rejected";

/** @internal */
export type Listener = (future: Future<unknown>) => void;

/** The result of a task, to await or to pass to another task. */
export class Future<T> implements PromiseLike<T> {
  /** Keeps other thenables from passing for futures. */
  declare readonly [valueType]: T;
  /** @internal */
  readonly session: Session;
  /** @internal */
  readonly id: number;
  /** @internal */
  state: FutureStatus = "pending";
  /** @internal The result as it travelled, so that passing it on is unaffected by what became of the value. */
  payload: SerializedValue = undefined;
  /** @internal The result is large and still in the cluster, so `payload` does not have it. */
  isRemote = false;
  /** @internal A listener needs the result, so a large one is fetched before the future counts as settled. */
  isWanted = false;
  /** @internal It settles only after those, of the futures with this mark, whose tasks finished before its own. */
  keepsOrder = false;
  /** @internal Whether the scheduler still knows this id. */
  held = false;
  /** @internal Whether anyone would notice its failure. */
  observed = false;
  /** @internal */
  listeners: Listener | Listener[] | undefined = undefined;
  /** @internal */
  signal: AbortSignal | undefined = undefined;
  /** @internal Its function's name, or the reduction that it is the result of. */
  shownAs: string | Flow | undefined = undefined;
  /** @internal */
  private decoded: unknown = UNREAD;

  /** @internal */
  constructor(session: Session, id: number) {
    this.session = session;
    this.id = id;
  }

  get status(): FutureStatus {
    return this.state;
  }

  then<A = T, B = never>(
    onFulfilled?: ((value: T) => A | PromiseLike<A>) | null,
    onRejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    return new Promise<T>((resolve) => this.watch(() => resolve(this.outcome() as T))).then(onFulfilled, onRejected);
  }

  catch<B = never>(onRejected?: ((reason: unknown) => B | PromiseLike<B>) | null): Promise<T | B> {
    return this.then(undefined, onRejected);
  }

  finally(onFinally?: (() => void) | null): Promise<T> {
    return this.then().finally(onFinally);
  }

  /** Stops the task, and rejects this future and its dependents with `CANCELLED`. Does nothing once it has settled. */
  cancel(): void {
    this.session.cancel(this);
  }

  /** Frees the result, now or when it arrives. The task still runs, but the future can no longer be used. */
  release(): void {
    this.decoded = UNREAD;
    this.session.release(this);
  }

  /** A future that never rejects, for carrying on past a failure, also as another task's argument. */
  settled(): Future<PromiseSettledResult<T>> {
    this.observed = true;
    return new SettledFuture(this);
  }

  /** @internal Calls `listener` once the future has settled and, if it `needsValue`, has its payload. That may be at once. */
  watch(listener: Listener, needsValue = true): void {
    this.session.observe(this);
    this.addListener(listener, needsValue);
  }

  /** @internal As `watch`, for a listener that does nothing about a failure. Such listeners get values in the order of their making. */
  listen(listener: Listener, needsValue = true): void {
    if (needsValue && this.state === "pending") this.keepsOrder = true;
    this.addListener(listener, needsValue);
  }

  /** @internal */
  private addListener(listener: Listener, needsValue: boolean): void {
    if (needsValue) this.isWanted = true;
    if (this.state !== "pending" && !(needsValue && this.isRemote && this.session.fetch(this))) return listener(this);
    if (!this.listeners) {
      this.listeners = listener;
      this.session.countAwaited(1);
    } else if (Array.isArray(this.listeners)) this.listeners.push(listener);
    else this.listeners = [this.listeners, listener];
  }

  /** @internal The value of a settled future. A promise stands for a failure, or for code that is still loading. */
  outcome(): unknown {
    try {
      const value = this.decode();
      return this.state === "fulfilled" ? value : Promise.resolve(value).then(rethrow);
    } catch (error) {
      return Promise.resolve(error).then(rethrow);
    }
  }

  /** @internal The future that the scheduler knows, and how this one derives from it. */
  asInput(): { source: Future<unknown> } & Pick<InputUse, "asSettled"> {
    return { source: this, asSettled: false };
  }

  /** @internal */
  protected decode(): unknown {
    if (!(this.payload instanceof Uint8Array)) return this.payload;
    if (this.decoded === UNREAD) this.decoded = deserialize(this.payload, this.session);
    return this.decoded;
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `Future <${this.status}>`;
  }
}
Object.defineProperty(Future.prototype, IS_FUTURE, { value: true });

class SettledFuture<T> extends Future<PromiseSettledResult<T>> {
  private readonly source: Future<T>;

  constructor(source: Future<T>) {
    super(source.session, source.id);
    this.source = source;
  }

  override get status(): FutureStatus {
    return this.source.status === "pending" ? "pending" : "fulfilled";
  }

  override cancel(): void {
    this.source.cancel();
  }

  override release(): void {
    this.source.release();
  }

  override watch(listener: Listener, needsValue?: boolean): void {
    this.source.watch(() => listener(this), needsValue);
  }

  override outcome(): unknown {
    return Promise.allSettled([this.source.outcome()]).then(([result]) => result);
  }

  override asInput(): ReturnType<Future<T>["asInput"]> {
    if (this.source instanceof SettledFuture)
      throw new TsworkerError("INVALID_OPTION", "Call settled() once: its future never rejects.");
    return { source: this.source, asSettled: true };
  }
}

function rethrow(error: unknown): never {
  throw error;
}
