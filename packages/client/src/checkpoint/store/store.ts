import { accessSync, constants, mkdirSync, realpathSync } from "node:fs";
import { invalidOption, messageOf, TsworkerError } from "@tsworker/protocol";
import { BigMap } from "./big-map.ts";
import { EarlierRuns, type FoundRecord } from "./earlier-runs.ts";
import type { Simple } from "./format.ts";
import { RunFile } from "./run-file.ts";

/** More would only bury the first ones. */
const MAX_WARNINGS = 10;

/** By folder, for the whole process: identical calls are numbered across all of a script's clients. */
const stores = new Map<string, Store>();

/** A checkpoint folder. */
export class Store {
  readonly file: RunFile;
  private readonly folder: string;
  private readonly earlier: EarlierRuns;
  private readonly groups = new Map<string, Group>();
  private readonly warnings = new Set<string>();

  static at(folder: string): Store {
    let store = stores.get(folder);
    if (store) return store;
    try {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      accessSync(folder, constants.W_OK);
      const real = realpathSync(folder);
      store = stores.get(real) ?? new Store(real);
      stores.set(real, store).set(folder, store);
      return store;
    } catch (error) {
      if (error instanceof TsworkerError) throw error;
      throw invalidOption("checkpoint", folder, `give a folder that you can read and write (${messageOf(error)})`);
    }
  }

  private constructor(folder: string) {
    this.folder = folder;
    this.earlier = new EarlierRuns(folder, (path) => this.warn(`${path} is damaged, so some tasks may run again.`));
    this.file = new RunFile(folder, (error) => this.warnUnsaved(messageOf(error)));
  }

  group(name: string): Group {
    return this.groups.getOrInsertComputed(name, () => new Group(name, this.earlier));
  }

  warnUnsaved(why: string): void {
    this.warn(`a result was not saved in ${this.folder}, so its task will run again next time: ${why}.`);
  }

  warnUnread(why: string): void {
    this.warn(`a result in ${this.folder} cannot be used, so its task runs again: ${why}.`);
  }

  private warn(text: string): void {
    if (this.warnings.has(text) || this.warnings.size >= MAX_WARNINGS) return;
    this.warnings.add(text);
    process.stderr.write(`tsworker: ${text}\n`);
  }
}

/** The tasks of one call. A key is used once in a run, so what this run saves is never looked up. */
export class Group {
  readonly name: string;
  private readonly counts = new BigMap<Simple, number>();
  private saved: BigMap<Simple, (FoundRecord | undefined)[]> | undefined;

  constructor(name: string, earlier: EarlierRuns) {
    this.name = name;
    earlier.take(name, (record) => {
      const saved = (this.saved ??= new BigMap());
      let records = saved.get(record.item);
      if (!records) saved.set(record.item, (records = [undefined]));
      records[record.number] = record;
    });
  }

  get hasRecords(): boolean {
    return this.saved !== undefined;
  }

  /** The number of this task among identical ones, from 0. */
  nextNumber(item: Simple): number {
    const number = this.counts.get(item) ?? 0;
    this.counts.set(item, number + 1);
    return number;
  }

  take(item: Simple, number: number): FoundRecord | undefined {
    const records = this.saved?.get(item);
    const record = records?.[number];
    if (record) records[number] = undefined;
    return record;
  }
}
