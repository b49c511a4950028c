import { createHash, hash } from "node:crypto";

/** What keys and records are made of. Equal trees have equal bytes, in every release and on every Node. */
export type Tree = undefined | null | boolean | number | string | Uint8Array | Tree[];

const [UNDEFINED, NULL, FALSE, TRUE, NUMBER, UTF8, UTF16, BYTES, LIST] = [0, 1, 2, 3, 4, 5, 6, 7, 8];
const CONSTANTS = [undefined, null, false, true];

/** A value is a flat list of rows, so no tree of ours comes near this. */
const MAX_DEPTH = 16;

/** Node's hashes and file calls take less than 2 GiB at a time. */
export const SLICE_BYTES = 16 * 2 ** 20;

/** Up to this length, a loop copies ASCII sooner than a call into Node does. */
const SHORT_TEXT = 48;

/** Up to this length, joining the parts costs less than making a `Hash` does. */
const FEW_BYTES = 4096;

/** What a decoder throws for bytes that no release wrote, or that stand for something which this run lacks. */
export class Unreadable extends Error {}

export function encodeTree(tree: Tree): Buffer {
  const writer = new TreeWriter();
  writer.write(tree);
  return writer.bytes.subarray(0, writer.end);
}

/** Byte arrays in the result are views of `bytes`. */
export function decodeTree(bytes: Uint8Array): Tree {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let at = 0;
  const skip = (length: number): number => {
    if (length > bytes.length - at) throw new Unreadable("it ends too soon");
    return (at += length) - length;
  };
  const read = (depth: number): Tree => {
    const tag = bytes[skip(1)]!;
    if (tag < NUMBER) return CONSTANTS[tag];
    if (tag === NUMBER) return view.getFloat64(skip(8), true);
    if (tag > LIST || depth > MAX_DEPTH) throw new Unreadable("it is no tree");
    const length = view.getUint32(skip(4), true);
    if (tag === BYTES) return buffer.subarray(skip(length), at);
    if (tag !== LIST) return buffer.toString(tag === UTF8 ? "utf8" : "utf16le", skip(length), at);
    const items = [];
    while (items.length < length) items.push(read(depth + 1));
    return items;
  };
  const tree = read(0);
  if (at < bytes.length) throw new Unreadable("more follows its end");
  return tree;
}

export function digestOf(tree: Tree): string {
  return hash("sha256", encodeTree(tree), "base64url");
}

export function lengthOf(parts: Uint8Array[]): number {
  return parts.reduce((sum, { length }) => sum + length, 0);
}

export function digestOfBytes(parts: Uint8Array[]): string {
  return lengthOf(parts) <= FEW_BYTES ? hash("sha256", Buffer.concat(parts), "base64url") : digestOfStream(parts);
}

export function digestOfStream(parts: Iterable<Uint8Array>): string {
  const sum = createHash("sha256");
  for (const slice of slicesOf(parts)) sum.update(slice);
  return sum.digest("base64url");
}

export function* slicesOf(parts: Iterable<Uint8Array>): Generator<Uint8Array> {
  for (const part of parts)
    for (let at = 0; at < part.length; at += SLICE_BYTES) yield part.subarray(at, at + SLICE_BYTES);
}

export function listIn(tree: Tree): Tree[] {
  if (!Array.isArray(tree)) throw new Unreadable("a list is missing");
  return tree;
}

export function textIn(tree: Tree): string {
  if (typeof tree !== "string") throw new Unreadable("a string is missing");
  return tree;
}

export function countIn(tree: Tree): number {
  if (!Number.isSafeInteger(tree) || (tree as number) < 0) throw new Unreadable("a count is missing");
  return tree as number;
}

class TreeWriter {
  bytes = Buffer.allocUnsafe(256);
  end = 0;

  write(tree: Tree): void {
    if (typeof tree === "number") {
      const at = this.open(NUMBER, 8);
      // The engine has many bit patterns for NaN.
      if (Number.isNaN(tree)) this.bytes.write("000000000000f87f", at, "hex");
      else this.bytes.writeDoubleLE(tree, at);
    } else if (typeof tree === "string") this.writeText(tree);
    else if (Array.isArray(tree)) {
      this.openCounted(LIST, tree.length, 0);
      for (const item of tree) this.write(item);
    } else if (tree instanceof Uint8Array) {
      const at = this.openCounted(BYTES, tree.length);
      this.bytes.set(tree, at);
    } else this.open(tree === undefined ? UNDEFINED : tree === null ? NULL : tree ? TRUE : FALSE, 0);
  }

  private writeText(text: string): void {
    if (text.length <= SHORT_TEXT && this.writeAscii(text)) return;
    const encoding = text.isWellFormed() ? "utf8" : "utf16le";
    const length = Buffer.byteLength(text, encoding);
    const at = this.openCounted(encoding === "utf8" ? UTF8 : UTF16, length);
    this.bytes.write(text, at, length, encoding);
  }

  private writeAscii(text: string): boolean {
    const { end } = this;
    const at = this.openCounted(UTF8, text.length);
    let bits = 0;
    for (let index = 0; index < text.length; index++) bits |= this.bytes[at + index] = text.charCodeAt(index);
    if (bits >= 0x80) this.end = end;
    return bits < 0x80;
  }

  private openCounted(tag: number, count: number, length = count): number {
    const at = this.open(tag, 4 + length);
    return this.bytes.writeUInt32LE(count, at);
  }

  /** Writes a tag, and returns the place of the `length` bytes that follow it. It may replace `bytes`. */
  private open(tag: number, length: number): number {
    const at = this.end;
    this.end += 1 + length;
    if (this.end > this.bytes.length) {
      const grown = Buffer.allocUnsafe(Math.max(this.end + 256, 2 * this.bytes.length));
      this.bytes.copy(grown, 0, 0, at);
      this.bytes = grown;
    }
    this.bytes[at] = tag;
    return at + 1;
  }
}
