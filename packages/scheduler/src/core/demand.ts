import type { Amounts } from "@tsworker/protocol";
import { isBusy, roomBesideActors } from "./capacity.ts";
import { headOf } from "./lanes.ts";
import type { Call, State, Task, Timing, Worker } from "./state.ts";
import { expectedMs, hasTimeFor } from "./timing.ts";

/** A queue may hold millions, and these many of its tasks, evenly spaced, stand for the rest. */
const SAMPLES_PER_LANE = 32;

/** Scaling looks about once a second, and would miss brief tasks that come one by one. */
const RECENT_USE_MS = 1500;

/** A thread starts, loads code and warms up, so a function's first moments say nothing of its tasks' length. */
const WARM_UP_MS = 1500;

/** What a cluster needs to know in order to scale one pool. */
export interface Demand {
  work: Work;
  /** The jobs with a connected worker. */
  jobs: Map<string, JobUse>;
}

/** The tasks that are running or could be, each counted by the share of a job that it takes. */
export interface Work {
  /** The jobs that it would take to run them all at once. */
  jobs: number;
  /** How long they would keep one job busy, without those of which nothing is known. */
  knownMs: number;
  /** The part of `jobs` of which nothing is known. */
  unknownJobs: number;
  /** Set if there are actors, which may never leave: their part of `jobs`, and whether they leave a task no room at all. */
  actors?: { jobs: number; areInTheWay: boolean };
}

export interface JobUse {
  /** It has a task, an actor, or a result to hand over. */
  busy: boolean;
  /** Its tasks, or Infinity with an actor. */
  load: number;
  /** Until its workers leave, ahead of the walltime. */
  timeLeftMs: number;
  /** Tasks are waiting, and it has no time for them. */
  isSpent: boolean;
}

export function demandOf(state: State, pool = ""): Demand {
  const workers = [...state.workers.values()].filter((worker) => worker.pool === pool);
  const lanes = state.lanes.filter((lane) => headOf(lane)?.call.pool === pool);
  const heads = lanes.slice(-SAMPLES_PER_LANE).map((lane) => headOf(lane)!);
  const jobs: Demand["jobs"] = new Map();
  for (const worker of workers) {
    const use = jobs.get(worker.info.jobId) ?? { busy: false, load: 0, timeLeftMs: Infinity, isSpent: true };
    jobs.set(worker.info.jobId, {
      busy: use.busy || isBusy(worker),
      load: use.load + (worker.actors.size > 0 ? Infinity : worker.tasks.size),
      timeLeftMs: Math.min(use.timeLeftMs, worker.leaving ? 0 : worker.leavesMs - state.nowMs),
      isSpent:
        use.isSpent && (worker.leaving || (heads.length > 0 && !heads.some((head) => hasTimeFor(state, worker, head)))),
    });
  }

  const tally = new Tally(state.pools.find(({ name }) => name === pool)?.offers ?? []);
  for (const worker of workers) tally.addWorker(worker, state.nowMs);
  for (const { tasks } of lanes) {
    const { call } = tasks.peekFront()!;
    if (call.policy.actor) tally.addActor(call);
    const [count, samples] = [tasks.length, call.policy.actor ? 0 : Math.min(tasks.length, SAMPLES_PER_LANE)];
    for (let sample = 0; sample < samples; sample++) {
      const task = tasks.peekAt(Math.floor((sample * count) / samples))!;
      if (task.state === "queued") tally.addQueued(task.call, count / samples);
    }
  }
  const work = tally.total(state.nowMs);
  if (work.actors) {
    const rooms = workers.filter(({ leaving }) => !leaving).map(roomBesideActors);
    const lacksRoom = ({ call }: Task): boolean =>
      tally.canRun(call) && !rooms.some((room) => room.covers(call.policy.reserves));
    work.actors.areInTheWay = heads.some(lacksRoom);
  }
  if (work.jobs === 0 && workers.some(({ usedMs }) => state.nowMs - usedMs < RECENT_USE_MS)) work.jobs = 1;
  return { work, jobs };
}

