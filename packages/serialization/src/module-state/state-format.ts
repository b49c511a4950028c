// Module state as the script sends it. A manifest lists one segment for each binding that a task's code can reach.
import { hostname } from "node:os";
import type { SerializedValue } from "@tsworker/protocol";
import type { Closure, ModuleRef } from "../closures/descriptors.ts";
import type { FacetName } from "./facets.ts";
import type { IntlRecipe } from "./intl-objects.ts";

/** A primitive that msgpack preserves, the id of a node, or a tagged value. */
export type EncodedItem =
  | undefined
  | null
  | boolean
  | number
  | string
  | [nodeId: number]
  | [tag: "absent", unused: null]
  /** The worker keeps its own value. With `environment`, it does so only if one of those variables differs there. */
  | [tag: "own", environment: [name: string, value: string | undefined][] | null, fallback: EncodedItem]
  /** The worker uses its own descriptor for the file with `fileId`, or for any file if that is true. */
  | [tag: "descriptor", fileId: string | boolean, fallback: EncodedItem]
  | [tag: "serialized", value: SerializedValue]
  | [tag: "symbol", id: string, description: string | undefined];

/** An "atom" refers to no other node and is serialized whole. An "opaque" node cannot be serialized at all. */
export type NodeType =
  "object" | "array" | "map" | "set" | "function" | "variable" | "proxy" | "promise" | "atom" | "opaque";

/** One object, function or closure variable. Its id is the same in every segment and every version. */
export type NodeRecord = [id: number, type: NodeType, facets: [FacetName, EncodedItem[]][], details?: NodeDetails];

export interface NodeDetails {
  /** What cannot be changed in an existing node: a class, a parent class, captured constants, a bound target. */
  links?: [name: string, target: EncodedItem][];
  /** Equal only for functions with the same source, or opaque values of the same class. */
  tag?: string;
  /** A digest that the worker's own opaque value must have. */
  signature?: string;
  /** Why the worker cannot create the node, if its module does not. */
  rejection?: string;
  closure?: Closure;
  atom?: SerializedValue;
  intl?: IntlRecipe;
  /** The worker's own promise is used if it is still pending, since the task must wait for that initialization. */
  acceptsPending?: boolean;
  threadLocalId?: string;
  isCallable?: boolean;
  isNonExtensible?: boolean;
  /** An npm package created it. */
  isFromPackage?: boolean;
}

/** The link names that are not variables. */
export const CLASS_LINK = "[[Class]]";
export const PROTOTYPE_LINK = "[[Prototype]]";
export const PARENT_LINK = "[[Parent]]";
export const WRAPPED_LINK = "[[Wrapped]]";
export const TARGET_LINK = "[[Target]]";
export const HANDLER_LINK = "[[Handler]]";
export const FULFILLED_LINK = "[[Fulfilled]]";
export const REJECTED_LINK = "[[Rejected]]";

/** The tag of an opaque node for which the worker must not use its own value. */
export const UNMATCHED_TAG = "";

/** Binding names of a CommonJS module that are not variables. */
export const MODULE_EXPORTS = "module.exports";
export const EXPORT_PREFIX = "exports.";

/** The value of one binding, with every node that it reaches. */
export interface SegmentRecord {
  module: ModuleRef;
  name: string;
  value: EncodedItem;
  nodes: NodeRecord[];
}

/** Bytes that are sent inline at first, and as a code artifact once they prove to be reused. */
export interface StateBlob {
  hash: string;
  bytes?: Uint8Array;
}

export interface ManifestSegment extends StateBlob {
  module: ModuleRef;
  artifactKeys: string[];
  /** Only code inside the result of another task can reach it, so it applies only if its module is loaded. */
  isOptional: boolean;
  /** It is optional, and must be ready to apply while the task runs, which may load its module by a computed name. */
  isPrefetched: boolean;
  /** No code that the task reaches can write to it. */
  isReadOnly: boolean;
  /** Some code assigns to the binding itself. */
  isRebindable: boolean;
  /** If it holds a function that a package has memoized: a digest of the state that its code reaches. */
  memoInputDigest?: string;
  /** The first property names by which the script reads the binding directly. Null stands for the whole value. */
  scriptReads: (string | null)[];
}

export interface Manifest {
  segments: ManifestSegment[];
  carried: string[];
  reset: string[];
  /** A cache stays valid while its fingerprint and the arguments at `argumentPaths` are the same. */
  caches: [location: string, fingerprint: string, argumentPaths: string[][], mutableContents: string[]][];
  /** The empty captured variables that the script reads directly. */
  capturedReads: string[];
}

/** The state that one task, or all tasks of one call, start from. */
export interface StateAttachment extends StateBlob {
  /** For a subtask: what its parent had changed, as a serialized list of `[snapshot key, items]`. */
  parentChanges?: SerializedValue;
}

/** In the `environment` of an "own" item, the name of the host. No real variable has a name with `=`. */
export const HOST_NAME_VARIABLE = "=hostname";

export function readHostVariable(name: string): string | undefined {
  return name === HOST_NAME_VARIABLE ? hostname() : process.env[name];
}

export const getStateArtifactKey = (hash: string): string => `state:${hash}`;

/** The name by which code refers to a binding. */
export function getBindingLabel(name: string): string {
  return name.slice(name.lastIndexOf(".") + 1);
}

export function getBindingKey(module: ModuleRef, name: string): string {
  return `${module.id}\0${name}`;
}
