// Models of the peers' rules at their defaults, from their source. They are not the peers themselves.
import { CORES, MAX_JOBS, type Job, type Policy, type World } from "./world.ts";

const leastBusy: Policy["place"] = (_, __, jobs) =>
  jobs.reduce<Job | undefined>((best, job) => (best && best.tasks.length <= job.tasks.length ? best : job), undefined);

/** Each second, a thread for each 5 s of runnable work. A job goes once it has been nominated three times in a row. */
export function dask(): Policy {
  let votes = new Map<string, number>();
  return {
    place: leastBusy,
    scale(world) {
      const { connected } = world;
      const { running, queue } = world;
      const tasks = running.length + queue.length;
      // A function that has not been measured is taken for 0.5 s, or for twice as long as it has been running.
      const longest = running.reduce((most, { startedAt }) => Math.max(most, world.now - startedAt), 0.25);
      const seconds = tasks * (world.measured.get((running[0] ?? queue[0])?.name ?? "")?.mean ?? 2 * longest);
      const threads = Math.min(tasks, Math.ceil(seconds / 5));
      const target = Math.min(MAX_JOBS, Math.ceil(threads / (connected.length > 0 ? CORES : 1)));
      while (world.jobs.size < target) world.submit();
      const unconnected = [...world.jobs.values()].filter((job) => !connected.includes(job)).reverse();
      const nominated = [...unconnected, ...connected.filter((job) => job.tasks.length === 0)].slice(
        0,
        world.jobs.size - target,
      );
      votes = new Map(nominated.map(({ id }) => [id, (votes.get(id) ?? 0) + 1]));
      for (const [id, count] of votes) if (count >= 3) world.end(id);
    },
  };
}

/** Every 5 s, a slot for each task. Jobs go only after 120 s with no task at all. */
export function parsl(): Policy {
  let busyAt = 0;
  return {
    place: leastBusy,
    scale(world: World) {
      const tasks = world.running.length + world.queue.length;
      if (tasks > 0) busyAt = world.now;
      if (world.now % 5 !== 0) return;
      while (world.jobs.size < Math.min(MAX_JOBS, Math.max(world.now === 0 ? 1 : 0, Math.ceil(tasks / CORES))))
        world.submit();
      if (world.now - busyAt > 120) for (const id of world.jobs.keys()) world.end(id);
    },
  };
}
