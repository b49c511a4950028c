// A task may go on to change what it has cached, as with a lazily created generator. That must not reach later tasks.
import { types } from "node:util";
import {
  FACETS,
  getAtomFacet,
  getContainerType,
  getValueOffset,
  getVariableCell,
  inspectClosure,
  isUnchanged,
  listFacets,
  takeSnapshot,
  type FacetName,
  type FacetSnapshot,
} from "@tsworker/serialization";
import type { TrackedFacet } from "./tracked-facet.ts";

/** Bounds the search in a large model. */
const MAX_VISITED_OBJECTS = 20_000;

/** The parts of one cache that the task's code may change and whose values reach its result. */
export class CacheContents {
  private readonly entries: [location: string, key: unknown, FacetSnapshot][] = [];
  private readonly mutable: ReadonlySet<string>;

  /** `mutable` lists those parts by their locations in the effect analysis. */
  constructor(facet: TrackedFacet, location: string, mutable: ReadonlySet<string>) {
    this.mutable = mutable;
    this.addValues(FACETS[facet.facet].read(facet.target as never), location);
  }

  private addValues(roots: unknown[], location: string): void {
    const { mutable } = this;
    const locations = new Map<unknown, string>();
    const addChild = (value: unknown, childLocation: string): void => {
      if (Object(value) === value && locations.size < MAX_VISITED_OBJECTS) locations.getOrInsert(value, childLocation);
    };
    for (const item of roots) addChild(item, location);
    for (const [value, holder] of locations as Map<object, string>) {
      for (const [name, target, variable] of listObjectFacets(value)) {
        const snapshot = takeSnapshot(name, target);
        const { stride } = FACETS[name];
        const isNamed = name === "properties" || name === "private";
        if (mutable.has(variable ?? `${holder}*`)) this.entries.push([variable ?? holder, undefined, snapshot]);
        for (let index = 0; index < snapshot.items.length && name !== "bytes"; index += stride) {
          const key = snapshot.items[index];
          if (isNamed && mutable.has(key as string)) this.entries.push([key as string, key, snapshot]);
          addChild(snapshot.items[index + getValueOffset(name)], variable ?? (isNamed ? String(key) : `${holder}*`));
        }
      }
      if (types.isPromise(value))
        value.then(
          (result) => this.addValues([result], holder),
          () => undefined,
        );
    }
  }

  /** The name of a part that has changed since the cache was filled. */
  findChange(): string | undefined {
    return this.entries.find(([, key, snapshot]) => {
      if (isUnchanged(snapshot)) return false;
      if (key === undefined) return true;
      const { items } = takeSnapshot(snapshot.facet, snapshot.target);
      const offset = getValueOffset(snapshot.facet);
      return !Object.is(items[items.indexOf(key) + offset], snapshot.items[snapshot.items.indexOf(key) + offset]);
    })?.[0];
  }
}

function listObjectFacets(value: object): [FacetName, target: object, variable?: string][] {
  if (types.isProxy(value)) return [];
  if (typeof value === "function") {
    const variables = inspectClosure(value)?.analysis.freeVariables ?? [];
    return variables
      .filter(
        ({ isModuleVariable, declaredAt, assignedInFunction }) =>
          !isModuleVariable && declaredAt !== undefined && assignedInFunction,
      )
      .map(({ name }) => ["cell", getVariableCell(value, name), name]);
  }
  const container = getContainerType(value);
  const facets = container ? listFacets(container.type, value, false) : [getAtomFacet(value) ?? []].flat();
  return facets.map((facet) => [facet, value]);
}
