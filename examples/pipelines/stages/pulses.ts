import { randomFrom, range } from "../random.ts";

export const TRACES = 120;
const [LENGTH, WIDTH] = [20_000, 200];

/** A detector's trace: noise, with a calibration pulse at its start and a second pulse somewhere later. */
export function record(seed: number): Float64Array {
  const random = randomFrom(seed);
  const trace = Float64Array.from({ length: LENGTH }, () => 2 * (random() - 0.5));
  for (const start of [0, WIDTH + Math.floor(random() * (LENGTH - 2 * WIDTH))])
    for (let at = 0; at < WIDTH; at++) trace[start + at]! += 2 * Math.exp(-at / 50) * Math.sin(at / 4);
  return trace;
}

/** The shape of a pulse, as the mean of all calibration pulses. It needs every trace at once. */
export function shapeOf(traces: Float64Array[]): number[] {
  return range(WIDTH).map((at) => traces.reduce((sum, trace) => sum + trace[at]!, 0) / traces.length);
}

/** Where the second pulse begins, by a matched filter. */
export function locate(trace: Float64Array, shape: number[]): number {
  let best = { start: 0, match: -Infinity };
  for (let start = WIDTH; start <= LENGTH - WIDTH; start++) {
    let match = 0;
    for (let at = 0; at < WIDTH; at++) match += shape[at]! * trace[start + at]!;
    if (match > best.match) best = { start, match };
  }
  return best.start;
}
