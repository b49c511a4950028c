import {
  countOf,
  describeJobs,
  formatDuration,
  splitJob,
  TsworkerError,
  workingTimeMs,
  type Fault,
  type Logger,
  type Status,
} from "@tsworker/protocol";
import { Scheduler, type Demand } from "@tsworker/scheduler";
import type { ClusterSpec } from "../spec.ts";
import type { CancelProgress } from "../systems/cancel-all.ts";
import { parseAdapt, parseScale, type PoolBounds } from "../targets.ts";
import { JobTracker } from "./job-tracker.ts";

/** Jobs often take this long to start. From then on the script is told why it waits, ever more rarely. */
const FIRST_WAIT_NOTICE_MS = 15_000;
const LONGEST_WAIT_NOTICE_MS = 3_600_000;

/** Some decisions follow from time alone. */
const TICK_MS = 1000;

/** Enough to show a pattern. */
const NOTICES_KEPT = 20;

interface Waiter {
  /** It waits for this many workers, or else for the batch system to accept a change to one pool. */
  awaits: number | JobTracker;
  resolve(): void;
  reject(error: Error): void;
}

/** Joins the scheduler to the jobs: work brings jobs, and jobs that cannot be had fail the work. */
export class Coordinator {
  readonly scheduler: Scheduler;
  private readonly spec: ClusterSpec;
  /** One for each pool, the main one first. */
  private readonly trackers: JobTracker[];
  private readonly warn: (text: string) => void;
  private readonly waiters = new Set<Waiter>();
  private readonly reportedFaults = new WeakSet<Fault>();
  private readonly notices: string[] = [];
  private waitNotice: NodeJS.Timeout | undefined;

  constructor(spec: ClusterSpec, warn: (text: string) => void, log: Logger) {
    this.spec = spec;
    this.warn = (text) => {
      if (this.notices.push(text) > NOTICES_KEPT) this.notices.shift();
      warn(text);
    };
    const { listen, connectionFile, runDirectory, tag, options } = spec;
    this.scheduler = new Scheduler(
      { ...listen, connectionFile, runDirectory, runId: tag, memoryBytes: options.schedulerMemory },
      log,
    );
    this.trackers = [spec, ...spec.pools].map(
      (pool) =>
        new JobTracker(
          pool,
          {
            demand: () => this.demand(pool),
            onChange: () => this.onJobsChange(),
            warn: this.warn,
            recorder: this.scheduler.recorder,
          },
          log,
        ),
    );
  }

  async listen(): Promise<void> {
    this.describePools();
    this.scheduler.onChange = () => this.updateDemand();
    this.scheduler.services
      .set("stop", () => void setImmediate(() => process.kill(process.pid, "SIGTERM")))
      .set("scale", (target) => this.setBounds(parseScale(this.spec, target)))
      .set("adapt", (options) => this.setBounds(parseAdapt(this.spec, options)));
    await this.scheduler.start();
    setInterval(() => this.updateDemand(), TICK_MS).unref();
  }

  /** Starts whatever jobs are due. */
  updateDemand(): void {
    for (const tracker of this.trackers) tracker.reconsider();
  }

  setBounds({ pool, bounds }: PoolBounds): Promise<void> {
    const tracker = this.trackers.find(({ spec }) => spec.pool === pool)!;
    return this.wait(tracker, () => {
      tracker.setBounds(bounds);
      this.describePools();
    });
  }

  waitForWorkers(count: number, timeoutMs: number | undefined): Promise<void> {
    return this.wait(count, (waiter) => {
      this.updateDemand();
      if (timeoutMs === undefined) return;
      setTimeout(() => {
        if (this.waiters.delete(waiter))
          waiter.reject(
            new TsworkerError("TIMEOUT", `After ${formatDuration(timeoutMs)}, ${this.describeWait(count)}`),
          );
      }, timeoutMs);
    });
  }

  status(): Status {
    return this.scheduler.status();
  }

  get cancelProgress(): CancelProgress[] {
    return this.trackers.map(({ closing }) => closing);
  }

