// A file descriptor is valid in one process only. As a number, it would refer to an unrelated file of the worker.
import { fstatSync, readlinkSync } from "node:fs";
import type { EncodedItem } from "./state-format.ts";

/** Lower descriptors are the standard streams, which every process has. */
const MIN_DESCRIPTOR = 3;

export const DESCRIPTOR_REJECTION = "it is a file descriptor, which is valid only in the process that opened it";

/** Whether `value` is a descriptor, given the `locations` that may hold one and the `names` of its own location. */
export function isFileDescriptor(value: unknown, names: string[], locations: Set<string>): value is number {
  if (!isDescriptorNumber(value)) return false;
  // Only the name distinguishes a closed descriptor from a number in an unrelated variable.
  return names.some(
    (name) => locations.has(name) && (/fd|descriptor/i.test(name) || getOpenFileId(value) !== undefined),
  );
}

export function isDescriptorNumber(value: unknown): value is number {
  return typeof value === "number" && (value | 0) === value && value >= MIN_DESCRIPTOR;
}

/** The path of the file that `descriptor` refers to, or its inode without procfs. Undefined if it is no open file. */
export function getOpenFileId(descriptor: number): string | undefined {
  try {
    if (process.platform === "linux") {
      const target = readlinkSync(`/proc/self/fd/${descriptor}`);
      return target.startsWith("/") ? target : undefined;
    }
    const stats = fstatSync(descriptor, { bigint: true });
    return stats.isFile() || stats.isDirectory() || stats.isCharacterDevice() ? String(stats.ino) : undefined;
  } catch {
    return undefined;
  }
}

/** Whether `item` is a descriptor of the script, for which the worker's `candidate` can be used. */
export function matchesDescriptor(item: EncodedItem, candidate: unknown): boolean {
  if (!Array.isArray(item) || item[0] !== "descriptor" || !isDescriptorNumber(candidate)) return false;
  const fileId = getOpenFileId(candidate);
  return fileId !== undefined && (item[1] === true || item[1] === fileId);
}
