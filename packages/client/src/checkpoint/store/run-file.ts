import { randomBytes } from "node:crypto";
import { appendFileSync, fdatasync, ftruncateSync, openSync } from "node:fs";
import { join } from "node:path";
import { lengthOf, slicesOf } from "../tree.ts";
import type { ByteSource } from "../values/read.ts";
import { encodeBlock, encodeFileHeader, type SavedRecord } from "./format.ts";
import { partOfFile } from "./part-of-file.ts";

export const EXTENSION = ".results";

/** A write outlives the script at once, and its machine after this long. */
const SYNC_DELAY_MS = 1000;

/** Pieces are joined up to this size, since each write is a call into the kernel. */
const WRITE_BYTES = 2 ** 20;

/** The one file that this process adds to. No other writes there, so it needs no lock, which NFS may lack. */
export class RunFile {
  private readonly folder: string;
  private readonly onError: (error: unknown) => void;
  private readonly tables = new Map<string, SavedRecord[]>();
  private descriptor: number | undefined;
  private length = 0;
  private isSyncDue = false;

  constructor(folder: string, onError: (error: unknown) => void) {
    this.folder = folder;
    this.onError = onError;
  }

  /** Records are written in a microtask, which is before any code that awaits their results goes on. */
  add(group: string, record: SavedRecord): void {
    if (this.tables.size === 0) void Promise.resolve().then(() => this.flush());
    const table = this.tables.get(group);
    if (table) table.push(record);
    else this.tables.set(group, [record]);
  }

  /** Written at once. Returns the body as it is in the file, unless the write failed. */
  addWithBody(group: string, record: SavedRecord, body: Uint8Array[]): ByteSource | undefined {
    const [before, length] = [this.length, lengthOf(body)];
    this.append([...encodeBlock(group, [record], length), ...body]);
    return this.length > before ? partOfFile(() => this.descriptor!, this.length - length, length) : undefined;
  }

  private flush(): void {
    const pieces = [...this.tables].flatMap(([group, records]) => encodeBlock(group, records, 0));
    this.tables.clear();
    this.append(pieces);
  }

  private append(pieces: Uint8Array[]): void {
    try {
      // Names sort by age, and of two records with one key the later counts.
      const descriptor = (this.descriptor ??= openSync(join(this.folder, newName()), "ax+", 0o600));
      this.appendWhole(descriptor, this.length === 0 ? [encodeFileHeader(), ...pieces] : pieces);
      this.syncSoon(descriptor);
    } catch (error) {
      this.onError(error);
    }
  }

  private appendWhole(descriptor: number, pieces: Uint8Array[]): void {
    let { length } = this;
    try {
      for (const bytes of joined(pieces)) {
        appendFileSync(descriptor, bytes);
        length += bytes.length;
      }
      this.length = length;
    } catch (error) {
      // Half a block would hide those that follow it, once the disk has room again.
      ftruncateSync(descriptor, this.length);
      throw error;
    }
  }

  private syncSoon(descriptor: number): void {
    if (this.isSyncDue) return;
    this.isSyncDue = true;
    const sync = (): void => {
      this.isSyncDue = false;
      fdatasync(descriptor, (error) => error && this.onError(error));
    };
    setTimeout(sync, SYNC_DELAY_MS).unref();
  }
}

function newName(): string {
  return `${new Date().toISOString().replace(/[-:.]/g, "")}-${randomBytes(6).toString("hex")}${EXTENSION}`;
}

function* joined(pieces: Uint8Array[]): Generator<Uint8Array> {
  let [small, length] = [[] as Uint8Array[], 0];
  for (const slice of slicesOf(pieces)) {
    if (length + slice.length > WRITE_BYTES && length > 0) {
      yield Buffer.concat(small);
      [small, length] = [[], 0];
    }
    if (slice.length > WRITE_BYTES) yield slice;
    else {
      small.push(slice);
      length += slice.length;
    }
  }
  if (length > 0) yield Buffer.concat(small);
}
