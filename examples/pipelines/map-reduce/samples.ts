import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { randomFrom, range } from "../random.ts";

const SPECIES = ["alder", "birch", "hazel", "oak", "pine"];

/** Pollen grains by species. */
export type Tally = Map<string, number>;

/** Stands in for field data: a YAML file for each sample. */
export function writeSamples(folder: string, count: number): void {
  mkdirSync(folder, { recursive: true });
  for (const id of range(count)) {
    const random = randomFrom(id);
    const counts = SPECIES.filter(() => random() < 0.7).map((species) => ({
      species,
      grains: Math.floor(100 * random()),
    }));
    writeFileSync(join(folder, `sample-${id}.yaml`), stringify({ id, counts }));
  }
}

export function tallyOf(file: string): Tally {
  const { counts } = parse(readFileSync(file, "utf8")) as { counts: { species: string; grains: number }[] };
  return new Map(counts.map(({ species, grains }) => [species, grains]));
}

export function merge(left: Tally, right: Tally): Tally {
  const merged = new Map(left);
  for (const [species, grains] of right) merged.set(species, (merged.get(species) ?? 0) + grains);
  return merged;
}
