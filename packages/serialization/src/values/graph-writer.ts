import { types } from "node:util";
import {
  isProcessEnvironment,
  LARGE_VALUE_BYTES,
  MAX_VALUE_BYTES,
  messageOf,
  TsworkerError,
  type Fault,
  type SerializedValue,
} from "@tsworker/protocol";
import { findSymbolOwner } from "../analysis/symbol-owner.ts";
import { findBuiltinObject } from "./builtin-objects.ts";
import { builtinByPrototype } from "./builtins.ts";
import {
  ARRAY,
  BIGINT,
  BUILTIN,
  CODE,
  INPUT,
  NEGATIVE_ZERO,
  NUMBERS,
  OBJECT,
  REDUCED,
  REGISTERED_SYMBOL,
  UNIQUE_SYMBOL,
  UTF16,
  WELL_KNOWN_SYMBOL,
  type BuiltinRow,
  type ConstantTag,
  type Graph,
  type InputUse,
  type Property,
  type Row,
  type Slot,
} from "./format.ts";
import { createLimitError, createSizeError, OutOfBandBuffers, type Allocate } from "./out-of-band-buffers.ts";
import { describePath, type RootName, type Step } from "./path.ts";
import { getIntegrityLevel, getPrototypeChain, hasOnlyIndexKeys, listExtraKeys } from "./properties.ts";
import { reduceValue } from "./reducers.ts";
import {
  describeClasslessObject,
  describeLibraryKey,
  describeLibrarySymbol,
  describeOpaqueObject,
  PROXY_REASON,
} from "./rejections.ts";
import { SerializationError } from "./serialization-error.ts";
import { getSymbolId, getWellKnownName, hasSymbolId } from "./symbols.ts";
import { Views } from "./views.ts";

export { SerializationError };

/** A longer string is serialized to bytes, so that the scheduler and the worker process need not decode it. */
const MAX_SIMPLE_STRING_LENGTH = 256;

/** From this length, an array of numbers is faster to copy as one buffer than item by item. */
const MIN_NUMBER_ARRAY_LENGTH = 256;

/** The capacity of a `Map`, and so of the table of visited objects. */
const MAX_OBJECTS = 2 ** 24;

const NO_BUFFERS = new OutOfBandBuffers();

/** Serializes futures, code and the instances of classes. Each method may call `writer.reject`. */
export interface WriterHooks {
  /** How a future is used, or undefined for anything else. `direct` is true through arrays and plain objects only. */
  input(value: object, direct: boolean): InputUse | undefined;
  /** Describes a function, or an object that the caller deserializes itself. */
  code(value: object, writer: GraphWriter): unknown;
  /** Describes an object that the receiver may already have. It is asked first, about every object but a function. */
  identify?(value: object, writer: GraphWriter): unknown;
  getConstantTag?(value: object): ConstantTag | undefined;
  /** Whether `code` describes this object, even if it is a plain object or a Proxy. */
  hasCodec?(value: object): boolean;
  /** Rejects a class whose instances have state that cannot be copied. */
  checkClass(userClass: object, writer: GraphWriter): void;
  /** Undefined if no class of `instance` has private members. */
  getPrivateFields(instance: object): [name: string, value: unknown][] | undefined;
  /** Allocates the output for a large value. */
  allocate?: Allocate | undefined;
}

/** Serializes a value exactly, or throws with the path of the part that cannot be. `name` is the root of that path. */
export function serialize(value: unknown, name: RootName, hooks?: WriterHooks): SerializedValue {
  return isSimple(value) ? value : new GraphWriter(name, hooks).write(value);
}

/** Whether a value is its own serialized form. */
export function isSimple(value: unknown): value is Exclude<SerializedValue, Uint8Array> {
  if (typeof value === "number") return !Object.is(value, -0);
  if (typeof value === "string") return value.length <= MAX_SIMPLE_STRING_LENGTH && value.isWellFormed();
  return value === undefined || value === null || typeof value === "boolean";
}

export function serializeErrorInfo({ code, message }: Fault): SerializedValue {
  const error = new TsworkerError(code, message);
  // The stack frames would be those of an internal process.
  error.stack = `${error.name}: ${message}`;
  return serialize(error, "error");
}

