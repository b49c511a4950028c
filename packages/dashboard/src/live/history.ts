import { ABSENT, decodeFrame, Field, forEachRecord, FRAME_MS, Kind } from "@tsworker/scheduler";
import type { Frame, Recorder } from "@tsworker/scheduler";
import { endedBadly } from "../profile/attempts.ts";
import { Level, type Windows } from "../profile/series.ts";
import type { Span } from "../timeline.ts";
import type { Plots } from "../views.ts";

/** These bound the work for one view. A busier run shows a shorter stretch of its past. */
const MOST_SPANS = 60_000;
const EXACT_RECORDS_PER_FRAME = 500;
const MERGED_SPAN_MS = 50;

type Digest = Pick<Frame, "fromMs" | "timeMs" | "tasks" | "threads" | "records" | "recordCount"> & { spans?: Span[] };

/** The run's recent past, from the frames that the recorder still has. Each is decoded once, when it is first shown. */
export class History {
  private readonly recorder: Recorder;
  private readonly digests = new WeakMap<object, Digest>();

  constructor(recorder: Recorder) {
    this.recorder = recorder;
  }

  /** The earliest time that it knows of. */
  get fromMs(): number {
    const oldest = this.recorder.recent.peekFront();
    return oldest ? this.digestOf(oldest).fromMs : 0;
  }

  /** The attempts that ended after `wantedMs`, or else after the later `fromMs`. */
  spans(wantedMs: number): { fromMs: number; spans: Span[] } {
    const spans: Span[] = [];
    let fromMs = Math.max(wantedMs, this.fromMs);
    for (const digest of this.frames().reverse()) {
      if (spans.length > MOST_SPANS) fromMs = Math.max(fromMs, digest.timeMs);
      if (digest.timeMs <= fromMs) digest.spans = undefined;
      else for (const span of (digest.spans ??= spansOf(digest))) spans.push(span);
    }
    return { fromMs, spans };
  }

  plots(windows: Windows): Plots {
    const { fromMs, windowMs, count } = windows;
    const [threads, running, waiting, queued, done, failed] = Array.from({ length: 6 }, () => new Level(windows));
    const frames = this.frames();
    frames.forEach(({ timeMs, tasks, threads: connected }, at) => {
      const [last, untilMs] = [frames[at - 1] ?? frames[at]!, frames[at + 1]?.timeMs ?? Infinity];
      threads!.add(timeMs, untilMs, connected);
      running!.add(timeMs, untilMs, tasks.running);
      waiting!.add(timeMs, untilMs, tasks.waiting);
      queued!.add(timeMs, untilMs, tasks.queued);
      // No frame is written while nothing happens, so a frame after a long gap tells only of the gap's end.
      const sinceMs = timeMs - last.timeMs > 4 * FRAME_MS ? timeMs - FRAME_MS : last.timeMs;
      const perSecond = 1000 / (timeMs - sinceMs);
      done!.add(sinceMs, timeMs, perSecond * (tasks.done - last.tasks.done));
      failed!.add(sinceMs, timeMs, perSecond * (tasks.failed - last.tasks.failed));
    });
    const column = (level?: Level): number[] => Array.from(level!.means().subarray(0, count));
    return {
      timesMs: Array.from({ length: count }, (_, at) => fromMs + at * windowMs),
      threads: column(threads),
      running: column(running),
      waiting: column(waiting),
      queued: column(queued),
      done: column(done),
      failed: column(failed),
    };
  }

  private frames(): Digest[] {
    return this.recorder.recent.toArray().map((bytes) => this.digestOf(bytes));
  }

  private digestOf(bytes: Uint8Array): Digest {
    if (!this.digests.has(bytes)) {
      const { fromMs, timeMs, tasks, threads, records, recordCount } = decodeFrame(bytes);
      this.digests.set(bytes, { fromMs, timeMs, tasks, threads, records, recordCount });
    }
    return this.digests.get(bytes)!;
  }
}

/** In a crowded frame, brief attempts that follow each other on a thread become one span. */
function spansOf({ records, recordCount }: Digest): Span[] {
  const spans: Span[] = [];
  const latest: Span[][] = [];
  forEachRecord(records, (row) => {
    const [kind, worker, thread] = [row[Field.kind]!, row[Field.worker]!, row[Field.thread]!];
    if (kind === Kind.submitted || kind === Kind.running || thread === ABSENT) return;
    const startMs = row[Field.started]! / 1000;
    const endMs = row[row[Field.finished] === ABSENT ? Field.delivered : Field.finished]! / 1000;
    const busyMs = Math.max(0, endMs - startMs - row[Field.lent]! / 1000);
    const [functionIndex, failed] = [row[Field.function]!, endedBadly(kind)];
    const last = recordCount > EXACT_RECORDS_PER_FRAME ? latest[worker]?.[thread] : undefined;
    if (last && startMs >= last.startMs && endMs - last.startMs <= MERGED_SPAN_MS) {
      last.endMs = endMs;
      last.busyMs += busyMs;
      last.failed ||= failed;
      last.id = undefined;
    } else {
      const span = { worker, thread, startMs, endMs, busyMs, functionIndex, failed, id: row[Field.id] };
      spans.push(((latest[worker] ??= [])[thread] = span));
    }
  });
  return spans;
}
