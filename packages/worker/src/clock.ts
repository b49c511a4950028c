/** Bound now, since a task may put a fake in its place. */
const sinceStartMs = performance.now.bind(performance);

const ORIGIN_MS = -sinceStartMs() + Number(process.hrtime.bigint()) / 1e6;

/** The host's steady clock, which all threads of a worker share, in whole microseconds. */
export function clockUs(): number {
  return Math.floor(1000 * (ORIGIN_MS + sinceStartMs()));
}
