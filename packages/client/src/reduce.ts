import { types } from "node:util";
import { BATCH_BYTES, sizeOf, TsworkerError, type SerializedValue } from "@tsworker/protocol";
import {
  DescriptorWrapper,
  isSimple,
  serializeError,
  type CapturedState,
  type ReachedCode,
  type Serializer,
} from "@tsworker/serialization";
import { BYTES_IN_FLIGHT, feed, lengthOf, resize, type Source } from "./feed.ts";
import { Forecast } from "./forecast.ts";
import type { Future } from "./future.ts";
import { SourceState } from "./source-state.ts";
import type { PackedArgs, Submitter, Use } from "./submitter.ts";
import type { Settings } from "./task-options.ts";
import { foldChunk } from "./tasks/fold.ts";
import { Pairwise } from "./tasks/pairwise.ts";

/** Chunks and merges on their way for each thread: one running, and enough behind it to hide the trip. */
const TASKS_PER_THREAD = 6;
const MAX_CHUNK = 65_536;
const MAX_WINDOW = 8192;

/** Maps and combines on the workers, a chunk of items to a task. Chunks grow while they come back quickly. */
export function reduce(
  submitter: Submitter,
  fn: object,
  items: Source<unknown>,
  combine: object,
  settings: Settings,
): Future<unknown> {
  const { session } = submitter;
  const { source, itemCode, copyError } = tryCopyCollection(submitter, items);
  const foldCall = submitter.define({ fn: foldChunk, args: [fn, combine], namesake: fn, itemCode }, settings);
  const mergeCall = submitter.define({ fn: combine, hasInputs: true }, settings);
  const total = session.expect(settings.options.signal);
  const flow = (total.shownAs = submitter.activity.startFlow([foldCall, mergeCall], items));
  const outstanding = new Set<Future<unknown>>();
  let resume: ((goOn: boolean) => void) | undefined;
  const forecast = new Forecast(session, foldCall, items);
  // A timeout is meant for one item. And chunks follow the clock, so a checkpoint's keys would differ from run to run.
  // With a seed, each item and each combination has a sequence of its own.
  const { timeout, seed } = settings.options;
  const isChunked = timeout === undefined && seed === undefined && !settings.interceptor;
  const getSequenceId =
    seed === undefined ? undefined : submitter.headers.sequences.reserveRange(seed, lengthOf(items));
  let [pulled, size, window, mergeCount] = [0, 1, 1, 0];

  const hasRoom = (): boolean => outstanding.size < Math.max(window, TASKS_PER_THREAD * Math.max(1, session.threads));
  const track = (future: Future<unknown>): Future<unknown> => {
    outstanding.add(future);
    future.watch(({ state, payload }) => {
      outstanding.delete(future);
      if (state === "rejected") session.complete(total, true, payload);
      else if (hasRoom()) resume?.(true);
    }, false);
    return future;
  };
  const tree = new Pairwise<Future<unknown>>((left, right) => {
    const sequenceId = getSequenceId && `${getSequenceId(0)} combine ${mergeCount++}`;
    const merged = track(submitter.start(mergeCall, submitter.packArgs([left, right], "args"), settings, sequenceId));
    merged.watch(() => [left, right].forEach((part) => part.release()), false);
    return merged;
  });

  let chunk = new Chunk(submitter);
  const sourceState = new SourceState(session.registry.state, submitter.getCallState(foldCall));
  const sendItems = (start: number, length: number): void => {
    const [{ bytes, state }, startMs, windowThen] = [chunk, performance.now(), window];
    const future = track(
      submitter.start(
        foldCall,
        sourceState.attachState(chunk.serialize(start, length), state),
        settings,
        getSequenceId?.(pulled - 1),
      ),
    );
    future.watch(() => {
      if (future.state === "fulfilled") flow.done += length;
      const tookMs = performance.now() - startMs;
      if (isChunked && length === size)
        size = resize(size, tookMs, bytes, { maxSize: MAX_CHUNK, maxBytes: BATCH_BYTES });
      else if (!isChunked && window === windowThen)
        window = resize(window, tookMs, window * (bytes + sizeOf(future.payload)), {
          maxSize: MAX_WINDOW,
          maxBytes: BYTES_IN_FLIGHT,
        });
    }, false);
    tree.add(future, length);
  };
  const sendChunk = (): void => {
    sendItems(0, chunk.items.length);
    chunk = new Chunk(submitter);
  };
  /** Sends a chunk that is not full and not the last, as whole subtrees. */
  const sendPartialChunk = (): void => {
    for (let start = 0, length = MAX_CHUNK; length >= 1; length /= 2) {
      if (start + length > chunk.items.length) continue;
      sendItems(start, length);
      start += length;
    }
    chunk = new Chunk(submitter);
  };

  const run = async (): Promise<void> => {
    let length = 1;
    if (copyError) throw copyError;
    await feed(
      sourceState.observe(source),
      (item) => {
        if (total.status !== "pending") return false;
        // The items of a chunk share one state.
        if (chunk.items.length > 0 && chunk.state !== sourceState.current) {
          sendPartialChunk();
          length = 1;
        }
        chunk.state = sourceState.current;
        chunk.add(item, pulled++);
        // The state that the code in an item reaches can be captured only before the source runs again.
        if (chunk.state && chunk.needsOwnState) {
          sendPartialChunk();
        } else if (chunk.items.length < length) return true;
        else sendChunk();
        // A chunk is a whole subtree, so it starts at a multiple of its length.
        for (length = size; pulled % length !== 0;) length /= 2;
        if (hasRoom()) return true;
        forecast.expect(pulled, size);
        return new Promise((resolve) => (resume = resolve));
      },
      () => sourceState.resume(),
    );
    forecast.withdraw();
    if (total.status !== "pending") return;
    if (pulled === 0) throw new TsworkerError("INVALID_OPTION", "There is nothing to reduce: items is empty.");
    if (chunk.items.length > 0) sendChunk();
    tree.result().watch((result) => session.completeAs(total, result), false);
  };

  total.listen(() => {
    flow.end(session.fateOf(total));
    resume?.(false);
    for (const future of outstanding) future.cancel();
    for (const call of [foldCall, mergeCall]) submitter.releaseCall(call);
  }, false);
  run().catch((error: unknown) =>
    session.complete(total, true, serializeError(error, session.registry).serializedValue),
  );
  return total;
}

