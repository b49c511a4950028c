import { sizeOf, TsworkerError } from "@tsworker/protocol";
import { BYTES_IN_FLIGHT, feed, lengthOf, resize, type Source } from "./feed.ts";
import { Forecast } from "./forecast.ts";
import type { Future } from "./future.ts";
import { Mailbox } from "./mailbox.ts";
import type { Fate } from "./progress/activity.ts";
import type { SequenceRange } from "./random.ts";
import { SourceState } from "./source-state.ts";
import type { Submitter } from "./submitter.ts";
import type { Settings } from "./task-options.ts";
import type { Results } from "./types.ts";

/** Keeps every thread busy even when, in order, one slow task holds up the results behind it. */
const TASKS_PER_THREAD = 4;
const MAX_WINDOW = 32_768;

/** Marks the end of the source, or its failure. */
interface End {
  isEnd: true;
  error?: { thrown: unknown };
}

/** Runs `call` on each item, with only a window of them on their way. The window grows while the consumer outruns it. */
export function stream(
  submitter: Submitter,
  call: number,
  items: Source<unknown>,
  ordered: boolean,
  settings: Settings,
): Results<unknown> {
  // Reserved now, since a generator's body runs only when it is first iterated.
  const { seed } = settings.options;
  const getSequenceId =
    seed === undefined ? undefined : submitter.headers.sequences.reserveRange(seed, lengthOf(items));
  return generateResults(submitter, call, items, ordered, settings, getSequenceId);
}

async function* generateResults(
  submitter: Submitter,
  call: number,
  items: Source<unknown>,
  ordered: boolean,
  settings: Settings,
  getSequenceId: SequenceRange | undefined,
): Results<unknown> {
  const { session } = submitter;
  const arrivals = new Mailbox<Future<unknown> | End>();
  const outstanding = new Set<Future<unknown>>();
  const forecast = new Forecast(session, call, items);
  const flow = submitter.activity.startFlow([call], items);
  let fate: Fate = "cancelled";
  const arrive = (future: Future<unknown>): void => arrivals.put(future);
  const lap = { startMs: performance.now(), results: 0, bytes: 0, starved: false };
  let [pulled, size] = [0, 1];
  let resume: ((goOn: boolean) => void) | undefined;
  let [stopped, isConsumerBehind] = [false, false];
  const window = (): number => Math.max(size, TASKS_PER_THREAD * Math.max(1, session.threads));

  const sourceState = new SourceState(session.registry.state, submitter.getCallState(call));
  const pump = feed(
    sourceState.observe(items),
    (item) => {
      if (stopped) return false;
      const args = submitter.packItem(item, pulled);
      const future = submitter.start(call, sourceState.attachTo(args), settings, getSequenceId?.(pulled));
      pulled += 1;
      lap.bytes += args instanceof Uint8Array ? args.length : 0;
      outstanding.add(future);
      // Its failure is thrown in its turn, or no longer matters.
      session.observe(future);
      future.isWanted = true;
      if (ordered) arrive(future);
      else future.watch(arrive);
      if (outstanding.size < window()) return true;
      if (!isConsumerBehind) forecast.expect(pulled);
      return new Promise((resolve) => (resume = resolve));
    },
    () => sourceState.resume(),
  );
  pump
    .finally(() => forecast.withdraw())
    .then(
      () => arrivals.put({ isEnd: true }),
      (thrown: unknown) => arrivals.put({ isEnd: true, error: { thrown } }),
    );

  // Cancelling the tasks would not end a loop that is waiting for its source.
  const { signal } = settings.options;
  const onAbort = (): void =>
    arrivals.put({ isEnd: true, error: { thrown: new TsworkerError("CANCELLED", "The stream was cancelled.") } });
  signal?.addEventListener("abort", onAbort);

  try {
    let end: End | undefined;
    while (!end || outstanding.size > 0) {
      if (arrivals.isEmpty) {
        await arrivals.arrival();
        lap.starved = true;
      }
      const next = arrivals.take();
      if ("isEnd" in next) {
        end = next;
        continue;
      }
      const future = next;
      if (future.status === "pending") {
        await new Promise<void>((resolve) => future.watch(() => resolve()));
        lap.starved = true;
      }
      outstanding.delete(future);
      lap.bytes += sizeOf(future.payload);
      if (++lap.results >= window()) {
        const resized = resize(window(), performance.now() - lap.startMs, lap.bytes, {
          maxSize: MAX_WINDOW,
          maxBytes: BYTES_IN_FLIGHT,
        });
        if (lap.starved || resized < size) size = resized;
        if ((isConsumerBehind = !lap.starved)) forecast.withdraw();
        Object.assign(lap, { startMs: performance.now(), results: 0, bytes: 0, starved: false });
      }
      if (resume && outstanding.size <= 0.75 * window()) {
        resume(true);
        resume = undefined;
      }
      const value = future.outcome();
      if (future.state === "fulfilled") flow.done += 1;
      future.release();
      yield value;
    }
    if (end.error) throw end.error.thrown;
    fate = "done";
  } catch (error) {
    if (!signal?.aborted) fate = "failed";
    throw error;
  } finally {
    flow.end(fate);
    stopped = true;
    signal?.removeEventListener("abort", onAbort);
    resume?.(false);
    for (const future of outstanding) future.cancel();
    submitter.releaseCall(call);
  }
}
