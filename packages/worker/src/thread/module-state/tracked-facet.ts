import {
  areItemsEqual,
  FACETS,
  groupEntries,
  isUnchanged,
  restoreSnapshot,
  takeSnapshot,
  type FacetName,
  type FacetSnapshot,
} from "@tsworker/serialization";
import { isUnavailable } from "./unavailable-value.ts";

/** The key of a change to a facet without keys, or of one that covers all entries. */
export const ALL_ENTRIES = Symbol.for("tsworker.allEntries");

/** The location of a package's cache whose writes the effect analysis does not recognize. */
export const UNANALYZED_CACHE = "[[Cache]]";

/** An entry's new contents, or undefined if it was deleted. */
export type FacetChange = [key: unknown, entry: unknown[] | undefined];

/** What a cache was filled under. It is discarded when a task has other inputs. */
export interface CacheFill {
  location: string;
  fingerprint: string;
  argumentValues: unknown[];
  /** For a cache with unknown inputs: the hash of each binding that tasks have reached since it was filled. */
  reachedHashes?: Map<string, string>;
}

/** An entry that is the worker's own, because a setup wrote it or a task filled it as a cache. */
interface Override {
  entry: unknown[] | undefined;
  /** The script's entry at the time. If the script changes it, the script's wins. */
  scriptEntry: unknown[] | undefined;
  cache: CacheFill | undefined;
}

/** A collection that a setup has filled with this many items is no longer compared after each task. */
const MAX_WATCHED_SETUP_ITEMS = 2000;

/** One facet of a module's object on a worker. `items` is what each task must find in it. */
export class TrackedFacet implements FacetSnapshot {
  readonly facet: FacetName;
  readonly target: object;
  /** The same on every thread. */
  readonly key: string | number;
  items: unknown[];
  scriptItems: unknown[];
  /** Its entries as the module created them, if the script has any that stay the worker's own. */
  moduleEntries: Map<unknown, unknown[]> | undefined = undefined;
  overrides: Map<unknown, Override> | undefined = undefined;
  isWatched = true;

  constructor(facet: FacetName, target: object, key: string | number, items: unknown[] = []) {
    this.facet = facet;
    this.target = target;
    this.key = key;
    this.items = this.scriptItems = items;
  }

  /** False if the target cannot take the new items. */
  setScriptItems(items: unknown[]): boolean {
    this.scriptItems = items;
    const getScriptEntry = this.overrides && this.indexScriptEntries();
    for (const [key, { scriptEntry }] of this.overrides ?? []) {
      const entry = getScriptEntry!(key);
      if (!areItemsEqual(entry, scriptEntry) && !entry?.some(isUnavailable)) this.overrides!.delete(key);
    }
    this.mergeOverrides();
    return this.write();
  }

  /** Makes changes that the target already has permanent. */
  addOverrides(changes: FacetChange[], cache: CacheFill | undefined): void {
    const getScriptEntry = this.indexScriptEntries();
    for (const [key, entry] of changes)
      (this.overrides ??= new Map()).set(key, { entry, scriptEntry: getScriptEntry(key), cache });
    this.mergeOverrides();
  }

  /** Returns whether any cache is left. */
  discardCaches(isStale: (cache: CacheFill) => boolean): boolean {
    let [hasCaches, hasDiscarded] = [false, false];
    for (const [key, { cache }] of this.overrides ?? []) {
      if (cache && isStale(cache)) hasDiscarded = this.overrides!.delete(key);
      else hasCaches ||= cache !== undefined;
    }
    if (!hasDiscarded) return hasCaches;
    this.mergeOverrides();
    this.write();
    return hasCaches;
  }

  hasChanged(): boolean {
    return this.isWatched && !isUnchanged(this);
  }

  listChanges(): FacetChange[] {
    const { items } = takeSnapshot(this.facet, this.target);
    if (FACETS[this.facet].stride === 1) return [[ALL_ENTRIES, items]];
    const [before, after] = [groupEntries(this.facet, this.items), groupEntries(this.facet, items)];
    return [...new Set([...before.keys(), ...after.keys()])]
      .filter((key) => !areItemsEqual(before.get(key), after.get(key)))
      .map((key) => [key, after.get(key)]);
  }

  /** Writes the expected items with `changes` on top, which stay changes. False if the target cannot take them. */
  write(changes: FacetChange[] = []): boolean {
    if (this.overrides?.get(ALL_ENTRIES)?.cache) return true;
    return restoreSnapshot(
      changes.length === 0
        ? this
        : { facet: this.facet, target: this.target, items: this.applyChanges(this.items, changes) },
    );
  }

  private mergeOverrides(): void {
    const { overrides } = this;
    this.items = overrides?.size
      ? this.applyChanges(
          this.scriptItems,
          Array.from(overrides, ([key, { entry }]) => [key, entry]),
        )
      : this.scriptItems;
    const isLargeOverride = overrides?.size ? this.items.length > MAX_WATCHED_SETUP_ITEMS : false;
    this.isWatched = !isLargeOverride && !overrides?.get(ALL_ENTRIES)?.cache;
  }

  private applyChanges(items: unknown[], changes: FacetChange[]): unknown[] {
    const replacement = changes.find(([key]) => key === ALL_ENTRIES);
    if (replacement) return replacement[1]!;
    const entries = groupEntries(this.facet, items);
    for (const [key, entry] of changes) {
      if (entry) entries.set(key, entry);
      else entries.delete(key);
    }
    return [...entries.values()].flat();
  }

  private indexScriptEntries(): (key: unknown) => unknown[] | undefined {
    let entries: Map<unknown, unknown[]> | undefined;
    return (key) =>
      key === ALL_ENTRIES ? this.scriptItems : (entries ??= groupEntries(this.facet, this.scriptItems)).get(key);
  }
}
