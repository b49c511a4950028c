import { DEFAULT_DEATH_TIMEOUT_MS, Garbage, messageOf, type Fault, type Logger, type Status } from "@tsworker/protocol";
import type { Recorder } from "@tsworker/scheduler";
import { ENDED_JOBS_KEPT, handle, isAccepted, needsListing } from "../plan/plan.ts";
import type { Decision } from "../plan/policy.ts";
import { PollRate } from "../plan/poll-rate.ts";
import { liveJobs, Plan, queuedJobs } from "../plan/state.ts";
import { isSearching } from "../plan/submits.ts";
import type { Bounds, Command, CommandFailure, Event, Failure } from "../plan/state.ts";
import type { ClusterSpec } from "../spec.ts";
import { cancelAll, LATE_SUBMIT_MS, type CancelProgress } from "../systems/cancel-all.ts";
import { batchSystemOf } from "../systems/index.ts";
import { CommandError, type JobSystem } from "../systems/job-system.ts";
import { LocalSystem } from "../systems/local-system.ts";
import { explainFailure, explainUnconnected } from "./explain.ts";

/** What a job leaves in the old heap. The engine would let tens of megabytes of it gather on a login node. */
const GARBAGE_PER_JOB_BYTES = 1400;
const GARBAGE_ALLOWED_BYTES = 4 * 2 ** 20;
const COLLECTING_SHARE = 0.01;

/** Asking about a local job costs nothing. */
const LOCAL_POLL_MS = 50;

/** A job can queue for minutes, so a brief lull is no reason to give back the one that work brought. */
const WHILE_THERE_IS_WORK = { min: 0, max: 1, idleMs: 60_000 };

export interface TrackerListener {
  demand(): Plan["demand"];
  onChange(): void;
  warn(text: string): void;
  recorder: Recorder;
}

/** The shell around the plan: it submits, cancels and polls. */
export class JobTracker {
  /** Filled in by `close`. */
  readonly closing: CancelProgress = { uncancelled: [] };
  readonly spec: ClusterSpec;
  /** Why the last submit failed, if it did. */
  obstacle: string | undefined;
  private readonly garbage = new Garbage(GARBAGE_ALLOWED_BYTES, COLLECTING_SHARE);
  private readonly plan: Plan;
  private readonly system: JobSystem;
  private readonly listener: TrackerListener;
  private readonly log: Logger;
  private readonly pollRate: PollRate;
  private poll: NodeJS.Timeout | "running" | undefined;
  private submitting: Promise<void> | undefined;
  private explained: { failure: Failure; fault: Fault } | undefined;
  private closed = false;

  constructor(spec: ClusterSpec, listener: TrackerListener, log: Logger) {
    // A local job gives up sooner by default, but starts no faster on a busy machine.
    const { maxPendingJobs = Infinity, pollInterval, deathTimeout = DEFAULT_DEATH_TIMEOUT_MS } = spec.options;
    this.spec = spec;
    this.plan = new Plan({
      bounds: spec.adapter || spec.pool ? WHILE_THERE_IS_WORK : { min: 1, max: 1 },
      maxPending: maxPendingJobs,
      // Sooner than a worker gives up, so that the report comes while the job can still be looked at.
      connectWithinMs: deathTimeout / 3,
    });
    this.system = batchSystemOf(spec) ?? new LocalSystem(spec);
    this.pollRate = new PollRate(spec.adapter ? pollInterval : LOCAL_POLL_MS);
    this.listener = listener;
    this.log = log;
  }

  get jobs(): Status["jobs"] {
    const all = this.allJobs;
    const forgotten = new Set(all.filter(({ state }) => state === "ended").slice(0, -ENDED_JOBS_KEPT));
    return all.filter((job) => !forgotten.has(job));
  }

  private get allJobs(): Status["jobs"] {
    return Array.from(this.plan.jobs.values(), ({ id, state, reason, leaving }) => ({
      id,
      reason,
      state: leaving && state !== "ended" ? "draining" : state,
    }));
  }

  get scaling(): Status["scaling"][number] {
    const { bounds, decision } = this.plan;
    const jobs = decision?.kept ?? 0;
    const { pool, processes } = this.spec;
    return {
      pool,
      minJobs: bounds.min,
      maxJobs: bounds.max,
      jobs,
      workers: jobs * processes,
      reason: decision?.reason ?? "",
    };
  }

  get liveCount(): number {
    return liveJobs(this.plan).length;
  }

  get isAccepted(): boolean {
    return isAccepted(this.plan);
  }

