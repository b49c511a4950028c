import { decode, type SerializedValue } from "@tsworker/protocol";
import { createBlankInstance } from "../analysis/blank-instance.ts";
import { writePrivateField } from "../analysis/private-fields.ts";
import { builtinByName, type Builtin } from "./builtins.ts";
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
  type Graph,
  type InputUse,
  type PrivateField,
  type Property,
  type ReducedRow,
  type Row,
  type Slot,
} from "./format.ts";
import { copyToArrayBuffer } from "./out-of-band-buffers.ts";
import { defineAccessor, defineValue } from "./properties.ts";
import { getReducer } from "./reducers.ts";
import { getSymbolById } from "./symbols.ts";

/** The counterpart of `WriterHooks`. */
export interface ReaderHooks {
  input(use: InputUse): unknown;
  /** Loads what `create` will need. Returns a promise only if loading is asynchronous. */
  prepare(descriptor: unknown): Promise<unknown> | undefined;
  create(descriptor: unknown, reader: GraphReader): Created;
}

export interface Created {
  value: unknown;
  /** Adds the parts that may refer back to `value`. */
  fill?: () => void;
}

/** Deserializes one value. Await `prepare()` if it returns a promise, then call `read()`. */
export class GraphReader {
  /** The objects that this reader created, as opposed to those that `hooks` supplied. */
  readonly ownedObjects: object[] = [];
  readonly constantTags: Graph[4];
  private readonly root: Slot;
  private readonly rows: Row[] = [];
  private readonly shapes: string[][] = [];
  private readonly integrityLevels: Graph[3];
  /** By row index: its value once it is created, and how to fill it until it is filled. */
  private readonly values: unknown[];
  private readonly pendingFills: (Created["fill"] | true)[];
  /** Row indexes in the order of creation. */
  private readonly creationOrder: number[] = [];
  private readonly hooks: ReaderHooks;
  private finishers: (() => void)[] | undefined;

  constructor(serialized: SerializedValue, hooks: ReaderHooks) {
    this.hooks = hooks;
    if (serialized instanceof Uint8Array)
      [this.root, this.rows, this.shapes, this.integrityLevels, this.constantTags] = decode(serialized) as Graph;
    else this.root = serialized;
    this.values = new Array<unknown>(this.rows.length);
    this.pendingFills = new Array<undefined>(this.rows.length);
  }

  prepare(): Promise<unknown> | undefined {
    const promises = [];
    for (const row of this.rows) {
      const promise = row[0] === CODE && this.hooks.prepare(row[1]);
      if (promise) promises.push(promise);
    }
    return promises.length > 0 ? Promise.all(promises) : undefined;
  }

  read(): unknown {
    const value = this.value(this.root);
    this.fillFrom(0);
    // Breadth-first order puts a container before its contents, which it may need.
    if (this.finishers) for (const finish of this.finishers.reverse()) finish();
    if (this.integrityLevels)
      for (const [index, level] of this.integrityLevels)
        (Object[level] as (value: unknown) => void)(this.values[index]);
    return value;
  }

  /** Call before `read()`, which then uses `value` and does not create the object of that row. */
  replaceRow(index: number, value: object): void {
    this.values[index] = value;
  }

  /** Call after `read()`. The function that it returns does not retain the decoded rows. */
  getRowReader(): (index: number) => unknown {
    return Array.prototype.at.bind(this.values);
  }

  /** The value of a slot. An object may be empty until `read()` returns. */
  value(slot: Slot): unknown {
    if (typeof slot !== "object" || slot === null) return slot;
    if (slot.length === 1) return slot[0] === NEGATIVE_ZERO ? -0 : (this.values[slot[0]] ?? this.create(slot[0]));
    switch (slot[0]) {
      case UTF16:
        return Buffer.from(slot[1]).toString("utf16le");
      case BIGINT:
        return BigInt(slot[1]);
      case REGISTERED_SYMBOL:
        return Symbol.for(slot[1]);
      case WELL_KNOWN_SYMBOL:
        return Reflect.get(Symbol, slot[1]);
      case UNIQUE_SYMBOL:
        return getSymbolById(slot[1], slot[2]);
      case INPUT:
        return this.hooks.input(slot[1]);
    }
  }

  /** The value of a slot with its own properties defined, for use before `read()` returns. */
  filledValue(slot: Slot): unknown {
    const value = this.value(slot);
    if (Array.isArray(slot) && slot[0] >= 0) this.fill(slot[0]);
    return value;
  }

  fillProperties(target: object, properties: Property[]): void {
    for (const [keySlot, slot, enumerable, accessor] of properties) {
      const key = this.value(keySlot) as PropertyKey;
      if (accessor) defineAccessor(target, key, [this.value(slot), this.value(accessor[0])], enumerable);
      else defineValue(target, key, this.value(slot), enumerable);
    }
  }

