import { isDeepStrictEqual } from "node:util";
import { messageOf } from "@tsworker/protocol";
import {
  ABSENT,
  addSettingPaths,
  areItemsEqual,
  CLASS_LINK,
  createBlankInstance,
  createIntlObject,
  deserialize,
  FACETS,
  FULFILLED_LINK,
  getAtomFacet,
  getImportedValue,
  getSymbolById,
  groupEntries,
  listDeclaringClasses,
  matchesDescriptor,
  PARENT_LINK,
  readHostVariable,
  rebuildClosure,
  rebuildThreadLocal,
  SerializationError,
  type Cell,
  type RebuildContext,
  type EmptyVariable,
  type EncodedItem,
  type FacetName,
  type NodeDetails,
  type NodeRecord,
  type Variable,
} from "@tsworker/serialization";
import type { Slot } from "@tsworker/serialization";
import { describeNodePath } from "./node-locations.ts";
import type { StateHeap, StateNode } from "./state-heap.ts";
import { TrackedFacet } from "./tracked-facet.ts";
import { createUnavailableValue, isUnavailable } from "./unavailable-value.ts";

/** What `peekItem` returns for a node that does not exist yet. */
export const UNRESOLVED = Symbol("unresolved");

export function isNodeReference(item: EncodedItem): item is [nodeId: number] {
  return Array.isArray(item) && item.length === 1;
}

/** Whether an atom of the module can take the state of the script's. */
export function isInterchangeable(candidate: object, atom: object): boolean {
  const facet = getAtomFacet(atom);
  if (facet === undefined || facet !== getAtomFacet(candidate)) return isDeepStrictEqual(candidate, atom);
  const describe = (value: object): unknown[] => [
    Object.getPrototypeOf(value),
    Reflect.get(value, "byteLength"),
    value instanceof RegExp && String(value),
  ];
  return areItemsEqual(describe(candidate), describe(atom));
}

/** Makes the "settings" facet of `value` cover the paths that the script's does. */
export function addRecordedSettings(value: object, [, type, facets]: NodeRecord): void {
  const [name, items = []] = (type === "opaque" && facets.at(-1)) || [];
  if (name === "settings") addSettingPaths(value, items.filter((_, offset) => offset % 2 === 0) as string[]);
}

/** The class of an opaque node whose facets hold all of its state. */
function getEmptyClass([, type, facets, details]: NodeRecord): (new () => object) | undefined {
  return type === "opaque" && facets.length > 0 && facets[0]![0] !== "settings"
    ? [WeakMap, WeakSet, AbortController, EventTarget, Headers].find(({ name }) => name === details!.tag)
    : undefined;
}

/** Resolves the items of some records, and creates the nodes that no module object stands for. */
export class NodeBuilder {
  readonly records: Map<number, NodeRecord>;
  private readonly heap: StateHeap;
  private readonly atoms = new Map<NodeDetails, object>();
  private readonly surroundings: RebuildContext;
  private readonly pendingFills: (() => void)[] = [];

  constructor(heap: StateHeap, records: Map<number, NodeRecord>) {
    const { registry } = heap.source;
    this.heap = heap;
    this.records = records;
    this.surroundings = {
      registry,
      captures: [],
      emptyVariables: [],
      cells: new Map(),
      isSharedMutable: () => true,
      isArgumentState: () => false,
      getImport: (from) => getImportedValue(registry, from),
    };
  }

  getNode(id: number): StateNode {
    return this.heap.nodes.get(id) ?? this.createNode(this.records.get(id)!);
  }

  getAtom(details: NodeDetails): object {
    return this.atoms.getOrInsertComputed(details, () => deserialize(details.atom, this.heap.source) as object);
  }

  isVariable(item: EncodedItem): boolean {
    return isNodeReference(item) && this.records.get(item[0])![1] === "variable";
  }

