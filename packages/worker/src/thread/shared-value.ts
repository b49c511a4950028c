import { closeSync, openSync, readSync } from "node:fs";
import { unreadable, type SerializedValue, type Spilled } from "@tsworker/protocol";
import type { CachedValue } from "./cached-value.ts";

/** The most that one system call reads. */
const READ_BYTES = 2 ** 30;

/** An input that many tasks of this thread may take. */
export interface SharedValue {
  source: SerializedValue | Spilled;
  stored?: CachedValue;
}

/** A spilled value is read only when a task unpacks it, and its bytes are not kept. */
export function bytesOf(source: SerializedValue | Spilled): SerializedValue {
  if (typeof source !== "object" || source === null || source instanceof Uint8Array) return source;
  const bytes = Buffer.allocUnsafeSlow(source.bytes);
  let file;
  try {
    file = openSync(source.path, "r");
    for (let at = 0, count; at < bytes.length; at += count) {
      count = readSync(file, bytes.subarray(at, at + READ_BYTES));
      if (count === 0) throw new Error(`${source.path} has shrunk`);
    }
    return bytes;
  } catch (cause) {
    throw unreadable("The worker", cause);
  } finally {
    if (file !== undefined) closeSync(file);
  }
}
