// The project module whose functions `against.ts` submits.
export const config = { steps: 10, rate: 0.05, label: "baseline" };

const table = Array.from({ length: 100_000 }, (_, index) => ({ id: index, weight: index % 7 }));

export function increment(x: number): number {
  return x + 1;
}

export function applyConfig(x: number): number {
  return x * config.steps + config.rate;
}

export function lookUpWeight(x: number): number {
  return table[x % 100_000]!.weight;
}