  async close(): Promise<void> {
    clearTimeout(this.waitNotice);
    for (const waiter of this.waiters) waiter.reject(new TsworkerError("CANCELLED", "The cluster was closed."));
    this.waiters.clear();
    const outcomes = await Promise.allSettled([
      ...this.trackers.map((tracker) => tracker.close()),
      this.scheduler.close(),
    ]);
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  private describePools(): void {
    const pools = this.trackers.map(({ spec: { pool, job, processes, options }, scaling }) => ({
      name: pool,
      offers: splitJob(job, processes),
      lifeMs: options.walltime && workingTimeMs(options.walltime),
      packs: scaling.maxJobs > Math.max(1, scaling.minJobs),
    }));
    this.scheduler.tell({ type: "pools", pools });
  }

  /** Waiting for workers is work for the main pool, unless another has jobs that may bring them. */
  private demand({ pool, processes }: ClusterSpec): Demand {
    const demand = this.scheduler.demand(pool);
    const jobs = Math.ceil(this.workersAwaited() / processes);
    const isAwaited =
      pool === "" && jobs > demand.work.jobs && this.trackers.slice(1).every(({ liveCount }) => liveCount === 0);
    return isAwaited ? { ...demand, work: { jobs, knownMs: Infinity, unknownJobs: 0 } } : demand;
  }

  private wait(awaits: Waiter["awaits"], begin: (waiter: Waiter) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      const waiter = { awaits, resolve, reject };
      this.waiters.add(waiter);
      begin(waiter);
    });
  }

  private onJobsChange(): void {
    const { scheduler, trackers, notices } = this;
    scheduler.tell({ type: "jobs", jobs: trackers.flatMap(({ jobs }) => jobs), obstacle: this.obstacle });
    scheduler.tell({ type: "decisions", decisions: { scaling: trackers.map(({ scaling }) => scaling), notices } });
    for (const waiter of this.waiters) {
      const outcome = this.outcomeOf(waiter);
      if (outcome === undefined) continue;
      this.waiters.delete(waiter);
      if (outcome === "done") waiter.resolve();
      else {
        this.reportedFaults.add(outcome);
        waiter.reject(new TsworkerError(outcome.code, outcome.message));
      }
    }
    for (const { fault, liveCount, spec } of trackers) {
      if (!fault) continue;
      const { work, jobs } = scheduler.demand(spec.pool);
      if (work.jobs > 0 && jobs.size + liveCount === 0) scheduler.tell({ type: "fail-queued", pool: spec.pool, fault });
      else if (!this.reportedFaults.has(fault)) this.warn(fault.message);
      this.reportedFaults.add(fault);
    }
    this.noticeLongWait(FIRST_WAIT_NOTICE_MS);
  }

  private outcomeOf({ awaits }: Waiter): Fault | "done" | undefined {
    if (typeof awaits !== "number") return awaits.fault ?? (awaits.isAccepted ? "done" : undefined);
    if (this.scheduler.workerCount >= awaits) return "done";
    const toCome = this.trackers.reduce((sum, { liveCount, spec }) => sum + liveCount * spec.processes, 0);
    return awaits > toCome ? this.trackers.find(({ fault }) => fault)?.fault : undefined;
  }

  private noticeLongWait(afterMs: number): void {
    if (this.whyWaiting() === undefined) {
      clearTimeout(this.waitNotice);
      this.waitNotice = undefined;
      return;
    }
    this.waitNotice ??= setTimeout(() => {
      this.waitNotice = undefined;
      const why = this.whyWaiting();
      if (why !== undefined) this.warn(`Still waiting: ${why}`);
      this.noticeLongWait(Math.min(4 * afterMs, LONGEST_WAIT_NOTICE_MS));
    }, afterMs);
  }

  /** For `waitForWorkers`. The scheduler itself speaks for waiting tasks. */
  private whyWaiting(): string | undefined {
    const wanted = this.workersAwaited();
    return this.scheduler.workerCount < wanted ? this.describeWait(wanted) : undefined;
  }

  private get obstacle(): string | undefined {
    return this.trackers.find(({ obstacle }) => obstacle)?.obstacle;
  }

  private workersAwaited(): number {
    return Math.max(0, ...Array.from(this.waiters, ({ awaits }) => (typeof awaits === "number" ? awaits : 0)));
  }

  private describeWait(wanted: number): string {
    const { workers, jobs } = this.scheduler.status();
    return `${workers.length} of ${countOf(wanted, "worker")} connected. ${describeJobs(jobs, this.obstacle)} Logs are in ${this.spec.runDirectory}`;
  }
}
