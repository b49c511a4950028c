/** A poll follows a change quickly, and then they slow down, since all of a site's users share one controller. */
const FIRST_POLL_MS = 1000;
const LONGEST_POLL_MS = 30_000;
const POLL_GROWTH = 1.5;

/** However much changes, there are only this many polls beyond one for each `LONGEST_POLL_MS`. */
const SPARE_POLLS = 60;

/** When to ask the batch system next. */
export class PollRate {
  private readonly fixedMs: number | undefined;
  private intervalMs = FIRST_POLL_MS;
  private lastMs = -Infinity;
  private changedMs = -Infinity;
  /** When the polls so far would have ended at the slowest rate. */
  private paidUntilMs = -Infinity;

  constructor(fixedMs: number | undefined) {
    this.fixedMs = fixedMs;
  }

  get dueMs(): number {
    const sinceMs = Math.max(this.lastMs, this.changedMs);
    if (this.fixedMs !== undefined) return sinceMs + this.fixedMs;
    return Math.max(sinceMs + this.intervalMs, this.paidUntilMs - SPARE_POLLS * LONGEST_POLL_MS);
  }

  /** Something has happened that the batch system will have more to say about. */
  hurry(nowMs: number): void {
    this.intervalMs = FIRST_POLL_MS;
    // Further changes must not put off a poll that one has already asked for.
    if (this.changedMs <= this.lastMs && nowMs - this.lastMs >= (this.fixedMs ?? FIRST_POLL_MS)) this.changedMs = nowMs;
  }

  polled(nowMs: number, hasNews: boolean): void {
    this.lastMs = nowMs;
    this.intervalMs = hasNews ? FIRST_POLL_MS : Math.min(LONGEST_POLL_MS, this.intervalMs * POLL_GROWTH);
    this.paidUntilMs = Math.max(this.paidUntilMs, nowMs) + LONGEST_POLL_MS;
  }
}
