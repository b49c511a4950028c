import { handle } from "../../packages/jobqueue/src/plan/plan.ts";
import { Plan, type Event } from "../../packages/jobqueue/src/plan/state.ts";
import type { Demand } from "../../packages/scheduler/src/core/demand.ts";
import { workingTimeMs } from "../../packages/protocol/src/allocation.ts";
import { timeToFit } from "../../packages/scheduler/src/core/timing.ts";
import { CORES, MAX_JOBS, WALLTIME, type Job, type Policy, type Task, type World } from "./world.ts";

const POLL_SECONDS = 5;

/** The real plan and policy. What the scheduler would tell them, and where it would place tasks, is worked out here. */
export function tsworker(): Policy {
  const plan = new Plan({ bounds: { min: 0, max: MAX_JOBS }, maxPending: Infinity, connectWithinMs: Infinity });
  return {
    place: (world, task, jobs) =>
      jobs
        .filter((job) => timeLeftMs(world, job) > fitMs(world, task))
        .reduce<Job | undefined>(
          (best, job) => (best && best.tasks.length >= job.tasks.length ? best : job),
          undefined,
        ),
    scale(world) {
      const [demand, nowMs] = [demandOf(world), world.now * 1000];
      const reports = [...plan.jobs.values()].flatMap(({ id, isInQueue }) => {
        const job = world.jobs.get(id);
        return isInQueue
          ? ({ id, state: !job ? "ended" : job.startsAt > world.now ? "pending" : "running" } as const)
          : [];
      });
      const events: Event[] = [
        world.now % POLL_SECONDS === 0 ? { type: "listed", reports, askedMs: nowMs } : { type: "tick" },
      ];
      for (const event of events) {
        for (const command of handle(plan, event, demand, nowMs)) {
          if (command.type === "submit")
            events.push({ type: "submitted", ids: Array.from({ length: command.count }, () => world.submit()) });
          if (command.type !== "cancel") continue;
          for (const id of command.ids) world.end(id);
          events.push({ type: "cancelled", ids: command.ids });
        }
      }
      for (const job of world.jobs.values()) job.isDraining = plan.jobs.get(job.id)?.leaving !== undefined;
    },
  };
}

function timeLeftMs({ now }: World, { startsAt }: Job): number {
  return (startsAt - now) * 1000 + workingTimeMs(WALLTIME);
}

function fitMs({ measured }: World, { name }: Task): number {
  const timing = measured.get(name);
  return timing ? timeToFit(timing.mean * 1000, timing.longest * 1000) : workingTimeMs(WALLTIME) / 10;
}

function demandOf(world: World): Demand {
  const { running, queue, now } = world;
  const head = queue.at(-1);
  const work = { jobs: (running.length + queue.length) / CORES, knownMs: 0, unknownJobs: 0 };
  const ranSeconds = (name: string): number =>
    running.reduce((most, task) => Math.max(most, task.name === name ? now - task.startedAt : 0), 0);
  const secondsOf = (name: string): number => world.measured.get(name)?.mean ?? 2 * ranSeconds(name);
  if (head && secondsOf(head.name) === 0) work.unknownJobs = queue.length / CORES;
  else if (head) work.knownMs = (1000 * secondsOf(head.name) * queue.length) / CORES;
  for (const { name, startedAt } of running)
    work.knownMs +=
      (1000 * Math.max(now - startedAt, (world.measured.get(name)?.mean ?? 0) - (now - startedAt))) / CORES;
  const jobs: Demand["jobs"] = new Map();
  for (const job of world.connected) {
    const [load, leftMs] = [job.tasks.length, timeLeftMs(world, job)];
    jobs.set(job.id, { busy: load > 0, load, timeLeftMs: leftMs, isSpent: leftMs <= (head ? fitMs(world, head) : 0) });
  }
  return { work, jobs };
}
