// Pairs the script's objects with those that this thread's modules created, so that a module whose state the script has
// not changed stays exactly as it loaded. An object without a counterpart is created from its record instead.
import { types } from "node:util";
import {
  bindSymbol,
  computeSignature,
  FACETS,
  getContainerType,
  getParentClass,
  getPrototypeLink,
  getTag,
  getVariableCell,
  groupEntries,
  inspectFunction,
  isPromisePending,
  isFixedAccessor,
  isSameVariable,
  LEXICAL_THIS,
  listInternalLinks,
  listWrappedValues,
  lookUpVariable,
  matchesDescriptor,
  PARENT_LINK,
  readLexicalThis,
  readPrivateFields,
  UNMATCHED_TAG,
  WRAPPED_LINK,
  type Cell,
  type EncodedItem,
  type FacetName,
  type FunctionInternals,
  type NodeRecord,
} from "@tsworker/serialization";
import {
  addRecordedSettings,
  isInterchangeable,
  isNodeReference,
  UNRESOLVED,
  type NodeBuilder,
} from "./node-builder.ts";
import type { StateHeap, StateNode } from "./state-heap.ts";
import { isUnavailable } from "./unavailable-value.ts";

type Pair = [item: EncodedItem, candidate: unknown];
type WeakMapEntries = [WeakMap<object, unknown>, items: EncodedItem[]];

const adoptedSymbols = new Set<symbol | string>();

/** `roots` pairs the value of each binding in the script with the one that its module gave it here. */
export function adoptModuleObjects(heap: StateHeap, builder: NodeBuilder, roots: Pair[]): void {
  for (const [id, , , details] of builder.records.values()) {
    const node = details?.tag === UNMATCHED_TAG ? heap.nodes.get(id) : undefined;
    if (node?.isAdopted) heap.removeNode(node);
  }
  const weakCollections = adoptPairs(heap, builder, roots);
  // The entries of a WeakMap have no order, so a value is paired once its key is.
  for (const [collection, items] of weakCollections) {
    const pairs = items.flatMap((key, index): Pair[] =>
      index % 2 === 0 ? [[items[index + 1], collection.get(builder.peekItem(key) as object)]] : [],
    );
    weakCollections.push(...adoptPairs(heap, builder, pairs));
  }
  removeMismatchedNodes(heap, builder);
}

/** Returns the adopted WeakMaps, whose entries are left to pair. */
function adoptPairs(heap: StateHeap, builder: NodeBuilder, roots: Pair[]): WeakMapEntries[] {
  const weakMaps: WeakMapEntries[] = [];
  // Objects with equal contents are paired first, or one that the script has moved would take another's counterpart.
  const [queue, deferred] = [[...roots], [] as Pair[]];
  for (let [index, deferredIndex] = [0, 0]; index < queue.length || deferredIndex < deferred.length;) {
    const isDeferred = index === queue.length;
    const pair = isDeferred ? deferred[deferredIndex++]! : queue[index++]!;
    const [item, candidate] = pair as [EncodedItem, object];
    if (Array.isArray(item) && item[0] === "symbol") adoptSymbol(item[1], item[2], candidate);
    if (
      !isNodeReference(item) ||
      heap.nodes.has(item[0]) ||
      Object(candidate) !== candidate ||
      heap.nodesByValue.has(candidate)
    )
      continue;
    const record = builder.records.get(item[0])!;
    if (!isCompatible(record, candidate, builder)) continue;
    addRecordedSettings(candidate, record);
    const ownItems = record[2].map(([facet]) => FACETS[facet].read(candidate as never));
    if (!isDeferred && !record[2].every(([, items], facetIndex) => hasEqualPrimitives(items, ownItems[facetIndex]!))) {
      deferred.push(pair);
      continue;
    }
    const node = heap.addNode(record, candidate, true);
    node.links = readLinks(record, candidate, builder);
    record[3]?.links?.forEach(([, target], linkIndex) => queue.push([target, node.links[linkIndex]?.[1]]));
    record[2].forEach(([facet, items], facetIndex) => {
      if (facet !== "weak") pairItems(facet, items, ownItems[facetIndex]!, queue);
      else if (types.isWeakMap(candidate)) weakMaps.push([candidate, items]);
    });
  }
  return weakMaps;
}

/** What cannot be changed must already match, which depends on what else is paired. */
function removeMismatchedNodes(heap: StateHeap, builder: NodeBuilder): void {
  const fixedRecords = [...builder.records.values()].filter(([id, type, facets, details]) => {
    const node = heap.nodes.get(id);
    return (
      node &&
      type !== "opaque" &&
      type !== "atom" &&
      // A promise that was pending when it was adopted has no result to compare.
      !(type === "promise" && node.links.length === 0) &&
      !isUnavailable(node.value) &&
      (details?.links?.length || !Object.isExtensible(node.value) || listFixedGetters(facets).length > 0)
    );
  });
  for (let hasRemoved = true; hasRemoved;) {
    hasRemoved = false;
    for (const record of fixedRecords) {
      const node = heap.nodes.get(record[0]);
      if (!node || matchesFixedParts(node, record, builder)) continue;
      heap.removeNode(node);
      hasRemoved = true;
    }
  }
}

/** The accessors that cannot be redefined. */
function listFixedGetters(facets: NodeRecord[2]): [key: string, getter: EncodedItem][] {
  const items = facets.find(([facet]) => facet === "properties")?.[1] ?? [];
  const getters: [string, EncodedItem][] = [];
  for (let index = 0; index < items.length; index += FACETS.properties.stride) {
    const key = items[index];
    if (typeof key === "string" && isFixedAccessor(items[index + 1] as number)) getters.push([key, items[index + 2]]);
  }
  return getters;
}

