import { EventEmitter } from "node:events";
import { isDeepStrictEqual, types } from "node:util";
import { isReadOnlyGenerator, type CapturedState, type ModuleState } from "@tsworker/serialization";
import type { Source } from "./feed.ts";
import type { CallState, DetailedArgs, PackedArgs } from "./submitter.ts";

/**
 * The module state for the items of a source that runs code, such as a generator that sets `config.steps` before each
 * item. Until the source itself changes state, its items get that of the call, whatever the script does meanwhile.
 */
export class SourceState {
  /** The state for the latest item. Undefined while it is that of the call. */
  current: CapturedState | undefined;
  private readonly moduleState: ModuleState;
  private readonly call: CallState;
  /** The state before the source last ran. */
  private baseline: CapturedState | undefined;
  private isObserving = false;

  constructor(moduleState: ModuleState, call: CallState) {
    this.moduleState = moduleState;
    this.call = call;
    this.baseline = call.state;
  }

  /** An iterable of the same items, which updates `current` for each. */
  observe<Items extends Source<unknown>>(items: Items): Items {
    if (this.call.state?.isEmpty !== false || isCollection(items) || isBuffered(items) || isReadOnlyGenerator(items))
      return items;
    this.isObserving = true;
    const isAsync = Symbol.asyncIterator in Object(items);
    return (isAsync ? this.observeAsync(items as AsyncIterable<unknown>) : this.observeSync(items as [])) as Items;
  }

  /** Gives the arguments of the latest item the state of its moment, if the source has changed any. */
  attachTo(args: PackedArgs): PackedArgs {
    return this.attachState(args, this.current);
  }

  /** `state` is an earlier value of `current`. */
  attachState(args: PackedArgs, state: CapturedState | undefined): PackedArgs {
    if (!state) return args;
    const isDetailed = typeof args === "object" && args !== null && "uses" in args;
    const details: DetailedArgs = isDetailed ? args : { packed: args, uses: [] };
    const { reached, hasInputs } = this.call;
    const sourceState =
      details.reached || details.uses.length > 0
        ? this.moduleState.capture([...reached, details.reached ?? []].flat(), hasInputs || details.uses.length > 0)!
        : state;
    // This is evaluated once, and must see the values of this moment.
    sourceState.listModifiedSegments();
    return { ...details, sourceState };
  }

  /** Call when other code may have run since the latest item. */
  resume(): void {
    if (this.isObserving && !this.current) this.baseline = this.capture();
  }

  private *observeSync(items: Iterable<unknown>): Iterable<unknown> {
    this.resume();
    for (const item of items) {
      this.update();
      yield item;
    }
  }

  /** An async generator would await the futures among the items. */
  private observeAsync(items: AsyncIterable<unknown>): AsyncIterable<unknown> {
    const iterator = items[Symbol.asyncIterator]();
    // The code that follows the call must finish first, or its changes would be attributed to the source.
    let hasStarted = false;
    const observed: AsyncIterator<unknown> = {
      next: async () => {
        if (!hasStarted) {
          await Promise.resolve();
          hasStarted = true;
          this.resume();
        }
        const result = await iterator.next();
        if (!result.done) this.update();
        return result;
      },
      return: async () => (await iterator.return?.()) ?? { done: true, value: undefined },
    };
    return { [Symbol.asyncIterator]: () => observed };
  }

  private update(): void {
    const state = this.capture();
    if (state !== this.baseline && !haveEqualContents(state, this.baseline)) this.current = this.baseline = state;
  }

  private capture(): CapturedState | undefined {
    this.moduleState.startEpoch();
    return this.baseline?.isCurrent()
      ? this.baseline
      : this.moduleState.capture(this.call.reached, this.call.hasInputs);
  }
}

/** Iterating these runs none of the user's code. */
function isCollection(items: unknown): boolean {
  const tag: unknown = Reflect.get(Object(items), Symbol.toStringTag);
  return (
    Array.isArray(items) ||
    typeof items === "string" ||
    types.isTypedArray(items) ||
    (typeof tag === "string" && /^((Array|Map|Set) Iterator|Map|Set)$/.test(tag))
  );
}

/** A stream reads ahead, so the moment at which an item is taken from it has no meaning. */
function isBuffered(items: unknown): boolean {
  return items instanceof EventEmitter || items instanceof ReadableStream;
}

function haveEqualContents(state: CapturedState | undefined, other: CapturedState | undefined): boolean {
  const [first, second] = [state?.attach(new Set()), other?.attach(new Set())];
  return first?.hash === second?.hash && isDeepStrictEqual(first?.parentChanges, second?.parentChanges);
}
