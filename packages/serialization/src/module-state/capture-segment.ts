import { inspect, types } from "node:util";
import { encode, isProcessEnvironment, TsworkerError } from "@tsworker/protocol";
import { readProxyParts } from "../analysis/internal-slots.ts";
import { isAssignedInFunction } from "../analysis/module-variables.ts";
import { asNode } from "../analysis/syntax.ts";
import { isDefinedBySource } from "../closures/describe-closure.ts";
import { GLOBALS } from "../closures/descriptors.ts";
import { IS_FUTURE, listArtifactKeys, NOT_SERIALIZABLE_REASON, Serializer } from "../closures/serializer.ts";
import { getThreadLocal } from "../closures/thread-local.ts";
import { computeHash, type CodeRegistry } from "../modules/code-registry.ts";
import { isMockFunction } from "../modules/vitest-runner.ts";
import { findBuiltinObject } from "../values/builtin-objects.ts";
import { isSimple, serialize } from "../values/graph-writer.ts";
import { hasOnlyIndexKeys } from "../values/properties.ts";
import { reduceValue } from "../values/reducers.ts";
import { getSymbolId, isUniqueSymbol } from "../values/symbols.ts";
import { measureData } from "./data-shape.ts";
import type { Binding } from "./bindings.ts";
import { isUnsetGlobal } from "./built-in-patches.ts";
import {
  ABSENT,
  FACETS,
  getAtomFacet,
  getValueOffset,
  isKeyedCollection,
  takeSnapshot,
  type FacetName,
  type FacetSnapshot,
} from "./facets.ts";
import { DESCRIPTOR_REJECTION, getOpenFileId, isDescriptorNumber } from "./file-descriptors.ts";
import type { FunctionInfo } from "./function-info.ts";
import type { HostFact } from "./initializers.ts";
import { getIntlRecipe } from "./intl-objects.ts";
import {
  computeSignature,
  getContainerType,
  getPrototypeLink,
  getTag,
  listFacets,
  listInternalLinks,
} from "./node-types.ts";
import { addSettingPaths, listOpaqueFacets, listOptionKeys } from "./opaque-facets.ts";
import { scanPackageValue, type PackageValueScan } from "./package-values.ts";
import { getFunctionToken, type FunctionToken, type ReachedCode } from "./reached-code.ts";
import { isReplacedBySetter } from "./replaced-variables.ts";
import {
  getBindingLabel,
  readHostVariable,
  HANDLER_LINK,
  UNMATCHED_TAG,
  WRAPPED_LINK,
  type EncodedItem,
  type NodeRecord,
  type NodeType,
  type SegmentRecord,
} from "./state-format.ts";
import { isSentWeakCollection } from "./weak-facets.ts";

/** One binding with everything that it reaches, as the script had it at some moment. */
export interface Segment {
  bytes: Uint8Array;
  hash: string;
  /** The script compares these to find out whether the segment is still current. */
  snapshots: FacetSnapshot[];
  /** Its nodes, each with its index in the order of the walk. */
  objects: Map<object, number>;
  /** The code inside it, and what that links to. */
  reached: ReachedCode;
  /** The locations under which its functions are held, and the names of its closure variables. */
  functionLocations: [location: string, FunctionToken][];
  opaqueObjects: Set<object>;
  variableNames: string[];
  artifactKeys: string[];
}

/** What a segment needs from the tracker of the whole state. */
export interface SegmentContext {
  registry: CodeRegistry;
  getOrCreateId(value: object): number;
  getFunctionInfo(fn: object): FunctionInfo;
  /** Whether code other than a constructor assigns to a property with this name. */
  isAssignedProperty(name: string): boolean;
  isFileDescriptor(value: unknown, locationNames: string[]): boolean;
  /** The property paths that code assigns below a variable or property with this name. */
  listAssignedPaths(name: string): string[];
  isCalledByScript(name: string): boolean;
}

interface Visit {
  value: object;
  /** Its location, in the notation of the effect analysis. */
  location: string;
  /** Code may have replaced the value that the module put here. */
  isReplaceable: boolean;
  isInPackageValue: boolean;
  hostFacts: HostFact[];
}

type Edge = Omit<Visit, "value">;

const NO_HOST_FACTS: HostFact[] = [];

/** The first collections of a segment, which are the least nested, are also watched for named properties. */
const MAX_COLLECTIONS_WITH_PROPERTIES = 8;
const MAX_SHORT_ARRAY_LENGTH = 1000;

