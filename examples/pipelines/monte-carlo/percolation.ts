import { randomFrom } from "../random.ts";

export const [SEEDS, GRIDS_PER_SEED] = [200, 20];
const SIZE = 64;

/** How many of some random grids have a path of open sites from top to bottom. */
export function countSpanning(seed: number, openShare: number): number {
  const random = randomFrom(seed);
  let spanning = 0;
  for (let grid = 0; grid < GRIDS_PER_SEED; grid++) {
    const open = Uint8Array.from({ length: SIZE * SIZE }, () => Number(random() < openShare));
    const reached: number[] = [];
    const reach = (site: number): void => {
      if (open[site]) reached.push(site);
      open[site] = 0;
    };
    for (let site = 0; site < SIZE; site++) reach(site);
    for (const site of reached) {
      if (site % SIZE > 0) reach(site - 1);
      if (site % SIZE < SIZE - 1) reach(site + 1);
      reach(site - SIZE);
      reach(site + SIZE);
    }
    spanning += Number(reached.some((site) => site >= SIZE * (SIZE - 1)));
  }
  return spanning;
}
