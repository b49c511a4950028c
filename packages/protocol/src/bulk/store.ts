import { open, rm, type FileHandle } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, TsworkerError } from "../errors.ts";
import { formatSize } from "../units.ts";
import type { Read, Write } from "./channel.ts";

export const SPILL_PREFIX = "value-";

/** Each piece costs a trip to a helper thread, which on a loaded host takes longer than the copy. */
const FILE_PIECE_BYTES = 4 * 2 ** 20;

/** How far memory may go over its budget: while older values are on their way to disk, or the disk is full. */
const OVERDRAFT = 1.5;

/** After this a disk that failed gets another try. */
const DISK_RETRY_MS = 5000;

/** A value on disk. */
export interface Spilled {
  path: string;
  bytes: number;
}

/** A value that is ready to be sent. `sendTo` must be called, and writes once `after` has resolved. */
export interface Source {
  bytes: number;
  sendTo(after: Promise<void>, write: Write): Promise<void>;
}

export interface StoreSettings {
  /** A private folder for what does not fit in memory. Its owner removes it. */
  folder: string;
  memoryBytes: number;
  /** Who keeps the store, and what a user can do about a full disk. */
  owner: string;
  advice: string;
  allocate(bytes: number): Uint8Array;
  /** Memory has been let go of, or spilling has stopped. */
  onRelief?(bytes: number): void;
  /** A spilled value can no longer be read. */
  onDamage?(error: TsworkerError): void;
}

export function sourceOf(value: Uint8Array): Source {
  return { bytes: value.length, sendTo: (after, write) => after.then(() => write(value)) };
}

/** Keeps large values in memory up to a budget, and those used least lately on disk. It never drops one by itself. */
export class ValueStore {
  /** The bytes in memory, those of values that are still arriving included. */
  usedBytes = 0;
  /** All that it has ever written to disk. */
  spilledBytes = 0;
  private readonly settings: StoreSettings;
  /** In the order of their last use. */
  private readonly inMemory = new Map<number, Uint8Array>();
  private readonly onDisk = new Map<number, Spilled>();
  private budgetBytes: number;
  private isSpilling = false;
  private diskFailure: { cause: unknown; untilMs: number } | undefined;
  private files = 0;

  constructor(settings: StoreSettings) {
    this.settings = settings;
    this.budgetBytes = settings.memoryBytes;
  }

  /** Whether to hold off making more values until the disk has caught up. */
  get isBehind(): boolean {
    return this.isSpilling && this.usedBytes > this.budgetBytes;
  }

  /** Lowers the budget while something else needs the memory. */
  limitTo(bytes: number): void {
    this.budgetBytes = Math.max(0, Math.min(bytes, this.settings.memoryBytes));
    void this.spill();
  }

  get(key: number): Uint8Array | Spilled | undefined {
    const value = this.inMemory.get(key);
    if (!value) return this.onDisk.get(key);
    this.inMemory.delete(key);
    this.inMemory.set(key, value);
    return value;
  }

  /** Throws `LIMIT_EXCEEDED` if there is room neither in memory nor on disk. */
  put(key: number, value: Uint8Array): void {
    // Over the budget, `spill` tries the disk again by itself.
    const isDiskInDoubt = this.isDiskFailing || (this.diskFailure && this.usedBytes > this.budgetBytes);
    if (isDiskInDoubt && !this.canOverdraw(value.length)) {
      this.settings.onRelief?.(value.length);
      void this.spill();
      throw this.noRoom(value.length, this.diskFailure!.cause);
    }
    this.delete(key);
    this.inMemory.set(key, value);
    this.usedBytes += value.length;
    void this.spill();
  }

  /** Reads a value into memory or, if that is short, straight into a file. Throws as `put` does, or what `read` throws. */
  async receive(key: number, bytes: number, read: Read): Promise<void> {
    let value: Uint8Array | Spilled;
    if (this.canOverdraw(bytes) && bytes <= this.settings.memoryBytes) {
      value = this.settings.allocate(bytes);
      this.usedBytes += bytes;
      void this.spill();
      await read(value).finally(() => (this.usedBytes -= bytes));
    } else {
      const piece = Buffer.allocUnsafeSlow(Math.min(bytes, FILE_PIECE_BYTES));
      value = await this.writeFile(bytes, (at) => {
        const next = piece.subarray(0, bytes - at);
        return read(next).then(() => next);
      });
    }
    this.delete(key);
    if (value instanceof Uint8Array) {
      this.inMemory.set(key, value);
      this.usedBytes += bytes;
      void this.spill();
    } else this.onDisk.set(key, value);
  }