/** With `isTooLarge`, the value is not sent, and the worker checks its own against a digest. */
export function captureSegment(
  binding: Binding,
  hostFacts: HostFact[],
  isTooLarge: boolean,
  context: SegmentContext,
): Segment {
  return new SegmentWriter(binding, context).write(hostFacts, isTooLarge);
}

class SegmentWriter {
  private readonly binding: Binding;
  private readonly context: SegmentContext;
  private readonly serializer: Serializer;
  private readonly visits: Visit[] = [];
  private readonly descriptorCells = new Set<object>();
  private readonly variableCells = new Set<object>();
  private collectionCount = 0;
  private readonly segment: Omit<Segment, "bytes" | "hash" | "artifactKeys">;

  constructor(binding: Binding, context: SegmentContext) {
    this.binding = binding;
    this.context = context;
    this.serializer = new Serializer(context.registry, { identifiesObjects: false });
    this.segment = {
      snapshots: [],
      objects: new Map(),
      reached: this.serializer.reached,
      functionLocations: [],
      opaqueObjects: new Set(),
      variableNames: [],
    };
  }

  write(hostFacts: HostFact[], isTooLarge: boolean): Segment {
    const { binding } = this;
    const { module, name, cell, declaration } = binding;
    const [rootValue] = this.addSnapshot("cell", cell).slice(1);
    const isReplaceable =
      isMockFunction(rootValue) || (declaration ? isAssignedInFunction(declaration) : module.id === GLOBALS);
    const edge = { location: getBindingLabel(name), isReplaceable, isInPackageValue: false, hostFacts };
    const isWorkersOwn = module.id === GLOBALS && isUnsetGlobal(name, rootValue);
    const value: EncodedItem = isWorkersOwn
      ? ["own", null, ["absent", null]]
      : (this.encodeDescriptor(rootValue, [edge.location], !isReplaceable) ?? this.encodeItem(rootValue, edge));
    const nodes: NodeRecord[] = [];
    for (const visit of this.visits) {
      const id = this.context.getOrCreateId(visit.value);
      nodes.push([
        id,
        ...(isTooLarge
          ? this.describeOpaque(
              { ...visit, isReplaceable: true },
              "it is too large to send, and differs from the worker's",
            )
          : this.describeNode(visit)),
      ]);
    }
    if (
      isReplaceable &&
      !isTooLarge &&
      !isDescriptorNumber(rootValue) &&
      isHandle(nodes[0]) &&
      isReplacedBySetter(binding, rootValue as object)
    )
      nodes[0][3].tag = UNMATCHED_TAG;
    const bytes = Buffer.from(encode({ module, name, value, nodes } satisfies SegmentRecord));
    const artifactKeys = [
      ...this.serializer.artifactKeys,
      ...(module.artifactKey === undefined ? [] : [module.artifactKey]),
    ];
    return { ...this.segment, bytes, hash: computeHash(bytes), artifactKeys };
  }

  private encodeItem(value: unknown, edge: Edge): EncodedItem {
    if (value === ABSENT) return ["absent", null];
    if (typeof value === "symbol" && isUniqueSymbol(value)) return ["symbol", getSymbolId(value), value.description];
    if (Object(value) !== value) {
      const item: EncodedItem = isSimple(value) ? value : ["serialized", serialize(value, "value")];
      const fact = edge.hostFacts.find(({ path }) => path.length === 0);
      return fact ? ["own", fact.environment?.map((name) => [name, readHostVariable(name)]) ?? null, item] : item;
    }
    const object = value as object;
    const { objects, functionLocations } = this.segment;
    if (typeof object === "function") {
      if (this.context.getFunctionInfo(object).kind === "reference")
        return ["serialized", this.serializer.serialize(object, "value")];
      functionLocations.push([edge.location, getFunctionToken(object)]);
    }
    if (!objects.has(object)) {
      objects.set(object, objects.size);
      this.visits.push({ value: object, ...edge });
    }
    return [this.context.getOrCreateId(object)];
  }

  /** Undefined unless `value` is a file descriptor. With `isConstant`, the module opened it as it loaded. */
  private encodeDescriptor(value: unknown, names: string[], isConstant = false): EncodedItem {
    if (!this.context.isFileDescriptor(value, names)) return undefined;
    // A file that is opened after another was closed gets the same number.
    const cell = {
      get value() {
        return getOpenFileId(value as number) ?? false;
      },
    };
    const [, fileId] = this.addSnapshot("cell", cell) as [null, string | false];
    this.descriptorCells.add(cell);
    const edge = { location: names[0]!, isReplaceable: false, isInPackageValue: false, hostFacts: NO_HOST_FACTS };
    return ["descriptor", fileId && (isConstant || fileId), this.encodeItem(cell, edge)];
  }