  /** Why no more jobs are submitted. It is the same object for as long as the cause is the same. */
  get fault(): Fault | undefined {
    const { failure } = this.plan;
    if (failure && this.explained?.failure !== failure)
      this.explained = { failure, fault: explainFailure(failure, this.spec) };
    return failure && this.explained?.fault;
  }

  setBounds(bounds: Bounds): void {
    this.apply({ type: "bounds", bounds });
  }

  /** Call when the demand may have changed, and every few seconds. */
  reconsider(): void {
    this.apply({ type: "tick" });
  }

  /** Resolves once every job has left the queue, however long that takes. */
  async close(): Promise<void> {
    this.closed = true;
    if (this.poll !== "running") clearTimeout(this.poll);
    const cancelKnown = (unsureUntilMs?: number): Promise<void> => {
      this.closing.uncancelled = queuedJobs(this.plan).map(({ id }) => id);
      return cancelAll(this.system, this.closing, unsureUntilMs);
    };
    // The jobs of a submit in flight could otherwise appear after the last look at the queue.
    if (this.plan.isSubmitting)
      await Promise.allSettled([this.submitting, queuedJobs(this.plan).length > 0 && cancelKnown()]);
    if (this.submitting)
      await cancelKnown(this.plan.pause?.kind === "passing" ? performance.now() + LATE_SUBMIT_MS : 0);
  }

  private apply(event: Event): void {
    const [before, demand] = [this.plan.demand, this.listener.demand()];
    const commands = handle(this.plan, event, demand, performance.now());
    if (this.closed) return;
    const lostWorkers = before.jobs
      .keys()
      .some((id) => !demand.jobs.has(id) && this.plan.jobs.get(id)?.state === "running");
    if (lostWorkers || (event.type !== "tick" && event.type !== "listed")) this.pollRate.hurry(performance.now());
    for (const command of commands) this.perform(command);
    this.listener.recorder.jobs(this.allJobs, this.spec.pool, this.spec.job.cores);
    this.schedulePoll();
    this.listener.onChange();
  }

  private perform(command: Command): void {
    if (command.type === "warn") this.listener.warn(command.text);
    else if (command.type === "record") this.record(command.decision);
    else if (command.type === "report-unconnected") this.listener.warn(explainUnconnected(command.ids, this.spec));
    else if (command.type === "submit") this.submitting = this.submit(command.count);
    else void this.cancel(command.ids);
  }

  private record(decision: Decision): void {
    const { pool } = this.spec;
    this.log.info({ pool, ...decision }, "Decided on the number of jobs.");
    this.listener.recorder.scaled(pool, decision.kept, decision.reason);
  }

  private async submit(count: number): Promise<void> {
    const event = await this.system.submit(count).then(
      (ids): Event => ({ type: "submitted", ids }),
      (error: unknown): Event => ({
        type: "submit-failed",
        count: error instanceof CommandError ? error.count : 1,
        ...describeFailure(error),
      }),
    );
    this.obstacle = event.type === "submit-failed" ? `The last submit failed: ${event.message}` : undefined;
    this.log.info(event, "Tried to submit jobs.");
    this.garbage.add(count * GARBAGE_PER_JOB_BYTES);
    this.apply(event);
  }

  private async cancel(ids: string[]): Promise<void> {
    this.log.info({ ids }, "Cancelling jobs.");
    const event = await this.system.cancel(ids).then(
      (): Event => ({ type: "cancelled", ids }),
      (error: unknown): Event => ({ type: "cancel-failed", ids, ...describeFailure(error) }),
    );
    this.apply(event);
  }

  private schedulePoll(): void {
    if (this.poll === "running") return;
    clearTimeout(this.poll);
    const nowMs = performance.now();
    if (needsListing(this.plan, nowMs))
      this.poll = setTimeout(() => void this.list(), Math.max(0, this.pollRate.dueMs - nowMs));
  }

  private async list(): Promise<void> {
    this.poll = "running";
    const askedMs = performance.now();
    const summary = (): string =>
      queuedJobs(this.plan)
        .map(({ state, misses }) => state + misses)
        .join();
    const before = summary();
    const query = { ids: queuedJobs(this.plan).map(({ id }) => id), search: isSearching(this.plan, askedMs) };
    let problem = "The status command printed nothing.";
    const reports = await this.system.list(query).catch((error: unknown) => void (problem = messageOf(error)));
    if (!reports && !this.closed) this.listener.warn(`Could not list jobs. ${problem}`);
    this.apply({ type: "listed", reports, askedMs });
    this.pollRate.polled(performance.now(), summary() !== before);
    this.poll = undefined;
    if (!this.closed) this.schedulePoll();
  }
}

function describeFailure(error: unknown): CommandFailure {
  return { message: messageOf(error), kind: error instanceof CommandError ? error.kind : "refusal" };
}