interface Visit {
  value: object;
  parent: Visit | undefined;
  step: Step | undefined;
  direct: boolean;
  isCopy: boolean;
}

/** Traverses a value breadth first, and writes a row for each object. */
export class GraphWriter {
  private readonly visits: Visit[] = [];
  /** The row of each object. */
  readonly indexes = new Map<object, number>();
  private readonly rows: Row[] = [];
  private readonly shapes: string[][] = [];
  private readonly name: RootName;
  private readonly hooks: WriterHooks | undefined;
  private current: Visit | undefined;
  private inPlainContainer = true;
  private byteCount = 0;
  private integrityLevels: Graph[3];
  private constantTags: Graph[4];
  private lazyViews: Views | undefined;
  private buffers: OutOfBandBuffers | undefined;

  constructor(name: RootName, hooks: WriterHooks | undefined) {
    this.name = name;
    this.hooks = hooks;
  }

  get views(): Views {
    return (this.lazyViews ??= new Views((buffer, offset, length) => this.addBytes(buffer, offset, length)));
  }

  write(value: unknown): Uint8Array {
    const root = this.slot(value, undefined);
    this.writeRows();
    this.lazyViews?.link(
      (buffer) => (this.hasValue(buffer) ? this.slot(buffer, undefined) : undefined),
      (buffer) => this.slot(buffer, undefined),
    );
    this.writeRows();
    const graph: Graph = [root, this.rows, this.shapes];
    if (this.constantTags) graph.push(this.integrityLevels ?? [], this.constantTags);
    else if (this.integrityLevels) graph.push(this.integrityLevels);
    return (this.buffers ?? NO_BUFFERS).encode(graph, () => describePath(this.name, []), this.hooks?.allocate);
  }

  /** Encodes a value that the current object refers to. The row of an object is written later. */
  slot(value: unknown, step: Step | undefined): Slot {
    switch (typeof value) {
      case "number":
        return Object.is(value, -0) ? [NEGATIVE_ZERO] : value;
      case "string":
        this.countBytes(value.length);
        return value.isWellFormed() ? value : [UTF16, Buffer.from(value, "utf16le")];
      case "bigint":
        return [BIGINT, value.toString()];
      case "symbol":
        return this.encodeSymbol(value, step);
      case "boolean":
      case "undefined":
        return value;
      default:
        return value === null ? null : this.objectSlot(value as object, step);
    }
  }

  properties(value: object, keys: (string | symbol)[]): Property[] {
    const isError = value instanceof Error;
    const properties: Property[] = [];
    for (const key of keys) {
      const descriptor: { value?: unknown; get?: unknown; set?: unknown; enumerable?: boolean } =
        Object.getOwnPropertyDescriptor(value, key)!;
      const enumerable = descriptor.enumerable === true;
      // Node adds internal markers and methods to its own errors.
      if (isError && !enumerable && (typeof key === "symbol" || typeof descriptor.value === "function")) continue;
      const step = String(key);
      const keySlot = typeof key === "symbol" ? this.encodeSymbol(key, undefined, value) : this.slot(key, step);
      if ("value" in descriptor) properties.push([keySlot, this.slot(descriptor.value, step), enumerable]);
      // The engine and Node implement `stack` and other fields of errors as native accessors.
      else if (!enumerable && (isError || key === "stack"))
        properties.push([keySlot, this.slot(Reflect.get(value, key), step), enumerable]);
      else properties.push([keySlot, this.slot(descriptor.get, step), enumerable, [this.slot(descriptor.set, step)]]);
    }
    return properties;
  }

  /** Adds a second row for the current object, with its contents, for use in the descriptor that `identify` returns. */
  addCopy(): Slot {
    return [this.visits.push({ ...this.current!, isCopy: true }) - 1];
  }

  /** Whether the traversal has reached this object. */
  hasValue(value: unknown): boolean {
    return this.indexes.has(value as object);
  }

  /** Whether the path to the current object starts at or passes through one of `objects`. */
  isReachedThrough(objects: ReadonlySet<unknown>): boolean {
    for (let visit = this.current; visit; visit = visit.parent) if (objects.has(visit.value)) return true;
    return false;
  }

