import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import type { Document, LineCounter, Pair } from "yaml";
import { messageOf, TsworkerError } from "@tsworker/protocol";

/** Loaded on first use, since most scripts read no config. */
export const yaml = (): typeof import("yaml") => createRequire(import.meta.url)("yaml") as typeof import("yaml");

/** The keys that lead from the top of the file to a value. */
export type Path = string[];

/** A YAML file that can say on which line a mistake is. */
export class ConfigDocument {
  private readonly file: string;
  private readonly lines: LineCounter;
  private readonly document: Document;
  private readonly readings: unknown[];

  constructor(file: string) {
    const { LineCounter, parseDocument } = yaml();
    const text = new TextDecoder().decode(readFileSync(file)).replace(/\r\n?/g, "\n");
    this.file = file;
    this.lines = new LineCounter();
    this.document = parseDocument(text, { merge: true, lineCounter: this.lines, prettyErrors: false });
    const [problem] = [...this.document.errors, ...this.document.warnings];
    if (problem) throw this.errorAt(problem.pos[0], `${problem.message}.`);
    const asText = parseDocument(text, { merge: true, schema: "failsafe" });
    this.readings = this.at([], () => [this.document.toJS() as unknown, asText.toJS() as unknown]);
  }

  /** The value as YAML types it. One that is left empty is undefined. */
  value(path: Path): unknown {
    return valueIn(this.readings[0], path) ?? undefined;
  }

  /** The value with all its scalars as they are written, so that `007` is not 7. */
  text(path: Path): unknown {
    return valueIn(this.readings[1], path);
  }

  /** Puts the line of `path` before any error that `read` throws. */
  at<T>(path: Path, read: () => T): T {
    try {
      return read();
    } catch (cause) {
      throw this.errorAt(this.offsetOf(path), messageOf(cause));
    }
  }

  private errorAt(offset: number | undefined, message: string): TsworkerError {
    const line = offset === undefined ? "" : `, line ${this.lines.linePos(offset).line}`;
    return new TsworkerError("INVALID_OPTION", `${this.file}${line}: ${message}`);
  }

  private offsetOf(path: Path): number | undefined {
    let [node, offset]: [unknown, number | undefined] = [this.document.contents, undefined];
    for (const name of path) {
      const pair = this.pairIn(node, name);
      if (!pair || !yaml().isScalar(pair.key)) break;
      [node, offset] = [pair.value, pair.key.range?.[0]];
    }
    return offset;
  }

  /** Follows aliases, and the maps that `<<` brings in. */
  private pairIn(node: unknown, name: string): Pair | undefined {
    const { isAlias, isMap, isScalar, isSeq } = yaml();
    if (isAlias(node)) return this.pairIn(node.resolve(this.document), name);
    if (isSeq(node)) return node.items.map((item) => this.pairIn(item, name)).find(Boolean);
    if (!isMap(node)) return undefined;
    const named = (wanted: string): Pair | undefined =>
      node.items.find(({ key }) => isScalar(key) && key.source === wanted);
    return named(name) ?? this.pairIn(named("<<")?.value, name);
  }
}

function valueIn(root: unknown, path: Path): unknown {
  return path.reduce((parent, key) => (parent as Record<string, unknown> | undefined)?.[key], root);
}