/** An item as it was when `reduce` was called. */
class Copy {
  readonly packed: SerializedValue;
  readonly uses: Use[];
  /** The code that the whole collection needs. */
  readonly units: Set<string>;

  constructor(packed: SerializedValue, uses: Use[], units: Set<string>) {
    this.units = units;
    this.packed = packed;
    this.uses = uses;
  }
}

interface CopiedCollection {
  source: Source<unknown>;
  itemCode?: ReachedCode;
}

/** Items are pulled long after the call, by when the script may have reused their collection. */
function tryCopyCollection(submitter: Submitter, items: Source<unknown>): CopiedCollection & { copyError?: Error } {
  try {
    return copyCollection(submitter, items);
  } catch (error) {
    return { source: items, copyError: error as Error };
  }
}

function copyCollection(submitter: Submitter, items: Source<unknown>): CopiedCollection {
  // A Buffer's own `slice` makes no copy.
  if (types.isTypedArray(items)) return { source: Uint8Array.prototype.slice.call(items) };
  if (!Array.isArray(items) && !types.isSet(items) && !types.isMap(items)) return { source: items };
  const uses: Use[] = [];
  const serializer = submitter.serializer(uses);
  const copies = [...(items as Iterable<unknown>)];
  for (let index = 0; index < copies.length; index++)
    if (!isSimple(copies[index]))
      copies[index] = new Copy(
        serializer.serialize(copies[index], `items[${index}]`),
        uses.splice(0),
        serializer.artifactKeys,
      );
  submitter.session.sendCode(serializer.artifactKeys);
  return { source: copies, itemCode: serializer.reached };
}

/** Each item is copied as it is pulled, since a generator may reuse one object for all of them. */
class Chunk {
  readonly items: unknown[] = [];
  bytes = 0;
  state: CapturedState | undefined;
  private readonly uses: Use[] = [];
  private readonly submitter: Submitter;
  private readonly serializer: Serializer;

  constructor(submitter: Submitter) {
    this.submitter = submitter;
    this.serializer = submitter.serializer(this.uses);
  }

  get needsOwnState(): boolean {
    return this.uses.length > 0 || this.serializer.hasReachedCode;
  }

  add(item: unknown, index: number): void {
    const packed = isSimple(item) ? item : this.packOne(item, index);
    this.items.push(
      packed instanceof Uint8Array ? new DescriptorWrapper({ kind: "nested", serializedValue: packed }) : packed,
    );
    this.bytes += sizeOf(packed);
  }

  private packOne(item: unknown, index: number): SerializedValue {
    if (!(item instanceof Copy)) return this.serializer.serialize(item, `items[${index}]`);
    for (const use of item.uses) this.uses.push(use);
    for (const unit of item.units) this.serializer.artifactKeys.add(unit);
    return item.packed;
  }

  serialize(start: number, length: number): PackedArgs {
    const packed = this.serializer.serialize([this.items.slice(start, start + length)], "items");
    this.submitter.session.sendCode(this.serializer.artifactKeys);
    this.submitter.headers.recordValue(packed, this.serializer.artifactKeys);
    return { packed, uses: this.uses, reached: this.serializer.hasReachedCode ? this.serializer.reached : undefined };
  }
}