  /** As `resolveItem`, but it creates no node. */
  peekItem(item: EncodedItem): unknown {
    return isNodeReference(item) ? (this.heap.nodes.get(item[0])?.value ?? UNRESOLVED) : this.resolveItem(item);
  }

  /** Each facet of `node`, with the items that the script has in it. */
  listFacetItems(node: StateNode, [id, type, facets, details]: NodeRecord): [TrackedFacet, unknown[]][] {
    if (isUnavailable(node.value)) return [];
    const getFacet = (name: FacetName, index: number): TrackedFacet =>
      (node.facets[index] ??= new TrackedFacet(name, node.value, id));
    const atomFacet = type === "atom" ? getAtomFacet(node.value) : undefined;
    if (atomFacet) return [[getFacet(atomFacet, 0), FACETS[atomFacet].read(this.getAtom(details!) as never)]];
    addRecordedSettings(node.value, [id, type, facets]);
    return facets.map(([name, items], index) => {
      // A cache passes its values to package code, and computes a missing entry again.
      const isOmitted = (offset: number): boolean =>
        items.slice(offset & ~1, (offset & ~1) + 2).some((item) => this.reachesUnavailableValue(item));
      const applied = name === "entries" ? items.filter((_, offset) => !isOmitted(offset)) : items;
      return [getFacet(name, index), this.resolveItems(getFacet(name, index), applied)];
    });
  }

  /** Whether `item` refers, at any depth, to a node that this thread neither has nor can create. */
  reachesUnavailableValue(item: EncodedItem): boolean {
    const ids = new Set(isNodeReference(item) ? item : []);
    for (const id of ids) {
      const [node, [, , facets, details]] = [this.heap.nodes.get(id), this.records.get(id)!];
      if (node?.isAdopted) continue;
      if (details?.rejection !== undefined && !details.intl && !getEmptyClass(this.records.get(id)!)) return true;
      const children = [...facets.flatMap(([, items]) => items), ...(details?.links ?? []).map(([, target]) => target)];
      for (const child of children) if (isNodeReference(child)) ids.add(child[0]);
    }
    return false;
  }

  resolveItems(facet: TrackedFacet, items: EncodedItem[]): unknown[] {
    const { stride } = FACETS[facet.facet];
    return items.map((item, index) => {
      if (!Array.isArray(item) || (item[0] !== "own" && item[0] !== "descriptor")) return this.resolveItem(item);
      facet.moduleEntries ??= groupEntries(facet.facet, FACETS[facet.facet].read(facet.target as never));
      if (item[0] === "descriptor") {
        const key = stride > 1 && this.resolveItem(items[index - (index % stride)]);
        const candidates =
          stride > 1 ? [facet.moduleEntries.get(key)?.[index % stride]] : [...facet.moduleEntries.keys()];
        return candidates.find((candidate) => matchesDescriptor(item, candidate)) ?? this.resolveItem(item);
      }
      const entry = facet.moduleEntries.get(this.resolveItem(items[index - (index % stride)]));
      const isOwn = item[1]?.some(([name, value]) => readHostVariable(name) !== value) ?? true;
      return entry && isOwn ? entry[index % stride] : this.resolveItem(item[2]);
    });
  }

  /** Call once every binding has its value, since functions link to bindings. */
  finishFunctions(): EmptyVariable[] {
    for (const fill of this.pendingFills) fill();
    return this.surroundings.emptyVariables;
  }

  private resolveItem(item: EncodedItem): unknown {
    if (!Array.isArray(item)) return item;
    if (isNodeReference(item)) return this.getNode(item[0]).value;
    switch (item[0]) {
      case "absent":
        return ABSENT;
      case "own":
      case "descriptor":
        return this.resolveItem(item[2]);
      case "serialized":
        return deserialize(item[1], this.heap.source);
      case "symbol":
        return getSymbolById(item[1], item[2]);
    }
  }

