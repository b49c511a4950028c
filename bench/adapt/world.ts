import { scatter, seeded, type Random, type Stage } from "./pipelines.ts";

export const [CORES, MAX_JOBS, WALLTIME, START_SECONDS] = [8, 40, 3600, 5];

/** With pre-emption, a job's mean life. It gets no warning. */
const SECONDS_TO_PREEMPTION = 7200;

export interface Task {
  name: string;
  seconds: number;
  startedAt: number;
}

export interface Job {
  id: string;
  startsAt: number;
  endsAt: number;
  tasks: Task[];
  /** It is given no more tasks. */
  isDraining: boolean;
}

export interface Conditions {
  waitSeconds: number;
  isPreempted: boolean;
  seed: number;
}

/** A way of scaling, with the placement that its scheduler does. */
export interface Policy {
  /** Called each second. */
  scale(world: World): void;
  /** The job for a task, among those with a free thread. */
  place(world: World, task: Task, jobs: Job[]): Job | undefined;
}

/** A queue, its jobs and a pipeline, in steps of one second. A job that ends loses its running tasks, but no result. */
export class World {
  now = 0;
  readonly jobs = new Map<string, Job>();
  /** The next to run is last. */
  readonly queue: Task[] = [];
  readonly measured = new Map<string, { count: number; mean: number; longest: number }>();
  readonly totals = { heldSeconds: 0, besideSeconds: 0, lostSeconds: 0, submitted: 0, mostRunning: 0 };
  private readonly conditions: Conditions;
  private readonly random: Random;

  constructor(conditions: Conditions) {
    this.conditions = conditions;
    this.random = seeded(conditions.seed + 1000);
  }

  get connected(): Job[] {
    return [...this.jobs.values()].filter(({ startsAt }) => this.now >= startsAt + START_SECONDS);
  }

  get running(): Task[] {
    return ([] as Task[]).concat(...Array.from(this.jobs.values(), ({ tasks }) => tasks));
  }

  submit(): string {
    const { waitSeconds, isPreempted } = this.conditions;
    const id = String(this.totals.submitted++);
    const startsAt = this.now + Math.ceil(waitSeconds * scatter(this.random, 0.2));
    const life = Math.min(WALLTIME, isPreempted ? -SECONDS_TO_PREEMPTION * Math.log(this.random()) : Infinity);
    this.jobs.set(id, {
      id,
      startsAt,
      endsAt: startsAt + Math.max(life, 2 * START_SECONDS),
      tasks: [],
      isDraining: false,
    });
    return id;
  }

  end(id: string): void {
    for (const task of this.jobs.get(id)?.tasks ?? []) {
      this.totals.lostSeconds += this.now - task.startedAt;
      this.queue.push(task);
    }
    this.jobs.delete(id);
  }

  /** The jobs end with the last task, as they do when a script closes its cluster. */
  run(stages: Stage[], policy: Policy): void {
    for (let next = 0; ; this.now++) {
      for (const job of this.jobs.values()) this.advance(job);
      const isQuiet = (): boolean => this.queue.length === 0 && this.running.length === 0;
      for (
        let stage;
        (stage = stages[next]) && (stage.atSeconds === undefined ? isQuiet() : stage.atSeconds <= this.now);
        next++
      ) {
        const { name } = stage;
        this.queue.unshift(...stage.seconds.map((seconds) => ({ name, seconds, startedAt: 0 })));
      }
      if (next === stages.length && isQuiet()) return;
      this.assign(policy);
      policy.scale(this);
      const started = [...this.jobs.values()].filter(({ startsAt }) => this.now >= startsAt).length;
      this.totals.heldSeconds += started * CORES;
      for (const { tasks } of this.jobs.values())
        if (tasks.length > 0) this.totals.besideSeconds += CORES - tasks.length;
      this.totals.mostRunning = Math.max(this.totals.mostRunning, started);
    }
  }

  private advance(job: Job): void {
    job.tasks = job.tasks.filter(({ name, seconds, startedAt }) => {
      if (this.now < startedAt + seconds) return true;
      const { count, mean, longest } = this.measured.get(name) ?? { count: 0, mean: 0, longest: 0 };
      this.measured.set(name, {
        count: count + 1,
        mean: mean + (seconds - mean) / (count + 1),
        longest: Math.max(longest, seconds),
      });
      return false;
    });
    if (this.now >= job.endsAt) this.end(job.id);
  }

  private assign(policy: Policy): void {
    for (let open = this.connected, task; (task = this.queue.at(-1));) {
      open = open.filter(({ tasks, isDraining }) => tasks.length < CORES && !isDraining);
      const job = policy.place(this, task, open);
      if (!job) return;
      job.tasks.push(Object.assign(this.queue.pop()!, { startedAt: this.now }));
    }
  }
}