  /** Throws for the current object or, with `step`, for a value that it refers to. */
  reject(reason: string, step?: Step): never {
    throw new TsworkerError("NOT_SERIALIZABLE", `Cannot send ${this.path(step)}: ${reason}.`);
  }

  path(step?: Step): string {
    const steps = step === undefined ? [] : [step];
    for (let visit = this.current; visit; visit = visit.parent) if (visit.step !== undefined) steps.push(visit.step);
    return describePath(this.name, steps.reverse());
  }

  private objectSlot(value: object, step: Step | undefined): Slot {
    let index = this.indexes.get(value);
    if (index !== undefined) return [index];
    const direct = this.inPlainContainer && this.current?.direct !== false;
    const input = this.hooks?.input(value, direct);
    if (input) return [INPUT, input];
    index = this.visits.push({ value, parent: this.current, step, direct, isCopy: false }) - 1;
    if (index >= MAX_OBJECTS)
      throw createLimitError(describePath(this.name, []), `it holds more than ${MAX_OBJECTS} objects`);
    this.indexes.set(value, index);
    return [index];
  }

  /** `keyOf` is the object of which `symbol` is a key. */
  private encodeSymbol(symbol: symbol, step: Step | undefined, getPropertyKey?: object): Slot {
    const key = Symbol.keyFor(symbol);
    if (key !== undefined) return [REGISTERED_SYMBOL, key];
    const name = getWellKnownName(symbol);
    if (name !== undefined) return [WELL_KNOWN_SYMBOL, name];
    const owner = hasSymbolId(symbol) ? undefined : findSymbolOwner(symbol);
    if (owner === undefined) return [UNIQUE_SYMBOL, getSymbolId(symbol), symbol.description];
    return this.reject(
      getPropertyKey ? describeLibraryKey(getPropertyKey, symbol, owner) : describeLibrarySymbol(symbol, owner),
      step,
    );
  }

  private writeRows(): void {
    try {
      while ((this.current = this.visits[this.rows.length])) {
        const { value } = this.current;
        const row = this.createRow(value);
        if (row[0] !== CODE && !Object.isExtensible(value) && row[0] !== REDUCED)
          (this.integrityLevels ??= []).push([this.rows.length, getIntegrityLevel(value)]);
        const tag = row[0] === CODE ? undefined : this.hooks?.getConstantTag?.(value);
        if (tag) (this.constantTags ??= []).push([this.rows.length, ...tag]);
        this.rows.push(row);
      }
    } catch (error) {
      if (error instanceof TsworkerError) throw error;
      this.reject(error instanceof SerializationError ? error.message : `reading it failed: ${messageOf(error)}`);
    }
  }

  private createRow(value: object): Row {
    const identity = this.current!.isCopy ? undefined : this.hooks?.identify?.(value, this);
    if (identity) return [CODE, identity];
    if (this.hooks?.hasCodec?.(value)) return [CODE, this.hooks.code(value, this)];
    if (types.isProxy(value) && !isProcessEnvironment(value)) this.reject(PROXY_REASON);
    const prototype: unknown = Object.getPrototypeOf(value);
    this.inPlainContainer = prototype === Object.prototype || prototype === null || Array.isArray(value);
    if (prototype === Object.prototype)
      return this.createObjectRow(value) ?? this.createReducedRow(value) ?? this.createBuiltinRow(value);
    if (prototype === Array.prototype && Array.isArray(value))
      return this.createArrayRow(value) ?? this.createReducedRow(value) ?? this.createBuiltinRow(value);
    const reducedRow = this.createReducedRow(value);
    if (reducedRow) return reducedRow;
    const descriptor = this.hooks?.code(value, this);
    return descriptor === undefined ? this.createBuiltinRow(value) : [CODE, descriptor];
  }