  private describeNode(visit: Visit): NodeDescription {
    const { value } = visit;
    if (this.descriptorCells.has(value)) return ["opaque", [], { rejection: DESCRIPTOR_REJECTION }];
    if (this.variableCells.has(value)) return ["variable", [this.describeFacet("cell", visit)]];
    if (visit.hostFacts.some(({ path, environment }) => path.length === 0 && !environment))
      return this.describeOpaque({ ...visit, isReplaceable: false }, "it describes the host");
    if (types.isProxy(value) && this.isUserProxy(value)) return this.describeProxy(visit);
    if (typeof value === "function") return this.describeFunction(visit);
    if (types.isPromise(value) && Object.getPrototypeOf(value) === Promise.prototype && !(IS_FUTURE in value))
      return this.describePromise(visit);
    if (types.isGeneratorObject(value))
      return this.describeOpaque(visit, "it is a generator, whose position cannot be copied");
    const container = getContainerType(value);
    if (container?.prototypes.length === 0 && !isBuiltInSingleton(value))
      return this.describeContainer(visit, container.type);
    if (
      !container ||
      isBuiltInSingleton(value) ||
      reduceValue(value)?.reducerName === "client" ||
      NOT_SERIALIZABLE_REASON in value ||
      IS_FUTURE in value ||
      this.context.registry.codecs.findForInstance(value)
    )
      return this.describeAtom(visit);
    const origins = container.prototypes.map((prototype) => this.getPrototypeOrigin(prototype));
    if (origins.includes("built-in")) return this.describeAtom(visit);
    if (origins[0] === "user" || visit.isInPackageValue) return this.describeContainer(visit, container.type);
    return this.describePackageValue(visit, (inner) => this.describeContainer(inner, container.type));
  }

  /** The handler of a package's proxy may depend on state that cannot be seen. */
  private isUserProxy(proxy: object): boolean {
    const [, handler] = readProxyParts(proxy);
    if (handler === null || isProcessEnvironment(proxy)) return false;
    const container = getContainerType(handler as object);
    return (
      container !== undefined &&
      container.prototypes.every((prototype) => this.getPrototypeOrigin(prototype) === "user") &&
      FACETS.properties.read(handler as object).every((trap) => {
        const info = typeof trap === "function" ? this.context.getFunctionInfo(trap) : undefined;
        return !info || (info.origin === "user" && info.kind === "closure") || info.origin === "built-in";
      })
    );
  }

  private describeProxy(visit: Visit): NodeDescription {
    const links = listInternalLinks(visit.value).map(([name, part]): [string, EncodedItem] => [
      name,
      this.encodeItem(part, { ...toEdge(visit), location: name === HANDLER_LINK ? name : visit.location }),
    ]);
    this.segment.opaqueObjects.add(visit.value);
    return ["proxy", [], { links, isCallable: typeof visit.value === "function" }];
  }

  private describePromise(visit: Visit): NodeDescription {
    const [link] = listInternalLinks(visit.value);
    if (!link) {
      this.addSnapshot("pending", visit.value);
      return this.describeOpaque(
        { ...visit, isReplaceable: false },
        "it is a pending promise, which the script must await first",
      );
    }
    const [name, result] = link;
    this.segment.opaqueObjects.add(visit.value);
    // A promise of a constant primitive, such as `true`, only signals that an initialization has finished.
    const isSignal = result === undefined || (Object(result) !== result && !visit.isReplaceable);
    const acceptsPending = isSignal && !isDeferredPromise(this.binding);
    return ["promise", [], { links: [[name, this.encodeItem(result, toEdge(visit))]], acceptsPending }];
  }

  private isPackageInstance(value: object): boolean {
    return (
      getContainerType(value)?.prototypes.some((prototype) => this.getPrototypeOrigin(prototype) === "package") === true
    );
  }

  private getPrototypeOrigin(prototype: object): FunctionInfo["origin"] {
    const userClass: unknown = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
    if (typeof userClass === "function") return this.context.getFunctionInfo(userClass).origin;
    return Symbol.toStringTag in prototype ? "built-in" : "user";
  }

  private describeContainer(visit: Visit, type: NodeType): NodeDescription {
    const { value, isInPackageValue } = visit;
    if (type !== "object" && this.mayHaveNamedProperties(visit)) collectionsWithProperties.add(value);
    const facets = listFacets(type, value, false, collectionsWithProperties.has(value)).map((facet) =>
      this.describeFacet(facet, visit),
    );
    const link = getPrototypeLink(value);
    const isNonExtensible = !Object.isExtensible(value);
    if (!link && !isNonExtensible && !isInPackageValue) return [type, facets];
    const links = link && this.encodeLinks([link], visit);
    return [type, facets, { links, isNonExtensible, isFromPackage: isInPackageValue }];
  }