  private createNode(record: NodeRecord): StateNode {
    const [, type, , details] = record;
    let value: object;
    try {
      value = this.createValue(record);
    } catch (error) {
      const isCallable = type === "function" || details?.isCallable === true;
      value = createUnavailableValue(
        () => describeNodePath(this.heap, node),
        messageOf(error),
        isCallable,
        this.heap.onUnavailableUse,
      );
    }
    const node: StateNode = this.heap.addNode(record, value, false);
    if (details?.links)
      this.pendingFills.push(() => (node.links = details.links!.map(([name, item]) => [name, this.resolveItem(item)])));
    return node;
  }

  private createValue(record: NodeRecord): object {
    const [, type, facets, details] = record;
    if (details?.intl) return createIntlObject(details.intl);
    const EmptyClass = getEmptyClass(record);
    if (EmptyClass) return new EmptyClass();
    if (details?.rejection !== undefined) throw new SerializationError(details.rejection);
    if (type === "variable") return { value: undefined };
    if (type === "atom") return this.getAtom(details!);
    if (type === "function") return this.createFunction(details!);
    if (type === "proxy" || type === "promise") return this.createFromLinks(type, details!.links!);
    const blank = type === "array" ? [] : type === "map" ? new Map() : type === "set" ? new Set() : {};
    const [name, item] = details?.links?.[0] ?? [];
    if (name === undefined) return blank;
    const target = this.resolveItem(item) as { prototype: object } | null;
    if (isUnavailable(target)) throw new SerializationError("its class cannot be serialized");
    if (name !== CLASS_LINK) return Object.setPrototypeOf(blank, target) as object;
    const hasPrivateMembers =
      facets.some(([facet]) => facet === "private") || listDeclaringClasses(target!.prototype).length > 0;
    return Object.setPrototypeOf(
      hasPrivateMembers ? createBlankInstance(target!, blank) : blank,
      target!.prototype,
    ) as object;
  }

  private createFromLinks(type: "proxy" | "promise", links: [string, EncodedItem][]): object {
    const [value, handler] = links.map(([, item]) => this.resolveItem(item)) as [object, ProxyHandler<object>];
    if (isUnavailable(value)) throw new SerializationError(`it is a ${type} whose value cannot be serialized`);
    if (type === "proxy") return new Proxy(value, handler);
    const { promise, resolve, reject } = Promise.withResolvers();
    if (links[0]![0] === FULFILLED_LINK) resolve(value);
    else reject(value);
    // Only a task that awaits it should see the rejection.
    promise.catch(() => undefined);
    return promise;
  }

  private createFunction({ closure, links = [], threadLocalId }: NodeDetails): object {
    if (!closure) {
      const [target, self, ...args] = links.map(([, item]) => this.resolveItem(item)) as [() => unknown, ...unknown[]];
      if (threadLocalId !== undefined) return rebuildThreadLocal(this.heap.source.registry, threadLocalId, target);
      return Function.prototype.bind.call(target, self, ...args) as object;
    }
    // A slot is the index of a link here, and the parent class is the first.
    const readSlot = (slot: Slot): unknown => {
      const [, item] = links[slot as number]!;
      return this.isVariable(item) ? (this.resolveItem(item) as Cell).value : this.resolveItem(item);
    };
    const captured = links.flatMap(([name, item], index): Variable[] => {
      if (name === PARENT_LINK) return [];
      const key = this.isVariable(item) ? String(index) + JSON.stringify(item) : undefined;
      if (key !== undefined) this.surroundings.cells.set(key, this.resolveItem(item) as Cell);
      return [
        { name, kind: "copy", value: index, key, assigned: false, usedInClassDefinition: !isNodeReference(item) },
      ];
    });
    const { value, fill } = rebuildClosure(
      {
        ...closure,
        variables: [...closure.variables, ...captured],
        asClass: closure.asClass && { ...closure.asClass, parent: 0 },
      },
      { value: readSlot, filledValue: readSlot, fillProperties: () => undefined },
      this.surroundings,
    );
    this.pendingFills.push(fill!);
    return value as object;
  }
}
