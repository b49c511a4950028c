/** Twice what a poor quartz drifts. */
const DRIFT = 0.0002;

/**
 * Turns a worker's times into the scheduler's. Nothing arrives before it happens, so the least difference yet seen
 * between the two clocks is the true one plus the quickest trip.
 */
export class RemoteClock {
  private offsetMs = Infinity;
  private notedMs = 0;

  noteArrival(remoteMs: number, localMs: number): void {
    this.offsetMs = Math.min(this.offsetMs + DRIFT * (localMs - this.notedMs), localMs - remoteMs);
    this.notedMs = localMs;
  }

  /** Nor does anything happen before its cause. This makes up for a clock that stood still, as in a paused machine. */
  noteEffect(remoteMs: number, causeMs: number): void {
    this.offsetMs = Math.max(this.offsetMs, causeMs - remoteMs);
  }

  /** Only after an arrival. */
  toLocal(remoteMs: number): number {
    return remoteMs + this.offsetMs;
  }
}
