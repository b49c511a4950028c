import { crc32 } from "node:zlib";
import { TsworkerError } from "@tsworker/protocol";
import { countIn, decodeTree, encodeTree, listIn, textIn, Unreadable, type Tree } from "../tree.ts";
import type { ByteSource } from "../values/read.ts";

/** Raised when a file's layout changes. Every later release must still read the earlier layouts. */
const STORE_VERSION = 1;

const MAGIC = Buffer.from("tsworker checkpoint\n");
const FILE_HEADER_BYTES = MAGIC.length + 8;

/** Begins each block, so that a reader can find the next one after damage. Each layout needs its own. */
const MARKER = Buffer.from("f1747377f2626c6b", "hex");
const [GROUP_AT, TABLE_LENGTH_AT, BODY_LENGTH_AT, TABLE_SUM_AT, BLOCK_HEADER_BYTES] = [8, 40, 44, 50, 58];
const FIELDS_PER_RECORD = 4;
const SEARCH_BYTES = 64 * 1024;

export type Simple = undefined | null | boolean | number | string;

/** A value that is too long for a table, and follows it as the body of its block. */
export type InBody = [digest: string, holdsCode: boolean];

/** One task's result. Its key is its block's group, `item` and `number`. */
export interface SavedRecord {
  item: Simple;
  number: number;
  value: Simple | Uint8Array | InBody;
  /** One for each of the task's outputs. */
  marks: string[] | null;
}

export interface Block {
  group: string;
  tableAt: number;
  tableLength: number;
  tableSum: number;
  bodyLength: number;
}

export function encodeFileHeader(): Buffer {
  const header = Buffer.alloc(FILE_HEADER_BYTES);
  header.writeUInt32LE(STORE_VERSION, MAGIC.copy(header));
  return seal(header);
}

/** The header and table of a block, which `bodyLength` bytes must follow. */
export function encodeBlock(group: string, records: SavedRecord[], bodyLength: number): Buffer[] {
  const fields: Tree[] = [];
  for (const { item, number, value, marks } of records) fields.push(item, number, value, marks);
  const table = encodeTree(fields);
  const header = Buffer.allocUnsafe(BLOCK_HEADER_BYTES);
  MARKER.copy(header);
  header.write(group, GROUP_AT, "base64url");
  header.writeUInt32LE(table.length, TABLE_LENGTH_AT);
  header.writeUIntLE(bodyLength, BODY_LENGTH_AT, 6);
  header.writeUInt32LE(crc32(table), TABLE_SUM_AT);
  return [seal(header), table];
}

/** Reads only headers. A last block that is cut short is no damage: its run was killed, or is still writing it. */
export function findBlocks(file: ByteSource, name: string): { blocks: Block[]; isDamaged: boolean } {
  const found = { blocks: [] as Block[], isDamaged: false };
  if (file.length < FILE_HEADER_BYTES) return found;
  const start = bytesAt(file, 0, FILE_HEADER_BYTES);
  found.isDamaged = !isSealed(start, MAGIC);
  const version = start.readUInt32LE(MAGIC.length);
  if (!found.isDamaged && version !== STORE_VERSION) {
    const message = `The checkpoint file ${name} has format ${version}, and this tsworker reads format ${STORE_VERSION}. Upgrade tsworker, or use another folder.`;
    throw new TsworkerError("INVALID_OPTION", message);
  }
  for (let at = FILE_HEADER_BYTES; at + BLOCK_HEADER_BYTES <= file.length;) {
    const header = bytesAt(file, at, BLOCK_HEADER_BYTES);
    if (!isSealed(header, MARKER)) {
      found.isDamaged = true;
      at = nextMarker(file, at + 1);
      continue;
    }
    const block = {
      group: header.toString("base64url", GROUP_AT, TABLE_LENGTH_AT),
      tableAt: at + BLOCK_HEADER_BYTES,
      tableLength: header.readUInt32LE(TABLE_LENGTH_AT),
      tableSum: header.readUInt32LE(TABLE_SUM_AT),
      bodyLength: header.readUIntLE(BODY_LENGTH_AT, 6),
    };
    at = block.tableAt + block.tableLength + block.bodyLength;
    if (at <= file.length) found.blocks.push(block);
  }
  return found;
}

export function readRecords(file: ByteSource, { tableAt, tableLength, tableSum }: Block): SavedRecord[] {
  const table = bytesAt(file, tableAt, tableLength);
  if (crc32(table) !== tableSum) throw new Unreadable("its checksum is wrong");
  const fields = listIn(decodeTree(table));
  const records = [];
  for (let at = 0; at < fields.length; at += FIELDS_PER_RECORD) {
    const value = fields[at + 2];
    const marks = fields[at + 3];
    records.push({
      item: fields[at] as Simple,
      number: countIn(fields[at + 1]),
      value: Array.isArray(value) ? ([textIn(value[0]), value[1] === true] satisfies InBody) : value,
      marks: marks === null ? null : listIn(marks).map(textIn),
    });
  }
  return records;
}

export function bytesAt(source: ByteSource, position: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(Math.min(length, source.length - position));
  source.read(bytes, position);
  return bytes;
}

function nextMarker(file: ByteSource, from: number): number {
  for (let at = from; at < file.length; at += SEARCH_BYTES) {
    const offset = bytesAt(file, at, SEARCH_BYTES + MARKER.length).indexOf(MARKER);
    if (offset >= 0) return at + offset;
  }
  return file.length;
}

/** A header ends with the checksum of the rest of it. */
function seal(header: Buffer): Buffer {
  header.writeUInt32LE(crc32(header.subarray(0, -4)), header.length - 4);
  return header;
}

function isSealed(header: Buffer, start: Buffer): boolean {
  const startsRight = start.equals(header.subarray(0, start.length));
  return startsRight && header.readUInt32LE(header.length - 4) === crc32(header.subarray(0, -4));
}
