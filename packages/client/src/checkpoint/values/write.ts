import type { SerializedValue } from "@tsworker/protocol";
import { getIntegrityLevel, getSymbolId, getWellKnownName } from "@tsworker/serialization";
import { encodeTree, type Tree } from "../tree.ts";
import { CodeStandIn, FutureStandIn, Held, InertCopies, type DescribeCode, type Form } from "./inert.ts";
import { kindByPrototype, type StateWriter } from "./kinds.ts";
import { Unsavable } from "./named-code.ts";

/** By description, the unique symbols that keys have contained, each with its index in order of first use. */
const symbolIndexes = new Map<string | undefined, Map<string, number>>();

/** The stored form of a result: the length of its tree, the tree, and the contents of its buffers. */
export function writeValue(packed: SerializedValue, describe: DescribeCode): Uint8Array[] {
  return new ValueWriter(new InertCopies(describe), new Map(), false).write(packed);
}

/** As `writeValue`, for hashing. Each future's id is added to `futures`, and the bytes hold only its index there. */
export function writeKeyValue(
  packed: SerializedValue,
  describe: DescribeCode,
  futures = new Map<number, number>(),
): Uint8Array[] {
  return new ValueWriter(new InertCopies(describe), futures, true).write(packed);
}

/** Numbers objects as it meets them, breadth first, and writes a row for each. */
class ValueWriter implements StateWriter {
  private readonly copies: InertCopies;
  private readonly futures: Map<number, number>;
  private readonly isKey: boolean;
  private readonly numbers = new Map<object, number>();
  private readonly buffers: Uint8Array[] = [];

  constructor(copies: InertCopies, futures: Map<number, number>, isKey: boolean) {
    this.copies = copies;
    this.futures = futures;
    this.isKey = isKey;
  }

  write(packed: SerializedValue): Uint8Array[] {
    const rows = [this.slot(this.copies.open(packed))];
    for (const value of this.numbers.keys()) rows.push(this.row(value));
    const tree = encodeTree(rows);
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32LE(tree.length);
    return [length, tree, ...this.buffers];
  }

  slot(value: unknown): Tree {
    if (typeof value === "bigint") return ["bigint", value.toString()];
    if (typeof value === "symbol") return this.encodeSymbol(value);
    if (typeof value !== "object" || value === null) return value as Tree;
    if (!(value instanceof FutureStandIn)) return [placeIn(this.numbers, value)];
    const { id, asSettled, asFuture } = value.use;
    return ["future", placeIn(this.futures, id), asSettled, asFuture];
  }

  append(bytes: Uint8Array): number {
    this.buffers.push(bytes);
    return bytes.length;
  }

  private row(value: object): Tree {
    if (value instanceof CodeStandIn) return ["code", this.fill(value.form)];
    const kind = kindByPrototype.get(Reflect.getPrototypeOf(value));
    if (!kind) throw new TypeError(`A checkpoint has no form for ${Object.prototype.toString.call(value)}.`);
    const details = this.copies.details.get(value);
    const state = kind.save(value, this);
    const row = [kind.name, state, this.slot(details?.userClass)];
    const add = (key: string | symbol, enumerable: boolean): unknown =>
      row.push(this.slot(key), this.slot(Reflect.get(value, key)), enumerable);
    if (details) {
      for (const [key, enumerable, accessors] of details.keys) {
        if (accessors) row.push(this.slot(key), ["accessor", ...accessors.map((fn) => this.slot(fn))], enumerable);
        else add(key, enumerable);
      }
      if (details.privateFields)
        row.push(
          ["private"],
          details.privateFields.map(([name, field]) => [name, this.slot(field)]),
          false,
        );
    } else if (Array.isArray(value)) for (const item of value) state.push(this.slot(item));
    else if (kind.prototype === Object.prototype) for (const key of Object.keys(value)) add(key, true);
    const [name, digest] = this.copies.constantTags.get(value) ?? [];
    if (!this.isKey && digest !== undefined) row.push(["constant"], [name, digest], false);
    // The keys of frozen values that are already stored do not include this.
    if (!this.isKey && !Object.isExtensible(value)) row.push(["integrity"], getIntegrityLevel(value), false);
    return row;
  }

  private encodeSymbol(symbol: symbol): Tree {
    const [key, wellKnownName, { description }] = [Symbol.keyFor(symbol), getWellKnownName(symbol), symbol];
    if (key !== undefined) return ["symbol", key];
    if (wellKnownName !== undefined) return ["well-known", wellKnownName];
    if (!this.isKey) throw new Unsavable(`it holds ${String(symbol)}, which a later run could not identify`);
    // Its id differs in each run. The index is common to all values, so it shows whether an argument is a captured symbol.
    return ["unique", description, placeIn(symbolIndexes.getOrInsert(description, new Map()), getSymbolId(symbol))];
  }

  private fill(form: Form): Tree {
    if (form instanceof Held) return this.slot(form.value);
    return Array.isArray(form) ? form.map((part) => this.fill(part)) : form;
  }
}

/** The number of a key in the order of first appearance, from 0. */
export function placeIn<Key>(places: Map<Key, number>, key: Key): number {
  return places.getOrInsert(key, places.size);
}
