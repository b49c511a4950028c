import { closeSync, fstatSync, openSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { digestOfStream, SLICE_BYTES } from "../tree.ts";
import type { ByteSource } from "../values/read.ts";
import { partOfFile } from "./part-of-file.ts";
import { bytesAt, findBlocks, readRecords, type Block, type SavedRecord } from "./format.ts";
import { EXTENSION } from "./run-file.ts";

export interface FoundRecord extends SavedRecord {
  /** The body of its block, if that has one. */
  body?: ByteSource;
}

/** What a folder held when this process first looked. Records are read only when their group is asked for. */
export class EarlierRuns {
  private readonly blocks = new Map<string, { file: ByteSource; path: string; block: Block }[]>();
  private readonly onDamage: (path: string) => void;
  /** One at a time, since a folder may hold more runs than a process may open files. */
  private open: { path: string; descriptor: number } | undefined;

  constructor(folder: string, onDamage: (path: string) => void) {
    this.onDamage = onDamage;
    const names = readdirSync(folder).filter((name) => name.endsWith(EXTENSION) && !name.startsWith("."));
    for (const path of names.sort().map((name) => join(folder, name))) {
      const file = this.part(path, 0, fstatSync(this.descriptorOf(path)).size);
      const { blocks, isDamaged } = findBlocks(file, path);
      if (isDamaged) onDamage(path);
      for (const block of blocks) {
        this.blocks.getOrInsert(block.group, []).push({ file, path, block });
      }
    }
  }

  /** Oldest first. A group can be taken only once. */
  take(group: string, visit: (record: FoundRecord) => void): void {
    for (const { file, path, block } of this.blocks.get(group) ?? []) {
      const { tableAt, tableLength, bodyLength } = block;
      const body = bodyLength > 0 ? this.part(path, tableAt + tableLength, bodyLength) : undefined;
      try {
        for (const record of readRecords(file, block)) visit(body ? { ...record, body } : record);
      } catch {
        this.onDamage(path);
      }
    }
    this.blocks.delete(group);
  }

  private part(path: string, start: number, length: number): ByteSource {
    return partOfFile(() => this.descriptorOf(path), start, length);
  }

  private descriptorOf(path: string): number {
    if (this.open?.path === path) return this.open.descriptor;
    const descriptor = openSync(path, "r");
    if (this.open) closeSync(this.open.descriptor);
    this.open = { path, descriptor };
    return descriptor;
  }
}

export function digestOfBody(body: ByteSource): string {
  function* slices(): Generator<Uint8Array> {
    for (let at = 0; at < body.length; at += SLICE_BYTES) yield bytesAt(body, at, SLICE_BYTES);
  }
  return digestOfStream(slices());
}