  /** Undefined unless every property is an enumerable data property with a string key. */
  private createObjectRow(value: object): Row | undefined {
    const keys = Reflect.ownKeys(value);
    const row: Row = [OBJECT, 0];
    for (const key of keys) {
      const descriptor = Object.getOwnPropertyDescriptor(value, key)!;
      if (typeof key === "symbol" || key === "__proto__" || !descriptor.enumerable || !("value" in descriptor))
        return undefined;
      // Every built-in module exports a function, so plain data needs no lookup.
      if (typeof descriptor.value === "function" && findBuiltinObject(value)) return undefined;
      row.push(this.slot(descriptor.value, key));
    }
    row[1] = this.getShapeIndex(keys as string[]);
    return row[1] < 0 ? undefined : row;
  }

  /** Objects of one shape are adjacent in breadth-first order, so only the last few shapes are compared. */
  private getShapeIndex(keys: string[]): number {
    const { shapes } = this;
    for (let index = shapes.length - 1; index >= Math.max(0, shapes.length - 8); index--) {
      const shape = shapes[index]!;
      if (shape.length === keys.length && shape.every((key, keyIndex) => key === keys[keyIndex])) return index;
    }
    return keys.every((key) => key.isWellFormed()) ? shapes.push(keys) - 1 : -1;
  }

  /** Undefined if the array has holes or other keys. */
  private createArrayRow(array: unknown[]): Row | undefined {
    if (array.length >= MIN_NUMBER_ARRAY_LENGTH && isAllNumbers(array) && hasOnlyIndexKeys(array)) {
      return [NUMBERS, this.views.addRange(new Float64Array(array).buffer)];
    }
    const row: Row = [ARRAY];
    for (let index = 0; index < array.length; index++) {
      const item = array[index];
      if (item === undefined && !(index in array)) return undefined;
      row.push(this.slot(item, index));
    }
    return hasOnlyIndexKeys(array) ? row : undefined;
  }

  private createReducedRow(value: object): Row | undefined {
    const reduced = reduceValue(value);
    if (!reduced) return undefined;
    this.inPlainContainer = false;
    return [REDUCED, reduced.reducerName, reduced.args.map((arg) => this.slot(arg, undefined)), reduced.objectId];
  }

  private createBuiltinRow(value: object): Row {
    if (ArrayBuffer.isView(value) && value.byteLength > MAX_VALUE_BYTES) this.countBytes(value.byteLength);
    const chain = getPrototypeChain(value);
    const builtin = builtinByPrototype.get(chain.pop() ?? null)!;
    const reason = builtin.prototype === null ? describeOpaqueObject(value) : undefined;
    if (reason) this.reject(reason);
    let userClass: object | undefined;
    for (const prototype of chain) {
      const chainClass = this.getClass(prototype!, value);
      userClass ??= chainClass;
    }
    const properties = this.properties(value, listExtraKeys(value));
    this.inPlainContainer = false;
    const state = builtin.save(value, this);
    const row: BuiltinRow = [BUILTIN, builtin.name, state, properties, this.slot(userClass, "constructor")];
    const privateFields = userClass && this.hooks?.getPrivateFields(value);
    if (privateFields) row[5] = privateFields.map(([name, field]) => [name, this.slot(field, { privateName: name })]);
    return row;
  }

  private getClass(prototype: object, instance: object): object | undefined {
    const userClass: unknown = Reflect.get(prototype, "constructor");
    if (this.hooks && typeof userClass === "function" && userClass.prototype === prototype) {
      this.hooks.checkClass(userClass, this);
      return userClass;
    }
    // Node's own errors have an internal subclass whose `constructor` is its parent.
    return instance instanceof Error ? undefined : this.reject(describeClasslessObject(instance));
  }

  private addBytes(buffer: ArrayBufferLike, offset: number, length: number): Uint8Array {
    this.countBytes(length);
    const bytes = new Uint8Array(buffer, offset, length);
    return bytes.length < LARGE_VALUE_BYTES ? bytes : (this.buffers ??= new OutOfBandBuffers()).addPlaceholder(bytes);
  }

  private countBytes(byteLength: number): void {
    this.byteCount += byteLength;
    if (this.byteCount > MAX_VALUE_BYTES)
      throw createSizeError(describePath(this.name, []), this.byteCount, MAX_VALUE_BYTES);
  }
}

/** A loop, since `every` would skip holes. */
function isAllNumbers(array: unknown[]): array is number[] {
  for (let index = 0; index < array.length; index++) if (typeof array[index] !== "number") return false;
  return true;
}