  /** Checking each row of a table, or a long array, for named properties would multiply the time of a submit. */
  private mayHaveNamedProperties({ value, location }: Visit): boolean {
    if (++this.collectionCount > MAX_COLLECTIONS_WITH_PROPERTIES) return false;
    if (!Array.isArray(value) || value.length <= MAX_SHORT_ARRAY_LENGTH || !hasOnlyIndexKeys(value)) return true;
    return this.context.listAssignedPaths(location).some((path) => path !== "length");
  }

  private describeFunction(visit: Visit): NodeDescription {
    const fn = visit.value;
    const info = this.context.getFunctionInfo(fn);
    if (info.kind === "wrapper") {
      const links = this.encodeLinks(
        info.wrapped.map((value) => [WRAPPED_LINK, value]),
        visit,
      );
      return ["function", [], { tag: getTag(fn), links, threadLocalId: getThreadLocal(fn)?.id }];
    }
    if (info.kind !== "closure") return this.describeAtom(visit);
    const describe = (inner: Visit): NodeDescription => {
      const { closure, rejection, links, cells, reached } = info.describe();
      this.segment.reached.addAll(reached);
      for (const key of closure ? listArtifactKeys(closure) : []) this.serializer.artifactKeys.add(key);
      for (const [name, cell] of cells) {
        this.variableCells.add(cell);
        this.segment.variableNames.push(name);
      }
      const facets = listFacets("function", fn, info.isClass).map((facet) => this.describeFacet(facet, inner));
      const details = { tag: getTag(fn), links: this.encodeLinks([...links, ...cells], inner), closure, rejection };
      return ["function", facets, { ...details, isFromPackage: inner.isInPackageValue }];
    };
    if (info.origin === "user") return describe({ ...visit, isInPackageValue: false });
    if (info.isClass) return this.describeOpaque(visit, "it is a class that its package does not export");
    return visit.isInPackageValue ? describe(visit) : this.describePackageValue(visit, describe);
  }

  private describePackageValue(visit: Visit, describe: (visit: Visit) => NodeDescription): NodeDescription {
    const { isTrackable } = this.scan(visit.value);
    return isTrackable
      ? describe({ ...visit, isInPackageValue: true })
      : this.describeOpaque(visit, "an npm package created it, and it cannot be copied");
  }

  private describeAtom(visit: Visit): NodeDescription {
    const { value } = visit;
    if (isProcessEnvironment(value))
      return this.describeOpaque({ ...visit, isReplaceable: false }, "it is process.env");
    try {
      const atom = this.serializer.serialize(value, "value");
      const facet = getAtomFacet(value);
      if (facet) this.addSnapshot(facet, value);
      return ["atom", [], { atom }];
    } catch (error) {
      if (!(error instanceof TsworkerError)) throw error;
      return this.describeOpaque(
        visit,
        `it is a ${inspect(value, { depth: -1, customInspect: false })}, which cannot be serialized`,
      );
    }
  }

  private describeOpaque(visit: Visit, rejection: string): NodeDescription {
    const { value, isReplaceable } = visit;
    for (const fn of this.scan(value).userFunctions) {
      const info = this.context.getFunctionInfo(fn);
      if (info.kind === "closure") this.segment.reached.addAll(info.describe().reached);
    }
    this.segment.opaqueObjects.add(value);
    const intl = getIntlRecipe(value);
    const isSignal = !types.isProxy(value) && value instanceof AbortSignal;
    if (isSignal) this.addSnapshot("pending", value);
    return [
      "opaque",
      this.describeOpaqueFacets(visit),
      {
        intl,
        tag: (isSignal && value.aborted) || types.isGeneratorObject(value) ? UNMATCHED_TAG : getTag(value),
        isCallable: typeof value === "function",
        isFromPackage: this.isPackageInstance(value),
        signature: isReplaceable || intl ? computeSignature(value) : undefined,
        rejection,
      },
    ];
  }

  private describeOpaqueFacets(visit: Visit): [FacetName, EncodedItem[]][] {
    const { value, location, hostFacts } = visit;
    if (types.isProxy(value) || isProcessEnvironment(value) || hostFacts.length > 0 || measureData(value).isPlain)
      return [];
    if (types.isWeakMap(value) || types.isWeakSet(value))
      return isSentWeakCollection(value) ? [["weak", this.describeFacet("allWeak", visit)[1]]] : [];
    addSettingPaths(value, this.context.listAssignedPaths(location));
    if (this.isPackageInstance(value) && this.context.isCalledByScript(location))
      addSettingPaths(value, listOptionKeys(value));
    // A constructor that a package creates, as `Decimal.clone` does, has its configuration in static properties.
    if (typeof value === "function")
      addSettingPaths(
        value,
        Object.keys(value).filter(
          (key) => !key.includes(".") && isSimple(Object.getOwnPropertyDescriptor(value, key)!.value ?? value),
        ),
      );
    return listOpaqueFacets(value).map((facet) => this.describeFacet(facet, { ...visit, isInPackageValue: false }));
  }

