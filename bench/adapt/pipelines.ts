/** Tasks that become runnable together: once the stage before has finished or, with `atSeconds`, at that time. */
export interface Stage {
  /** Stages of one name run the same function. */
  name: string;
  seconds: number[];
  atSeconds?: number;
}

export type Random = () => number;

export function seeded(seed: number): Random {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return ((state >>> 0) + 1) / (2 ** 32 + 1);
  };
}

/** A factor around 1, whose logarithm is normal with deviation `spread`. */
export function scatter(random: Random, spread: number): number {
  return Math.exp(spread * Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random()));
}

/** No task may outlast a job. */
const LONGEST_SECONDS = 1500;

function stage(random: Random, name: string, count: number, median: number, spread: number): Stage {
  return {
    name,
    seconds: Array.from({ length: count }, () =>
      Math.min(LONGEST_SECONDS, Math.ceil(median * scatter(random, spread))),
    ),
  };
}

function arrivals(count: number, gapSeconds: number, random: Random, make: () => Stage): Stage[] {
  let atSeconds = 0;
  return Array.from({ length: count }, () => ({
    ...make(),
    atSeconds: (atSeconds += Math.ceil(-gapSeconds * Math.log(random()))),
  }));
}

/** The policy's constants were chosen on these. */
export const TUNED_ON: Record<string, (random: Random) => Stage[]> = {
  burst: (random) => [stage(random, "a", 2000, 10, 0.3)],
  "long and flat": (random) => [stage(random, "a", 24_000, 120, 0.2)],
  "wide, narrow, wide": (random) => [
    stage(random, "a", 3000, 60, 0.3),
    stage(random, "b", 12, 300, 0.2),
    stage(random, "c", 3000, 60, 0.3),
  ],
  "heavy tail": (random) => [stage(random, "a", 4000, 30, 1.3)],
  trickle: (random) => arrivals(120, 60, random, () => stage(random, "a", 3, 90, 0.4)),
};

/** The longer hold after a short lull was made for the first of these. The others shaped nothing. */
export const HELD_OUT: typeof TUNED_ON = {
  "ten short rounds": (random) =>
    Array.from({ length: 10 }, () => [stage(random, "a", 600, 20, 0.2), stage(random, "b", 1, 5, 0.2)]).flat(),
  funnel: (random) => [2048, 512, 128, 32, 8].map((count) => stage(random, `of ${count}`, count, 100, 0.5)),
  "few and long": (random) => [stage(random, "a", 1500, 900, 0.15)],
  "hourly batches": (random) => arrivals(5, 3600, random, () => stage(random, "a", 800, 45, 0.6)),
};
