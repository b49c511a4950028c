import { Random } from "./random.ts";
import { SourceFile } from "./source-file.ts";

/** The files of one generated project, with the source of its random choices, names and values. */
export class Project {
  files = [];
  #nameCount = 0;
  #valueCount = 10;
  #formats;

  constructor(seed) {
    this.seed = seed;
    this.directoryName = `seed-${seed}`;
    this.random = new Random(seed);
    // Without the seed in their names, the modules of different projects declare the same names.
    this.hasUniqueNames = this.random.drawBoolean();
    this.#formats = this.random.pickItem([["mjs"], ["cjs"], ["mjs", "cjs"]]);
    this.modules = this.random.createList(1, 4, (rank) => this.createFile("module", rank));
    const format = this.random.pickItem(this.#formats);
    this.script = new SourceFile(this, { baseName: "script", format, rank: this.modules.length, isScript: true });
  }

  createFile(prefix, rank, format = this.random.pickItem(this.#formats)) {
    const file = new SourceFile(this, { baseName: `${prefix}${this.files.length}`, format, rank });
    this.files.push(file);
    return file;
  }

  /** Several projects share one entry script, so a name in it always has the seed. */
  createName(prefix, file) {
    return `${prefix}${this.#nameCount++}${file.isScript || this.hasUniqueNames ? `_${this.seed}` : ""}`;
  }

  /** A positive integer that no earlier call returned, so that a stale value changes the result. */
  createValue() {
    return ++this.#valueCount;
  }

  pickModule() {
    return this.random.pickItem(this.modules);
  }

  /** A file that may refer to the bindings of rank `minRank`. */
  pickFile(minRank, scriptProbability = 0.2) {
    if (minRank === this.script.rank || this.random.drawBoolean(scriptProbability)) return this.script;
    return this.random.pickItem(this.modules.slice(minRank));
  }
}
