import { randomFrom, range } from "../random.ts";

/** The settings of xz to try: bits of literal context, and of position. */
export const SETTINGS = range(5).flatMap((lc) => range(4).map((pb) => `preset=6,lc=${lc},pb=${pb}`));

export function argumentsFor(setting: string, file: string): string[] {
  return ["--threads=2", "--block-size=256KiB", `--lzma2=${setting}`, "--stdout", file];
}

/** Stands in for an instrument's readings: a random walk, in 32-bit numbers. */
export function readings(): Int32Array {
  const random = randomFrom(1);
  let level = 0;
  return Int32Array.from({ length: 2 ** 17 }, () => (level += Math.round(40 * (random() - 0.5))));
}
