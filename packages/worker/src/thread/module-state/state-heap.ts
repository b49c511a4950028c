import { decode, TsworkerError } from "@tsworker/protocol";
import {
  areItemsEqual,
  FACETS,
  getBindingLabel,
  groupEntries,
  registerStateKey,
  type CodeSource,
  type EmptyVariable,
  type ModuleRef,
  type NodeRecord,
  type NodeType,
  type SegmentRecord,
} from "@tsworker/serialization";
import { adoptModuleObjects } from "./adopt-objects.ts";
import { NodeBuilder } from "./node-builder.ts";
import { TrackedFacet } from "./tracked-facet.ts";
import { isUnavailable } from "./unavailable-value.ts";

/** An object of this thread that stands for one of the script's. */
export interface StateNode {
  id: number;
  type: NodeType;
  value: object;
  facets: TrackedFacet[];
  links: [name: string, value: unknown][];
  /** A module created it, as opposed to a `NodeBuilder`. */
  isAdopted: boolean;
  isFromPackage: boolean;
  /** The applied segments that contain it. */
  segments: AppliedSegment[];
}

/** One version of a binding, whose code has loaded. */
export interface LoadedSegment {
  hash: string;
  bindingKey: string;
  bytes: Uint8Array;
  /** Retained only until it is first applied, since it is much larger than `bytes`. */
  record: SegmentRecord | undefined;
}

export interface AppliedSegment {
  /** Undefined after another segment has changed a node that they share. */
  hash: string | undefined;
  module: ModuleRef;
  label: string;
  root: TrackedFacet;
  nodes: StateNode[];
  /** The root, the facets of the nodes, and the empty variables of rebuilt functions. */
  facets: TrackedFacet[];
  hasUnavailableValues: boolean;
}

/** The objects of a thread's modules, by the ids that the script gave them. It brings them to the script's state. */
export class StateHeap {
  readonly nodes = new Map<number, StateNode>();
  readonly nodesByValue = new WeakMap<object, StateNode>();
  readonly applied = new Map<string, AppliedSegment>();
  readonly source: CodeSource;
  readonly onUnavailableUse: (error: TsworkerError) => void;
  private readonly emptyVariables = new WeakMap<object, TrackedFacet>();

  constructor(source: CodeSource, onUnavailableUse: StateHeap["onUnavailableUse"]) {
    this.source = source;
    this.onUnavailableUse = onUnavailableUse;
  }

  apply(segments: LoadedSegment[]): void {
    // Replacing a node invalidates the other segments that contain it.
    for (let round = 0; round <= segments.length; round++) {
      const pending = segments.filter(({ bindingKey, hash }) => this.applied.get(bindingKey)?.hash !== hash);
      if (pending.length === 0) return;
      this.applyTogether(pending);
    }
  }

  /** Tracks a captured variable that holds `undefined` or `null`. */
  trackEmptyVariable({ name, key, cell }: EmptyVariable): TrackedFacet {
    return this.emptyVariables.getOrInsertComputed(
      cell,
      () => new TrackedFacet("cell", cell, `${key}\0${name}`, FACETS.cell.read(cell)),
    );
  }

  addNode([id, type, , details]: NodeRecord, value: object, isAdopted: boolean): StateNode {
    const node = {
      id,
      type,
      value,
      facets: [],
      links: [],
      isAdopted,
      isFromPackage: details?.isFromPackage === true,
      segments: [],
    };
    this.nodes.set(id, node);
    this.nodesByValue.set(value, node);
    registerStateKey(value);
    return node;
  }

  removeNode(node: StateNode): void {
    if (this.nodes.get(node.id) === node) this.nodes.delete(node.id);
    for (const segment of node.segments) segment.hash = undefined;
  }

  private applyTogether(segments: LoadedSegment[]): void {
    const records = segments.map((segment) => segment.record ?? (decode(segment.bytes) as SegmentRecord));
    const roots = segments.map(
      ({ bindingKey }, index) => this.applied.get(bindingKey)?.root ?? this.createRoot(bindingKey, records[index]!),
    );
    const nodeRecords = new Map<number, NodeRecord>();
    for (const { nodes } of records) for (const record of nodes) nodeRecords.set(record[0], record);
    const builder = new NodeBuilder(this, nodeRecords);
    adoptModuleObjects(
      this,
      builder,
      records.map(({ value }, index) => [value, roots[index]!.moduleEntries!.get(null)![1]]),
    );

    const failedFacets = new Set<TrackedFacet>();
    for (const record of nodeRecords.values()) {
      const node = builder.getNode(record[0]);
      for (const [facet, items] of builder.listFacetItems(node, record)) {
        if (node.segments.length > 0 && !areItemsEqual(facet.scriptItems, items))
          for (const segment of node.segments) segment.hash = undefined;
        if (!facet.setScriptItems(items) && !(facet.facet === "entries" && node.isFromPackage)) failedFacets.add(facet);
      }
      if (record[3]?.isNonExtensible && !isUnavailable(node.value)) Object.preventExtensions(node.value);
    }
    records.forEach(({ value }, index) => {
      const root = roots[index]!;
      if (!root.setScriptItems(builder.resolveItems(root, [null, value]))) failedFacets.add(root);
    });
    const emptyVariables = builder.finishFunctions().map((variable) => this.trackEmptyVariable(variable));

    const replaced = segments.flatMap(({ bindingKey }) => this.applied.get(bindingKey) ?? []);
    const applied = segments.map((segment, index) =>
      this.recordApplied(segment, records[index]!, roots[index]!, emptyVariables),
    );
    for (const segment of replaced) this.release(segment);
    const failed = applied.find(
      ({ facets }) => failedFacets.size > 0 && facets.some((facet) => failedFacets.has(facet)),
    );
    if (!failed) return;
    failed.hash = undefined;
    throw new TsworkerError(
      "CAPTURE_CHANGED",
      `The module variable ${failed.label} has another value in the script than on the worker, where it cannot be assigned. Pass the value as an argument.`,
    );
  }

  private createRoot(bindingKey: string, { module, name }: SegmentRecord): TrackedFacet {
    const cell = this.source.registry.state.getVariable(module, name);
    const root = new TrackedFacet("cell", cell, bindingKey, FACETS.cell.read(cell));
    root.moduleEntries = groupEntries("cell", root.items);
    return root;
  }

  private recordApplied(
    loaded: LoadedSegment,
    record: SegmentRecord,
    root: TrackedFacet,
    emptyVariables: TrackedFacet[],
  ): AppliedSegment {
    const nodes = record.nodes.map(([id]) => this.nodes.get(id)!);
    const earlierVariables =
      this.applied.get(loaded.bindingKey)?.facets.filter(({ target }) => this.emptyVariables.has(target)) ?? [];
    const segment: AppliedSegment = {
      hash: loaded.hash,
      module: record.module,
      label: getBindingLabel(record.name),
      root,
      nodes,
      facets: [root, ...nodes.flatMap(({ facets }) => facets), ...new Set([...earlierVariables, ...emptyVariables])],
      hasUnavailableValues: nodes.some(({ value }) => isUnavailable(value)),
    };
    for (const node of nodes) node.segments.push(segment);
    this.applied.set(loaded.bindingKey, segment);
    loaded.record = undefined;
    return segment;
  }

  /** An adopted node is retained, since it could not be created again if the script put it back. */
  private release(segment: AppliedSegment): void {
    for (const node of segment.nodes) {
      node.segments = node.segments.filter((other) => other !== segment);
      if (node.segments.length === 0 && !node.isAdopted) this.removeNode(node);
    }
  }
}
