import { Field, Kind } from "@tsworker/scheduler";
import { STATES, TIMES } from "./attempts.ts";
import type { RunLog } from "./run-log.ts";
import type { ConcurrencyRow, RateRow } from "./tables.ts";

/** `count` windows in a row. */
export interface Windows {
  fromMs: number;
  windowMs: number;
  count: number;
}

export function windowsOver({ fromMs, toMs }: { fromMs: number; toMs: number }, count: number): Windows {
  return { fromMs, windowMs: Math.max(1, toMs - fromMs) / count, count };
}

export function concurrencyRows({ runId, attempts, workers, toMs }: RunLog, windows: Windows): ConcurrencyRow[] {
  const levels = STATES.map(() => new Level(windows));
  const [busyCores, threads] = [new Level(windows), new Level(windows)];
  for (let index = 0; index < attempts.length; index++) {
    for (let state = 0; state < STATES.length; state++)
      levels[state]!.add(attempts.get(index, TIMES[state]!), attempts.get(index, TIMES[state + 1]!), 1);
    const cores = attempts.busyCoreMs(index) / attempts.runningMs(index);
    busyCores.add(attempts.get(index, Field.started), attempts.get(index, Field.finished), cores);
  }
  for (const worker of workers.values()) threads.add(worker.joinedMs, worker.leftMs ?? toMs, worker.threads);
  const names = [...STATES, "busyCores", "threads"] as const;
  const means = [...levels, busyCores, threads].map((level) => level.means());
  return Array.from({ length: windows.count }, (_, at) => ({
    runId,
    timeMs: windows.fromMs + at * windows.windowMs,
    ...(Object.fromEntries(names.map((name, column) => [name, means[column]![at]])) as Record<
      (typeof names)[number],
      number
    >),
  }));
}

export function rateRows({ runId, attempts }: RunLog, { fromMs, windowMs, count }: Windows): RateRow[] {
  const rows = Array.from({ length: count }, (_, at) => ({
    runId,
    timeMs: fromMs + at * windowMs,
    submitted: 0,
    done: 0,
    failed: 0,
  }));
  const rowAt = (ms: number): RateRow | undefined => rows[Math.min(count - 1, Math.floor((ms - fromMs) / windowMs))];
  for (let index = 0; index < attempts.length; index++) {
    if (!attempts.isLast(index)) continue;
    const kind = attempts.get(index, Field.kind);
    const [first, last] = [rowAt(attempts.firstSubmittedMs(index)), rowAt(attempts.get(index, Field.delivered))];
    if (first) first.submitted += 1;
    if (last && kind === Kind.done) last.done += 1;
    else if (last && kind === Kind.failed) last.failed += 1;
  }
  for (const row of rows) for (const name of ["submitted", "done", "failed"] as const) row[name] *= 1000 / windowMs;
  return rows;
}

/** The mean, in each window, of a sum of spans. A span costs the same however many windows it covers. */
export class Level {
  private readonly windows: Windows;
  /** What changes within each window, and what holds from the start of each onward. */
  private readonly within: Float64Array;
  private readonly onward: Float64Array;

  constructor(windows: Windows) {
    this.windows = windows;
    this.within = new Float64Array(windows.count + 2);
    this.onward = new Float64Array(windows.count + 2);
  }

  add(startMs: number, endMs: number, height: number): void {
    if (endMs <= startMs) return;
    this.step(startMs, height);
    this.step(endMs, -height);
  }

  means(): Float64Array {
    let level = 0;
    // The rounding hides what is left of sums that should cancel.
    return this.within.map((part, at) => Math.max(0, Math.round(1e6 * ((level += this.onward[at]!) + part)) / 1e6));
  }

  private step(ms: number, change: number): void {
    const { fromMs, windowMs, count } = this.windows;
    const position = Math.min(count, Math.max(0, (ms - fromMs) / windowMs));
    const at = Math.floor(position);
    this.within[at]! += change * (at + 1 - position);
    this.onward[at + 1]! += change;
  }
}