  /** Returns `base`, or an object in its stead, with the private members of `userClass`. */
  protected addPrivateMembers(base: object, userClass: object): object {
    return createBlankInstance(userClass, base);
  }

  protected fillPrivateFields(target: object, fields: PrivateField[]): void {
    for (const [name, slot] of fields) writePrivateField(target, name, this.value(slot));
  }

  protected createReduced([, reducerName, slots, objectId]: ReducedRow): object {
    const reducer = getReducer(reducerName);
    const args = slots.map((slot) => this.value(slot));
    const value = reducer.create(args, objectId);
    if (reducer.finish) {
      this.ownedObjects.push(value);
      (this.finishers ??= []).push(() => reducer.finish!(value, args));
    }
    return value;
  }

  private create(index: number): unknown {
    const row = this.rows[index]!;
    if (row[0] === BUILTIN && row[5]) {
      // Field initializers run during creation, and read the variables that the class captures.
      const start = this.creationOrder.length;
      this.filledValue(row[4]);
      this.fillFrom(start);
      // A static field of the class may hold this same instance.
      if (this.values[index]) return this.values[index];
    }
    const created: Created | undefined =
      row[0] === CODE
        ? this.hooks.create(row[1], this)
        : row[0] === REDUCED
          ? { value: this.createReduced(row) }
          : undefined;
    const value = (this.values[index] = created ? created.value : this.createData(row));
    if (!created) this.ownedObjects.push(value as object);
    this.pendingFills[index] = created ? created.fill : true;
    this.creationOrder.push(index);
    return value;
  }

  private createData(row: Row): object {
    if (row[0] !== BUILTIN) return row[0] === OBJECT ? {} : [];
    const base = getBuiltin(row[1]).create(row[2], this);
    return row[5] ? this.addPrivateMembers(base, this.value(row[4]) as object) : base;
  }

  /** Filling an object appends the objects that it refers to. */
  private fillFrom(start: number): void {
    for (let position = start; position < this.creationOrder.length; position++)
      this.fill(this.creationOrder[position]!);
  }

  private fill(index: number): void {
    const [row, value, pending] = [this.rows[index]!, this.values[index] as object, this.pendingFills[index]];
    this.pendingFills[index] = undefined;
    if (pending !== true) return pending?.();
    if (row[0] === OBJECT) {
      const keys = this.shapes[row[1]]!;
      for (let keyIndex = 0; keyIndex < keys.length; keyIndex++)
        (value as Record<string, unknown>)[keys[keyIndex]!] = this.value(row[keyIndex + 2]);
    } else if (row[0] === ARRAY) {
      for (let offset = 1; offset < row.length; offset++) (value as unknown[]).push(this.value(row[offset]));
    } else if (row[0] === NUMBERS) {
      fillNumbers(value as number[], new Float64Array(copyToArrayBuffer(row[1])));
    } else if (row[0] === BUILTIN) {
      this.fillBuiltin(value, row);
    }
  }

  private fillBuiltin(value: object, [, builtinName, state, properties, userClass, privateFields]: BuiltinRow): void {
    if (userClass) Object.setPrototypeOf(value, (this.value(userClass) as { prototype: object }).prototype);
    getBuiltin(builtinName).fill?.(value, state, this);
    this.fillProperties(value, properties);
    if (privateFields) this.fillPrivateFields(value, privateFields);
  }
}

/** A separate function, so that the engine sees only numbers here and leaves them unboxed. */
function fillNumbers(array: number[], numbers: Float64Array): void {
  array.length = numbers.length;
  for (let index = 0; index < numbers.length; index++) array[index] = numbers[index]!;
}

/** The stack, message and code of a thrown value, without loading any code. */
export function summarizeError(serialized: SerializedValue): { text: string; message?: unknown; code: unknown } {
  if (!(serialized instanceof Uint8Array)) return { text: String(serialized), code: undefined };
  const [, [row]] = decode(serialized) as Graph;
  const getField = (name: string): Slot =>
    row?.[0] === BUILTIN ? row[3].find(([key]) => key === name)?.[1] : undefined;
  const stack = getField("stack");
  return {
    text: typeof stack === "string" ? stack : "it threw something other than an Error",
    message: getField("message"),
    code: getField("code"),
  };
}

function getBuiltin(name: string): Builtin {
  const builtin = builtinByName.get(name);
  if (!builtin)
    throw new TypeError(`Node ${process.version} has no ${name}. Run the script and its workers on one build.`);
  return builtin;
}
