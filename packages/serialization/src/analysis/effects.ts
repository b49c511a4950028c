// Decides what a task's writes to module state mean, from the trace of its reads and writes.
//
// A location is the last name on the way to a value, with one "*" for each computed key after it: `rows[i].x` is "x",
// and `grid[i][j]` is "grid**". A trailing "#" stands for the size of a collection, and "/" for all that it reaches.
// A write that is not a cache's is undone after the task, so an imprecise answer here does not change a result.
import { ARGUMENTS, getLocation, TRUTHINESS, type Guard, type Read, type Write } from "./access-trace.ts";
import { AccessTracer } from "./access-tracer.ts";

export interface Effects {
  hasWrites: boolean;
  /** Locations whose values from before the task reach its result. */
  carried: string[];
  /** Locations that the task overwrites before it reads them. */
  reset: string[];
  caches: CacheEffect[];
}

/** A location that is written only when it is found empty. */
export interface CacheEffect {
  location: string;
  /** The variables, and the parts of the task's arguments, that its value is computed from. */
  inputs: string[];
  argumentPaths: string[][];
  /** Locations inside its value that the task may change afterwards, and whose earlier values reach the result. */
  mutableContents: string[];
}

export function analyzeEffects(...parameters: ConstructorParameters<typeof AccessTracer>): Effects {
  const { observed, writes } = new AccessTracer(...parameters).trace();
  const firstResetTimes = new Map<string, number>();
  for (const write of writes)
    for (const location of write.resets) if (!firstResetTimes.has(location)) firstResetTimes.set(location, write.time);

  // What flows into an observed location is observed as well.
  const carried = new Set<string>();
  const lastReadTimes = new Map<string, number>();
  const pendingWrites = new Set(writes.filter(({ kind }) => kind !== "evict"));
  for (let reads = observed; reads.length > 0;) {
    for (const read of reads)
      for (const location of listReadLocations(read)) {
        lastReadTimes.set(location, Math.max(read.time, lastReadTimes.get(location) ?? 0));
        if (!(firstResetTimes.get(location)! < read.time)) carried.add(location);
      }
    const reachingWrites = [...pendingWrites].filter(({ path, time }) =>
      [getLocation(path), ...listAncestors(path).map((location) => `${location}/`)].some(
        (location) => lastReadTimes.get(location)! > time,
      ),
    );
    for (const write of reachingWrites) pendingWrites.delete(write);
    reads = reachingWrites.flatMap(({ sources }) => sources);
  }
  const scratch = listScratchLocations(writes);
  const reset = [...firstResetTimes.keys()]
    .filter((location) => !carried.has(location))
    .concat(
      scratch,
      scratch.map((location) => `${location}/`),
    );
  const caches = findCaches(writes, carried, new Set(reset), scratch);
  return {
    hasWrites: writes.length > 0,
    carried: [...carried].filter((location) => !scratch.includes(location.replace(/#$/, "*"))),
    reset,
    caches,
  };
}

/** Locations whose writes are undone without an error, since no sequence of values could repeat. */
function listScratchLocations(writes: Write[]): string[] {
  return [...Map.groupBy(writes, ({ path }) => getLocation(path))].flatMap(([location, ownWrites]) => {
    const methods = new Set(ownWrites.map(({ method }) => method));
    const isPool = methods.has("push") && methods.has("pop");
    const isOnlySorted = methods.size === 1 && methods.has("sort");
    // Such as the second value of a Box-Muller transform, which belongs to the generator that produced it.
    const isConsumedOnUse =
      !location.endsWith("*") &&
      ownWrites.some(
        ({ kind, sources, guards }) =>
          kind === "evict" &&
          !guards.some(({ locations }) => locations.includes(location)) &&
          sources.some(({ path }) => getLocation(path.filter((name) => name !== TRUTHINESS)) === location),
      );
    return isPool || isOnlySorted || isConsumedOnUse ? location : [];
  });
}

function findCaches(writes: Write[], carried: Set<string>, reset: Set<string>, scratch: string[]): CacheEffect[] {
  const writesByLocation = Map.groupBy(
    writes.filter(({ kind }) => kind !== "evict"),
    ({ path }) => getLocation(path),
  );
  const findOwnGuard = (write: Write): Guard | undefined =>
    write.guards.find(({ locations, isValid }) => isValid && locations.includes(getLocation(write.path)));
  const isCache = (location: string): boolean =>
    writesByLocation.get(location)?.every((write) => {
      const guard = findOwnGuard(write);
      // A set of seen items, or a table that numbers its keys, makes a result depend on the earlier tasks.
      const countsEntries = location.endsWith("*") && carried.has(`${location.slice(0, -1)}#`);
      return guard !== undefined && !(guard.isKeyed && (write.kind === "mark" || countsEntries));
    }) === true;
  const guardedLocations = new Set(
    [...writesByLocation.keys()].filter((location) => isCache(location) && !scratch.includes(location)),
  );

  // What is written while a whole value is initialized belongs to it, and is discarded with it.
  const findInitialization = (write: Write): Guard | undefined =>
    write.guards.find(
      ({ locations, isValid, isKeyed, isKeyComparison }) =>
        isValid &&
        !isKeyed &&
        !(isKeyComparison && write.resets.length === 0) &&
        locations.some((location) => guardedLocations.has(location)),
    );
  const isCached = (location: string): boolean =>
    guardedLocations.has(location) || writesByLocation.get(location)!.every(findInitialization);
  const mutations = [...writesByLocation]
    .filter(([location]) => !isCached(location) && !reset.has(location))
    .flatMap(([, locationWrites]) => locationWrites)
    .filter(({ path }) => {
      const location = getLocation(path);
      return carried.has(location) || carried.has(location.replace(/\*$/, "#"));
    });
  return [...writesByLocation].flatMap(([location, locationWrites]) => {
    if (!isCached(location)) return [];
    const guards = new Set(locationWrites.flatMap((write) => findInitialization(write) ?? []));
    const related = writes.filter(
      (write) => locationWrites.includes(write) || write.guards.some((guard) => guards.has(guard)),
    );
    const keys = related.flatMap(({ keys, guards }) => [...keys, ...guards.flatMap((guard) => guard.keys)]);
    const isCoveredByKey = ({ path }: Read): boolean =>
      keys.some((key) => key.path.every((name, index) => name === path[index]));
    const paths = related.flatMap(({ sources }) =>
      sources.filter((source) => !isCoveredByKey(source)).map(({ path }) => path),
    );
    const argumentPaths = paths
      .filter(([root]) => root === ARGUMENTS)
      .map((path) =>
        path
          .slice(1, path.includes("*") ? path.indexOf("*") : undefined)
          .filter((name) => name !== "#" && name !== TRUTHINESS),
      );
    return {
      location,
      inputs: [...new Set(paths.map(([root]) => root!))].filter((root) => root !== ARGUMENTS),
      argumentPaths: [...new Map(argumentPaths.map((path) => [path.join(), path])).values()],
      mutableContents: [
        ...new Set(
          mutations.filter(({ path }) => listAncestors(path).includes(location)).map(({ path }) => getLocation(path)),
        ),
      ],
    };
  });
}

function listReadLocations({ path }: Read): string[] {
  if (path[0] === ARGUMENTS) return [];
  return path.at(-1) === "#"
    ? [...listAncestors(path), getLocation(path)]
    : [...listAncestors(path), getLocation(path), `${getLocation(path)}/`];
}

function listAncestors(path: string[]): string[] {
  return path.slice(0, -1).map((_, index) => getLocation(path.slice(0, index + 1)));
}
