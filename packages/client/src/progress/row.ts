import type { Fate, Flow } from "./activity.ts";

/** The rate is that of the last ten seconds, or of as much longer as it takes to see this many changes. */
const SAMPLES_KEPT = 20;
const SAMPLE_MS = 500;

/** What a bar shows. */
export interface Figures extends Record<Fate, number> {
  name: string;
  /** Undefined while a source of unknown length is being read. */
  total: number | undefined;
  /** Undefined until something has finished. */
  perSecond: number | undefined;
  leftMs: number | undefined;
  /** Set once nothing is unfinished. */
  tookMs: number | undefined;
}

/** The progress of one function. */
export class Row {
  private readonly name: string;
  private readonly counts = { total: 0, done: 0, failed: 0, cancelled: 0 };
  private readonly flows = new Set<Flow>();
  /** What had finished before it was added, as from a checkpoint, and so says nothing about the rate. */
  private headStart = 0;
  private readonly startMs = performance.now();
  private endMs = 0;
  private samples = [{ atMs: this.startMs, finished: 0 }];

  constructor(name: string) {
    this.name = name;
  }

  addTask(isSettled: boolean): void {
    this.counts.total += 1;
    if (isSettled) this.headStart += 1;
  }

  settleTask(fate: Fate): void {
    this.counts[fate] += 1;
    this.noteIfOver();
  }

  addFlow(flow: Flow): void {
    this.flows.add(flow);
    this.headStart += flow.done;
    flow.onEnd(() => {
      const { done, fate, length = 0 } = flow;
      const failed = fate === "failed" ? 1 : 0;
      const cancelled = fate === "done" ? 0 : Math.max(0, length - done - failed);
      const added = { total: done + failed + cancelled, done, failed, cancelled };
      for (const key of ["total", "done", "failed", "cancelled"] as const) this.counts[key] += added[key];
      this.flows.delete(flow);
      this.noteIfOver();
    });
  }

  /** Time spent waiting for the first worker says nothing about the rate either. */
  restartRate(nowMs: number): void {
    if (this.finished === 0) this.samples = [{ atMs: nowMs, finished: 0 }];
  }

  /** Call it regularly, since it also samples the rate. */
  measure(nowMs: number): Figures {
    const { name, counts, samples, done, total, finished } = this;
    const latest = samples.at(-1)!;
    if (finished > latest.finished && nowMs - latest.atMs >= SAMPLE_MS)
      if (samples.push({ atMs: nowMs, finished }) > SAMPLES_KEPT) samples.shift();
    const tookMs = this.isOver ? this.endMs - this.startMs : undefined;
    const [count, spanMs] =
      tookMs === undefined ? [finished - samples[0]!.finished, nowMs - samples[0]!.atMs] : [finished, tookMs];
    const perSecond = count > 0 && spanMs > 0 ? (1000 * count) / spanMs : undefined;
    const left = total && total - done - counts.failed - counts.cancelled;
    const leftMs = left && perSecond ? (1000 * left) / perSecond : undefined;
    return { ...counts, name, done, total, perSecond, leftMs, tookMs };
  }

  private get done(): number {
    return Array.from(this.flows).reduce((sum, flow) => sum + flow.done, this.counts.done);
  }

  private get total(): number | undefined {
    let { total } = this.counts;
    for (const { length, done } of this.flows) {
      if (length === undefined) return undefined;
      total += Math.max(length, done);
    }
    return total;
  }

  /** What counts towards the rate. */
  private get finished(): number {
    return Math.max(0, this.done + this.counts.failed - this.headStart);
  }

  private get isOver(): boolean {
    const { total, done, failed, cancelled } = this.counts;
    return done + failed + cancelled === total && this.flows.size === 0;
  }

  private noteIfOver(): void {
    if (this.isOver) this.endMs = performance.now();
  }
}