class Tally {
  private readonly offers: Amounts[];
  private readonly work: Work = { jobs: 0, knownMs: 0, unknownJobs: 0 };
  private readonly calls = new Map<Call, { share: number; queued: number }>();
  /** For each function, how long its tasks have been running. */
  private readonly ages = new Map<Timing, { count: number; totalMs: number; oldestMs: number }>();

  constructor(offers: Amounts[]) {
    this.offers = offers;
  }

  addWorker({ tasks, lending, staged, actors }: Worker, nowMs: number): void {
    for (const actor of actors) this.addActor(actor);
    for (const task of staged) this.addQueued(task.call, 1);
    let isBacklogCounted = false;
    for (const task of tasks.values()) {
      if (task.call.policy.actor || lending.has(task)) continue;
      if (task.booked) this.addRunning(task, nowMs - task.assignedMs);
      // Brief tasks come by the thousand, and are gone within a moment.
      else if (!isBacklogCounted) {
        isBacklogCounted = true;
        this.addQueued(task.call, 1);
      }
    }
  }

  /** Its calls run one after another, so it counts once, however many wait. */
  addActor(call: Call): void {
    const { share } = this.entryOf(call);
    this.work.jobs += share;
    (this.work.actors ??= { jobs: 0, areInTheWay: false }).jobs += share;
  }

  canRun(call: Call): boolean {
    return this.entryOf(call).share > 0;
  }

  addQueued(call: Call, count: number): void {
    this.entryOf(call).queued += count;
  }

  total(nowMs: number): Work {
    for (const [call, { share, queued }] of this.calls) {
      const jobs = share * (queued + call.upcoming);
      const [usualMs, age] = [expectedMs(call), this.ages.get(call.timing)];
      // What has been running for long will probably run for as long again.
      const ranMs = age ? (usualMs === undefined ? 2 * age.oldestMs : age.totalMs / age.count) : 0;
      const isCold = call.policy.expectedMs === undefined && nowMs - call.timing.firstRunMs < WARM_UP_MS;
      const ms = isCold ? 0 : Math.max(usualMs ?? 0, ranMs - 2 * WARM_UP_MS);
      this.work.jobs += jobs;
      this.work.knownMs += jobs * ms;
      if (usualMs === undefined && !age) this.work.unknownJobs += jobs;
    }
    return this.work;
  }

  private addRunning({ call }: Task, ageMs: number): void {
    const { share } = this.entryOf(call);
    const { count = 0, totalMs = 0, oldestMs = 0 } = this.ages.get(call.timing) ?? {};
    this.ages.set(call.timing, { count: count + 1, totalMs: totalMs + ageMs, oldestMs: Math.max(oldestMs, ageMs) });
    this.work.jobs += share;
    this.work.knownMs += share * Math.max(ageMs, (expectedMs(call) ?? 0) - ageMs);
  }

  private entryOf(call: Call): { share: number; queued: number } {
    let entry = this.calls.get(call);
    if (entry) return entry;
    const perJob = this.offers.reduce((sum, offer) => sum + timesThatFit(call.policy.reserves, offer), 0);
    // What no job of the cluster's can run is for workers that were started by hand.
    this.calls.set(call, (entry = { share: perJob > 0 ? 1 / perJob : 0, queued: 0 }));
    return entry;
  }
}

function timesThatFit(need: Amounts, offer: Amounts): number {
  const offered = new Map(offer.resources);
  const pairs = [
    ...(["cores", "memoryBytes", "gpus"] as const).map((kind) => [offer[kind], need[kind]] as const),
    ...need.resources.map(([name, amount]) => [offered.get(name) ?? 0, amount] as const),
  ];
  return Math.floor(Math.min(...pairs.map(([has, takes]) => (takes > 0 ? has / takes : Infinity))));
}
