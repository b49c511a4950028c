import type { SerializedValue } from "@tsworker/protocol";
import {
  defineAccessor,
  defineValue,
  serialize,
  type CodeDescriptor,
  type ConstantTag,
  type GraphWriter,
  type Slot,
  type WriterHooks,
} from "@tsworker/serialization";
import { countIn, decodeTree, listIn, textIn, Unreadable, type Tree } from "../tree.ts";
import { kindByName, type StateReader } from "./kinds.ts";

/** The counterpart of `CodeParts`. */
export interface StoredParts {
  at(slot: Tree): Slot;
  packedApart(slot: Tree): SerializedValue;
}

export type FindCode = (form: Tree[], parts: StoredParts) => CodeDescriptor;

/** Fills a buffer with the next of a value's bytes. */
export interface ByteSource {
  length: number;
  read(into: Uint8Array, position: number): void;
}

/** Turns the bytes of `writeValue` into a value as it travels today. It loads and runs no code. */
export function readValue(source: ByteSource, findCode: FindCode): SerializedValue {
  return new ValueReader(source, findCode).read();
}

class ValueReader implements StateReader {
  private readonly source: ByteSource;
  private readonly findCode: FindCode;
  private readonly values = new Map<number, object>();
  private readonly forms = new Map<object, Tree[]>();
  private readonly privateFields = new Map<object, [string, unknown][]>();
  private readonly constantTags = new Map<object, ConstantTag>();
  private readonly opening = new Set<unknown>();
  private rows: Tree[] = [];
  private position = 0;

  constructor(source: ByteSource, findCode: FindCode) {
    this.source = source;
    this.findCode = findCode;
  }

  read(): SerializedValue {
    const treeLength = new DataView(this.take(4).buffer).getUint32(0, true);
    const [root, ...rows] = listIn(decodeTree(this.take(treeLength)));
    this.rows = rows;
    // Buffers take their contents in the order of their rows.
    rows.forEach((row, number) => listIn(row)[0] === "ArrayBuffer" && this.object(number));
    rows.forEach((row, number) => this.fill(this.object(number), listIn(row)));
    return this.serialize(root);
  }

  take(length: number): Uint8Array<ArrayBuffer> {
    if (length > this.source.length - this.position) throw new Unreadable("it ends too soon");
    const bytes = new Uint8Array(length);
    this.source.read(bytes, this.position);
    this.position += length;
    return bytes;
  }

  value(slot: Tree): unknown {
    if (!Array.isArray(slot)) return slot;
    const [tag, text] = slot;
    if (tag === "bigint") return BigInt(textIn(text));
    if (tag === "symbol") return Symbol.for(textIn(text));
    if (tag === "well-known") return Reflect.get(Symbol, textIn(text));
    return this.object(countIn(tag));
  }

  private object(number: number): object {
    let value = this.values.get(number);
    if (value) return value;
    const [name, state] = listIn(this.rows[number]);
    if (name === "code") this.forms.set((value = function standIn() {}), listIn(state));
    else value = kindNamed(name).create(listIn(state), this);
    this.values.set(number, value);
    return value;
  }

  private fill(value: object, row: Tree[]): void {
    const [name, state, userClass] = row;
    if (name === "code") return;
    const kind = kindNamed(name);
    kind.fill?.(value, listIn(state), this);
    if (userClass !== undefined) this.setClass(value, userClass, kind.prototype);
    for (let offset = 3; offset < row.length; offset += 3)
      this.addEntry(value, row[offset], row[offset + 1], row[offset + 2] === true);
  }

  /** An entry is a property, the private fields, the tag of a constant, or the integrity level, which is the last one. */
  private addEntry(target: object, key: Tree, content: Tree, enumerable: boolean): void {
    if (getTag(key) === "private") {
      const fields = listIn(content).map(listIn);
      this.privateFields.set(
        target,
        fields.map(([name, slot]) => [textIn(name), this.value(slot)]),
      );
    } else if (getTag(key) === "constant") {
      const [name, digest] = listIn(content);
      this.constantTags.set(target, [textIn(name), textIn(digest)]);
    } else if (getTag(key) === "integrity") {
      if (content === "freeze") Object.freeze(target);
      else if (content === "seal") Object.seal(target);
      else Object.preventExtensions(target);
    } else if (getTag(content) === "accessor") {
      const accessors = listIn(content)
        .slice(1)
        .map((slot) => this.value(slot));
      defineAccessor(target, this.value(key) as PropertyKey, accessors, enumerable);
    } else defineValue(target, this.value(key) as PropertyKey, this.value(content), enumerable);
  }

  private setClass(value: object, userClass: Tree, builtinPrototype: object | null): void {
    const standIn = this.value(userClass) as { prototype: object };
    if (!this.forms.has(standIn)) throw new Unreadable("its class is no code");
    Object.setPrototypeOf(value, Object.setPrototypeOf(standIn.prototype, builtinPrototype) as object);
  }

  private serialize(slot: Tree): SerializedValue {
    const value = this.value(slot);
    if (this.opening.has(value)) throw new Unreadable("a value is nested in itself");
    this.opening.add(value);
    const packed = serialize(value, "a saved result", this.hooks);
    this.opening.delete(value);
    return packed;
  }

  private readonly hooks: WriterHooks = {
    input: () => undefined,
    checkClass: () => undefined,
    getPrivateFields: (instance) => this.privateFields.get(instance),
    getConstantTag: (value) => this.constantTags.get(value),
    code: (value: object, writer: GraphWriter) => {
      const form = this.forms.get(value);
      const at = (slot: Tree): Slot => writer.slot(this.value(slot), undefined);
      return form && this.findCode(form, { at, packedApart: (slot) => this.serialize(slot) });
    },
  };
}

function getTag(slot: Tree): Tree {
  return Array.isArray(slot) ? slot[0] : undefined;
}

function kindNamed(name: Tree): NonNullable<ReturnType<typeof kindByName.get>> {
  const kind = kindByName.get(textIn(name));
  if (!kind) throw new Unreadable(`Node ${process.version} has no ${textIn(name)}`);
  return kind;
}