  /** Rejects with a `TsworkerError` if its file is gone. */
  async open(key: number): Promise<Source | undefined> {
    const value = this.get(key);
    if (!value || value instanceof Uint8Array) return value && sourceOf(value);
    let file: FileHandle | undefined;
    try {
      file = await open(value.path);
      if ((await file.stat()).size !== value.bytes) throw new Error(`${value.path} has changed its size`);
    } catch (cause) {
      await file?.close();
      if (this.onDisk.get(key) !== value) return this.open(key);
      const error = unreadable(this.settings.owner, cause);
      this.settings.onDamage?.(error);
      throw error;
    }
    return {
      bytes: value.bytes,
      sendTo: (after, write) => after.then(() => sendFile(file, value.bytes, write)).finally(() => file.close()),
    };
  }

  delete(key: number): void {
    const [value, spilled] = [this.inMemory.get(key), this.onDisk.get(key)];
    if (value) this.dropFromMemory(key, value);
    if (!spilled) return;
    this.onDisk.delete(key);
    void remove(spilled.path).then(() => (this.diskFailure = undefined));
  }

  private get isDiskFailing(): boolean {
    return this.diskFailure !== undefined && performance.now() < this.diskFailure.untilMs;
  }

  private canOverdraw(bytes: number): boolean {
    return this.usedBytes + bytes <= OVERDRAFT * (this.diskFailure ? this.settings.memoryBytes : this.budgetBytes);
  }

  private dropFromMemory(key: number, { length }: Uint8Array): void {
    this.inMemory.delete(key);
    this.usedBytes -= length;
    this.settings.onRelief?.(length);
  }

  private async spill(): Promise<void> {
    if (this.isSpilling || this.usedBytes <= this.budgetBytes) return;
    this.isSpilling = true;
    for (
      let oldest;
      this.usedBytes > this.budgetBytes && !this.isDiskFailing && ([oldest] = this.inMemory) && oldest;
    ) {
      const [key, value] = oldest;
      const piece = (at: number): Uint8Array => value.subarray(at, at + 4 * FILE_PIECE_BYTES);
      // If that fails, the value stays where it is.
      const spilled = await this.writeFile(value.length, piece).catch(() => undefined);
      if (spilled && this.inMemory.get(key) === value) {
        this.onDisk.set(key, spilled);
        this.dropFromMemory(key, value);
      } else if (spilled) await remove(spilled.path);
    }
    this.isSpilling = false;
    this.settings.onRelief?.(0);
  }

  private async writeFile(bytes: number, pieceAt: (at: number) => Uint8Array | Promise<Uint8Array>): Promise<Spilled> {
    const path = join(this.settings.folder, SPILL_PREFIX + this.files++);
    const onFailure = (cause: unknown): never => {
      this.diskFailure = { cause, untilMs: performance.now() + DISK_RETRY_MS };
      throw this.noRoom(bytes, cause);
    };
    const file = await open(path, "wx", 0o600).catch(onFailure);
    try {
      for (let at = 0, piece; at < bytes; at += piece.length)
        await file.writeFile((piece = await pieceAt(at))).catch(onFailure);
      // Some file systems report a full disk only now.
      await file.close().catch(onFailure);
      this.diskFailure = undefined;
      this.spilledBytes += bytes;
      return { path, bytes };
    } catch (error) {
      await Promise.allSettled([file.close(), remove(path)]);
      throw error;
    }
  }

  private noRoom(bytes: number, cause: unknown): TsworkerError {
    const { owner, memoryBytes, folder, advice } = this.settings;
    return new TsworkerError(
      "LIMIT_EXCEEDED",
      `${owner} has no room for a value of ${formatSize(bytes)}. It keeps ${formatSize(memoryBytes)} in memory, and cannot write to ${folder}: ${messageOf(cause)}. ${advice}`,
    );
  }
}

export function unreadable(owner: string, cause: unknown): TsworkerError {
  return new TsworkerError("WORKER_CRASHED", `${owner} cannot read back a value that it spilled: ${messageOf(cause)}.`);
}

async function sendFile(file: FileHandle, bytes: number, write: Write): Promise<void> {
  const piece = Buffer.allocUnsafeSlow(Math.min(bytes, FILE_PIECE_BYTES));
  for (let at = 0; at < bytes;) {
    const { bytesRead } = await file.read(piece, 0, piece.length, at);
    if (bytesRead === 0) throw new Error("The file has shrunk.");
    await write(piece.subarray(0, bytesRead));
    at += bytesRead;
  }
}

/** A file that cannot be removed now goes with its folder. */
function remove(path: string): Promise<void> {
  return rm(path).catch(() => undefined);
}
