import { randomFrom, range } from "../random.ts";

export const [PARTS, ROUNDS] = [8, 40];
const [ROWS, FEATURES] = [100_000, 8];

/** Rows of features, each followed by a label that depends on them. */
export function makeTable(): Float64Array {
  const random = randomFrom(7);
  const table = new Float64Array(ROWS * (FEATURES + 1));
  for (let at = 0; at < table.length; at += FEATURES + 1) {
    let score = 0;
    for (let column = 0; column < FEATURES; column++) score += (column - 3) * (table[at + column] = random() - 0.5);
    table[at + FEATURES] = Number(random() < 1 / (1 + Math.exp(-score)));
  }
  return table;
}

/** One part of the table's share in the gradient of the logistic loss. */
export function gradientOf(part: number, table: Float64Array, weights: number[]): number[] {
  const gradient = weights.map(() => 0);
  for (let at = part * (FEATURES + 1); at < table.length; at += PARTS * (FEATURES + 1)) {
    let score = 0;
    for (let column = 0; column < FEATURES; column++) score += weights[column]! * table[at + column]!;
    const error = 1 / (1 + Math.exp(-score)) - table[at + FEATURES]!;
    for (let column = 0; column < FEATURES; column++) gradient[column]! += (error * table[at + column]!) / ROWS;
  }
  return gradient;
}

/** Gradient descent with momentum. */
export class Optimiser {
  #weights = range(FEATURES).map(() => 0);
  #velocity = this.#weights;

  /** Takes the gradient in parts, and returns the new weights. */
  step(parts: number[][]): number[] {
    this.#velocity = this.#velocity.map((speed, column) =>
      parts.reduce((sum, part) => sum - 20 * part[column]!, 0.7 * speed),
    );
    return (this.#weights = this.#weights.map((weight, column) => weight + this.#velocity[column]!));
  }
}
