/** The furthest that a seeded random walk strays from its start. */
export function simulate(seed: number, steps: number): number {
  let [state, position, furthest] = [seed, 0, 0];
  for (let step = 0; step < steps; step++) {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    position += state < 2 ** 31 ? 1 : -1;
    furthest = Math.max(furthest, Math.abs(position));
  }
  return furthest;
}