function adoptSymbol(id: string, description: string | undefined, candidate: unknown): void {
  if (
    typeof candidate !== "symbol" ||
    candidate.description !== description ||
    adoptedSymbols.has(candidate) ||
    adoptedSymbols.has(id)
  )
    return;
  adoptedSymbols.add(candidate).add(id);
  bindSymbol(id, candidate);
}

function pairItems(facet: FacetName, items: EncodedItem[], ownItems: unknown[], pairs: Pair[]): void {
  const { stride } = FACETS[facet];
  let ownEntries: Map<unknown, unknown[]> | undefined;
  for (let start = 0; start < items.length; start += stride) {
    const key = items[start];
    let entry: unknown[] | undefined;
    for (let offset = 0; offset < stride; offset++) {
      if (!Array.isArray(items[start + offset])) continue;
      // A key that is an object or a symbol has no counterpart yet, so its entry is paired by position.
      const isByPosition = stride === 1 || Array.isArray(key) || key === ownItems[start];
      entry ??= isByPosition
        ? ownItems.slice(start, start + stride)
        : (ownEntries ??= groupEntries(facet, ownItems)).get(key);
      if (entry) pairs.push([items[start + offset], entry[offset]]);
    }
  }
}

function isCompatible([, type, facets, details]: NodeRecord, candidate: object, builder: NodeBuilder): boolean {
  switch (type) {
    case "variable":
      return true;
    case "proxy":
      return types.isProxy(candidate);
    case "promise": {
      if (!types.isPromise(candidate)) return false;
      const [name, result] = details!.links![0]!;
      return isPromisePending(candidate)
        ? details!.acceptsPending === true || builder.reachesUnavailableValue(result)
        : listInternalLinks(candidate)[0]![0] === name;
    }
    case "opaque":
      return (
        details!.tag !== UNMATCHED_TAG &&
        getTag(candidate) === details!.tag &&
        (details!.signature === undefined || computeSignature(candidate) === details!.signature)
      );
    case "function":
      return typeof candidate === "function" && getTag(candidate) === details!.tag;
    case "atom":
      return isInterchangeable(candidate, builder.getAtom(details!));
    default: {
      if (typeof candidate !== "object" || getContainerType(candidate)?.type !== type) return false;
      const link = getPrototypeLink(candidate);
      return (
        link?.[0] === details?.links?.[0]?.[0] &&
        (!link || facets.some(([facet]) => facet === "private") === readPrivateFields(candidate).length > 0)
      );
    }
  }
}

function hasEqualPrimitives(items: EncodedItem[], ownItems: unknown[]): boolean {
  return (
    items.length === ownItems.length &&
    items.every((item, index) => Array.isArray(item) || Object.is(item, ownItems[index]))
  );
}

function readLinks([, type, , details]: NodeRecord, candidate: object, builder: NodeBuilder): StateNode["links"] {
  const links = details?.links ?? [];
  if (type === "proxy" || type === "promise") return listInternalLinks(candidate);
  if (type !== "function") return links.length > 0 ? [getPrototypeLink(candidate)!] : [];
  const wrapped = links[0]?.[0] === WRAPPED_LINK ? listWrappedValues(candidate) : undefined;
  let scopes: FunctionInternals["scopes"] | undefined;
  return links.map(([name, item], index) => {
    if (name === WRAPPED_LINK) return [name, wrapped?.[index]];
    if (name === PARENT_LINK) return [name, getParentClass(candidate)];
    if (name === LEXICAL_THIS) return [name, readLexicalThis(candidate)];
    if (builder.isVariable(item)) return [name, getVariableCell(candidate, name)];
    return [name, lookUpVariable((scopes ??= inspectFunction(candidate).scopes), name)?.value];
  });
}

function matchesFixedParts(node: StateNode, [, type, facets, details]: NodeRecord, builder: NodeBuilder): boolean {
  const matchesLinks = (details?.links ?? []).every(([, item], index) => {
    const [expected, actual] = [builder.peekItem(item), node.links[index]?.[1]];
    return builder.isVariable(item) && expected !== UNRESOLVED
      ? isSameVariable(expected as Cell, actual as Cell)
      : Object.is(expected, actual) || matchesDescriptor(item, actual);
  });
  // A module that the script loaded after sending it may have been compiled differently, as under tsx.
  const matchesGetters = listFixedGetters(facets).every(([key, getter]) => {
    const own: { get?: unknown; configurable?: boolean } | undefined = Object.getOwnPropertyDescriptor(node.value, key);
    return own?.configurable !== false || !isNodeReference(getter) || builder.peekItem(getter) === own.get;
  });
  if (!matchesGetters) return false;
  if (!matchesLinks || type === "proxy" || type === "promise" || Object.isExtensible(node.value)) return matchesLinks;
  const isOwn = (item: EncodedItem): boolean => Array.isArray(item) && item[0] === "own";
  return (
    details?.isNonExtensible === true &&
    facets.every(([facet, items]) => {
      if (facet !== "properties" && facet !== "array") return true;
      const ownItems = FACETS[facet].read(node.value as never);
      return (
        items.length === ownItems.length &&
        items.every(
          (item, index) =>
            isOwn(item) ||
            matchesDescriptor(item, ownItems[index]) ||
            Object.is(builder.peekItem(item), ownItems[index]),
        )
      );
    })
  );
}