  private scan(value: object): PackageValueScan {
    return scans.getOrInsertComputed(value, () =>
      scanPackageValue(value, (fn) => this.context.getFunctionInfo(fn).kind === "reference"),
    );
  }

  private describeFacet(facet: FacetName, visit: Visit): [FacetName, EncodedItem[]] {
    const { value: owner, location, isInPackageValue, hostFacts } = visit;
    const items = this.addSnapshot(facet, owner);
    const { stride } = FACETS[facet];
    const isNamed = stride > 1 && !isKeyedCollection(facet) && facet !== "cell";
    const encoded = items.map((item, index): EncodedItem => {
      if (isDescriptorNumber(item) && index % stride === getValueOffset(facet)) {
        const name = isNamed ? [String(items[index - (index % stride)])] : [];
        const descriptor = this.encodeDescriptor(item, [...name, facet === "cell" ? location : `${location}*`]);
        if (descriptor) return descriptor;
      }
      if (hostFacts.length === 0 && isSimple(item)) return item;
      const key = isNamed && index % stride >= getValueOffset(facet) ? items[index - (index % stride)] : undefined;
      // The flags of a method that a class defines do not include "enumerable".
      const isMember =
        typeof owner === "function" &&
        key !== undefined &&
        facet !== "private" &&
        !((items[index - (index % stride) + 1] as number) & 1) &&
        isDefinedBySource(item, owner);
      if (isMember) return ["own", null, undefined];
      const isOwnValue = typeof key === "string" && index % stride === getValueOffset(facet);
      return this.encodeItem(item, {
        location: typeof key === "string" ? key : facet === "cell" ? location : `${location}*`,
        isReplaceable:
          facet === "cell" ||
          (isOwnValue &&
            Object(item) === item &&
            !isInPackageValue &&
            getContainerType(item as object)?.prototypes.length !== 0 &&
            this.context.isAssignedProperty(key)),
        isInPackageValue,
        hostFacts:
          isOwnValue && hostFacts.length > 0
            ? hostFacts.filter(({ path }) => path[0] === key).map((fact) => ({ ...fact, path: fact.path.slice(1) }))
            : NO_HOST_FACTS,
      });
    });
    return [facet, encoded];
  }

  private encodeLinks(links: [string, unknown][], { isInPackageValue }: Visit): [string, EncodedItem][] {
    return links.map(([name, value]) => [
      name,
      this.encodeDescriptor(value, [name]) ??
        this.encodeItem(value, { location: name, isReplaceable: false, isInPackageValue, hostFacts: NO_HOST_FACTS }),
    ]);
  }

  private addSnapshot(facet: FacetName, target: object): unknown[] {
    const snapshot = takeSnapshot(facet, target);
    this.segment.snapshots.push(snapshot);
    return snapshot.items;
  }
}

type NodeDescription = NodeRecord extends [number, ...infer Rest] ? Rest : never;

const collectionsWithProperties = new WeakSet<object>();
const scans = new WeakMap<object, PackageValueScan>();

/** Whether `record` is an opaque node that says nothing about the contents of its value. */
function isHandle(record: NodeRecord | undefined): record is Required<NodeRecord> {
  return record?.[1] === "opaque" && !record[3]!.intl && record[2].every(([facet]) => facet === "settings");
}

/** Whether the declaration lets other code resolve its promise. On a worker, that code may never run. */
function isDeferredPromise({ declaration, script }: Binding): boolean {
  const { start = 0, end = 0 } = declaration?.defs[0] ? asNode(declaration.defs[0].node) : {};
  return /withResolvers|new Promise\b[^(]*\(\s*\(?\s*(\w+)[^]*=\s*\1\b/.test(script?.source.slice(start, end) ?? "");
}

function toEdge({ location, isReplaceable, isInPackageValue }: Visit): Edge {
  return { location, isReplaceable, isInPackageValue, hostFacts: NO_HOST_FACTS };
}

function isBuiltInSingleton(value: object): boolean {
  return findBuiltinObject(value) !== undefined || Object.hasOwn(value, Symbol.toStringTag);
}
